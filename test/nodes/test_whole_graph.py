"""The three nodes as separate processes."""

import itertools
import json
import math
import re
import signal
import sys
import time
from collections import Counter

import numpy as np
import pytest
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry, Path
from pytest import approx
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import Imu, JointState
from tf2_msgs.msg import TFMessage

from robo_sim import Parameters, Pose, Robot, run_mission
from robo_sim.core.geometry import compose, wrapped_pose

from graph import BEST_EFFORT, CONTROLLER, LATCHED, ODOMETRY, SIM, pose_of, seconds_of
from helpers import ROOT, sets
from viewer import replay_in

CORNER = [0.3, 0.0, 0.3, 0.3]


def speed_of(odometry):
    return odometry.twist.twist.linear.x


def links(messages):
    return [link for message in messages for link in message.transforms]


def test_a_route_on_the_wall_clock(graph):
    topics = {"odom": Odometry, "ground_truth": Odometry, "imu": Imu, "cmd_vel": Twist}
    topics |= {"encoder_ticks": JointState, "true_path": Path, "odom_path": Path}
    heard = {topic: graph.listen(kind, topic) for topic, kind in topics.items()}
    moving, static = graph.listen(TFMessage, "/tf"), graph.listen(TFMessage, "/tf_static", LATCHED)
    reports = graph.diagnostics()
    nodes = sim, _, controller = graph.start_all(waypoints=CORNER)
    graph.until_logged(controller, "2 of 2: route finished")
    finished, odometry = time.time(), heard["odom"]
    graph.until(lambda: all(heard.values()) and seconds_of(odometry[-1]) > finished)
    graph.until(lambda: odometry[-1].twist.twist == Twist())

    belief = pose_of(odometry[-1])[:2]
    assert belief == approx((0.3, 0.3), abs=0.02)
    assert 0.002 < math.dist(belief, graph.pose_now("ground_truth")[:2]) < 0.1
    frames = {"odom": ("odom", "base_link"), "ground_truth": ("map", "base_link_truth")}
    for topic, pair in frames.items():
        assert (heard[topic][-1].header.frame_id, heard[topic][-1].child_frame_id) == pair
    for topic in ("odom", "ground_truth", "imu", "encoder_ticks"):
        assert np.median(np.diff([seconds_of(m) for m in heard[topic]])) == approx(0.02, abs=1e-5)
    assert 3 < len(heard["odom_path"][-1].poses) < 50
    graph.until(lambda: all(reports[name] for name in (SIM, ODOMETRY, CONTROLLER)))
    graph.until(lambda: "position_error" in reports[SIM][-1])
    assert {"p99_jitter", "missed", "utilization"} <= reports[CONTROLLER][-1].keys()

    assert graph.call("pause").success
    graph.until(lambda: reports[ODOMETRY][-1]["message"] == "no encoder readings")
    assert {(link.header.frame_id, link.child_frame_id) for link in links(moving + static)} == {
        ("map", "odom"),
        ("odom", "base_link"),
        ("base_link", "left_wheel"),
        ("base_link", "right_wheel"),
        ("map", "base_link_truth"),
    }
    sent = Counter((link.child_frame_id, seconds_of(link)) for link in links(moving))
    assert set(sent.values()) == {1}

    for node in nodes:
        node.signal_group(signal.SIGINT)
    assert [graph.exit_status(node) for node in nodes] == [0, 0, 0]
    assert "odometry error" in sim.log
    assert "loop timing (wall time)" in controller.log


@pytest.mark.parametrize(
    ("order", "values"),
    [
        ((SIM, ODOMETRY, CONTROLLER), {"route": "square", "seed": 3}),
        ((CONTROLLER, SIM, ODOMETRY), {"waypoints": CORNER, "use_gyro": True}),
        (
            (ODOMETRY, CONTROLLER, SIM),
            {"waypoints": CORNER, "laps": 2, "control_rate": 20, "enable_stamped_cmd_vel": True}
            | {"encoder_latency": 0.03, "command_latency": 0.02},
        ),
    ],
)
def test_lockstep_equals_the_headless_run_in_any_starting_order(graph, order, values):
    truth, reports = graph.listen(Odometry, "ground_truth"), graph.diagnostics()
    for name in order:
        node = graph.start(name, lockstep=True, **values)
        graph.until(lambda name=name: reports[name] or node.poll())  # noqa: B023
    expected = run_mission(parameters=Parameters(**values))
    graph.until(lambda: truth and seconds_of(truth[-1]) > expected.duration)
    assert pose_of(truth[-1]) == approx(expected.true_pose, abs=1e-9)
    rate = values.get("control_rate", 50)
    for message in truth:  # few, if DDS finds this listener only after the short drive
        row = min(round(seconds_of(message) * rate), len(expected.time) - 1)
        assert pose_of(message) == approx(wrapped_pose(Pose(*expected.true_path[row])), abs=1e-9)


def test_a_controller_that_answers_each_reading_joins_lockstep(graph):
    script = ROOT / "test/release/first/stored/one_metre.py"
    truth = graph.listen(Odometry, "ground_truth")
    graph.run(sys.executable, script, "--ros-args", "-r", f"__ns:={graph.namespace}")
    for name in (ODOMETRY, SIM):
        graph.start(name, lockstep=True)
    graph.until(lambda: truth and seconds_of(truth[-1]) > 6)
    robot = Robot()
    for _ in range(round(seconds_of(truth[-1]) * 50)):
        duty = min(0.2, 1.0 - robot.odom_pose.x) / 0.4
        robot.drive(duty, duty, 0.02)
    assert pose_of(truth[-1]) == approx(robot.true_pose, abs=1e-9)


def test_a_node_starts_without_scipy_and_matplotlib(graph, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    reports, nodes = graph.diagnostics(), graph.start_all()
    graph.until(lambda: all(reports[name] for name in (SIM, ODOMETRY, CONTROLLER)))
    imported = "".join(node.log for node in nodes)
    assert [name for name in ("numpy", "scipy", "matplotlib") if name in imported] == ["numpy"]


@pytest.mark.parametrize("lockstep", [False, True])
def test_the_odometry_loads_none_of_the_simulator(graph, monkeypatch, lockstep):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    reports = graph.diagnostics()
    node = graph.start(ODOMETRY, scenario_file="crossing", lockstep=lockstep)
    graph.until(lambda: reports[ODOMETRY])
    modules = set(re.findall(r"\| +robo_sim\.([\w.]+)", node.log))
    assert {name.split(".")[0] for name in modules} == {"compiled", "core", "files", "nodes"}
    assert not [name for name in modules if re.search("sim|sdf|urdf|maps|routes|bags", name)]
    files = [ROOT / "robo_sim" / f"{name.replace('.', '/')}.py" for name in modules]
    assert sum(file.read_text().count("\n") for file in files if file.exists()) < 4700


def test_lockstep_says_what_it_waits_for(graph):
    graph.until_logged(graph.start(SIM, lockstep=True), "waiting for a command on /test")


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.long
def test_each_node_can_be_killed_and_restarted_mid_route(graph, lockstep):
    values = {"route": "square", "laps": 100, "lockstep": lockstep}
    names = (SIM, ODOMETRY, CONTROLLER)
    nodes = dict(zip(names, graph.start_all(**values), strict=True))
    odometry, commands = graph.listen(Odometry, "odom"), graph.listen(Twist, "cmd_vel")

    def until_driving():
        """A new subscription has no backlog, and a repeated reading has no new stamp."""
        fresh = graph.listen(Odometry, "odom", BEST_EFFORT)
        graph.until(lambda: len({seconds_of(m) for m in fresh if speed_of(m) > 0.15}) >= 20)

    until_driving()
    for name in names:
        nodes[name].kill()
        nodes[name], reports = graph.start(name, **values), graph.diagnostics()
        graph.until_more(reports[name], 1)
        until_driving()
    assert [node.poll() for node in nodes.values()] == [None] * 3
    assert np.isfinite([[*pose_of(m), *m.pose.covariance] for m in odometry]).all()
    assert np.isfinite([(m.linear.x, m.angular.z) for m in commands]).all()
    for node, _ in itertools.product(nodes.values(), range(2)):
        node.signal_group(signal.SIGTERM)
    assert [graph.exit_status(node) for node in nodes.values()] == [0, 0, 0]


def test_two_robots_share_one_file_and_one_clock_without_cross_talk(graph, write):
    # At the default rates, six nodes are too much for two busy cores.
    values = "use_sim_time: true, goal_tolerance: 0.01, publish_rate: 20, control_rate: 20"
    shared = write("both.yaml", "/**: {ros__parameters: {" + values + "}}")
    transforms, heard = graph.listen(TFMessage, "/tf"), {}
    for name, x in (("a", 0.3), ("b", -0.2)):
        heard[name] = graph.listen(Odometry, f"{name}/odom")
        for node in (SIM, ODOMETRY, CONTROLLER):
            graph.start(
                node, "--params-file", shared, namespace=f"/{name}",
                frame_prefix=f"{name}/", waypoints=[x, 0.0], publish_clock=name == "a",
            )  # fmt: skip
    for name, x in (("a", 0.3), ("b", -0.2)):
        odometry = heard[name]
        graph.until(lambda o=odometry, x=x: o and pose_of(o[-1])[:2] == approx((x, 0), abs=0.01))
        assert {message.child_frame_id for message in odometry} == {f"{name}/base_link"}
    graph.until(lambda: abs(seconds_of(heard["a"][-1]) - seconds_of(heard["b"][-1])) < 0.05)
    assert {link.child_frame_id[:2] for link in links(transforms)} == {"a/", "b/"}


def test_map_to_odom_truth_puts_the_belief_on_the_truth(graph):
    graph.start_all(map_to_odom="truth", use_sim_time=True, real_time_factor=3.0,
                    enable_stamped_cmd_vel=True)  # fmt: skip
    transforms, at_stamp = graph.listen(TFMessage, "/tf"), {}

    def whole_tree_after_some_drift():
        for link in links(transforms):
            shift, turn = link.transform.translation, link.transform.rotation
            frames = at_stamp.setdefault(seconds_of(link), {})
            frames[link.child_frame_id] = Pose(shift.x, shift.y, 2 * math.atan2(turn.z, turn.w))
            if len(frames) == 5 and math.hypot(*frames["odom"][:2]) > 0.02:
                return frames
        transforms.clear()
        return None

    frames = graph.until(whole_tree_after_some_drift)
    believed = wrapped_pose(compose(frames["odom"], frames["base_link"]))
    assert believed == approx(wrapped_pose(frames["base_link_truth"]))


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        (SIM, {"slip_probability": 2}, "slip_probability is 2, but must be a number from 0 to 1"),
        (SIM, {"lockstep": True, "control_rate": 60}, "must divide physics_rate"),
        (SIM, {"map": "room", "initial_pose": [4, 0, 0]}, "inside a wall"),
        (SIM, {"map": "nowhere"}, "map is nowhere"),
        (ODOMETRY, {"wheel_radius": "wide"}, "wheel_radius is wide"),
        (CONTROLLER, {"route": "nowhere"}, "route is nowhere"),
        (CONTROLLER, {"timing_log": "no/such/log.csv"}, "can't be written"),
    ],
)
def test_a_bad_parameter_stops_start_up_with_one_line(graph, name, values, said):
    node = graph.start(name, **values)
    assert (graph.exit_status(node), node.log.count("\n"), said in node.log) == (2, 1, True)


@pytest.mark.parametrize(("word", "status"), [("--help", 0), ("seed:=3", 2)])
def test_a_word_outside_ros_args_gets_the_usage(graph, word, status):
    node = graph.start(SIM, "--", word)
    assert (graph.exit_status(node), "usage: sim_node" in node.log) == (status, True)


def test_a_later_value_wins_whatever_its_type_or_section(graph, write):
    early = write("a.yaml", "/**/sim_node: {ros__parameters: {seed: 3, slip_loss: 1}}")
    late = write("b.yaml", "/**: {ros__parameters: {slip_loss: 0.25, seed: 4, frame_prefix: off}}")
    files = ("--params-file", early, "--params-file", late)
    graph.start(SIM, *files, "-p", "seed:=5.0", "-p", "initial_pose:=[0, 1.5, 0]")
    names = ["seed", "slip_loss", "frame_prefix", "initial_pose"]
    values = graph.call(f"{SIM}/get_parameters", GetParameters, names=names).values
    assert [parameter_value_to_python(value) for value in values] == [5, 0.25, "off", [0, 1.5, 0]]


@pytest.mark.long
def test_reset_drives_a_route_again_that_ended_on_its_first_waypoint(graph):
    graph.start_all(waypoints=[0.15, 0.0])
    odometry, reports = graph.listen(Odometry, "odom"), graph.diagnostics()[CONTROLLER]
    for _ in range(3):
        graph.until(lambda: odometry and pose_of(odometry[-1]).x > 0.13)
        graph.until_more(reports, 1)
        graph.until(lambda: reports[-1]["message"] == "done")
        assert graph.call("reset").success
        graph.until(lambda: pose_of(odometry[-1]).x < 0.1)


def test_a_misspelt_parameter_is_offered_its_right_name(graph):
    sim = graph.start(SIM, "-p", "initial_pose:=[0, 1.5, 0]", slip_probabilty=0.1, kp=1)
    truth = graph.listen(Odometry, "ground_truth")
    assert pose_of(graph.until(lambda: truth)[0]) == (0, 1.5, 0)
    assert sim.warnings == ["unknown parameter slip_probabilty; did you mean slip_probability?"]


@pytest.mark.parametrize("lockstep", [False, True])
def test_live_runs_the_nodes_in_one_process(graph, cli, monkeypatch, lockstep):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    words = sets(waypoints="0.2,0", lockstep=lockstep, use_gyro=True)
    live = graph.run(
        sys.executable,
        "-m",
        "robo_sim",
        "live",
        "--json",
        "--view",
        "--no-browser",
        "--plot",
        "live.html",
        *words,
    )
    assert graph.exit_status(live) == 0
    figures = json.loads(next(line for line in live.log.splitlines() if line.startswith("{")))
    assert figures["timing"]["count"] > 100
    assert (live.log.count("Watch at http://127.0.0.1:"), "[INFO]" in live.log) == (1, False)
    tracks = replay_in("live.html")["tracks"]
    assert tracks["routes"][0][1] == {"robot": [[0.2, 0]]}
    last = tracks["poses"][-1][1]["robots"]["robot"]
    assert (last["truth"], last["ellipse"][0] > 0) == (approx(figures["true_pose"], abs=1e-4), True)
    expected = cli.json("run", *words)["true_pose"]
    assert figures["true_pose"] == approx(expected, abs=1e-9 if lockstep else 0.05)


def test_an_interrupted_live_reports_from_the_last_reset(graph, write, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    file = write("a.yaml", "waypoints: [9, 0]\ncontrol_rate: 200\npublish_rate: 200")
    live = graph.run(sys.executable, "-m", "robo_sim", "live", "--scenario", file, "--log", "a.csv")
    graph.until(lambda: graph.pose_now("/ground_truth").x > 0.1)
    assert graph.call("/sim_node/reset").success
    graph.until(lambda: graph.pose_now("/ground_truth").x > 0.1)
    live.signal_group(signal.SIGINT)
    assert (graph.exit_status(live), "failed" in live.log) == (130, False)
    log = np.genfromtxt(file.with_suffix(".csv"), delimiter=",", names=True)
    assert np.diff(log["time_s"]).min() > 0
    assert log["true_x_m"][0] == approx(0, abs=0.01)
    assert np.diff(log["true_x_m"]).min() >= 0
