"""Lock-step stays exact, or says that it doesn't."""

import math
import random
import sys

import pytest
from geometry_msgs.msg import Twist, Vector3
from nav_msgs.msg import Odometry
from pytest import approx
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState, LaserScan

from robo_sim import Parameters, run_mission
from robo_sim.nodes.support.topics import PolledSubscription

import manual
from graph import CONTROLLER, ODOMETRY, RELIABLE, SIM, pose_of, seconds_of

SHORT = {"waypoints": [0.15, 0.02], "control_rate": 10}


def end_of(graph, truth, values, began=0.0):
    expected = run_mission(parameters=Parameters(**values))
    graph.until(lambda: truth and seconds_of(truth[-1]) > began + expected.duration + 1)
    return pose_of(truth[-1]), approx(expected.true_pose, abs=1e-9)


def start_behind_relays(graph, passes):
    """The ticks, the odometry and the commands each go through this process."""
    for kind, topic in ((JointState, "encoder_ticks"), (Odometry, "odom"), (Twist, "cmd_vel")):
        onward = graph.node.create_publisher(kind, f"relayed/{topic}", RELIABLE)
        graph.node.create_subscription(
            kind, topic, lambda m, out=onward: [out.publish(item) for item in passes(m)], RELIABLE
        )
    for name, topic in ((SIM, "cmd_vel"), (ODOMETRY, "encoder_ticks"), (CONTROLLER, "odom")):
        graph.start(name, "-r", f"{topic}:=relayed/{topic}", lockstep=True, **SHORT)
    return graph.listen(Odometry, "ground_truth")


@pytest.mark.long
def test_it_stays_exact_when_a_fifth_of_all_messages_are_lost(graph):
    draw = random.Random(0)
    truth = start_behind_relays(graph, lambda message: [] if draw.random() < 0.2 else [message])
    pose, expected = end_of(graph, truth, SHORT)
    assert pose == expected


@pytest.mark.long
def test_it_stays_exact_when_commands_are_held_up_and_then_all_arrive(graph):
    held = []

    def passes(message):
        if isinstance(message, Twist) and message.linear.x > 0.1 and len(held) < 8:
            held.append(message)
            return held if len(held) == 8 else []
        return [message]

    pose, expected = end_of(graph, start_behind_relays(graph, passes), SHORT)
    assert (pose, len(held)) == (expected, 8)


def test_the_robot_applies_a_filters_version_of_each_command(graph):
    commands = []

    def limit(message):
        if isinstance(message, Twist):
            commands.append(str(message))
            message = Twist(linear=Vector3(x=min(message.linear.x, 0.05)), angular=message.angular)
        return [message]

    truth = start_behind_relays(graph, limit)
    graph.until(lambda: truth and pose_of(truth[-1]).x > 0.1)
    assert max(message.twist.twist.linear.x for message in truth) == approx(0.05, abs=1e-3)
    assert not any("y=-0.0," in text or "x=-0.0," in text for text in commands)


def test_a_stray_command_is_warned_of(graph):
    sim, *_ = graph.start_all(lockstep=True, laps=1000)
    truth = graph.listen(Odometry, "ground_truth")
    graph.until(lambda: truth and seconds_of(truth[-1]) > 1)
    assert "no longer exact" not in sim.log
    graph.talker(Twist, "cmd_vel", RELIABLE).publish(Twist())
    graph.until_logged(sim, "no longer exact")
    graph.until_more(truth, 50)


@pytest.mark.parametrize(
    "values",
    [{}, pytest.param({"use_gyro": True, "encoder_latency": 0.04}, marks=pytest.mark.long)],
)
def test_after_a_reset_it_drives_as_run_does(graph, values):
    values = {"waypoints": [0.6, 0.0, 0.6, 0.3], "initial_pose": [0.1, 0.1, 0.3], **values}
    sim, *_ = graph.start_all(lockstep=True, **values)
    truth, reports = graph.listen(Odometry, "ground_truth"), graph.diagnostics()
    graph.until(lambda: reports[SIM] and truth and pose_of(truth[-1]).x > 0.2)
    for _ in range(3):  # the first is probably on the move, the others are at rest
        truth.clear()
        assert graph.call("reset").success
        back = graph.until(lambda: [m for m in truth if pose_of(m).x == 0.1])[0]
        pose, expected = end_of(graph, truth, values, seconds_of(back))
        assert pose == expected
    assert "no longer exact" not in sim.log


def test_a_deadlock_suggests_lockstep_timeout(graph):
    sim = graph.start(SIM, lockstep=True)
    graph.start(ODOMETRY, lockstep=True)
    graph.start(CONTROLLER, "-r", "odom:=odometry/filtered", lockstep=True)
    graph.until_logged(sim, "a filter before it, runs on a timer")


def test_it_counts_the_publishers_of_a_remapped_cmd_vel(graph):
    graph.node.create_publisher(Twist, "commands", RELIABLE)
    sim = graph.start(SIM, "-r", "cmd_vel:=commands", lockstep=True)
    graph.until_logged(sim, "/commands (1 publisher(s)")


TIMED = {"lockstep": True, "lockstep_timeout": 1.0, "control_rate": 20}
FILTER = """
import rclpy
from nav_msgs.msg import Odometry
rclpy.init()
node, latest = rclpy.create_node("filter"), []
out = node.create_publisher(Odometry, "filtered", 10)
node.create_subscription(Odometry, "odom", latest.append, 10)
node.create_timer(0.05, lambda: latest and out.publish(latest[-1]))
rclpy.spin(node)
"""


def on_sim_time(graph, script, namespace=""):
    words = ("--ros-args", "-p", "use_sim_time:=true", "-r", f"__ns:={graph.namespace}{namespace}")
    return graph.run(sys.executable, script, *words)


@pytest.mark.long
def test_a_timer_node_ends_at_the_same_pose_however_late_and_busy(graph, write):
    script, ends = write("square.py", manual.files(manual.text_of("how-to.md"))["square.py"]), []
    for namespace, ticks_before in (("/prompt", 0), ("/late", 3)):
        truth = graph.listen(Odometry, f"{namespace[1:]}/ground_truth")
        nodes = [graph.start(name, namespace=namespace, **TIMED) for name in (SIM, ODOMETRY)]
        if ticks_before:
            graph.until(lambda t=truth: t and seconds_of(t[-1]) > 0.05 * 3)
            nodes.append(graph.run(sys.executable, "-c", "while True: pass"))
        nodes.append(on_sim_time(graph, script, namespace))
        graph.until(lambda t=truth: t and seconds_of(t[-1]) > 35)
        assert "no command within" not in nodes[0].log
        ends.append(pose_of(truth[-1]))
        for node in nodes if not ticks_before else ():  # they would share /clock with the next
            node.kill()
    assert ends[0] == approx(ends[1], abs=1e-9)
    assert 0.02 < math.hypot(*ends[0][:2]) < 0.3


def test_the_first_tick_waits_for_a_node_that_is_slow_to_set_itself_up(graph):
    values = TIMED | {"map": "room", "lockstep_timeout": 60.0}
    graph.start(SIM, **values)
    graph.start(ODOMETRY, **values)
    odometry, truth = graph.listen(Odometry, "odom"), graph.listen(Odometry, "ground_truth")
    graph.until(lambda: odometry and truth)  # DDS may find one node seconds after the other
    ticks = PolledSubscription(graph.node, Clock, "/clock", RELIABLE)
    graph.until_more(odometry, 6)  # the reading is repeated a few times a second
    scans = PolledSubscription(graph.node, LaserScan, "scan", RELIABLE)
    graph.talker(Twist, "cmd_vel", RELIABLE)
    # By the sender's stamps: a busy executor delivers two topics in the order of subscribing.
    graph.until(lambda: next(iter(ticks), None) is not None)
    graph.until(lambda: next(iter(scans), None) is not None)
    assert scans.sent_at < ticks.sent_at


def test_a_slow_node_on_a_timer_gets_no_copies_of_odom_to_fall_behind_on(graph):
    values = TIMED | {"lockstep_timeout": 60.0}
    odometry, clock = graph.listen(Odometry, "odom"), graph.listen(Clock, "/clock")
    for name in (SIM, ODOMETRY):
        graph.start(name, **values)
    commands = graph.talker(Twist, "cmd_vel", RELIABLE)
    graph.until(lambda: odometry and clock)
    commands.publish(Twist())
    graph.until(lambda: clock[-1].clock.nanosec and seconds_of(odometry[-1]) > 0)
    graph.until_more(clock, 2)
    before = len(odometry)
    graph.until_more(clock, 4)
    assert len(odometry) == before


def test_a_filter_on_a_timer_between_odometry_and_controller_works(graph, write):
    values, truth = SHORT | {"control_rate": 20}, graph.listen(Odometry, "ground_truth")
    on_sim_time(graph, write("filter.py", FILTER))
    for name in (SIM, ODOMETRY):
        graph.start(name, **values | TIMED)
    graph.start(CONTROLLER, "-r", "odom:=filtered", **values | TIMED)
    pose, expected = end_of(graph, truth, values, began=2.0)
    assert pose == expected


def test_a_period_that_times_out_is_counted_but_not_the_wait_for_the_first_command(graph):
    values = TIMED | {"lockstep_timeout": 0.05}
    sim, reports = graph.start(SIM, **values), graph.diagnostics()[SIM]
    graph.start(ODOMETRY, **values)
    truth = graph.listen(Odometry, "ground_truth")
    graph.until(lambda: reports and truth and seconds_of(truth[-1]) > 0.5)
    assert (reports[-1]["lockstep_timeouts"], float(reports[-1]["simulated_time"])) == ("0", 0)
    graph.talker(Twist, "cmd_vel", RELIABLE).publish(Twist())
    graph.until(lambda: int(reports[-1]["lockstep_timeouts"]) > 3)
    assert "may not repeat" in sim.log


def test_jitter_is_the_same_as_without_ros(graph):
    values, truth = (
        SHORT | {"control_jitter": 0.02, "seed": 3},
        graph.listen(Odometry, "ground_truth"),
    )
    graph.start_all(lockstep=True, **values)
    pose, expected = end_of(graph, truth, values)
    assert pose == expected
