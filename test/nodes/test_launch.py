"""The launch files, through the real ros2 command."""

import importlib.util
import math
import shutil
import signal

import pytest
import yaml
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from pytest import approx
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import LaserScan

from robo_sim import Parameters, run_mission

import manual
from graph import CONTROLLER, SIM, pose_of
from helpers import ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and importlib.util.find_spec("ros2launch")),
    reason="the ros2 command or its launch verb is not installed",
)


def launch(graph, file, *arguments):
    words = (f"namespace:={graph.namespace}", "rviz:=false", *arguments)
    return graph.run("ros2", "launch", "robo_sim", f"{file}.launch.py", *words)


def test_odom_streams_and_ctrl_c_ends_everything_cleanly(graph):
    launched = launch(graph, "waypoints")
    echo = graph.run(
        "ros2", "topic", "echo", "--no-daemon", "--once", f"{graph.namespace}/odom",
        "nav_msgs/msg/Odometry", "--filter", "m.pose.pose.position.x > 0.1",
    )  # fmt: skip
    assert graph.exit_status(echo) == 0
    message = next(yaml.safe_load_all(echo.log[echo.log.index("header:") :]))
    assert (message["header"]["frame_id"], message["child_frame_id"]) == ("odom", "base_link")
    launched.signal_group(signal.SIGINT)
    assert (graph.exit_status(launched), launched.log.count("finished cleanly")) == (0, 3)


def test_lockstep_ends_by_itself_with_the_headless_runs_error(graph, write):
    own = write("own.yaml", "/**: {ros__parameters: {waypoints: [5, 0.5], slip_loss: 1}}")
    words = (f"params_file:={own}", "route:=zigzag", "seed:=7", "lockstep:=true")
    launched = launch(graph, "waypoints", *words, "exit_when_done:=true")
    assert graph.exit_status(launched) == 0
    expected = run_mission("zigzag", Parameters(seed=7, slip_loss=1))
    assert f"odometry error {expected.end_error * 100:.1f} cm" in launched.log


def test_arguments_beat_the_users_file_which_beats_the_shipped_one(graph, write):
    own = write("own.yaml", "/**/sim_node: {ros__parameters: {seed: 3, initial_pose: [0, 1.5, 0]}}")
    launched = launch(graph, "sim", f"params_file:={own}", "seed:=4", "slip_los:=1")
    truth, talker = graph.listen(Odometry, "ground_truth"), graph.talker(Twist, "cmd_vel")
    assert pose_of(graph.until(lambda: truth)[0]) == (0, 1.5, 0)
    (seed,) = graph.call(f"{SIM}/get_parameters", GetParameters, names=["seed"]).values
    assert seed.integer_value == 4
    turn = Twist()
    turn.angular.z = 1.0
    graph.repeat_until(lambda: talker.publish(turn), lambda: pose_of(truth[-1]).yaw > 0.1)
    assert "did you mean slip_loss" in launched.log
    assert CONTROLLER not in launched.log


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["route:=nowhere"], "route is nowhere"),
        (["seed:=many"], "seed is many"),
        (["robot:=r2d2"], "robot is r2d2"),
        (
            [
                "slip_probability:=1",
                "max_odometry_error:=0.2",
                "lockstep:=true",
                "exit_when_done:=true",
            ],
            "past max_odometry_error",
        ),
        (["params_file:=nowhere.yaml"], "params_file is nowhere.yaml"),
        (["max_wheel_speed:=1e-6", "lockstep:=true", "exit_when_done:=true"], "missed waypoint 1"),
    ],
)
def test_a_failure_ends_the_launch_with_a_non_zero_status(graph, arguments, said):
    launched = launch(graph, "waypoints", *arguments)
    assert (graph.exit_status(launched), said in launched.log) == (1, True)


def test_two_robots(graph):
    # In lock-step, since on a busy machine commands come late and a robot rolls past its goal.
    launched = launch(graph, "two_robots", "lockstep:=true")
    graph.until(lambda: launched.log.count("route finished") == 2)
    for name, y in (("robot1", 0.0), ("robot2", -0.5)):
        odometry = graph.until(graph.listen(Odometry, f"/{name}/odom").copy)[0]
        assert odometry.header.frame_id == f"{name}/odom"
        assert math.dist(pose_of(odometry)[:2], (0, y)) == approx(0, abs=0.02)


def test_two_robots_end_the_launch_once_both_are_done(graph):
    launched = launch(graph, "two_robots", "lockstep:=true", "exit_when_done:=true")
    assert (graph.exit_status(launched), launched.log.count("route finished")) == (0, 2)


@pytest.mark.parametrize("release", ["second", "third"])
@pytest.mark.parametrize("name", ["waypoints", "two_robots"])
def test_a_copy_of_a_released_launch_file_still_launches(graph, release, name):
    copy = ROOT / f"test/release/{release}/launch/{name}.launch.py"
    words = ("rviz:=false", "lockstep:=true", "exit_when_done:=true", "route:=zigzag")
    launched = graph.run("ros2", "launch", copy, f"namespace:={graph.namespace}", *words)
    assert (graph.exit_status(launched), "route finished" in launched.log) == (0, True)


@pytest.mark.parametrize("release", ["second", "third"])
def test_a_copy_of_the_released_sim_launch_file_still_launches(graph, release):
    odometry = graph.listen(Odometry, "odom")
    copy = ROOT / f"test/release/{release}/launch/sim.launch.py"
    graph.run("ros2", "launch", copy, f"namespace:={graph.namespace}", "rviz:=false")
    assert graph.until(lambda: odometry)[0].child_frame_id == "base_link"


@pytest.mark.parametrize("name", ["mine.launch.py", "mine.launch.xml"])
def test_the_manuals_launch_files_include_ours(graph, write, name):
    blocks = manual.blocks(manual.text_of("how-to.md"))
    text = next(block for _, block in blocks if name in block.splitlines()[0])
    odometry = graph.listen(Odometry, "/rover/odom")
    graph.run("ros2", "launch", write(name, text))
    assert pose_of(graph.until(lambda: odometry)[0]) == (1, 2, 0)


def test_a_preset_lies_under_the_users_file(graph, write):
    own = write("own.yaml", "/**: {ros__parameters: {scan_beams: 90}}")
    launch(graph, "sim", "robot:=turtlebot4", "map:=room", f"params_file:={own}")
    scans = graph.listen(LaserScan, "scan")
    scan = graph.until(lambda: scans)[0]
    assert (scan.header.frame_id, len(scan.ranges)) == ("rplidar_link", 90)


def test_without_nav2_one_line_says_what_to_install(graph):
    from ament_index_python.packages import get_packages_with_prefixes

    if "nav2_bringup" in get_packages_with_prefixes():
        pytest.skip("Nav2 is installed")
    launched = graph.run("ros2", "launch", "robo_sim", "nav2.launch.py")
    assert (
        graph.exit_status(launched),
        "apt install ros-$ROS_DISTRO-nav2-bringup" in launched.log,
    ) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["scenario_file:=corridor"], 0, "the scenario passed"),
        (["scenario_file:=corridor", "lockstep:=true"], 0, "the scenario passed at 13.02 s"),
        (["scenario_file:=crossing", "lockstep:=true"], 1, "unmet collisions"),
    ],
)
def test_a_scenario_starts_each_robots_nodes_and_ends_with_its_verdict(
    graph, arguments, status, said
):
    launched = launch(graph, "waypoints", *arguments, "exit_when_done:=true")
    assert (graph.exit_status(launched), said in launched.log) == (status, True)
