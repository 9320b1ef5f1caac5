import math
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from pytest import approx
from rcl_interfaces.srv import GetParameters
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from graph import BEST_EFFORT, LATCHED, ODOMETRY, SIM, pose_of, seconds_of
from helpers import FIELD_ROBOT, ROOT


def command(speed, kind=Twist):
    message = kind()
    getattr(message, "twist", message).linear.x = speed
    return message


def drive(graph, talker, truth, speed):
    """Command a speed until the robot has it."""
    graph.repeat_until(
        lambda: talker.publish(command(speed, talker.msg_type)),
        lambda: truth and truth[-1].twist.twist.linear.x == approx(speed, abs=1e-3),
    )


@pytest.mark.parametrize(("kind", "wrong"), [(Twist, TwistStamped), (TwistStamped, Twist)])
def test_cmd_vel_of_the_wrong_type_is_ignored_with_a_warning(graph, kind, wrong):
    sim = graph.start(SIM, enable_stamped_cmd_vel=kind is TwistStamped, slip_probability=0)
    publisher = graph.node.create_publisher(wrong, "cmd_vel", 1)
    graph.until_logged(sim, f"published as {wrong.__name__}, but {kind.__name__} is expected")
    assert "enable_stamped_cmd_vel" in sim.warnings[0]
    graph.node.destroy_publisher(publisher)
    drive(graph, graph.talker(kind, "cmd_vel"), graph.listen(Odometry, "ground_truth"), 0.2)


def test_the_robot_stops_when_cmd_vel_times_out_and_resumes_with_it(graph):
    sim = graph.start(SIM, **FIELD_ROBOT, slip_probability=0, initial_pose=[0, 0, math.pi / 2])
    truth, talker = graph.listen(Odometry, "ground_truth"), graph.talker(Twist, "cmd_vel")
    drive(graph, talker, truth, 0.2)
    graph.until(lambda: truth[-1].twist.twist.linear.x == 0)
    stopped = pose_of(truth[-1])
    assert (stopped.x, stopped.y > 0.1) == (approx(0), True)

    for bad in (math.nan, math.inf):
        talker.publish(command(bad))
    graph.until_logged(sim, "not finite")
    graph.until_more(truth, 5)
    assert pose_of(truth[-1]) == stopped
    drive(graph, talker, truth, -0.2)
    assert pose_of(truth[-1]).y < stopped.y


def test_ticks_and_joint_states_agree_and_follow_the_wall_clock(graph):
    graph.start(SIM, **FIELD_ROBOT, slip_probability=0)
    ticks, joints = (graph.listen(JointState, name) for name in ("encoder_ticks", "joint_states"))
    drive(graph, graph.talker(Twist, "cmd_vel"), graph.listen(Odometry, "ground_truth"), 0.2)
    graph.until_more(joints, 50)
    last = graph.until(lambda: [m for m in ticks if m.header.stamp == joints[-10].header.stamp])[0]
    assert last.position[0] == round(joints[-10].position[0] / math.tau * 1000) > 100
    assert np.median(np.diff([seconds_of(message) for message in ticks])) == approx(0.02, abs=1e-5)
    graph.until(lambda: abs(time.time() - seconds_of(ticks[-1])) < 0.05)

    late = graph.listen(String, "robot_description", LATCHED)
    robot = ElementTree.fromstring(graph.until(lambda: late)[0].data)
    assert robot.find("joint/origin").get("xyz") == "0 0.15 0.05"


def test_pause_resume_reset_and_the_pose_tool(graph):
    parameters = {"use_sim_time": True, "initial_pose": [1.0, 0.0, 0.0], "slip_probability": 0}
    sim = graph.start(SIM, **parameters)
    graph.start(ODOMETRY, **parameters)
    truth, odometry = graph.listen(Odometry, "ground_truth"), graph.listen(Odometry, "odom")
    clock, reports = graph.listen(Clock, "/clock"), graph.diagnostics()
    graph.until(lambda: odometry and clock)
    drive(graph, graph.talker(Twist, "cmd_vel"), truth, 0.2)

    assert graph.call("pause").success
    graph.until(lambda: [report["message"] for report in reports[SIM]].count("paused") == 1)
    # The first lists may still be catching up.
    ticks, poses = graph.listen(Clock, "/clock"), graph.listen(Odometry, "ground_truth")
    graph.until_more(reports[SIM], 1)
    assert ticks == poses == []
    assert graph.call("resume").success
    graph.until(lambda: len(ticks) >= 10 and poses)

    def both_at(pose):
        return lambda: [pose_of(truth[-1]), pose_of(odometry[-1])] == [approx(pose, abs=1e-3)] * 2

    message = PoseWithCovarianceStamped()
    message.pose.pose.position.y = 2.0
    message.pose.pose.orientation.z = message.pose.pose.orientation.w = math.sqrt(0.5)
    message.header.frame_id = "moon"
    talker = graph.talker(PoseWithCovarianceStamped, "initialpose")
    graph.repeat_until(lambda: talker.publish(message), lambda: "frame 'moon'" in sim.log)
    message.header.frame_id = "map"
    talker.publish(message)
    graph.until(both_at((0, 2, math.pi / 2)))
    assert graph.call("reset").success
    graph.until(both_at((1, 0, 0)))


def test_slip_changes_live_and_a_bad_value_is_rejected(graph):
    graph.start(SIM, slip_probability=0)
    truth, talker = graph.listen(Odometry, "ground_truth"), graph.talker(Twist, "cmd_vel")
    drive(graph, talker, truth, 0.2)
    refusal = graph.set_parameter(SIM, "slip_probability", 2.0)
    assert (refusal.successful, "from 0 to 1" in refusal.reason) == (False, True)
    assert not graph.set_parameter(SIM, "wheel_radius", 0.1).successful
    assert graph.set_parameter(SIM, "slip_probability", 1).successful
    graph.repeat_until(
        lambda: talker.publish(command(0.2)),
        lambda: [m.twist.twist.linear.x for m in truth[-20:]] == approx([0.1] * 20, abs=1e-3),
    )


def links_to(child, messages):
    return [
        link for message in messages for link in message.transforms if link.child_frame_id == child
    ]


def test_tf_follows_a_reset_during_a_pause(graph):
    graph.start(SIM, slip_probability=0), graph.start(ODOMETRY)
    transforms, truth = graph.listen(TFMessage, "/tf"), graph.listen(Odometry, "ground_truth")
    graph.until(lambda: links_to("base_link", transforms))
    drive(graph, graph.talker(Twist, "cmd_vel"), truth, 0.2)
    assert graph.call(f"{SIM}/pause").success
    message = PoseWithCovarianceStamped()
    message.header.frame_id, message.pose.pose.position.x = "map", 3.0

    def both_at(x):
        frames = ("base_link", "base_link_truth")
        return lambda: (
            [links_to(name, transforms)[-1].transform.translation.x for name in frames] == [x, x]
        )

    talker = graph.talker(PoseWithCovarianceStamped, "initialpose")
    graph.repeat_until(lambda: talker.publish(message), both_at(3.0), 1.0)
    assert graph.call(f"{SIM}/reset").success
    graph.until(both_at(0.0))


def test_map_to_odom_truth_corrects_the_filter_that_owns_tf(graph):
    graph.start(SIM, map_to_odom="truth", initial_pose=[5, 0, 0])
    graph.start(ODOMETRY, enable_odom_tf=False)
    transforms = graph.listen(TFMessage, "/tf", BEST_EFFORT)  # or it would clash with our talker
    truth = graph.listen(Odometry, "ground_truth")
    talker, link = graph.talker(TFMessage, "/tf"), TransformStamped(child_frame_id="base_link")
    link.header.frame_id, link.transform.translation.x = "odom", 2.0
    link.header.stamp = graph.until(lambda: truth)[0].header.stamp
    graph.repeat_until(
        lambda: talker.publish(TFMessage(transforms=[link])), lambda: links_to("odom", transforms)
    )
    assert {item.transform.translation.x for item in links_to("odom", transforms)} == {3.0}


def test_a_command_above_the_top_speed_is_warned_of_once(graph):
    sim, truth = graph.start(SIM, slip_probability=0), graph.listen(Odometry, "ground_truth")
    talker = graph.talker(Twist, "cmd_vel")
    graph.repeat_until(
        lambda: talker.publish(command(0.5)),
        lambda: truth and truth[-1].twist.twist.linear.x > 0.399,
    )
    assert ["max_wheel_speed is 0.4" in warning for warning in sim.warnings] == [True]


def values_of(graph, *names):
    values = graph.call(f"{SIM}/get_parameters", GetParameters, names=names).values
    return [value.double_value or value.integer_value for value in values]


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_preset_lies_between_the_shipped_file_and_the_users_values(graph, in_a_file):
    words = ["--params-file", ROOT / "config/params.yaml", "-p", "scan_beams:=90"]
    if in_a_file:
        sim = graph.start(SIM, *words, robot="turtlebot3_waffle")
    else:
        sim = graph.start(SIM, *words, "-p", "robot:=turtlebot3_waffle")
    assert values_of(graph, "wheel_separation", "scan_beams") == [0.287, 90]
    assert sim.warnings == []


def test_an_unknown_preset_is_refused_but_in_a_shared_file_only_warned_of(graph):
    refused, warned = graph.start(SIM, "-p", "robot:=r2d2"), graph.start(SIM, robot="r2d2")
    assert (graph.exit_status(refused), "robot is r2d2, but must be" in refused.log) == (2, True)
    graph.until_logged(warned, "robot is r2d2, which is no preset")


@pytest.mark.parametrize("between", ["", "---\n"], ids=repr)
def test_blocks_of_one_name_merge_and_the_last_value_wins(graph, write, between):
    block = "/**:\n  ros__parameters:\n"
    text = (
        f"{block}    seed: 1\n    seed: 5\n    scan_beams: 7\n{between}{block}    scan_beams: 9\n"
    )
    graph.start(SIM, "--params-file", write("twice.yaml", text))
    assert values_of(graph, "seed", "scan_beams") == [5, 9]
