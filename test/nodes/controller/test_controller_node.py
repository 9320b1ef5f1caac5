import math
import signal

import pytest
from geometry_msgs.msg import PointStamped, PoseStamped, TransformStamped, Twist
from nav_msgs.msg import Odometry, Path
from pytest import approx
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from graph import BEST_EFFORT, CONTROLLER, LATCHED, RELIABLE, pose_of, time_of


def feeding(graph):
    """Sends odometry of a robot that stands at the origin."""
    talker, message = graph.talker(Odometry, "odom"), Odometry()
    message.header.frame_id = "odom"
    return lambda: talker.publish(message)


def goal(x, y, frame="map", yaw=0.0):
    message = PoseStamped()
    message.header.frame_id, message.pose.position.x, message.pose.position.y = frame, x, y
    message.pose.orientation.z, message.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def test_it_stops_while_the_odometry_is_silent(graph):
    controller, commands = graph.start(CONTROLLER), graph.listen(Twist, "cmd_vel")
    feed = feeding(graph)
    graph.repeat_until(feed, lambda: commands and commands[-1].linear.x > 0.1)
    graph.until_logged(controller, "no odometry for")
    graph.until(lambda: commands[-1] == Twist())
    graph.repeat_until(feed, lambda: commands[-1].linear.x > 0.1)


def test_gains_change_while_it_runs(graph):
    graph.start(CONTROLLER, waypoints=[0, 1], kp=0.5, ki=0, stuck_timeout=1000, control_rate=50)
    commands, feed = graph.listen(Twist, "cmd_vel"), feeding(graph)
    graph.repeat_until(feed, lambda: commands and commands[-1].angular.z == approx(math.pi / 4))
    assert graph.set_parameter(CONTROLLER, "kp", 1).successful
    assert "kp is -1" in graph.set_parameter(CONTROLLER, "kp", -1.0).reason
    graph.repeat_until(feed, lambda: commands[-1].angular.z == approx(math.pi / 2))


def test_a_paused_clock_grows_no_integral_and_misses_no_deadline(graph):
    graph.start(CONTROLLER, waypoints=[0, 1], kp=0, ki=0.1, use_sim_time=True)
    commands, reports = graph.listen(Twist, "cmd_vel"), graph.diagnostics()[CONTROLLER]
    feed, clock, now = feeding(graph), graph.talker(Clock, "/clock"), [0.0]

    def tick():
        now[0] += 0.02
        feed()
        clock.publish(Clock(clock=time_of(now[0])))

    graph.repeat_until(tick, lambda: commands and commands[-1].angular.z > 0.02, 0.1)
    graph.until_more(reports, 2)
    count, turn_rate, missed = len(commands), commands[-1].angular.z, reports[-1]["missed"]
    graph.until_more(reports, 3)
    assert len(commands) == count
    graph.repeat_until(tick, lambda: len(commands) > count, 0.5)
    assert commands[count].angular.z - turn_rate == approx(0.1 * math.pi / 2 * 0.02)
    graph.until_more(reports, 1)
    assert (reports[-1]["missed"], reports[-1]["clock"]) == (missed, "sim time")


def test_wheels_that_never_move_end_it_with_status_one(graph):
    controller = graph.start(CONTROLLER, stuck_timeout=0.5, exit_when_done=True)
    graph.repeat_until(feeding(graph), lambda: controller.poll() is not None)
    assert (controller.poll(), "missed waypoint 1 of 4" in controller.log) == (1, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_last_zero_command_and_a_whole_timing_log(graph, cli, number):
    controller = graph.start(CONTROLLER, timing_log="timing.csv", odom_timeout=1000)
    commands = graph.listen(Twist, "cmd_vel")
    graph.repeat_until(feeding(graph), lambda: commands and commands[-1].linear.x > 0.1)
    for _ in range(2):
        controller.signal_group(number)
    assert graph.exit_status(controller) == 0
    graph.until(lambda: commands[-1] == Twist())
    timing = cli.json("timing", "timing.csv", "--rate", 50)
    assert timing["warnings"] == []
    assert f"loop timing (wall time): {timing['count']} periods" in controller.log


def test_a_goal_in_the_map_is_converted_by_the_latest_map_to_odom(graph):
    graph.start(CONTROLLER)
    markers = graph.listen(MarkerArray, "waypoint_markers", LATCHED)
    transforms, goals = graph.talker(TFMessage, "/tf"), graph.talker(PoseStamped, "goal_pose")
    link = TransformStamped(child_frame_id="odom")
    link.header.frame_id, link.transform.translation.x = "map", 10.0
    link.transform.rotation = goal(0.0, 0.0, yaw=math.pi / 2).pose.orientation

    def send():
        transforms.publish(TFMessage(transforms=[link]))
        goals.publish(goal(10.0, 2.0))

    def current():
        places = [marker.pose.position for marker in markers[-1].markers if marker.ns == "current"]
        return places[0].x, places[0].y

    graph.repeat_until(send, lambda: markers and current() == approx((2, 0)))


def test_goals_points_and_paths_steer_the_robot(graph):
    nodes = graph.start_all(waypoints=[0, 0], map_to_odom="none", max_linear_speed=0.35)
    controller, odometry = nodes[-1], graph.listen(Odometry, "odom")
    markers = graph.listen(MarkerArray, "waypoint_markers", LATCHED)
    goals, points, routes = (
        graph.talker(*topic, RELIABLE)
        for topic in ((PoseStamped, "goal_pose"), (PointStamped, "clicked_point"), (Path, "route"))
    )
    shift = TransformStamped(child_frame_id="odom")
    shift.header.frame_id, shift.transform.translation.x = "map", 10.0
    graph.deliver(graph.talker(TFMessage, "/tf_static", LATCHED), TFMessage(transforms=[shift]))
    graph.until_logged(controller, "route finished")
    graph.until(lambda: odometry and markers)

    def until_at(*pose):
        graph.until(lambda: pose_of(odometry[-1])[: len(pose)] == approx(pose, abs=0.03))

    graph.repeat_until(lambda: goals.publish(goal(1.0, 0.0, "moon")), lambda: controller.warnings)
    assert "'moon', but must be map or odom" in controller.warnings[0]
    goals.publish(goal(math.nan, 0.0))
    graph.until_logged(controller, "not finite")

    goals.publish(goal(10.2, 0.0, yaw=1.0))
    graph.until_logged(controller, "new goal")
    point = goal(0.2, 0.2, "odom")
    points.publish(PointStamped(header=point.header, point=point.pose.position))
    until_at(0.2, 0.0, 1.0)
    until_at(0.2, 0.2)
    graph.until(lambda: [item.text for item in markers[-1].markers if item.text] == ["1", "2"])

    routes.publish(Path(header=point.header, poses=[goal(0.2, 0.4, ""), goal(0.4, 0.4, "")]))
    until_at(0.2, 0.4)
    until_at(0.4, 0.4, 0.0)


def test_a_path_arrives_best_effort(graph):
    controller, routes = graph.start(CONTROLLER), graph.talker(Path, "route", BEST_EFFORT)
    path, arrived = Path(poses=[goal(0.0, 0.0), goal(0.02, 0.0)]), "new route in map: 2 waypoint"
    graph.repeat_until(lambda: routes.publish(path), lambda: arrived in controller.log)


def test_a_long_path_arrives(graph):
    controller, routes = graph.start(CONTROLLER), graph.talker(Path, "route", RELIABLE)
    graph.until(lambda: routes.get_subscription_count() == 2)
    routes.publish(Path(poses=[goal(0.02 * index, 0.0) for index in range(20_000)]))
    graph.until_logged(controller, "new route in map: 20000 waypoint")
