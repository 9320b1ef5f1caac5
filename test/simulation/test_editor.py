import copy
import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters, override_parameters
from robo_sim.files.maps import load_scene
from robo_sim.physics import volumes
from robo_sim.physics.models import Model, ObstacleSpec, pose_to_transform
from robo_sim.physics.shapes import box, circle
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.entities import (
    Editor,
    Entity,
    EntityKind,
    TiltError,
    quaternion_from_matrix,
)
from robo_sim.simulation.events import Event, Remove
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation

ROBOT = override_parameters(
    Parameters(), {"slip_probability": 0, "cmd_vel_timeout": 0, "robot_radius": 0.1}
)
POST = ObstacleSpec(circle(0.1), Pose(2.0, 0.0))


def frame(x=0.0, y=0.0, z=0.0, **degrees):
    found = np.eye(4)
    found[:3, 3] = x, y, z
    angles = [degrees.get(name, 0.0) for name in ("roll", "pitch", "yaw")]
    found[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return found


def robot_at(x, y=0.0):
    return override_parameters(ROBOT, {"initial_pose": [x, y, 0]})


def edited(scenario):
    world = Simulation(scenario)
    world.editor = Editor(world)
    return world


def names(world):
    return [*world.robots, *world.obstacles]


def world_with(*events, **obstacles):
    return edited(Scenario({"robot": ROBOT}, obstacles, events))


def range_ahead(world):
    robot = world.robots["robot"]
    ranges = robot.lidar.scan(*robot.body.pose)
    return ranges[round(-ROBOT.scan_angle_min / robot.lidar.layout.angle_increment)]


def drive(world, name, speed, seconds):
    world.robots[name].command(speed, 0.0)
    world.advance_to(world.clock.steps + world.clock.steps_in(seconds))


def test_a_spawned_robot_is_seen_hit_and_shown_but_not_judged():
    world = world_with()
    world.editor.spawn_robot("guest", robot_at(1))
    assert range_ahead(world) == approx(0.9)
    drive(world, "guest", -0.4, 3)
    assert world.snapshot().moving["guest"].pose.x == approx(0.2, abs=1e-3)
    world.recording.first.first_missed = 0
    assert world.judge.is_over()
    world.set_scenario_parameters(world.scenario.with_values({"slip_probability": 0.5}))
    world.reset()
    assert world.pose_of("guest") == (1, 0, 0)
    world.editor.delete("guest")
    assert (names(world), range_ahead(world)) == (["robot"], math.inf)


def test_calls_that_fail_leave_the_run_as_it_would_have_been():
    world = world_with(post=POST)
    drive(world, "robot", 0.3, 1)
    twin, x = copy.deepcopy(world), world.pose_of("robot").x
    for call, *arguments in [
        (world.editor.spawn_robot, "guest", robot_at(x)),
        (world.editor.spawn_robot, "post", robot_at(5)),
        (world.editor.spawn_obstacle, "crate", ObstacleSpec(circle(0.1), Pose(x))),
        (world.editor.delete, "robot"),
        (world.editor.set_state, "robot", frame(2), np.zeros((2, 3))),
        (world.editor.set_state, "robot", frame(1), np.ones((2, 3))),
        (world.editor.load_scene, Scene(models={"all": ObstacleSpec(box(30, 30), Pose())}), "full"),
    ]:
        with pytest.raises(InputError):
            call(*arguments)
    with pytest.raises(TiltError):
        world.editor.set_state("post", frame(3, roll=10))
    for one in (world, twin):
        one.advance_to(2000)
    assert (names(world), world.event_log) == (names(twin), [])
    assert world.pose_of("robot") == approx(twin.pose_of("robot"))


def test_what_is_spawned_keeps_the_name_of_something_deleted_until_it_is_despawned():
    world = world_with(post=POST, pole=POST)
    for name in ("post", "pole"):
        world.editor.delete(name)
    world.editor.spawn_obstacle("post", POST._replace(pose=Pose(3.0)))
    world.editor.spawn_robot("pole", robot_at(4))
    world.reset()
    assert (names(world), world.pose_of("post").x) == (["robot", "pole", "post"], 3)
    world.editor.delete_spawned()
    assert names(world) == ["robot"]
    world.reset()
    assert [world.pose_of(name).x for name in names(world)] == [0, 2, 2]


def test_a_reset_is_checked_for_what_was_spawned_on_a_start():
    world = world_with()
    world.editor.set_state("robot", frame(1))
    world.editor.spawn_robot("guest", robot_at(0.1))
    with pytest.raises(InputError, match="x 0, y 0 robot would be inside guest"):
        world.editor.check_reset()
    world.editor.delete_spawned()
    world.editor.check_reset()


def test_a_loaded_scene_replaces_walls_obstacles_and_events():
    scenario = Scenario({"robot": ROBOT}, {"post": POST}, (Event(Remove("post"), (), at=1.0),))
    room = load_scene(override_parameters(ROBOT, {"map": "room"}))
    world = edited(replace(scenario, scene=room))
    world.editor.spawn_robot("guest", robot_at(0.5))
    assert range_ahead(world) == approx(0.4)
    assert world.editor.load_scene(Scene(), "") == []
    drive(world, "robot", 0.4, 30)
    assert (names(world), world.event_log, range_ahead(world)) == (["robot"], [], math.inf)
    assert world.pose_of("robot").x == approx(12, abs=0.1)
    world.editor.load_scene(room, "room")
    assert (
        range_ahead(world) == range_ahead(edited(Scenario({"robot": ROBOT}, scene=room))) < math.inf
    )


def test_a_start_that_a_loaded_scene_blocks_moves_until_the_next_load():
    world = world_with()
    [warning] = world.editor.load_scene(
        Scene(models={"pillar": ObstacleSpec(circle(0.5), Pose())}), "hall"
    )
    assert warning.endswith("inside pillar, so it starts at x 0.75, y 0")
    drive(world, "robot", 0.5, 1)
    world.reset()
    assert world.pose_of("robot") == (0.75, 0, 0)
    with pytest.raises(InputError, match="robot is the name of a model there"):
        world.editor.load_scene(Scene(models={"robot": POST}), "shop")
    assert world.editor.load_scene(Scene(), "") == []
    assert world.pose_of("robot") == (0, 0, 0)


@pytest.mark.parametrize(
    "build",
    [
        lambda where: volumes.box((0.4, 0.2, 1.0), where @ frame(0.1, yaw=30)),
        lambda where: volumes.cylinder(0.2, 1.0, where),
        lambda where: volumes.sphere(0.3, where @ frame(0.1)),
        lambda where: volumes.box((0.4, 0.2, 1.0), where @ frame(roll=20)),
    ],
)
@pytest.mark.parametrize("lift", [frame(z=0.1, pitch=70), frame(z=0.2), frame(z=2)])
def test_a_model_that_is_lifted_or_tilted_is_as_if_built_so(build, lift):
    def crate(lift):
        return ObstacleSpec(Model([build(lift)], lift), Pose(2.0))

    world = world_with(crate=crate(frame(z=0.5)))
    world.editor.set_state("crate", frame(2) @ lift)
    assert world.editor.entity("crate").frame == approx(frame(2) @ lift)
    assert range_ahead(world) == approx(range_ahead(world_with(crate=crate(lift))))


def test_a_movers_velocity_is_zero_while_it_waits():
    world = world_with(walker=ObstacleSpec(circle(0.1), Pose(), (1j, -1j), 0.5))
    walker = world.editor.entity("walker")
    assert (walker.kind, walker.velocity) == (EntityKind.MOVING_OBSTACLE, approx(-0.5j))
    drive(world, "robot", 0.0, 3)
    assert world.editor.entity("walker").velocity == 0


def test_a_quaternion_is_found_for_any_rotation():
    turns = [Rotation.from_rotvec(math.pi * axis) for axis in np.eye(3)]
    for turn in [*turns, *map(Rotation.from_quat, np.random.default_rng(1).normal(size=(30, 4)))]:
        assert abs(np.dot(quaternion_from_matrix(turn.as_matrix()), turn.as_quat())) == approx(1)


def test_overlaps_go_by_the_turned_bounds():
    plank = Entity(
        "plank",
        EntityKind.STATIC_OBSTACLE,
        pose_to_transform(Pose(0, 0, math.pi / 4)),
        box(4, 0.2),
        0.3,
    )
    assert plank.overlaps_box(np.array([(1, 1, 0), (1.2, 1.2, 1)]))
    assert not plank.overlaps_box(np.array([(1, -1, 0), (1.2, -1.2, 1)]))
    assert [plank.overlaps_sphere(np.array((1, -1, 0)), r) for r in (1.3, 1.33)] == [False, True]


def test_a_movers_state_can_be_read_and_set_back():
    world = world_with(walker=ObstacleSpec(circle(0.1), Pose(), (2 + 1j, 2 - 1j), 0.5))
    drive(world, "robot", 0.0, 5)  # it has turned round, and is a quarter of the way back
    then = world.editor.entity("walker")
    velocity = np.array([(then.velocity.real, then.velocity.imag, 0), (0, 0, 0)])
    for _ in range(2):
        world.editor.set_state("walker", then.frame, velocity)
        drive(world, "robot", 0.0, 1)
        assert world.editor.entity("walker").frame[:2, 3] == approx((2, 0))
    with pytest.raises(InputError, match="beyond its path's"):
        world.editor.set_state("walker", then.frame, 3 * velocity)
