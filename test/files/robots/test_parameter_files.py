import pytest

from robo_sim import InputError, Parameters, load_parameters
from robo_sim.core.parameters import RULES
from robo_sim.files.access import config_folder
from robo_sim.files.parameter_files import read_node_section, read_parameter_file, select_parameters


def test_the_shipped_file_holds_the_tables_defaults():
    assert load_parameters() == Parameters()
    shipped = read_parameter_file(config_folder() / "params.yaml")
    assert RULES.keys() - shipped.keys() == {
        "use_sim_time",
        *(name for name in RULES if RULES[name].default == ()),
    }


def test_later_files_and_then_values_win(write):
    first = write("a.yaml", "/**:\n  ros__parameters: {kp: 1, ki: 1, kd: 1}\n")
    second = write("b.yaml", "waypoint_controller_node:\n  ros__parameters: {ki: 2, kd: 2}\n")
    parameters = load_parameters(first, second, kd=3)
    assert (parameters.kp, parameters.ki, parameters.kd) == (1, 2, 3)


def test_yamls_own_guesses_do_no_harm(write):
    text = """
amcl:
  ros__parameters: {alpha1: 0.2}
/**:
  ros__parameters:
    kd: 1e-3
    seed: 010
    frame_prefix: off
    initial_pose: [0, 1.5, 0]
"""
    parameters = load_parameters(write("a.yaml", text))
    assert (parameters.kd, parameters.seed, parameters.frame_prefix) == (0.001, 10, "off")
    assert parameters.initial_pose == (0, 1.5, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/**:\n  ros__parameters:\n    slip_probabilty: 0.1\n", "line 3.*slip_probability"),
        ("/**:\n  ros__parameters:\n    kp: 1,5\n", "line 3: kp is 1,5"),
        ("/**:\n  ros__parameters:\n    kp:\n", "line 3: kp is empty"),
        ("sim_nod:\n  ros__parameters: {seed: 1}\n", "no section"),
        ("/**:\n  ros__parameters: {kp: 3}\n  ki: 9\n", "line 3: ki must be indented"),
        ("/**:\n  ros_parameters: {kp: 3}\n", "under 'ros__parameters:'"),
        ("odometry_node: {ros__parameters: {kp: 3}}\n", "of waypoint_controller_node, not"),
        (
            "/**: {ros__parameters: {kp: 3}}\nodometry: {ros__parameters: {use_gyro: true}}\n",
            "did you mean odometry_node",
        ),
        ("- 1\n", "not a parameter file"),
        (
            "sim_node: {ros__parameters: {wheel_radius: 1}}\n"
            "odometry_node: {ros__parameters: {wheel_radius: 2}}\n",
            "different values",
        ),
    ],
)
def test_a_bad_file_names_its_cause(write, text, cause):
    with pytest.raises(InputError, match=cause):
        load_parameters(write("a.yaml", text))


def test_the_later_of_route_and_waypoints_wins(write):
    route = write("a.yaml", "/**: {ros__parameters: {route: zigzag}}")
    points = write("b.yaml", "/**: {ros__parameters: {waypoints: [1, 0]}}")
    for loaded, expected in (
        (load_parameters(route, points), ("", (1, 0))),
        (load_parameters(points, route), ("zigzag", ())),
        (load_parameters(points, route=""), ("", (1, 0))),
    ):
        assert (loaded.route, loaded.waypoints) == expected


@pytest.mark.parametrize("between", ["", "---\n", "/**:\n"], ids=repr)
def test_as_in_ros_blocks_merge_and_the_last_value_wins(write, between):
    first = "/**:\n  ros__parameters:\n    kp: 1\n    ki: 7\n    kp: 2\n    kd: 5\n"
    second = "/**:\n  ros__parameters: {kd: 3}\n  ros__parameters: {laps: 4}\n"
    loaded = load_parameters(write("a.yaml", first + between + second))
    assert (loaded.kp, loaded.ki, loaded.kd, loaded.laps) == (2, 7, 3, 4)


def test_a_file_may_name_the_preset_that_it_lies_over(write, cli):
    own = write("a.yaml", "/**: {ros__parameters: {scan_beams: 90, robot: turtlebot4}}")
    assert load_parameters(own) == load_parameters(robot="turtlebot4", scan_beams=90)
    assert load_parameters(own, robot="turtlebot3_waffle").wheel_separation == 0.287
    assert cli.json("run", "--params", own) == cli.json("run", "--robot", "turtlebot4")
    assert "names a robot itself" in cli.refusal("run", "--robot", own)


@pytest.mark.parametrize(
    ("namespace", "seed"), [("", 1), ("rover", 2), ("/fleet/rover", 3), ("/fleet/other", 1)]
)
def test_a_launch_sees_what_its_own_simulator_gets(write, namespace, seed):
    text = """
/**: {ros__parameters: {seed: 1, kp: 9, robot: someone_elses, colour: red}}
/*/sim_node: {ros__parameters: {seed: 2}}
fleet: {rover: {sim_node: {ros__parameters: {seed: 3}}}}
odometry_node: {ros__parameters: {seed: 4}}
"""
    assert select_parameters(
        read_node_section(write("a.yaml", text), f"{namespace}/sim_node"), "sim_node"
    ) == {"seed": seed}
