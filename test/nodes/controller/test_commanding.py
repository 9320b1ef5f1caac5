"""Other nodes command the controller, and it is marked against the truth."""

import functools
import itertools
import re
import signal

import pytest
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped, Twist
from nav_msgs.msg import Odometry, Path
from pytest import approx
from rclpy.action import ActionClient
from std_msgs.msg import String

from robo_sim import Parameters, run_mission

from graph import CONTROLLER, LATCHED, RELIABLE, pose_of
from helpers import ROOT


def at(x, y, frame="map"):
    pose = PoseStamped()
    pose.header.frame_id, pose.pose.position.x, pose.pose.position.y = frame, float(x), float(y)
    return pose


class Client:
    def __init__(self, graph, **values):
        self.kind = pytest.importorskip("nav2_msgs.action").FollowWaypoints
        self.graph, self.feedback = graph, []
        *_, self.controller = graph.start_all(autostart=False, **values)
        self.odometry = graph.listen(Odometry, "odom")
        self._client = ActionClient(graph.node, self.kind, "follow_waypoints")
        graph.until(lambda: self._client.server_is_ready() and self.odometry)

    def answer(self, future):
        self.graph.until(future.done)
        return future.result()

    def send(self, *poses, **fields):
        goal = self.kind.Goal(poses=poses, **fields)
        note = lambda message: self.feedback.append(message.feedback.current_waypoint)  # noqa: E731
        return self.answer(self._client.send_goal_async(goal, note))

    def outcome(self, handle):
        answer = self.answer(handle.get_result_async())
        missed = answer.result.missed_waypoints
        return answer.status, [getattr(m, "waypoint_index", getattr(m, "index", m)) for m in missed]


def test_it_starts_idle_and_says_how_each_route_ends(graph):
    graph.start_all(autostart=False)
    status, commands = graph.listen(String, "route_status", LATCHED), graph.listen(Twist, "cmd_vel")
    routes, odometry = graph.talker(Path, "route", RELIABLE), graph.listen(Odometry, "odom")
    graph.until(lambda: status and len(odometry) > 20)
    assert commands == []
    for poses, ending in (([at(0.1, 0)], "reached"), ([at(50, 0)], "driving"), ([], "cancelled")):
        graph.repeat_until(
            lambda p=poses: routes.publish(Path(poses=p)), lambda e=ending: status[-1].data == e, 10
        )
    assert [item.data for item in status] == ["idle", "driving", "reached", "driving", "cancelled"]


@pytest.mark.long
def test_the_action_gives_feedback_and_loops(graph):
    client = Client(graph, lockstep=True)
    assert not client.send().accepted
    assert not client.send(at(1, 0, "moon")).accepted
    loops = (
        {"number_of_loops": 1, "goal_index": 1} if hasattr(client.kind.Goal(), "goal_index") else {}
    )
    handle = client.send(at(0.5, 0), at(0.5, 0.5), at(0, 0.5), **loops)
    assert client.outcome(handle) == (GoalStatus.STATUS_SUCCEEDED, [])
    assert [index for index, _ in itertools.groupby(client.feedback)] == (
        [1, 2, 0, 1, 2] if loops else [0, 1, 2]
    )
    assert graph.pose_now("odom") == approx((0, 0.5, 0), abs=0.03)
    assert client.controller.log.count("new list of goals") == 1


WATCHED_CONTROLLER = """
import sys, traceback
sys.path.insert(0, {root!r})
from robo_sim.nodes.main import waypoint_controller_node

def watch(frame, event, _):
    if event == "call" and frame.f_code.co_name in ("succeed", "abort", "canceled"):
        callers = [item.name for item in traceback.extract_stack(frame)]
        print(frame.f_code.co_name, "inside" if "_execute_goal" in callers else "outside")

from rclpy.action import server
sys.setprofile(watch)
sys.exit(waypoint_controller_node())
"""


def test_each_goal_ends_inside_the_execute_callback(graph, write):
    """From elsewhere, newer rclpy would send the client an empty result."""
    write(f"{CONTROLLER}.py", WATCHED_CONTROLLER.format(root=str(ROOT)))
    client = Client(graph)
    first = client.send(at(50, 0))
    graph.until(lambda: client.feedback)
    second = client.send(at(40, 0))
    client.outcome(first)
    client.answer(second.cancel_goal_async())
    client.outcome(second)
    client.outcome(client.send(at(0.1, 0)))
    verdicts = re.findall(r"^\w+ \w+side$", client.controller.log, re.MULTILINE)
    assert verdicts == ["abort inside", "canceled inside", "succeed inside"]


def test_a_goal_can_be_replaced_and_cancelled(graph):
    client = Client(graph)
    first = client.send(at(50, 0))
    graph.until(lambda: client.odometry[-1].twist.twist.linear.x > 0.1)
    second = client.send(at(40, 0))
    assert client.outcome(first) == (GoalStatus.STATUS_ABORTED, [])
    client.answer(second.cancel_goal_async())
    assert client.outcome(second) == (GoalStatus.STATUS_CANCELED, [])
    graph.until(lambda: client.odometry[-1].twist.twist.linear.x == 0)


def test_a_missed_waypoint_is_reported_and_the_next_one_driven(graph):
    """By the truth, the wall is in the way; by its wheels, the robot would drive through it."""
    graph.start = functools.partial(start_on_truth, graph.start)
    client = Client(graph, map="room", lockstep=True, stuck_timeout=2)
    truth = graph.listen(Odometry, "ground_truth")
    handle = client.send(at(0.3, 0), at(-3, 0), at(-1.5, 0.3))
    assert client.outcome(handle) == (GoalStatus.STATUS_SUCCEEDED, [1])
    graph.until(lambda: truth and pose_of(truth[-1])[:2] == approx((-1.5, 0.3), abs=0.03))


def start_on_truth(start, name, **values):
    return start(name, *(("-r", "odom:=ground_truth") if name == CONTROLLER else ()), **values)


@pytest.mark.long
def test_the_diagnostics_and_the_log_give_the_true_scores(graph):
    reports = graph.diagnostics()[CONTROLLER]
    graph.listen(Odometry, "ground_truth")
    *_, controller = graph.start_all(lockstep=True, seed=2)
    expected = run_mission(parameters=Parameters(seed=2))
    graph.until(lambda: reports and reports[-1]["message"] == "done")
    graph.until_more(reports, 1)
    for key in ("true_miss_max", "true_cross_track_max"):
        assert float(reports[-1][key]) == approx(getattr(expected, key), abs=0.002)
    controller.signal_group(signal.SIGINT)
    graph.until_logged(controller, ", ".join(f"{miss * 100:.1f}" for miss in expected.true_misses))


def test_past_max_odometry_error_the_simulator_fails(graph):
    sim, *_ = graph.start_all(
        lockstep=True, slip_probability=1, slip_loss=1, max_odometry_error=0.5
    )
    assert (graph.exit_status(sim), "past max_odometry_error" in sim.log) == (1, True)
