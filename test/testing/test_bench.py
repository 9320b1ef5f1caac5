"""Each kind of node on the bench, with no setting."""

import math
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, load_parameters, run_mission
from robo_sim.testing import sim, user_nodes  # noqa: F401

from helpers import ROOT, until

NODES = ROOT / "test/testing/sample_nodes.py"
long = pytest.mark.long
needs_ros2 = pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
in_real_time = pytest.mark.filterwarnings("ignore:this run went in real time")
pytestmark = pytest.mark.skipif(
    not user_nodes.can_detect_idle(), reason="only Linux tells who is idle"
)


@pytest.fixture
def bench(sim):  # noqa: F811
    return sim


@pytest.fixture
def busy_loop():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        yield
        loop.kill()


def start(bench, *processes):
    for arguments in processes:
        bench.run([NODES, *arguments.split()])


def assert_repeats(bench, seconds=2.5):
    paths = []
    for _ in bench.seeds([3, 3]):
        bench.wait(seconds)
        assert (bench.repeatable, bench.timeouts) == (True, 0)
        paths.append(bench.true_path)
    assert paths[0][-1, 0] > 0.1
    assert np.abs(paths[0] - paths[1]).max() < 1e-9


def wait_for_failure(bench, seconds=1):
    with pytest.raises(pytest.fail.Exception) as failure:
        bench.wait(seconds)
    return str(failure.value)


@pytest.mark.parametrize(
    "processes",
    [
        ["Filter", "Erratic"],
        pytest.param(["Filter Filtered"], marks=long),
        pytest.param(["Stamped"], marks=long),
        pytest.param(["Quiet"], marks=long),
        pytest.param(["OnScan --threads"], marks=long),
        pytest.param(["OnRate"], marks=long),
        pytest.param(["AdvertisesLate"], marks=long),
        pytest.param(["StopsFirst"], marks=long),
        pytest.param(["Script"], marks=long),
        pytest.param(["Sleeper"], marks=long),
    ],
    ids=", ".join,
)
def test_a_run_repeats_beside_a_busy_loop(bench, busy_loop, processes):
    bench.start(map="room", scan_noise_std=0.01)
    start(bench, *processes)
    assert_repeats(bench)


@long
def test_a_run_repeats_with_scan_distortion_and_dropout(bench):
    lidar = {"scan_sweep_time": 0.1, "scan_beams_spread": 3, "scan_dropout": 0.2}
    bench.start(map="room", scan_noise_std=0.01, scan_no_return="zero", **lidar)
    start(bench, "OnScan")
    assert_repeats(bench)


@long
def test_timers_in_a_row_fire_in_the_order_of_their_processes(bench):
    start(bench, "SlowFilter", "Filtered")
    bench.wait(1)
    sent = [message.pose.pose.position.x for message in bench.messages("filtered")]
    turns = [command.angular.z for command in bench.messages("cmd_vel")]
    assert turns == [math.sin(40 * x) for x in sent]
    assert len(turns) == 21


@long
def test_the_world_goes_on_while_a_node_is_quiet(bench):
    start(bench, "Quiet")
    bench.wait(0.7)
    assert (bench.time, bench.true_pose.x) == (approx(0.7), 0)
    bench.wait_until(lambda: bench.true_pose.x > 0.05, timeout=1)


@long
def test_a_first_command_acts_from_time_zero_though_a_reading_was_skipped(bench):
    start(bench, "SkipsFirst")
    bench.wait(0.05)
    assert bench.true_pose.x > 0


@long
def test_a_sleep_in_a_callback_takes_simulated_time(bench):
    start(bench, "SleepsBriefly")  # for 0.08 s, on a timer of 0.05 s
    bench.wait(2)
    assert (bench.repeatable, len(bench.messages("cmd_vel"))) == (True, approx(2 / 0.08, abs=1))


@long
@in_real_time
def test_a_program_without_our_clock_is_paced_and_not_called_repeatable(bench):
    """With -E, Python ignores the PYTHONPATH that brings the clock, as a compiled program does."""
    program = f"import sys, runpy; sys.path[:] = {sys.path}\n"
    program += f"runpy.run_path({str(NODES)!r}, run_name='__main__')"
    bench.run([sys.executable, "-E", "-c", program, "OnOdometry"])
    with pytest.warns(UserWarning, match="may read the wall clock"):
        bench.wait(0.1)
    began = time.monotonic()
    bench.wait(2)
    assert (bench.repeatable, time.monotonic() - began > 1) == (False, True)
    bench.run([sys.executable, "-E", "-c", program, "Sleeper"])
    with pytest.warns(UserWarning, match="times its commands by sleeping"):
        bench.wait(1)


@needs_ros2
def test_the_nodes_of_a_launch_file_repeat_and_a_crash_among_them_is_named(bench, busy_loop, write):
    launch = f"""
from launch import LaunchDescription
from launch.actions import ExecuteProcess
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

def generate_launch_description():
    names = ["Filter", LaunchConfiguration("second", default="Erratic")]
    nodes = [Node(executable={sys.executable!r}, arguments=[{str(NODES)!r}, n]) for n in names]
    return LaunchDescription([ExecuteProcess(cmd=["sleep", "0"]), *nodes])
"""
    bench.run(["ros2", "launch", write("pair.launch.py", launch)])
    assert_repeats(bench)
    bench.run(["ros2", "launch", write("pair.launch.py", launch), "second:=Crashing"])
    with pytest.raises(pytest.fail.Exception) as failure:
        bench.wait_until(lambda: False, timeout=3)
    assert failure.match(
        "^seed 3: the node crashed with status 1 in .*: AssertionError: lost a wheel"
    )


@needs_ros2
@pytest.mark.parametrize("viewer", ["rviz2", "rqt_graph", "joint_state_publisher_gui"])
def test_a_launched_viewer_may_die(bench, write, viewer):
    program = write(viewer, "#!/bin/sh\nexit 1\n")
    os.chmod(program, 0o755)
    launch = f"""
from launch import LaunchDescription
from launch_ros.actions import Node

def generate_launch_description():
    driver = Node(executable={sys.executable!r}, arguments=[{str(NODES)!r}, "Erratic"])
    return LaunchDescription([Node(executable={str(program)!r}), driver])
"""
    bench.run(["ros2", "launch", write("viewed.launch.py", launch)])
    bench.wait(1)
    assert bench.time == approx(1)


CPP = """
#include <cmath>
#include <geometry_msgs/msg/twist.hpp>
#include <nav_msgs/msg/odometry.hpp>
#include <rclcpp/rclcpp.hpp>
int main(int count, char **words) {
  rclcpp::init(count, words);
  auto node = rclcpp::Node::make_shared("weaver");
  geometry_msgs::msg::Twist command;
  auto commands = node->create_publisher<geometry_msgs::msg::Twist>("cmd_vel", 10);
  auto odometry = node->create_subscription<nav_msgs::msg::Odometry>(
    "odom", 10, [&](nav_msgs::msg::Odometry::ConstSharedPtr message) {
      command.linear.x = 0.2;
      command.angular.z = std::sin(40 * message->pose.pose.position.x);
    });
  auto send = [&]() { commands->publish(command); };
  rclcpp::TimerBase::SharedPtr timer;
  if (words[1] == std::string("wall")) {
    timer = node->create_wall_timer(std::chrono::milliseconds(70), send);
  } else {
    timer = rclcpp::create_timer(node, node->get_clock(), std::chrono::milliseconds(70), send);
  }
  rclcpp::spin(node);
}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(weaver C CXX)
foreach(package rclcpp geometry_msgs nav_msgs)
  find_package(${package} REQUIRED)
endforeach()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/lib/weaver)
add_executable(weaver weaver.cpp)
target_link_libraries(weaver rclcpp::rclcpp ${geometry_msgs_TARGETS} ${nav_msgs_TARGETS})
"""


@needs_ros2
@in_real_time
def test_a_cpp_node_repeats_through_ros2_run_unless_on_a_wall_timer(
    bench, busy_loop, write, tmp_path, monkeypatch
):
    if subprocess.run(["ros2", "pkg", "prefix", "rclcpp"], capture_output=True).returncode:
        pytest.skip("needs rclcpp")
    write("weaver.cpp", CPP), write("CMakeLists.txt", CMAKE)
    for arguments in (["-B", "build"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True, timeout=300)
    (index := tmp_path / "share/ament_index/resource_index/packages").mkdir(parents=True)
    (index / "weaver").touch()
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=os.pathsep)
    bench.start(lockstep=True)
    bench.run("ros2 run weaver weaver simulated")
    assert_repeats(bench)
    bench.run([tmp_path / "lib/weaver/weaver", "wall"])
    bench.wait_until(lambda: not bench.repeatable, timeout=1)


@pytest.mark.parametrize(
    ("processes", "why"),
    [
        (["OnWallTimer"], "sends /?cmd_vel on a wall timer"),
        pytest.param(
            ["FilterOnWallTimer", "Filtered"], "sends /filtered on a wall timer", marks=long
        ),
        pytest.param(["AlsoOnWallTimer"], "sends /?cmd_vel on a wall timer", marks=long),
        pytest.param(["CountsDown"], "sends /?cmd_vel on a wall timer", marks=long),
    ],
    ids=["a wall timer", "behind one", "beside answers", "silent at first"],
)
def test_a_node_on_the_wall_clock_runs_in_real_time_with_a_warning(bench, processes, why):
    start(bench, *processes)
    with pytest.warns(UserWarning, match=f"may not repeat: a node {why}"):
        bench.wait_until(lambda: bench.true_pose.x > 0.25, timeout=20)
    assert not bench.repeatable
    began, simulated = time.monotonic(), bench.time
    until(lambda: bench.time > simulated + 2)  # though the test doesn't wait
    assert time.monotonic() - began > 0.5  # it may catch up a little, but doesn't rush


@long
def test_without_lockstep_time_passes_before_any_command_and_a_crash_is_kept(bench):
    bench.start(lockstep=False)
    start(bench, "Counter")
    until(lambda: len(bench.messages("count")) > 3)
    assert (bench.repeatable, bench.time > 0.2) == (False, True)
    start(bench, "Crashing")
    assert "lost a wheel" in wait_for_failure(bench, 60)


def test_a_parameter_files_copy_of_the_default_doesnt_end_lockstep(bench):
    bench.start(ROOT / "config/params.yaml")
    bench.wait(0.1)
    assert bench.repeatable


@long
@pytest.mark.parametrize(("node", "is_linux"), [("OnOdometry", False), ("NeverIdle", True)])
def test_commands_are_counted_where_idle_nodes_cant_be_detected(bench, monkeypatch, node, is_linux):
    monkeypatch.setattr(user_nodes, "can_detect_idle", lambda: is_linux)
    bench.start(lockstep_timeout=3)
    bench.patience = 15
    start(bench, node)
    with pytest.warns(UserWarning, match="so each period ended with a command"):
        bench.wait(2)
    assert (bench.repeatable, bench.timeouts, bench.true_pose.x > 0.3) == (False, 0, True)
    bench.world.robots["robot"].fail("encoders")
    with pytest.warns(UserWarning, match="a period had no command"):
        bench.wait(0.2)
    assert bench.timeouts == 1


def test_a_crash_comes_first_with_the_last_lines(bench):
    start(bench, "Crashing")
    first, *lines = wait_for_failure(bench, 60).splitlines()
    assert first == "seed 0: the node crashed with status 1: AssertionError: lost a wheel"
    assert any("in on_timer" in line for line in lines)


def test_a_busy_node_fails_with_its_traceback(bench):
    start(bench, "Spinning")
    bench.wait(0.05)
    bench.patience = 1
    assert wait_for_failure(bench).startswith("seed 0: the node is still busy after 1 s: it never")
    assert "in on_timer" in bench.describe_failure("busy")


@long
def test_a_long_sleep_is_named(bench):
    start(bench, "SleepsForever")
    with pytest.raises(pytest.fail.Exception, match=r"it is in time\.sleep, with 99"):
        bench.wait_until(lambda: False, timeout=2)


@long
def test_a_command_of_another_type_is_named(bench):
    start(bench, "WrongType")
    assert "/cmd_vel (Int32), but it must be a Twist or a TwistStamped" in wait_for_failure(
        bench, 0.1
    )


def test_a_failures_report_says_where_the_robot_truly_is(bench):
    bench.start(seed=7, initial_pose=[1.0, -2.0, 4.0])
    bench.wait(0.5)
    assert (
        "seed 7, after 0.5 s: truly at x 1.000, y -2.000, yaw -2.283; 0 collision(s)"
        in bench.describe_failure("parked").splitlines()
    )


def test_a_requested_simulator_topic_is_buffered_for_each_seed(bench):
    bench.start(), bench.messages("imu")
    for _ in bench.seeds(1):
        bench.wait(0.5)
        assert len(bench.messages("imu")) == 11


def test_a_node_without_a_cmd_vel_publisher_has_its_topics_listed(bench):
    start(bench, "Misnamed")
    assert wait_for_failure(bench, 0.1) == (
        "seed 0: the node never advertised /cmd_vel: it publishes /demo/cmd_vel (Twist); "
        "it subscribes to /demo/odom (Odometry), which nobody sends"
    )


@long
def test_a_subscription_that_cant_match_is_named(bench):
    start(bench, "TransientLocalSubscriber")
    message = wait_for_failure(bench, 0.1)
    assert message.startswith("seed 0: the node's subscription to /odom can't match our QoS")
    assert "transient local" in message


@long
def test_a_cmd_vel_timeout_is_reported_before_the_condition(bench):
    start(bench, "Once")
    with pytest.raises(
        pytest.fail.Exception, match=r"^seed 0: the robot stopped .*cmd_vel_timeout"
    ):
        bench.wait_until(lambda: bench.true_pose.x > 1, timeout=1.5)


@long
def test_a_topic_that_clashes_with_the_simulators_stops_nothing(bench):
    bench.start(map="room")
    start(bench, "Clashing")
    bench.wait(0.5)
    assert bench.true_pose.x > 0.05
    assert "the node publishes /scan, as the simulator does" in bench.describe_failure("clash")


def test_an_estimator_is_recorded_while_the_builtin_controller_drives(bench):
    values = {"robot": "turtlebot3_burger", "waypoints": [0.3, 0.1], "seed": 4, "control_rate": 20}
    expected = run_mission(None, load_parameters(**values))
    bench.start(**values)
    bench.run("waypoint_controller_node")
    start(bench, "Estimator")
    assert bench.messages("ground_truth") == []
    for _ in range(2):
        bench.wait(expected.duration)
        assert bench.true_pose == approx(expected.true_pose, abs=1e-9)
        received = [(m.pose.position.x, m.pose.position.y) for m in bench.messages("/my_pose")]
        assert received == approx(expected.odom_path[:, :2], abs=1e-9)
        assert bench.messages("ground_truth")[-1].pose.pose.position.x == bench.true_pose.x
        with pytest.raises(InputError, match="imu is the simulator's"):
            bench.messages("imu")
        bench.reset()


@long
def test_a_node_sees_what_the_test_adds_to_the_world(bench):
    bench.start(map="room", scan_noise_std=0)
    start(bench, "OnScan")
    bench.messages("scan"), bench.wait(0.2)
    x, y, _ = bench.true_pose
    bench.world.add("post", circle=0.1, pose=[x + 0.6, y])
    bench.wait(0.1)
    before, after = (min(scan.ranges) for scan in bench.messages("scan")[-2:])
    assert before > 0.9 > 0.51 > after
