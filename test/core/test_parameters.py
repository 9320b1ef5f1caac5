from xml.etree import ElementTree

import pytest

from robo_sim import InputError, Parameters
from robo_sim.core.parameters import changed
from robo_sim.core.sim.urdf import ghost_urdf, robot_urdf


def test_whole_numbers_and_text_become_the_parameters_type():
    parameters = Parameters(control_rate=50, waypoints=[1, 0, 1, 1], kd="1e-3", lockstep="off")
    assert repr((parameters.control_rate, parameters.waypoints)) == "(50.0, (1.0, 0.0, 1.0, 1.0))"
    assert (parameters.kd, parameters.lockstep) == (0.001, False)


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("slip_probability", 1.5, "from 0 to 1"),
        ("wheel_radius", float("nan"), "from 0.001 to 10 m"),
        ("kp", True, "a number"),
        ("seed", 1.5, "whole"),
        ("map_to_odom", "amcl", "fixed, truth, none"),
        ("initial_pose", [1, 2], "3 numbers"),
        ("waypoints", [1, 2, 3], "pairs"),
        ("use_gyro", 2, "true or false"),
    ],
)
def test_a_bad_value_is_named_with_what_is_allowed(name, value, allowed):
    with pytest.raises(InputError) as refusal:
        Parameters(**{name: value})
    assert str(refusal.value).startswith(f"{name} is {value}, but must be")
    assert allowed in str(refusal.value)


def test_a_misspelt_name_is_offered_the_right_one():
    with pytest.raises(InputError, match="did you mean slip_probability"):
        changed(Parameters(), {"slip_probabilty": 0.1})


def test_route_and_waypoints_exclude_each_other():
    with pytest.raises(InputError, match="set only one"):
        Parameters(route="square", waypoints=[1, 0])


def test_the_urdf_follows_the_parameters_and_keeps_names_as_text():
    name = 'a"/><link name="b&'
    parameters = Parameters(wheel_radius=0.05, wheel_separation=0.3, left_wheel_joint=name)
    robot = ElementTree.fromstring(robot_urdf(parameters))
    joint = robot.find("joint")
    assert (joint.get("name"), joint.find("origin").get("xyz")) == (name, "0 0.15 0.05")
    assert len(robot.findall("link")) == 3
    for model in (robot, ElementTree.fromstring(ghost_urdf(parameters))):
        assert all(visual.find("material/color") is not None for visual in model.iter("visual"))
