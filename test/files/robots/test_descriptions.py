"""URDF and xacro. The cart has wheels of 0.05 m, 0.3 m apart, unless a test says otherwise."""

import math
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, Parameters
from robo_sim.files import xml_text
from robo_sim.files.robots.robot_files import read_robot_file
from robo_sim.files.urdf import robot_urdf

from descriptions import CYLINDER, LIDAR, WHEELS, axle, box, gazebo, lidar_tag, part, robot

CART = {"wheel_radius": 0.05, "wheel_separation": 0.3}
JOINTS = {"left_wheel_joint": "a1", "right_wheel_joint": "a2"}


@pytest.fixture
def read(write):
    return lambda *parts, **options: read_robot_file(write("r.urdf", robot(*parts, **options)))


def assert_values(values, **expected):
    assert {name: values.get(name) for name in expected} == expected


def test_wheels_are_identified_by_their_axes_whatever_their_names(read):
    assert read(WHEELS) == ({"base_frame_id": "base_link", **CART, **JOINTS}, [])


@pytest.mark.parametrize(
    "other",
    [
        axle("shoulder", x=0.1, z=0.4),
        axle("support", x=0.2, z=-0.03, shape=CYLINDER.replace("0.05", "0.02")),
        axle("passive", x=0.2),
        axle("flipper", x=0.2, kind="revolute"),
        part("swivel", kind="continuous", axis="0 0 1") + axle("b", x=0.2, parent="swivel"),
    ],
    ids=["arms", "small", "passive", "limited", "caster"],
)
def test_other_joints_with_a_sideways_axis_are_not_wheels(read, other):
    assert_values(read(other, WHEELS).values, **CART, **JOINTS)


def test_a_skid_steer_turns_about_the_center_of_its_wheels(read):
    values, warnings = read(axle("b", x=-0.1), axle("a", x=0.3), LIDAR)
    assert_values(values, **CART, left_wheel_names=("a1", "b1"), right_wheel_names=("a2", "b2"))
    assert_values(values, scan_pose=(0.1, 0.01, 1.5), scan_height=0.15)
    assert "the axle's middle is at x 0.100, y 0.000 m in base_link" in warnings[0]


def test_wheels_may_be_children_of_a_rotated_chassis_and_a_suspension(read):
    chassis = part("chassis", "0.1 0 0.2", "0 0 3.14159265") + part(
        "drop", parent="chassis", kind="prismatic"
    )
    values, warnings = read(chassis, axle("a", parent="drop"), LIDAR)
    assert_values(
        values, **CART, left_wheel_joint="a2", right_wheel_joint="a1", scan_pose=(0.1, 0.01, 1.5)
    )
    assert "a1 counts down" in " ".join(warnings)


def test_in_a_mirrored_description_the_names_win_with_a_warning(read):
    values, warnings = read(WHEELS.replace("a1", "right_wheel").replace("a2", "left_wheel"))
    assert_values(values, **CART, left_wheel_joint="left_wheel", right_wheel_joint="right_wheel")
    assert warnings[0].endswith("left_wheel lies on the right, but is named as the left wheel")


def test_the_track_is_between_the_tires_and_not_the_joints(read):
    tires = [CYLINDER.replace("<geo", f'<origin xyz="0 0 {out}"/><geo') for out in (0.02, -0.02)]
    wheels = [
        part(f"w{y}", f"0 {y} 0", "-1.57 0 0", kind="continuous", axis="0 0 1", shape=tire)
        for y, tire in zip((0.13, -0.13), tires, strict=True)
    ]
    assert_values(read(*wheels).values, **CART)


def test_wheels_on_fixed_joints_give_sizes_but_no_joints(read):
    text = axle("wheel_", kind="fixed").replace("wheel_1", "wheel_l").replace("wheel_2", "wheel_r")
    assert_values(read(text).values, **CART, left_wheel_joint=None)


def mesh(name, scale=1):
    shape = f'<mesh filename="{name}" scale="{scale} {scale} {scale}"/>'
    return f"<collision><geometry>{shape}</geometry></collision>"


def package(folder, name):
    folder.mkdir(parents=True)
    (folder / "package.xml").write_text(f"<package><name>{name}</name></package>")
    return folder


TIRE = [(50, 0, 10), (-30, 40, -10), (0, -50, 0)]  # in millimetres
MESHES = {
    "binary.STL": struct.pack("<80sI12fH", b"solid", 1, 0, 0, 1, *np.ravel(TIRE), 0),
    "text.stl": "".join("  vertex {} {} {}\r\n".format(*point) for point in TIRE).encode(),
    "tyre.obj": "".join("v {} {} {}\nvn 99 0 0\n".format(*point) for point in TIRE).encode()
    + b"f 1 2 3",
}


@pytest.mark.parametrize("name", MESHES)
def test_a_wheels_mesh_is_found_in_an_unbuilt_checkout(read, tmp_path, name):
    (package(tmp_path / "repository/other_name", "parts") / name).write_bytes(MESHES[name])
    assert_values(read(axle("a", shape=mesh(f"package://parts/{name}", 0.001))).values, **CART)


def test_without_a_shape_the_radius_is_the_axles_height_or_unknown(read):
    wheels = axle("a", shape=mesh("tyre.dae"))
    assert_values(read(wheels, part("base_footprint", "0 0 -0.05")).values, **CART)
    values, warnings = read(wheels)
    assert_values(values, wheel_radius=None, wheel_separation=0.3)
    assert "don't give their radius" in warnings[0]


def test_the_footprint_encloses_body_and_wheels_but_not_an_arm(read):
    arm = part("arm", "1 0 0.3", kind="revolute", axis="0 0 1", shape=box("1 0.3 0.1"))
    corners = np.reshape(
        read(axle("a", x=0.1), arm, body=box("0.4 0.2 0.1")).values["footprint"], (-1, 2)
    )
    left = [[0.1, 0.1], [0.05, 0.16], [-0.05, 0.16], [-0.3, 0.1]]
    assert (sorted(corners[corners[:, 1] > 0].tolist())[::-1], len(corners)) == (left, 8)


@pytest.mark.parametrize("kind", ["fixed", "revolute"])
def test_the_footprint_has_a_small_nose_and_a_gripper_at_the_bodys_height(read, kind):
    nose = part("nose", "0.2 0 0", kind=kind, axis="0 0 1", shape=box("0.01 0.02 0.02"))
    assert max(read(WHEELS, nose, body=box("0.4 0.4 0.1")).values["footprint"]) == 0.205


def test_a_controllers_limit_does_not_raise_a_joints_limit(cli, write):
    write("r.urdf", robot(WHEELS.replace("</joint>", '<limit velocity="8"/></joint>')))
    limit = "linear.x: {has_velocity_limits: true, max_velocity: 1}"
    write("c.yaml", f"base: {{ros__parameters: {{wheel_separation: 0.3, {limit}}}}}")
    assert cli.json("twin", "r.urdf", "c.yaml")["parameters"]["max_wheel_speed"] == 0.4


def test_a_round_body_has_a_radius(read):
    assert_values(
        read(WHEELS, body=CYLINDER.replace("0.05", "0.2")).values, robot_radius=0.2, footprint=None
    )


def test_wheels_alone_are_no_footprint(read):
    values, warnings = read(WHEELS, body=mesh("body.dae"))
    assert ("footprint" in values, "it gives no footprint" in warnings[0]) == (False, True)


def plugin(file, **tags):
    inner = "".join(f"<{tag}> {text} </{tag}>" for tag, text in tags.items())
    return f'<gazebo><plugin name="drive" filename="{file}">{inner}</plugin></gazebo>'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            plugin(
                "libgazebo_ros_diff_drive.so", wheel_diameter=0.1, wheel_separation=0.32,
                max_wheel_acceleration=1.5, update_rate=30, robot_base_frame="body",
            ),
            {"max_wheel_acceleration": 1.5, "publish_rate": 30, "base_frame_id": "body"},
        ),
        (
            plugin("libgazebo_ros_skid_steer_drive.so", wheelDiameter=0.1, wheelSeparation=0.32),
            {},
        ),
        (
            plugin(
                "gz-sim-diff-drive-system", wheel_radius=0.05, wheel_separation=0.32,
                max_linear_velocity=0.7, max_angular_velocity="inf", max_linear_acceleration=2,
            ),
            {"cmd_vel_max_velocity": (0.7, 0), "cmd_vel_max_acceleration": (2, 0)},
        ),
    ],
    ids=["classic", "ros1", "gz"],
)  # fmt: skip
def test_a_drive_plugins_sizes_are_nominal_and_a_mismatch_gives_a_warning(read, text, expected):
    values, warnings = read(WHEELS, text)
    assert_values(
        values, wheel_radius=0.05, wheel_separation=0.32, separation_scale=0.9375, **expected
    )
    assert "wheel_separation is 0.32, but the links give 0.3" in warnings[0]


MISMATCHED_PLUGIN = plugin("libgazebo_ros_diff_drive.so", wheel_diameter=0.4, wheel_separation=1.2)


def test_a_mismatched_plugin_gives_wheel_scales_and_keeps_the_footprint(read):
    values, _ = read(WHEELS, MISMATCHED_PLUGIN, body=box("0.4 0.2 0.1"))
    assert_values(values, wheel_radius=0.2, left_wheel_scale=0.25, right_wheel_scale=0.25)
    assert (values["separation_scale"], max(values["footprint"])) == (0.25, 0.2)


def test_unequal_wheels_keep_their_sizes(read):
    values, _ = read(WHEELS.replace("0.05", "0.052", 1))
    assert_values(values, wheel_radius=0.051, left_wheel_scale=0.9804, right_wheel_scale=1.0196)


def test_a_skid_steers_wider_track_is_its_effective_one(read):
    wider = plugin("gz-sim-diff-drive-system", wheel_separation=0.5)
    assert_values(read(axle("a", 0.1), axle("b", -0.1), wider).values, separation_scale=None)


@pytest.mark.parametrize(
    ("controller", "arguments", "true"),
    [
        ("wheel_radius: 0.1, wheel_separation: 0.4", [], (0.05, 0.05, 0.3)),
        (
            "wheel_radius: 0.1, wheel_separation: 0.4",
            ["--set=wheel_radius=0.05"],
            (0.05, 0.05, 0.3),
        ),
        (
            "wheel_radius: 0.051, wheel_separation: 0.3, left_wheel_radius_multiplier: 1.02",
            [],
            (0.05202, 0.051, 0.3),
        ),
    ],
)
def test_the_links_stay_true_under_any_controller_but_a_calibrated_one(
    cli, write, controller, arguments, true
):
    write("r.urdf", robot(WHEELS, MISMATCHED_PLUGIN))
    write("c.yaml", f"base: {{ros__parameters: {{{controller}}}}}")
    twin = Parameters(**cli.json("twin", "r.urdf", "c.yaml", *arguments)["parameters"])
    radii = twin.wheel_radius * np.array((twin.left_wheel_scale, twin.right_wheel_scale))
    assert (*radii, twin.wheel_separation * twin.separation_scale) == approx(true, rel=1e-3)


@pytest.mark.parametrize("yaw", [1.5707963, -1.5707963])
def test_a_robot_may_drive_along_its_y_axis(read, yaw):
    wheels = WHEELS.replace("a1", "left_wheel").replace("a2", "right_wheel")
    parts = (wheels + LIDAR).replace("base_link", "chassis")
    values, _ = read(part("chassis", rpy=f"0 0 {yaw}"), parts)
    assert_values(values, **CART, left_wheel_joint="left_wheel", scan_pose=approx((0.2, 0.01, 1.5)))


@pytest.mark.parametrize(
    "address", ["/home/other/ws/cart/meshes/Tyre.stl", "package://old/meshes/tyre.STL"]
)
def test_a_mesh_is_found_by_another_machines_path(read, tmp_path, address):
    (tmp_path / "meshes").mkdir()
    (tmp_path / "meshes/tyre.stl").write_bytes(MESHES["text.stl"])
    assert_values(read(axle("a", shape=mesh(address, 0.001))).values, **CART)


@pytest.mark.parametrize(("maximum", "speed"), [(12, 0.6), (1, None), (1000, None)])
def test_ros2_control_names_the_driven_axle_and_its_limit_unless_a_placeholder(
    read, maximum, speed
):
    command = f'<command_interface name="velocity"><param name="max">{maximum}</param>'
    joints = "".join(f'<joint name="a{n}">{command}</command_interface></joint>' for n in (1, 2))
    hardware = '<hardware><param name="enc_counts_per_rev">900</param></hardware>'
    values, _ = read(axle("b", x=0.2), WHEELS, f"<ros2_control>{hardware}{joints}</ros2_control>")
    assert_values(values, **JOINTS, max_wheel_speed=speed, ticks_per_revolution=900)


@pytest.mark.parametrize(("kind", "tag"), [("ray", "ray"), ("gpu_lidar", "lidar")])
def test_a_gazebo_lidar_is_distinguished_from_a_cliff_sensor(read, kind, tag):
    cliff = part("cliff") + gazebo("cliff", lidar_tag(kind, tag, view=0.1))
    top = part("top", "0.1 0 0.2") + gazebo("top", lidar_tag(kind, tag, pose="0.01 0 0 0 0 1"))
    values, warnings = read(WHEELS, cliff, LIDAR, top)
    assert_values(
        values, scan_frame_id="top", scan_pose=(0.11, 0, 1), scan_height=0.25, scan_beams=500
    )
    assert_values(values, scan_angle_min=-1, scan_field_of_view=3, scan_rate=8, scan_noise_std=0.02)
    assert_values(values, scan_range_min=0.2, scan_range_max=25)
    assert warnings == []


def test_an_upside_down_lidar_has_mirrored_angles(read):
    values, warnings = read(WHEELS, part("top", rpy="3.1416 0 0"), gazebo("top", lidar_tag()))
    assert_values(values, scan_angle_min=-2, scan_pose=(0, 0, 0))
    assert "upside down" in warnings[0]


def test_a_lidar_found_by_name_is_the_innermost_link_and_a_second_gives_a_warning(read):
    front = part("lidar_body", "0.1 0 0") + part("frontLaser", "0.02 0 0", parent="lidar_body")
    values, warnings = read(WHEELS, part("lidar_mount"), front, part("rear_laser"))
    assert_values(values, scan_frame_id="frontLaser", scan_pose=(0.12, 0, 0))
    assert warnings[0].endswith("takes the lidar on frontLaser, and leaves out rear_laser")


def test_a_gyros_noise_in_one_sample_becomes_a_density(read):
    noise = "<stddev>0.002</stddev><bias_mean>0.003</bias_mean><bias_stddev>0.004</bias_stddev>"
    imu = f"<imu><angular_velocity><z><noise>{noise}</noise></z></angular_velocity></imu>"
    sensor = f'<sensor type="imu"><update_rate>100</update_rate>{imu}</sensor>'
    values, _ = read(WHEELS, part("board"), gazebo("board", sensor))
    assert_values(values, imu_frame_id="board", gyro_noise_density=0.0002, gyro_bias_std=0.005)


def test_our_own_description_is_read_back(write):
    expected = CART | {"left_wheel_names": ("p", "q"), "right_wheel_names": ("r", "s")}
    expected |= {
        "base_frame_id": "base_footprint",
        "scan_pose": (0.1, -0.2, 3.0),
        "scan_height": 0.3,
    }
    assert_values(
        read_robot_file(write("r.urdf", robot_urdf(Parameters(map="room", **expected)))).values,
        **expected,
    )


def test_a_urdf_with_bom_and_crlf_is_read_from_a_pipe():
    text = '\ufeff\r\n<?xml version="1.0" encoding="UTF-8"?>\r\n' + robot(WHEELS, "<gz:tag/>")
    reading, writing = os.pipe()
    with open(reading), open(writing, "wb") as pipe:
        pipe.write(text.encode())
        pipe.close()
        assert_values(read_robot_file(Path(f"/dev/fd/{reading}")).values, **CART)


BOMB = '<!DOCTYPE robot [<!ENTITY e0 "ha">{}]><robot name="&e9;"/>'.format(
    "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
)
BROKEN = {
    "line 2: not valid XML: mismatched tag": "<robot>\n<link></robot>",
    "not valid XML: no element found": "",
    "declares XML entities": BOMB,
    "it holds <sdf>, not <robot>": '<?xml version="1.0"?><sdf/>',
    "has no links": "<robot/>",
    "no two wheels .* and no lidar": robot(part("arm", kind="continuous")),
    "the xyz of the joint b is '0,1 0 0', but must be 3 numbers": robot(part("b", "0,1 0 0")),
    "the radius of the cylinder of a2 is 'nan'": robot(WHEELS.replace("0.05", "nan")),
    "the link 'lost', which is not defined": robot(part("b", parent="lost")),
    "joints form a cycle": robot(part("b", parent="c"), part("c", parent="b")),
    "limit of 1,000 joints": robot(*(part(f"p{n}") for n in range(1001))),
    "limit of 10 MB": robot(" " * 10_000_000),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_an_invalid_urdf_gives_a_one_line_error(write, cause):
    with pytest.raises(InputError, match=f"^.*r.urdf.*{cause}.*$"):
        read_robot_file(write("r.urdf", BROKEN[cause]))


def xacro(*parts):
    pytest.importorskip("xacro")
    return robot(*parts).replace("<robot", '<robot xmlns:xacro="http://www.ros.org/wiki/xacro"')


def include(name):
    return f'<xacro:include filename="{name}"/>'


def test_xacro_finds_packages_in_a_checkout_and_installed_ones(tmp_path, monkeypatch):
    own, parts = (package(tmp_path / "src" / folder, folder[2:]) for folder in ("a/own", "b/parts"))
    installed = package(tmp_path / "install/share/sensors", "sensors")
    monkeypatch.setenv(
        "AMENT_PREFIX_PATH", f"{tmp_path / 'install'}:{os.getenv('AMENT_PREFIX_PATH')}"
    )
    (parts / "description/urdf").mkdir(parents=True)  # which its build would install as urdf
    macro = f'<xacro:macro name="wheels" params="r">{WHEELS.replace("0.05", "${r}")}</xacro:macro>'
    alone = xacro().replace('<link name="base_link"></link>', "{}")
    (parts / "description/urdf/wheels.xacro").write_text(alone.format(macro))
    (installed / "lidar.xacro").write_text(alone.format(LIDAR.replace("1.5", "${pi / 2}")))
    (own / "r.urdf").write_text(
        xacro(
            '<xacro:arg name="size" default="0.1"/>',
            include("$(find parts)/urdf/wheels.xacro") + include("$(find sensors)/lidar.xacro"),
            '<xacro:wheels r="${$(arg size) / 2}"/><gazebo>$(find absent)/unused.yaml</gazebo>',
        )
    )
    values, _ = read_robot_file(own / "r.urdf")
    assert_values(values, **CART, scan_pose=approx((0.2, 0.01, math.pi / 2)))


def test_xacro_takes_arguments_and_what_it_includes_is_never_replaced(cli, write):
    macros = xacro(WHEELS.replace("0.05", "$(arg r)")).replace('<link name="base_link"></link>', "")
    wheels = write("Wheels.xacro", macros)
    write("top.xacro", xacro(include("wheels.xacro")))
    assert_values(cli.json("twin", "r:=0.07", "top.xacro")["parameters"], wheel_radius=0.07)
    assert "is an input too" in cli.refusal("twin", "top.xacro", "r:=0.07", "--output", wheels)
    assert wheels.read_text() == macros


def test_a_yaml_file_that_a_xacro_loads_is_never_replaced(cli, write):
    write("sizes.yaml", "r: 0.07")
    write("top.xacro", xacro(WHEELS.replace("0.05", "${xacro.load_yaml('sizes.yaml')['r']}")))
    assert "is an input too" in cli.refusal("twin", "top.xacro", "--output", "sizes.yaml")


BAD_XACRO = {
    "includes .*/lost.xacro, which is missing": include("lost.xacro"),
    "the package lost, which is neither near nor installed": include("$(find lost)/a.xacro"),
    "broken.xacro is not valid XML": include("broken.xacro"),
    "recurse infinitely": '<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>',
    "its argument side has no default": '<link name="$(arg side)"/>',
    "name 'size' is not defined": '<link name="${size}"/>',
}


@pytest.mark.parametrize("cause", BAD_XACRO)
def test_an_invalid_xacro_gives_a_one_line_error(write, cause):
    write("broken.xacro", "<robot>")
    with pytest.raises(InputError, match=f"^.*r.xacro: .*{cause}.*$"):
        read_robot_file(write("r.xacro", xacro(BAD_XACRO[cause])))


def test_a_xacro_that_never_ends_is_stopped(write, monkeypatch):
    monkeypatch.setattr(xml_text, "XACRO_TIMEOUT", 0.5)
    with pytest.raises(InputError, match="run for over the limit"):
        read_robot_file(write("r.xacro", xacro('<link name="${9 ** 9 ** 9}"/>')))


def test_without_xacro_the_error_says_how_to_install_it(write, tmp_path, monkeypatch):
    write("xacro.py", "raise ModuleNotFoundError(name='xacro')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match=r"needs xacro; install it with: .* pip install xacro"):
        read_robot_file(write("r.xacro", robot("<xacro:wheels/>")))
