"""Random worlds, against geometry that is worked out the slow way."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path
from pytest import approx

from robo_sim import InputError, Parameters, Pose, World
from robo_sim.core.geometry import compose
from robo_sim.physics import shapes
from robo_sim.physics.models import ObstacleSpec
from robo_sim.simulation.events import Add, Event, Move
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation


def random_shape(draw, size):
    """A circle, a box, or a star with dents."""
    kind = draw.integers(3)
    if kind == 0:
        return shapes.circle(size * draw.uniform(0.1, 1))
    if kind == 1:
        return shapes.box(*size * draw.uniform(0.01, 2, 2))
    count = draw.integers(3, 9)
    angles = (np.arange(count) + draw.uniform(0, 0.4, count)) * math.tau / count
    corners = size * draw.uniform(0.2, 1, count) * np.exp(1j * angles * draw.choice([-1, 1]))
    return shapes.Shape(tuple(corners.tolist()))


def random_world(draw, side, mover_speed, **values):
    """Four robots and some obstacles, crowded into a square."""
    robots = {}
    for number in range(4):
        shape = random_shape(draw, 0.25)
        body = {"footprint": [xy for c in shape.corners for xy in (c.real, c.imag)]}
        body = {"robot_radius": shape.radius} if shape.radius else body
        robots[f"robot{number}"] = Parameters(**body, **values, initial_pose=(50 + number, 50, 0))
    world = Simulation(Scenario(robots), Record.CLEARANCE)

    def somewhere():
        return Pose(*draw.uniform(0, side, 2).tolist(), draw.uniform(-4, 4))

    def happens(action):
        try:
            world.apply_event(Event(action, ()))
        except InputError:
            return False
        return True

    for name in robots:
        while not happens(Move(name, somewhere())):
            pass
    for number in range(9):
        start, end = somewhere(), somewhere()
        path = ((complex(*start[:2]), complex(*end[:2])), mover_speed) if number % 3 == 0 else ()
        happens(Add({f"thing{number}": ObstacleSpec(random_shape(draw, 0.4), start, *path)}))
    return world


def outlines(world):
    """By name: the corners where they are, and the radius."""
    snapshot = world.snapshot()
    things = {**snapshot.static, **snapshot.moving}
    things |= {name: (item.body.shape, item.body.pose) for name, item in world.robots.items()}
    return {
        name: (
            np.array([compose(pose, Pose(c.real, c.imag))[:2] for c in shape.corners]),
            shape.radius,
        )
        for name, (shape, pose) in things.items()
    }


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def slow_ranges(origin, angles, corners, radius):
    rays, offsets = np.column_stack((np.cos(angles), np.sin(angles))), corners - origin
    with np.errstate(all="ignore"):
        if radius:
            along = rays @ offsets[0]
            found = (along - np.sqrt(radius**2 - cross(rays, offsets[0]) ** 2))[:, None]
        else:
            sides = np.roll(corners, -1, axis=0) - corners
            slant = cross(rays[:, None], sides)
            share = cross(offsets, rays[:, None]) / slant
            found = np.where((share >= 0) & (share <= 1), cross(offsets, sides) / slant, np.inf)
        return np.where(found > 0, found, np.inf).min(axis=1)


def signed_distances(points, corners, radius):
    """Negative inside."""
    if radius:
        return np.hypot(*(points - corners[0]).T) - radius
    sides, offsets = np.roll(corners, -1, axis=0) - corners, points[:, None] - corners
    shares = np.clip((offsets * sides).sum(axis=2) / (sides**2).sum(axis=1), 0, 1)
    distances = np.linalg.norm(offsets - shares[..., None] * sides, axis=2).min(axis=1)
    return np.where(Path(corners).contains_points(points), -distances, distances)


def slow_gap(one, other):
    def from_outline(ours, radius, theirs):
        points = np.linspace(ours, np.roll(ours, 1, axis=0), 1 if radius else 20).reshape(-1, 2)
        return signed_distances(points, *theirs).min() - radius

    return min(from_outline(*one, other), from_outline(*other, one))


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_ranges_among_shapes_and_robots_equal_brute_force(seed):
    draw = np.random.default_rng(seed)
    lidar = {
        "scan_beams": int(draw.integers(1, 400)),
        "scan_field_of_view": draw.choice([math.tau, draw.uniform(0.1, 5)]),
        "scan_angle_min": draw.uniform(-6, 6),
        "scan_range_min": 0,
        "scan_range_max": draw.uniform(1, 6),
        "scan_pose": draw.uniform(-0.1, 0.1, 3),
    }
    world = random_world(draw, 4, 1.0, **lidar)
    for _ in range(2):
        for robot in world.robots.values():
            robot.set_duty(*draw.uniform(-1, 1, 2))
        world.advance_to(world.clock.steps + 60)
        for name, robot in world.robots.items():
            x, y, yaw = compose(robot.body.pose, Pose(*lidar["scan_pose"]))
            layout, origin = robot.lidar.layout, np.array((x, y))
            angles = yaw + np.linspace(layout.angle_min, layout.angle_max, lidar["scan_beams"])
            others = [thing for other, thing in outlines(world).items() if other != name]
            expected = np.min([slow_ranges(origin, angles, *thing) for thing in others], axis=0)
            expected[expected > layout.range_max] = np.inf
            if any(signed_distances(origin[None], *thing)[0] < 0 for thing in others):
                expected[:] = -np.inf
            assert robot.lidar.scan(*robot.body.pose) == approx(expected, abs=1e-7)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([0.4, 3, 60]), st.sampled_from([0.5, 40]))
def test_no_body_ever_overlaps_anything_and_the_clearance_is_true(seed, speed, mover_speed):
    draw = np.random.default_rng(seed)
    values = {"max_wheel_speed": speed, "physics_rate": 50, "motor_time_constant": 0}
    world = random_world(draw, 2, mover_speed, **values)
    least = dict.fromkeys(world.robots, math.inf)
    for robot in world.robots.values():  # they have been elsewhere while the world was set up
        robot.body.bumper.reset()
    for _ in range(12):
        things = outlines(world)
        for name, robot in world.robots.items():
            gap = min(slow_gap(things[name], things[other]) for other in things.keys() - {name})
            bumper, least[name] = robot.body.bumper, min(least[name], gap)
            assert gap > 0
            assert bumper.clearance() == (approx(gap, abs=1e-9) if gap < 10 else math.inf)
            bumper.update_min_clearance(math.inf)
            assert bumper.min_gap == approx(0 if bumper.touches else least[name])
            robot.set_duty(*draw.uniform(0.3, 1, 2) * draw.choice([-1, 1], 2, p=(0.2, 0.8)))
        world.advance_to(world.clock.steps + math.ceil(10 / speed))


def test_a_crowd_that_has_mixed_still_sees_and_feels_each_other():
    """So many that their tree has several levels, whose circles they must not leave."""
    draw, values = np.random.default_rng(0), {"max_wheel_speed": 2, "physics_rate": 50}
    starts = [(0.9 * (n % 11), 0.9 * (n // 11), draw.uniform(-3, 3)) for n in range(110)]
    robots = {f"r{n}": Parameters(**values, initial_pose=at) for n, at in enumerate(starts)}
    world = Simulation(Scenario(robots))
    for robot in world.robots.values():
        robot.set_duty(1, 1)
    for steps in (60, 99, 260):
        world.advance_to(steps)
        points = np.array([robot.body.pose[:2] for robot in world.robots.values()])
        gaps = np.sort(np.linalg.norm(points - points[:, None], axis=2))[:, 1] - 0.18
        found = [robot.body.bumper.clearance() for robot in world.robots.values()]
        assert (gaps.min() > 0, np.minimum(found, 10)) == (True, approx(np.minimum(gaps, 10)))
        robot = world.robots["r60"]
        angles, origin = robot.body.yaw + np.radians(np.arange(360)), points[60]
        others = np.delete(points, 60, axis=0)[:, None]
        expected = np.min([slow_ranges(origin, angles, at, 0.09) for at in others], axis=0)
        assert robot.lidar.measure() == approx(np.where(expected > 12, np.inf, expected))


@pytest.mark.parametrize("speed", [0.4, 90])
def test_at_no_speed_does_it_jump_a_thin_board_or_another_robot(speed):
    def ahead(**tree):
        values = {"max_wheel_speed": speed, "physics_rate": 50, "slip_probability": 0}
        robots = {"one": Parameters(**values)}
        robots |= {"two": Parameters(**values, initial_pose=(2, 0, math.pi))} if not tree else {}
        world = Simulation(Scenario(robots, **tree))
        for robot in world.robots.values():
            robot.set_duty(1, 1)
        world.advance_to(300)
        return [robot.body.x for robot in world.robots.values()]

    assert ahead(obstacles={"board": ObstacleSpec(shapes.box(0.002, 1), Pose(1, 0))}) == approx(
        [0.909], abs=1e-3
    )
    one, two = ahead()
    assert (two - one, 0.8 < one < 1.2) == (approx(0.18, abs=1e-3), True)


@pytest.mark.parametrize("speed", [0.5, 100])
def test_a_mover_waits_short_of_a_robot_and_goes_on_once_it_has_left(speed):
    world = World(parameters={"robot_radius": 0.1})
    world.add("walker", circle=0.2, path=[[0, -1], [0, 1]], speed=speed, repeat="once")
    world.step(5)
    robot = world.robots["robot"]
    assert world.pose_of("walker")[:2] == approx((0, -0.35), abs=1e-3)
    assert (robot.true_pose, robot.collisions) == ((0, 0, 0), 0)
    robot.drive(1, 1, 5)
    assert (world.pose_of("walker")[:2], robot.collisions) == ((0, 1), 0)


@pytest.mark.parametrize(
    ("repeat", "place"),
    [({}, (5, 3)), ({"repeat": "once"}, (5, 4)), ({"repeat": "loop"}, (4.4, 3.2))],
)
def test_what_a_mover_does_at_the_end_of_its_path(repeat, place):
    world = World(parameters={"map": "room"})  # whose walls it passes through
    world.add("cart", box=[0.1, 0.2], path=[[2, 0], [5, 0], [5, 4]], speed=2, **repeat)
    world.step(4)
    assert world.pose_of("cart") == approx((*place, 0))
