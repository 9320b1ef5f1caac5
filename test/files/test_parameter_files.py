import pytest

from robo_sim import InputError, Parameters, load_parameters
from robo_sim.core.parameters import RULES
from robo_sim.files.parameter_files import read_parameter_file
from robo_sim.files.shipped import config_folder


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
        ("/**:\n  ros__parameters:\n    kp: 1\n    kp: 2\n", "line 4: kp is given twice"),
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
