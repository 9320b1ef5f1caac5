"""Several robots, obstacles, events and the verdict, over DDS."""

import json
import subprocess
import sys

import pytest
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from pytest import approx
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim import Pose, load_parameters, run_mission
from robo_sim.nodes.support.messages import pose_with_covariance

from graph import CONTROLLER, LATCHED, ODOMETRY, SIM, seconds_of
from helpers import ROOT
from worlds import EVENTFUL

FACING = """
robots:
  a: {}
  b: {initial_pose: [0.5, 0, 3.14159265]}
obstacles:
  crate: {box: [0.2, 0.2], pose: [0, 1]}
  walker: {circle: 0.1, path: [[-1, -2], [9, -2]], speed: 0.5}
"""
WITHOUT_A_GOAL = """
robots:
  a: {waypoints: [0.5, 0]}
  parked: {initial_pose: [0, -2, 0], autostart: false}
obstacles:
  late: {circle: 0.1, path: [[0.5, 2.7], [0.5, -2]], speed: 0.5}
"""


def test_every_kind_of_event_ends_as_in_run_also_after_a_reset(graph, write):
    values = {"scenario_file": str(write("a.yaml", EVENTFUL)), "lockstep": True}
    expected = run_mission(None, load_parameters(**values)).robots
    assert expected["first"].collisions
    sim = graph.start(SIM, **values)
    for name in expected:
        for node in (ODOMETRY, CONTROLLER):
            graph.start(node, namespace=f"/{name}", **values)
    for run in (1, 2):
        graph.until(lambda run=run: sim.log.count("the scenario passed at 12 s") == run)
        for name, result in expected.items():
            assert graph.pose_now(f"{name}/ground_truth") == approx(result.true_pose, abs=1e-9)
        assert graph.call("reset").success
    assert "no longer exact" not in sim.log


def test_robots_see_and_stop_each_other_on_the_wall_clock(graph, write):
    sim = graph.start(SIM, scenario_file=str(write("a.yaml", FACING)), slip_probability=0.0)
    scans, truth = graph.listen(LaserScan, "b/scan"), graph.listen(Odometry, "a/ground_truth")
    shown, reports = graph.listen(MarkerArray, "obstacles", LATCHED), graph.diagnostics()[SIM]
    graph.until(lambda: scans and truth)
    assert (scans[0].header.frame_id, scans[0].ranges[0]) == ("b/base_scan", approx(0.41))
    assert truth[0].child_frame_id == "a/base_link_truth"
    talker, ahead = graph.talker(Twist, "a/cmd_vel"), Twist()
    ahead.linear.x = 0.3
    graph.repeat_until(
        lambda: talker.publish(ahead), lambda: reports and reports[-1]["collisions"] == "1"
    )
    assert graph.pose_now("a/ground_truth").x == approx(0.32, abs=1e-3)

    graph.until_more(shown, 2)
    (wipe, crate, before), (_, _, after) = (message.markers for message in shown[-2:])
    assert (wipe.action, crate.ns, crate.pose.position.y) == (Marker.DELETEALL, "crate", 1)
    assert (after.scale.x, after.pose.position.x != before.pose.position.x) == (0.2, True)
    assert sim.warnings == []


def test_with_namespaced_tf_each_robot_has_plain_frames_on_its_own_topic(graph, write):
    values = {"scenario_file": str(write("a.yaml", FACING)), "namespaced_tf": True}
    graph.start(SIM, **values)
    graph.start(ODOMETRY, namespace="/b", **values)
    own, scans = graph.listen(TFMessage, "b/tf"), graph.listen(LaserScan, "b/scan")
    fixed = graph.listen(TFMessage, "b/tf_static", LATCHED)

    def links():
        return {link.child_frame_id: link for m in own + fixed for link in m.transforms}

    graph.until(lambda: scans and {"odom", "base_link", "base_scan"} <= links().keys())
    assert (scans[0].header.frame_id, links()["base_link"].header.frame_id) == ("base_scan", "odom")
    assert links()["base_link"].transform.translation.x == 0.5
    assert seconds_of(scans[0]) > 0


@pytest.mark.long
def test_a_maze_without_a_scenario_is_judged_by_the_truth_too(graph, write):
    for maze, status, said in (("#S.G.#", 0, "the scenario passed"), ("#S#G#", 1, "unmet reach")):
        values = {"map": str(write("maze.txt", maze)), "lockstep": True, "exit_when_done": True}
        sim, *others = graph.start_all(**values, control_rate=10)
        assert (graph.exit_status(sim), said in sim.log) == (status, True)
        for node in others:
            node.kill()


def test_the_simulator_exits_with_the_verdict(graph, write):
    for text, status, said in (
        ("expect: {reach: [1, 0], within: 0.2}", 1, "unmet reach"),
        ("expect: {within: 0.2, collisions: 0}", 0, "the scenario passed"),
        (f"{FACING}events: [{{at: 0, move: a, to: [0, 1]}}]\nexpect: {{within: 0.2}}", 1, "line 8"),
    ):
        sim = graph.start(SIM, scenario_file=str(write("a.yaml", text)), exit_when_done=True)
        assert (graph.exit_status(sim), said in sim.log) == (status, True)


def test_a_robot_that_is_teleported_to_its_goal_fails(graph, write):
    sim = graph.start(
        SIM, scenario_file=str(write("a.yaml", "expect: {reach: [2, 0]}")), exit_when_done=True
    )
    pose = pose_with_covariance("map", 0, Pose(2.0))
    talker = graph.talker(type(pose), "initialpose")
    graph.repeat_until(lambda: talker.publish(pose), lambda: "the scenario" in sim.log)
    assert (graph.exit_status(sim), "robot was moved from outside" in sim.log) == (1, True)


@pytest.mark.long
@pytest.mark.parametrize(("topic", "status"), [("odom", 0), ("nothing", 1)])
def test_the_simulator_scores_a_track(graph, write, topic, status):
    path = write("a.yaml", f"waypoints: [0.6, 0]\nexpect: {{track: {{topic: {topic}}}}}")
    sim, *_ = graph.start_all(scenario_file=str(path), exit_when_done=True)
    assert (graph.exit_status(sim), "met track: robot" in sim.log) == (status, True)


@pytest.mark.long
def test_a_collision_ends_a_run_without_a_scenario_with_status_1(graph):
    values = {"map": "room", "initial_pose": [3.7, 0.0, 0.0], "waypoints": [5.0, 0.0]}
    sim, *_ = graph.start_all(**values, lockstep=True, exit_when_done=True)
    assert (graph.exit_status(sim), "it hit a wall" in sim.log) == (1, True)


@pytest.mark.parametrize("text", [EVENTFUL, WITHOUT_A_GOAL], ids=["eventful", "without a goal"])
def test_live_ends_as_run_does(cli, write, text):
    words = ["--scenario", str(write("a.yaml", text)), "--set", "lockstep=true"]
    live = [sys.executable, "-m", "robo_sim", "live", *words, "--json"]
    found = json.loads(subprocess.check_output(live, cwd=ROOT, timeout=120))["robots"]
    for name, expected in cli.json("run", *words)["robots"].items():
        for key in ("true_pose", "odom_pose", "collisions", "clearance", "duration"):
            assert found[name][key] == approx(expected[key], abs=1e-9), (name, key)
