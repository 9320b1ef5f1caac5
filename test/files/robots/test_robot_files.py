"""Controllers' and Nav2's parameter files."""

import pytest
from pytest import approx

from robo_sim import InputError, Parameters, Robot, load_parameters
from robo_sim.core.geometry import compose, inverse
from robo_sim.files.parameter_files import (
    read_node_section,
    read_parameter_file,
    write_parameter_file,
)
from robo_sim.files.robots.robot_files import read_robot_file

from descriptions import WHEELS, robot

SIZES = "wheel_radius: 0.05, wheel_separation: 0.3"
CART = {"wheel_radius": 0.05, "wheel_separation": 0.3}


def node(name, values):
    return f"{name}: {{ros__parameters: {{{values}}}}}\n"


@pytest.fixture
def read(write, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    return lambda text: read_robot_file(write("a.yaml", text))


CONTROLLERS = [
    node("base", f"{SIZES}, linear.x.max_velocity: 0.6"),
    node("/**/base", f"{SIZES}, linear: {{x: {{max_velocity: 6e-1}}}}"),
    node("/**", f"{SIZES}, linear.x: {{max_velocity: 0.6, has_velocity_limits: true}}"),
    "/**:\n  " + node("base", f"{SIZES}, linear.x.max_velocity: 0.6"),
    node("base", "wheels: {radius: 0.05, separation: 0.3}, linear.x.max_velocity: 0.6"),
    f"base: {{{SIZES}, linear: {{x: {{max_velocity: 0.6}}}}}}",
]


@pytest.mark.parametrize("text", CONTROLLERS)
def test_a_controller_of_any_name_with_nested_or_dotted_keys(read, text):
    expected = CART | {"max_linear_speed": 0.6, "cmd_vel_max_velocity": (0.6, 0)}
    assert expected.items() <= read(text).values.items()


@pytest.mark.parametrize("limit", ["0.0", ".NAN", ".inf", "0.6, has_velocity_limits: false"])
def test_zero_nan_infinite_and_disabled_limits_are_ignored(read, limit):
    values, _ = read(node("base", f"{SIZES}, linear.x: {{max_velocity: {limit}}}"))
    assert values == CART | {"enable_stamped_cmd_vel": True}


@pytest.mark.parametrize(
    ("sourced", "keys", "taken", "limit", "stamped"),
    [
        ("humble", "", "Humble, by ROS_DISTRO", None, True),
        ("kilted", "", "Jazzy and later, by ROS_DISTRO", 0.6, True),
        ("", "", "Jazzy and later, since ROS_DISTRO is not set", 0.6, True),
        ("jazzy", "use_stamped_vel: false", "Humble, by its keys", None, False),
        ("humble", "linear.x.max_deceleration: -0.6", "Jazzy and later, by its keys", 0.6, True),
        ("jazzy", "left_wheel: a", "ROS 1, by its keys", None, None),
    ],
)
def test_unstated_switches_have_the_distributions_defaults(
    read, monkeypatch, sourced, keys, taken, limit, stamped
):
    monkeypatch.setenv("ROS_DISTRO", sourced)
    values, (warning,) = read(node("base", f"{SIZES}, linear.x.max_velocity: 0.6, {keys}"))
    assert (values.get("max_linear_speed"), values.get("enable_stamped_cmd_vel")) == (
        limit,
        stamped,
    )
    assert f"defaults of {taken}" in warning


@pytest.mark.parametrize(
    ("command", "seconds", "twist"),
    [
        ((0.25, 0), 3, (0.25, 0)),
        ((0.4, -1.5), 3, (0.4, -1.5)),
        ((2, 0.5), 3, (0.4, 0.5)),
        ((-0.1, 9), 3, (-0.1, 1.5)),
        ((0.4, 1.5), 0.5, (0.1, 0.5)),
        ((0.4, 0), 0.5, (0.1, 0)),
    ],
)
def test_a_calibrated_robot_does_as_commanded_within_each_limit(read, command, seconds, twist):
    controller = (
        f"{SIZES}, left_wheel_radius_multiplier: 0.97, right_wheel_radius_multiplier: 1.01, "
        "wheel_separation_multiplier: 1.1, cmd_vel_timeout: 0, "
        "linear.x: {max_velocity: 0.4, max_acceleration: 0.2}, "
        "angular.z: {max_velocity: 1.5, max_acceleration: 1.0}"
    )
    twin = Robot(Parameters(**read(node("base", controller)).values, slip_probability=0))
    twin.command(*command)
    twin.world.step(seconds - 0.02)
    before = twin.true_pose
    twin.world.step(0.02)
    ahead, _, turn = compose(inverse(before), twin.true_pose)
    assert (ahead / 0.02, turn / 0.02) == approx(twist, rel=0.02, abs=1e-5)


def test_a_skid_steer_really_turns_as_its_multiplier_says(read):
    values = (
        f"{SIZES}, left_wheel_names: [a, b], right_wheel_names: [c, d], use_stamped_vel: true, "
        "wheel_separation_multiplier: 1.45, left_wheel_radius_multiplier: -1.02, "
        "cmd_vel_timeout: 0.0, base_frame_id: body, "
        "linear.x: {has_acceleration_limits: true, max_acceleration: 1.0}, "
        "angular.z: {has_acceleration_limits: true, max_acceleration: 10.0}"
    )
    assert read(node("controller_manager", "update_rate: 40") + node("base", values)).values == {
        **CART,
        "left_wheel_names": ("a", "b"),
        "right_wheel_names": ("c", "d"),
        "enable_stamped_cmd_vel": True,
        "wheel_separation_multiplier": 1.45,
        "separation_scale": 1.45,
        "motor_turn_gain": 1.45,
        "left_wheel_radius_multiplier": -1.02,
        "left_wheel_scale": 1.02,
        "cmd_vel_timeout": 0,
        "base_frame_id": "body",
        "publish_rate": 40,
        "max_linear_acceleration": 1,
        "max_angular_acceleration": 10,
        "cmd_vel_max_acceleration": (1, 10),
        "left_motor_gain": 0.980392,
    }


def test_a_bad_value_and_a_second_controller_only_give_warnings(read):
    first = node("base", "wheel_separation: 0.3, wheel_radius: 5 cm, linear.x.max_velocity: fast")
    values, warnings = read(node("spare", "wheel_separation: 0.4") + first)
    assert values == {"wheel_separation": 0.3, "enable_stamped_cmd_vel": True}
    causes = ("wheel_radius is 5 cm", "max_velocity is fast", "TwistStamped", "leaves out spare")
    assert [cause in warning for cause, warning in zip(causes, warnings, strict=True)] == [True] * 4


def costmap(name, values):
    return f"{name}_costmap:\n  " + node(f"{name}_costmap", values)


NAV2 = (
    costmap("local", "robot_radius: 0.2, footprint: '[]', robot_base_frame: base_link")
    + node(
        "controller_server", "FollowPath: {vx_max: 0.5, wz_max: 1.9}, enable_stamped_cmd_vel: true"
    )
    + node("velocity_smoother", "max_velocity: [0.4, 0.0, 2.0], max_accel: [2.5, 0.0, 3.2]")
)


def test_nav2_gives_the_body_and_its_tightest_limits(read):
    assert read(NAV2).values == {
        "robot_radius": 0.2,
        "max_linear_speed": 0.4,
        "max_angular_speed": 1.9,
        "max_linear_acceleration": 2.5,
        "max_angular_acceleration": 3.2,
        "enable_stamped_cmd_vel": True,
    }


def test_nav2s_footprint_wins_over_its_radius_and_differing_costmaps_give_a_warning(read):
    local = costmap("local", "robot_radius: 0.2, footprint: '[[1, 0], [0, 1], [0, -1]]'")
    values, warnings = read(costmap("global", "robot_radius: 0.2") + local)
    assert (values, "costmaps differ" in warnings[0]) == ({"footprint": (1, 0, 0, 1, 0, -1)}, True)


def test_robo_sims_section_overrides_the_others_and_is_checked(read, write):
    others = NAV2 + CONTROLLERS[0]
    mixed = others + node("/**", "wheel_radius: 0.06, footprint: [1, 0, 0, 1, 0, -1]")
    values, _ = read(mixed)
    assert (values["wheel_radius"], values["wheel_separation"]) == (0.06, 0.3)
    assert "robot_radius" not in values
    assert load_parameters(write("b.yaml", mixed)).wheel_separation == 0.15
    with pytest.raises(InputError, match="did you mean wheel_separation"):
        read(others + node("/**", "wheel_radius: 0.06, wheel_seperation: 0.2"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (node("camera", "width: 640"), "has no section for"),
        (node("amcl", "alpha1: 0.2"), "gives no size"),
        ("", "gives no size"),
    ],
)
def test_a_file_about_something_else_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text", [*CONTROLLERS, NAV2, NAV2 + node("/**", "use_sim_time: true, x: 1"), robot(WHEELS)]
)
def test_params_option_refuses_a_robots_file_and_suggests_twin(cli, write, text):
    write("my file", text)
    message = cli.refusal("run", "--params", "my file")
    assert message.endswith("make one from it with: robo_sim twin 'my file' --output robot.yaml\n")


def test_a_launch_refuses_a_description_but_not_the_nav2_file_that_a_parent_leaks(write):
    assert read_node_section(write("nav2.yaml", NAV2), "sim_node") == {}
    with pytest.raises(InputError, match="robo_sim twin"):
        read_node_section(write("r.urdf", robot(WHEELS)), "sim_node")


def test_written_values_come_back_and_a_comment_stays_a_comment(tmp_path):
    values = {"wheel_variance": 1e-05, "left_wheel_names": ("a: #b", "nan"), "use_gyro": True}
    comments = {"use_gyro": "from a\n    kp: 9\u2028    ki: 9\udcff"}
    write_parameter_file(path := tmp_path / "out.yaml", values, comments)
    assert read_parameter_file(path) == values
    assert "use_gyro: true  # from a " in path.read_text()
