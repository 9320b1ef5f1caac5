"""Scenario files, as people type them."""

import math
from dataclasses import replace

import pytest

from robo_sim import InputError, Parameters, World, load_parameters
from robo_sim.simulation.resolve import resolve_arguments

from helpers import ROOT, sets
from maps import write_box
from worlds import EVENTFUL

POST = "obstacles:\n  post: {circle: 0.2, pose: [1, 0]}\n"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("map: room\nobstacle: {}", 2, "did you mean obstacles?"),
        ("\nslip_los: 1", 2, "did you mean slip_loss?"),
        ("seed: 1\nslip_loss: 3", 2, "slip_loss is 3"),
        ("robots:\n  a:\n    seed: 1\n    intial_pose: [0, 0, 0]", 4, "initial_pose?"),
        ("robots:\n  a: {}\n  2b: {initial_pose: [1, 0, 0]}", 3, "ROS needs a letter"),
        ("robots:\n  a: {}\n  b: {map: room}", 3, "same for all robots"),
        ("robots:\n  a: {robot: turtlebot5}", 2, "turtlebot4"),
        ("robots:\n  a: {params: none.yaml}", 2, "no file"),
        ("robots:\n  a: {}\n  b: {}", 2, "a would be inside b"),
        (POST + "initial_pose: [1, 0.1, 0]", 3, "the robot would be inside post"),
        ("obstacles:\n  hall: {box: [9, 9], pose: [0, 0]}\ninitial_pose: [1, 1, 0]", 3, "hall"),
        (POST + "  b:\n    circle: 1\n    psoe: [3, 3]", 5, "did you mean pose?"),
        (POST + "  post: {circle: 1, pose: [3, 3]}", 3, "post"),
        (POST + "  robot: {circle: 1, pose: [3, 3]}", 3, "name of a robot"),
        (POST + "  b: {circle: 1, box: [1, 1], pose: [3, 3]}", 3, "exactly one"),
        (POST + "  b: {circle: -1, pose: [3, 3]}", 3, "circle is -1"),
        (POST + "  b: {circle: 1}", 3, "pose, path"),
        (POST + "  b: {circle: 1, path: [[3, 3], [4, 4]]}", 3, "path needs speed"),
        (POST + "  b: {circle: 1, path: [[3, 3, 0], [4, 4, 0]], speed: 1}", 3, "each [x, y]"),
        (POST + "  b: {polygon: [2, 2, 3, 3, 3, 2, 2, 3]}", 3, "crosses itself"),
        (POST + "events:\n  - {at: 1, remove: pots}", 4, "did you mean post?"),
        (POST + "events:\n  - at: 1\n    fail: scan\n    robot: rover", 6, "no robot rover"),
        ("events:\n  - {at: 1, fail: lidar}", 2, "scan"),
        ("events:\n  - {fail: scan}", 2, "at, near"),
        ("events:\n  - {at: 1, fail: scan, fro: 2}", 2, "did you mean for?"),
        ("events:\n  - {at: 1, move: robot}", 2, "move needs to"),
        ("events:\n  - {at: 1, move: robot, to: [1, 1], for: 2}", 2, "for needs fail or set"),
        ("events:\n  - {at: 1, set: {wheel_radius: 0.1}}", 2, "set left_wheel_scale"),
        ("expect:\n  reach: [1, 0]\n  colisions: 0", 3, "did you mean collisions?"),
        ("expect:\n  reach: [1, 0, 0]", 2, "must be [x, y]"),
        ("/**:\n  ros__parameters: {}", 1, "parameter file"),
    ],
)
def test_a_mistake_is_named_with_its_line(cli, write, text, line, said):
    write("a.yaml", text)
    refusal = cli.refusal("run", "--scenario", "a.yaml")
    assert f"a.yaml, line {line}: " in refusal
    assert said in refusal


@pytest.mark.parametrize(
    ("key", "line", "count"),
    [
        ("robots", "  r{0}: {{initial_pose: [{0}, 0, 0]}}", 1000),
        ("obstacles", "  o{0}: {{circle: 0.1, pose: [{0}, 3]}}", 2000),
        ("events", "  - {{at: {0}, fail: imu, for: 0.5}}", 1000),
    ],
)
def test_the_limits_hold_to_the_last_entry(cli, write, key, line, count):
    lines = [f"{key}:", *map(line.format, range(count + 1))]
    World(write("a.yaml", "\n".join(lines[:-1]))).step(0.1)
    write("a.yaml", "\n".join(lines))
    assert f"past the limit of {count:,}" in cli.refusal("run", "--scenario", "a.yaml")


def test_another_way_of_typing_it_gives_the_same_scenario(write):
    clean = resolve_arguments({}, write("a.yaml", EVENTFUL))
    typed = EVENTFUL.replace("{at:", "{At:").replace("obstacles:", "OBSTACLES:  # things")
    typed = typed.replace("fail: scan", "Fail: SCAN").replace("\n", "  \r\n")
    assert resolve_arguments({}, write("a.yaml", f"\ufeff{typed}")) == clean


def test_it_lies_over_parameter_files_and_under_values_with_names_from_its_folder(
    cli, write, tmp_path
):
    (tmp_path / "in").mkdir()
    write_box(tmp_path / "in/box.yaml")
    write("in/slow.yaml", "/**: {ros__parameters: {max_linear_speed: 0.1, kp: 2}}")
    write("in/a.yaml", "map: box.yaml\nparams: slow.yaml\nkp: 3\nseed: 3\nwaypoints: [0.5, 0]")
    write("own.yaml", "/**: {ros__parameters: {kp: 9, ki: 0.1, route: zigzag}}")
    found = load_parameters("own.yaml", scenario_file="in/a.yaml", seed=4)
    assert (found.max_linear_speed, found.kp, found.ki, found.seed) == (0.1, 3, 0.1, 4)
    same = sets(map="in/box.yaml", max_linear_speed=0.1, kp=3, ki=0.1, seed=4, waypoints="0.5,0")
    figures = cli.json("run", "--params", "own.yaml", "--scenario", "in/a.yaml", *sets(seed=4))
    assert figures.pop("robots") == {"robot": figures} == {"robot": cli.json("run", *same)}


def test_loaded_parameters_keep_that_order_even_at_a_default(write):
    path = write("a.yaml", "seed: 5\nrobots: {a: {kp: 3}, b: {initial_pose: [1, 0, 0]}}")
    own = write("own.yaml", "/**: {ros__parameters: {kp: 9}}")
    a, b = resolve_arguments(load_parameters(own, scenario_file=path, seed=0)).robots.values()
    assert (a.seed, a.kp, b.kp) == (0, 3, 9)
    assert (
        resolve_arguments(replace(load_parameters(scenario_file=path), seed=0)).parameters.seed == 0
    )


@pytest.mark.parametrize("make", [load_parameters, Parameters, dict])
def test_a_value_that_is_given_overrides_the_scenario_even_at_its_default(write, make):
    path = write("a.yaml", "slip_probability: 0.9\nslip_loss: 0.9")
    given, plain = World(path, make(slip_probability=0.05)), World(None, make(slip_loss=0.9))
    for world in (given, plain):
        world.robots["robot"].drive(1, 1, 2)
    assert given.pose_of("robot") == plain.pose_of("robot")


def test_a_copy_of_the_shipped_file_overrides_a_scenario_only_where_it_was_edited(write):
    path = write("a.yaml", "map: room\nkp: 3")
    copy = write("b.yaml", (ROOT / "config/params.yaml").read_text().replace("kp: 4.0", "kp: 9.0"))
    parameters = resolve_arguments(replace(load_parameters(copy), ki=0.0), path).parameters
    assert (parameters.map.endswith("room.yaml"), parameters.kp, parameters.ki) == (True, 9, 0)


def test_an_empty_file_does_not_pass_for_a_scenario(cli, write):
    write("a.yaml", "# nothing yet\n")
    assert "a.yaml: is empty" in cli.refusal("run", "--scenario", "a.yaml")


def test_an_output_never_replaces_the_scenario(cli, write):
    write("a.yaml", POST)
    assert "a.yaml" in cli.refusal("run", "--scenario", "a.yaml", "--log", "a.yaml")


def test_events_move_and_remove_the_models_of_a_gazebo_world(write):
    box = "<link name='l'><collision name='c'><geometry><box><size>1 1 1</size></box></geometry>"
    models = (
        f"<model name='{name}'><pose>{x} 0 0.5 0 0 0</pose>{box}</collision></link></model>"
        for name, x in (("crate", 2), ("shelf", -2))
    )
    write("store.world", f"<sdf version='1.8'><world name='w'>{''.join(models)}</world></sdf>")
    events = "events: [{at: 1, move: crate, to: [3, 0]}, {at: 1, remove: shelf}]"
    world = World(write("day.yaml", f"map: store.world\nscan_beams: 2\n{events}"))
    robot = world.robots["robot"]
    assert robot.scan((0, 0)) == pytest.approx((1.5, 1.5))
    world.step(1.0)
    assert sorted(robot.scan((0, 0))) == pytest.approx((2.5, math.inf))
    with pytest.raises(InputError, match="line 3: crate is the name of a model in"):
        World(write("twice.yaml", "map: store.world\n" + POST.replace("post", "crate")))
