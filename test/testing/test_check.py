"""`robo_sim check` with nodes. test/cli/test_check_command.py has what needs no ROS."""

import doctest
import shlex
import shutil
import signal

import pytest
from pytest import approx

from robo_sim import load_parameters, run_mission

import manual
from helpers import ROOT, is_running, until
from viewer import replay_in

NODES = shlex.quote(str(ROOT / "test/testing/sample_nodes.py"))
long = pytest.mark.long


@long
def test_the_teachers_how_to_prints_its_table(check, write, tmp_path):
    text = manual.text_of("marking.md")
    for name, content in manual.files(text).items():
        write(name, content)
    (example,) = (block for language, block in manual.blocks(text) if language == "console")
    line, _, shown = example.partition("\n")
    done = check(*shlex.split(line)[3:])
    if not doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS):
        assert done.stdout == shown, done.stderr
    assert (done.returncode, "6 of 6: crashing.py, seed 1: failed" in done.stderr) == (1, True)
    assert "KeyboardInterrupt" not in (tmp_path / "marks/001-good_py-seed1.txt").read_text()
    assert "Traceback" in (tmp_path / "marks/003-crashing_py-seed1.txt").read_text()
    replay = replay_in(tmp_path / "marks/001-good_py-seed1.html")
    assert replay["tracks"]["poses"][-1][1]["robots"]["robot"]["truth"][:2] == approx(
        [0, -1], abs=0.2
    )


def test_a_node_passes_and_a_missing_file_doesnt_stop_it(check, write):
    write("lab.yaml", "expect: {reach: [0.3, 0], within: 5}")
    missing, good = check.results("lab.yaml", "late.py", f"{NODES} Stamped")
    assert (missing["passed"], missing["reason"].endswith("there is no file late.py")) == (
        False,
        True,
    )
    assert (good["passed"], good["repeatable"], good["unmet"]) == (True, True, [])
    assert 0.5 < good["time"] < 1


@long
def test_track_scores_a_pose_while_our_controller_drives_and_the_truth_is_hidden(check, write):
    values = "waypoints: [0.4, 0]\nright_wheel_scale: 1.02\n"
    write("lab.yaml", values + "expect: {track: {topic: my_pose, tolerance: 0.1}}")
    expected = run_mission(None, load_parameters(scenario_file=write("alone.yaml", values)))
    nodes = [f"{NODES} {name}" for name in ("Estimator", "Cheat", "Braking")]
    honest, cheat, braking = check.results("lab.yaml", *nodes)
    errors = abs((expected.true_path - expected.odom_path)[:, :2] @ [1, 1j])
    assert (honest["passed"], honest["track_error"]) == (True, approx(errors.max(), abs=1e-9))
    for result in (honest, cheat, braking):
        assert result["true_pose"] == approx(expected.true_pose, abs=1e-9)
    assert (cheat["unmet"], cheat["track_error"]) == (["track"], None)
    assert "subscribes to /ground_truth, but check hides the truth" in cheat["reason"]
    assert (braking["unmet"], braking["track_error"]) == (["track"], approx(0.39, abs=0.03))


SPY = """
import rclpy, sys
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist
from tf2_msgs.msg import TFMessage
rclpy.init()
node, pose = rclpy.create_node("spy"), PoseWithCovarianceStamped()
pose.header.frame_id, pose.pose.pose.position.x = "map", 2.0
teleport = node.create_publisher(PoseWithCovarianceStamped, "initialpose", 10)
commands = node.create_publisher(Twist, "/cmd_vel", 10)
show = lambda message: print(*(link.child_frame_id for link in message.transforms))
node.create_subscription(TFMessage, "/tf", show, 10)
node.create_timer(0.1, lambda: (teleport.publish(pose), commands.publish(Twist())))
node.create_timer(0.5, lambda: print(*(name for name, _ in node.get_topic_names_and_types())))
rclpy.spin(node)
"""


@long
def test_of_several_robots_a_node_gets_the_first_and_neither_truth_nor_teleport(
    check, write, tmp_path
):
    pytest.importorskip("tf2_msgs")
    write("spy.py", SPY)
    write(
        "lab.yaml",
        """
robots: {mine: {}, other: {initial_pose: [0, 1, 0], waypoints: [0.3, 1]}}
obstacles: {post: {circle: 0.1, pose: [0, -1]}}
expect: [{robot: mine, reach: [2, 0], within: 3}, {robot: other, reach: [0.3, 1], tolerance: 0.05}]
""",
    )
    (result,) = check.results("lab.yaml", "spy.py", "--output", "out")
    assert result["reason"].startswith("unmet reach: mine did not reach")
    assert ("other" in result["reason"], result["true_pose"]) == (False, [0, 0, 0])
    log = (tmp_path / "out/001-spy_py-seed0.txt").read_text()
    assert {"mine/left_wheel", "mine/base_link", "/mine/scan"} <= set(log.split())
    assert [word for word in ("base_link_truth", "true_path", "obstacles") if word in log] == []


@long
def test_a_companion_runs_beside_the_node_and_a_wall_timer_is_reported(check, write):
    write("lab.yaml", "expect: {reach: [0.4, 0], within: 20}")
    nodes = [f"{NODES} Filtered", f"{NODES} OnWallTimer"]
    results = check.results("lab.yaml", *nodes, "--with", f"{NODES} Filter")
    assert [(item["passed"], item["repeatable"]) for item in results] == [
        (True, True),
        (True, False),
    ]


@long
def test_the_builtin_controller_on_another_robot_hides_no_fault(check, write, tmp_path):
    write("lab.yaml", "robots: {a: {}, b: {initial_pose: [0, 2, 0]}}\nexpect: {within: 1}")
    write(
        "timed.py",
        "import sample_nodes\nclass A(sample_nodes.Weaver):\n  period = 0",
    )
    shutil.copy(ROOT / "test/testing/sample_nodes.py", tmp_path)
    reasons = [
        item["reason"] for item in check.results("lab.yaml", f"{NODES} Counter", "timed.py", ".")
    ]
    assert reasons[0].startswith("the node never advertised /a/cmd_vel: it publishes /a/count")
    assert reasons[1].startswith("the node advertises cmd_vel, but no command has come")
    assert reasons[2] == ". is a folder: name the node's file in it"


STUBBORN = """
import os, signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
if not os.fork():
    os.setsid()
open(f"{os.getpid()}.pid", "w").close()
time.sleep(300)
"""


@long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_check_that_is_ended(check, write, tmp_path, number):
    write("lab.yaml", "expect: {within: 5}"), write("a.py", STUBBORN)
    with check.start("lab.yaml", "a.py", "a.py", "--jobs", 2) as process:
        until(lambda: len(list(tmp_path.glob("*.pid"))) == 4)
        process.send_signal(number)
    assert until(lambda: not any(is_running(path.stem) for path in tmp_path.glob("*.pid")))
