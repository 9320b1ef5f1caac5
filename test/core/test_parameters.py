from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robo_sim import InputError, Parameters
from robo_sim.core.parameters import RULES, override_parameters
from robo_sim.files.urdf import ghost_urdf, robot_urdf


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
        override_parameters(Parameters(), {"slip_probabilty": 0.1})


@pytest.mark.parametrize(
    ("typed", "offered", "spared"),
    [
        ("speed", "max_wheel_speed .*max_linear_speed", "seed"),
        ("Max-Speed", "max_linear_speed", "seed"),
        ("radius", "wheel_radius .*robot_radius", "laps"),
        ("KP", "mean kp\\?", "kd"),
        ("robots", "mean robot\\?", "route"),
        ("wheel", "'robo_sim parameters wheel' lists", "mean"),
        ("zzz", "'robo_sim parameters' lists", "mean"),
    ],
)
def test_a_guessed_name_is_offered_those_with_its_words(typed, offered, spared):
    with pytest.raises(InputError, match=offered) as refusal:
        override_parameters(Parameters(), {typed: 0.3})
    assert spared not in str(refusal.value)


@pytest.mark.parametrize(
    "value", [{1: 2, 3: 4}, {1, 2}, b"12", [1, 10**400], [1, 10**5000]], ids=type
)
def test_what_only_unpacks_like_a_list_of_numbers_is_refused(value):
    with pytest.raises(InputError, match=r"waypoints is .{3,70}, but must be"):
        Parameters(waypoints=value)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"scan_frame_id": "left_wheel"}, "scan_frame_id is left_wheel, .* of a left wheel"),
        ({"imu_frame_id": "right_wheel_2", "right_wheel_names": "a,b"}, "of a right wheel"),
        ({"base_frame_id": "base_link_truth"}, "of the true pose"),
        ({"scan_frame_id": "/map"}, "of the map"),
        ({"odom_frame_id": "base_link", "base_frame_id": "foot"}, "of the base or a sensor"),
        ({"base_frame_id": " "}, "base_frame_id is empty"),
        ({"scan_frame_id": "a\x01b"}, r"scan_frame_id is 'a\\x01b', .* control"),
        ({"frame_prefix": "one\n"}, "frame_prefix .* control"),
        ({"left_wheel_joint": "\udcfc"}, "a joint .* control"),
        ({"left_wheel_joint": "base_scan_mount"}, "a frame's fixed joint"),
        ({"left_wheel_names": "a,a"}, "different names"),
    ],
)
def test_names_that_would_spoil_the_urdf_or_tf_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        Parameters(**values)


NAMES = st.sampled_from(
    "base_link base_footprint odom map laser left_wheel right_wheel_1 laser_mount a".split()
)


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from([*(name for name in RULES if "frame_id" in name), "left_wheel_joint"]),
        NAMES | st.text(max_size=3),
        max_size=3,
    )
)
def test_any_names_that_are_taken_give_a_tree(values):
    try:
        parameters = Parameters(map="room", **values)
    except InputError:
        return
    robot = ElementTree.fromstring(robot_urdf(parameters))
    links, joints = ([item.get("name") for item in robot.iter(kind)] for kind in ("link", "joint"))
    assert len({*links, "map", parameters.odom_frame_id}) == len(links) + 2
    assert len(set(joints)) == len(joints)
    assert [child.get("link") for child in robot.iter("child")] == links[1:]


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
