"""Slicing 3D models, and how lidars and robots meet them."""

import copy
import math
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

from robo_sim import InputError, Parameters, Pose
from robo_sim.physics import volumes
from robo_sim.physics.models import Model, ObstacleSpec, pose_to_transform, split_transform
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.events import Add, Event, Move, Remove
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation

ROBOT = {"robot_radius": 0.1, "scan_height": 0.2, "scan_noise_std": 0.0, "scan_angle_min": 0.0}
ROBOT |= {"scan_range_min": 0.0, "slip_probability": 0.0, "cmd_vel_timeout": 0.0}
# Of a unit cube about the origin, counter-clockwise from outside.
CUBE = 0.5 * np.array(
    [
        np.roll([(side, y * side, z) for y, z in triangle], axis, axis=1)
        for axis in range(3)
        for side in (-1, 1)
        for triangle in (((-1, -1), (1, -1), (1, 1)), ((-1, -1), (1, 1), (-1, 1)))
    ]
)


def make_transform(x=0.0, y=0.0, z=0.0, *angles, scale=(1, 1, 1)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", angles or (0, 0, 0)).as_matrix() * scale
    matrix[:3, 3] = x, y, z
    return matrix


def model(*solids, pose=(0, 0, 0)):
    return ObstacleSpec(Model(solids, np.eye(4)), Pose(*pose))


def world_with(robots=None, **models):
    robots = {
        name: Parameters(**ROBOT | overrides)
        for name, overrides in (robots or {"robot": {}}).items()
    }
    return Simulation(Scenario(robots, scene=Scene(models=models)))


def scan(world, name="robot"):
    robot = world.robots[name]
    return robot.lidar.scan(*robot.body.pose)


def drive_ahead(world):
    for robot in world.robots.values():
        robot.command(0.3, 0.0)
    world.advance_to(world.clock.steps + world.clock.steps_in(10.0))


def penetration_depth(kind, points):
    """How deep points lie inside a test shape, in its own frame; negative outside."""
    if kind == "sphere":
        return 0.4 - np.linalg.norm(points, axis=-1)
    if kind == "cylinder":
        across = np.hypot(points[..., 0], points[..., 1])
        return np.minimum(0.3 - across, 0.45 - np.abs(points[..., 2]))
    return (np.array((0.4, 0.25, 0.3)) - np.abs(points)).min(axis=-1)


@pytest.mark.parametrize("kind", ["box", "cylinder", "sphere", "mesh"])
@pytest.mark.parametrize(
    "angles",
    [(0, 0, 0.4), (1e-6, -1e-6, 2), (math.pi / 2, 0, 1), (0.5, -0.3, 1), (2.5, 1, -2)],
    ids=["upright", "settled", "lying", "leaning", "tumbled"],
)
def test_the_lidar_sees_the_cross_section_and_the_body_hits_the_projection(kind, angles):
    placed = make_transform(1.2, 0.1, 0.12, *angles)
    volume = {
        "box": volumes.box((0.8, 0.5, 0.6), placed),
        "cylinder": volumes.cylinder(0.3, 0.9, placed),
        "sphere": volumes.sphere(0.4, placed),
        "mesh": volumes.mesh(CUBE, placed @ make_transform(scale=(0.8, -0.5, 0.6))),
    }[kind]
    world, to_local = world_with(thing=model(volume)), np.linalg.inv(placed)

    def depths(points, z):
        spatial = np.stack(np.broadcast_arrays(points.real, points.imag, z), axis=-1)
        return penetration_depth(kind, spatial @ to_local[:3, :3].T + to_local[:3, 3])

    ranges, beams = scan(world), np.exp(1j * np.radians(np.arange(360)))
    hits = np.isfinite(ranges)
    assert hits.sum() > 15
    assert depths(ranges[hits] * beams[hits], 0.2) == approx(0.0, abs=6e-4)
    along_beams = np.minimum(ranges, 2.0) * beams * np.linspace(0, 1, 100)[:, None]
    assert depths(along_beams, 0.2).max() < 6e-4

    grid = np.arange(0.6, 1.3, 0.004) + 1j * np.arange(-0.5, 0.7, 0.004)[:, None]
    projection = np.any(
        [depths(grid, z) > 0 for z in np.linspace(volumes.MAX_STEP_HEIGHT, 0.2, 10)], axis=0
    )
    gap = np.abs(grid[projection]).min() - 0.1
    assert world.robots["robot"].body.bumper.clearance() == approx(gap, abs=0.006)


@pytest.mark.parametrize("as_mesh", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "is_seen", "is_hit"),
    [
        (-0.1, 0.0, False, False),
        (0.0, 0.02, False, False),
        (0.0, 0.05, False, True),
        (0.1, 0.11, False, True),  # a shelf between the floor and the lidar, which no section meets
        (0.15, 0.5, True, True),
        (0.21, 0.5, False, False),
    ],
)
def test_heights_decide_what_is_seen_and_what_is_hit(low, high, is_seen, is_hit, as_mesh):
    size, center = (0.4, 1.0, high - low), (1.2, 0.0, (low + high) / 2)
    slab = volumes.box(size, make_transform(*center))
    world = world_with(
        slab=model(volumes.mesh(CUBE, make_transform(*center, scale=size)) if as_mesh else slab)
    )
    assert scan(world)[0] == approx(1.0 if is_seen else math.inf)
    drive_ahead(world)
    assert len(world.robots["robot"].body.collisions) == is_hit
    assert world.pose_of("robot").x == (approx(0.9, abs=1e-3) if is_hit else approx(3, abs=0.1))


def test_a_model_is_sliced_at_each_robots_height():
    tall = {"scan_height": 0.4, "initial_pose": (0, 1, 0), "scan_sweep_time": 0.1}
    beam = model(volumes.box((0.2, 4.0, 0.2), make_transform(z=0.4)), pose=(1.1, 0, 0))
    world = world_with({"short": {}, "tall": tall}, beam=beam)
    assert (scan(world, "short")[0], scan(world, "tall")[0]) == approx((math.inf, 1.0))
    assert world.robots["tall"].lidar.sweep().ranges[0] == approx(1.0)
    drive_ahead(world)
    assert world.pose_of("short").x > 2.5
    assert world.pose_of("tall").x == approx(0.9, abs=1e-3)


def test_a_robot_may_stand_in_a_hollow_mesh_but_not_in_a_solid_one():
    outer, inner = CUBE * (1.6, 1.6, 1), (CUBE * (1.4, 1.4, 1))[:, ::-1]
    for room in (np.vstack((outer, inner)), inner, CUBE * (6, 6, 1)):
        world = world_with(room=model(volumes.mesh(room, make_transform())))
        assert scan(world)[0] == approx(np.abs(room[-1, :, 0]).max())
    for mirror in (1, -1):
        with pytest.raises(InputError, match="would be inside pillar"):
            world_with(pillar=model(volumes.mesh(outer, make_transform(scale=(mirror, 1, 1)))))


def test_a_finely_divided_wall_becomes_its_four_sides():
    tiles = np.vstack([CUBE * (0.01, 0.2, 1) + (0.01 * step, 0, 0) for step in range(200)])
    is_inner = (np.ptp(tiles[:, :, 0], axis=1) < 1e-9) & (np.abs(tiles[:, 0, 0] - 0.995) < 0.999)
    cut = Model([volumes.mesh(tiles[~is_inner], make_transform())], np.eye(4)).slice_at(0.2)
    assert [len(shape.corners) for shape in (*cut.visible, *cut.collidable)] == [4, 4]


def test_a_model_moves_as_one_and_never_onto_a_robot():
    legs = (volumes.cylinder(0.1, 0.5, make_transform(0, y, 0.25)) for y in (-1, 1))
    top = volumes.box((1, 3, 0.1), make_transform(z=0.55))
    world = world_with(table=model(*legs, top, pose=(0, 0, 0)), goal=model())
    assert scan(world)[[0, 90, 270]] == approx((math.inf, 0.9, 0.9))
    world.apply_event(Event(Move("table", (0.5, 0, math.pi / 2)), ()))
    assert scan(world)[[0, 90, 180]] == approx((1.4, math.inf, 0.4))
    for action in (
        Move("table", (1.1, 0, None)),
        Add({"twin": world.obstacles["table"].spec._replace(pose=Pose(0, 1))}),
    ):
        with pytest.raises(InputError, match="would be on robot"):
            world.apply_event(Event(action, ()))
    for same in (world, copy.deepcopy(world), pickle.loads(pickle.dumps(world))):
        assert list(same.obstacles) == ["table", "goal"]
        assert scan(same)[0] == approx(1.4)
    world.apply_event(Event(Remove("table"), ()))
    assert np.isinf(scan(world)).all()
    world.reset()
    assert scan(world)[90] == approx(0.9)


def test_a_transform_splits_into_pose_and_lift_and_bounds_are_in_the_model_frame():
    turned = make_transform(3, -2, 0.5, 0.0, 0.0, 2.0)
    pose, lift = split_transform(turned)
    assert pose == approx((3, -2, 2))
    assert pose_to_transform(pose) @ lift == approx(turned)
    crate = Model([volumes.box((1, 2, 3), lift @ make_transform(x=1))], lift)
    assert crate.bounds == approx(np.array([(0.5, -1, -1.5), (1.5, 1, 1.5)]))
    assert Model([], lift).bounds is None
