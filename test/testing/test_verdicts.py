"""What a node can and can't do to its verdict, under `check` and in the fixture."""

import math

import pytest
from pytest import approx

from robo_sim import load_parameters, run_mission
from robo_sim.testing import activity, sim  # noqa: F401

import manual
from random_runs import random_run
from viewer import replay_in
from worlds import write_scenario

long = pytest.mark.long
pytestmark = pytest.mark.skipif(
    not activity.can_detect_idle(), reason="only Linux tells who is idle"
)

HEADER = """
import asyncio, math, sys, threading, time, types
import rclpy
from geometry_msgs.msg import Point, PoseStamped, PoseWithCovarianceStamped, Twist
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.clock import Clock
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Int64MultiArray

rclpy.init()
node, how = rclpy.create_node("student"), sys.argv[1:2] and sys.argv[1]
publisher = lambda kind, topic: node.create_publisher(kind, topic, 10)
on = lambda kind, topic, callback: node.create_subscription(kind, topic, callback, 10)
yaw = lambda q: 2 * math.atan2(q.z, q.w)

def drive(speed, turn_rate=0.0):
    command = Twist()
    command.linear.x, command.angular.z = float(speed), float(turn_rate)
    commands.publish(msg=command)
"""
DRIVES = 'commands = publisher(Twist, "cmd_vel")\n'


@pytest.fixture
def node(write):
    return lambda name, body: write(name, f"{HEADER}{body}\nrclpy.spin(node)").name


@long
def test_each_key_of_expect_fails_a_wrong_node_and_passes_a_right_one(check, write, node):
    write(
        "lab.yaml",
        """
driver: node
slip_probability: 0
obstacles: {post: {circle: 0.1, pose: [0.6, 0.4]}}
expect:
- {reach: [1.2, 0], tolerance: 0.1, within: 9}
- {collisions: 0, clearance: 0.15, track: {topic: p}}
""",
    )
    body = """
poses = publisher(Point, "p")
def on_odom(odom):
    at = odom.pose.pose.position
    side = dict(clearance=0.12, collisions=0.4).get(how, 0.0) * (at.x < 0.55)
    end = dict(reach=0.5, tolerance=1.05).get(how, 1.2)
    error = math.atan2(side - at.y, 0.25) - yaw(odom.pose.pose.orientation)
    drive((at.x < end) * (0.1 if how == "within" else 0.2), 4 * error)
    poses.publish(Point(x=at.x * (0.5 if how == "track" else 1.0), y=at.y))
on(Odometry, "odom", on_odom)
"""
    node("n.py", DRIVES + body)
    expected = {
        "right": [],
        "reach": ["reach"],
        "tolerance": ["reach"],
        "within": ["reach"],
        "clearance": ["clearance"],
        "track": ["track"],
    }
    *results, collided = check.results(
        "lab.yaml", *(f"n.py {k}" for k in [*expected, "collisions"])
    )
    assert [(r["unmet"], r["passed"]) for r in results] == [(u, not u) for u in expected.values()]
    assert "it hit post" in collided["reason"]


LAW_AS_NODE = """
from law import steer
seen = []
def on_odom(odom):
    pose = odom.pose.pose
    if seen:
        at = types.SimpleNamespace(x=pose.position.x, y=pose.position.y, yaw=yaw(pose.orientation))
        drive(*steer(at, None, float(how)))
    seen.append(None)
on(Odometry, "odom", on_odom)
"""


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=long) for seed in range(1, 6))])
def test_a_random_law_gets_the_same_findings_as_a_node(check, write, node, tmp_path, seed):
    tree, law = random_run(seed)
    write_scenario(tmp_path / "a.yaml", **tree), write("law.py", law)
    words = f"{node('n.py', DRIVES + LAW_AS_NODE)} {1 / tree['control_rate']}"
    as_function, as_node = check.results("a.yaml", "law.py:steer", words)
    assert as_node["passed"] == as_function["passed"]
    assert as_node["expectations"] == [approx(item) for item in as_function["expectations"]]


MEDDLER = """
goal, route, pose = PoseStamped(), Path(), PoseWithCovarianceStamped()
goal.header.frame_id = route.header.frame_id = pose.header.frame_id = "map"
pose.pose.pose.position.x = 0.4
messages = {
    "goal_pose": goal, "route": route, "set_pose": pose, "initialpose": pose, "cmd_vel": Twist(),
    "odom": Odometry(), "imu": Imu(), "_route_ended": Int64MultiArray(data=[10**12, 0]),
    "encoder_ticks": JointState(
        name=["left_wheel_joint", "right_wheel_joint"], position=[0.0] * 2
    ),
}
sends = [(publisher(type(m), f"/{r}/{t}"), m) for t, m in messages.items() for r in ("a", "b")]
sends.append((publisher(Point, "p"), Point()))
node.create_timer(0.1, lambda: [out.publish(message) for out, message in sends])
on(Twist, "/b/cmd_vel", lambda command: print("heard", command.linear.x > 0))
"""


@long
def test_nothing_on_the_graph_reaches_the_robots_that_we_drive(check, write, node, tmp_path):
    robots = "{a: {waypoints: [0.4, 0]}, b: {initial_pose: [0, 1, 0], waypoints: [0.5, 1.2]}}"
    values = f"use_gyro: true\nmax_odometry_error: 0.1\nrobots: {robots}\n"
    write("lab.yaml", values + "expect: {robot: a, track: {topic: p}}")
    alone = run_mission(None, load_parameters(scenario_file=write("alone.yaml", values)))
    (result,) = check.results("lab.yaml", node("n.py", MEDDLER), "--output", "out")
    assert (result["unmet"], result["time"]) == (["track"], approx(alone.duration))
    ends = replay_in(tmp_path / "out/001-n_py-seed0.html")["tracks"]["poses"][-1][1]["robots"]
    for name, expected in alone.robots.items():
        assert ends[name]["truth"] == approx(expected.true_pose, abs=1e-4)
    assert "heard True" in (tmp_path / "out/001-n_py-seed0.txt").read_text()
    assert (
        "the node's /a/cmd_vel is ignored, since robo_sim drives that robot" in result["warnings"]
    )


@long
def test_driver_says_who_drives_where_there_is_a_track_and_a_goal(check, write, node):
    expect = "expect: {reach: [0.5, 0], within: 4, track: {topic: p}}"
    body = 'out = publisher(Odometry, "p")\n'
    body += 'on(Odometry, "odom", lambda m: (out.publish(m), drive(-0.2)))'
    backwards = node("n.py", DRIVES + body)
    refused = check(write("lab.yaml", expect), backwards)
    assert (refused.returncode, "say who drives" in refused.stderr) == (2, True)
    for driver, unmet in (("node", ["reach"]), ("robo_sim", [])):
        (result,) = check.results(write("lab.yaml", f"driver: {driver}\n{expect}"), backwards)
        assert result["unmet"] == unmet


@long
def test_the_manuals_lab_fails_a_copy_of_odom_and_passes_its_solution(check, write, node):
    for name, content in manual.files(manual.text_of("marking.md")).items():
        write(name, content)
    copy = node("copy_odom.py", 'on(Odometry, "odom", publisher(Odometry, "my_pose").publish)')
    late = 'out, n = publisher(Point, "my_pose"), iter(range(99))\n'
    late = node(
        "late.py",
        late + "node.create_timer(1, lambda: next(n) > 11 and out.publish(Point(x=1.0, y=1.0)))",
    )
    results = check.results("reckoning.yaml", "reckoner.py", copy, late, "--seeds", 3)
    assert [result["passed"] for result in results] == [True] * 3 + [False] * 6
    assert "before the first pose on my_pose" in results[-1]["reason"]


@long
def test_the_imus_yaw_is_not_the_truth_and_misses_a_kidnapping(check, write, node):
    events = "events: [{at: 1, move: robot, to: [0, 0, 2]}]"
    write("lab.yaml", f"robot: turtlebot3_burger\n{events}\nexpect: {{within: 2}}")
    body = 'on(Imu, "imu", lambda imu: (print(yaw(imu.orientation)), drive(0)))'
    (result,) = check.results("lab.yaml", node("n.py", DRIVES + body), "--output", "out")
    assert result["true_pose"][2] == approx(2)
    last = float((write("x", "").parent / "out/001-n_py-seed0.txt").read_text().split()[-1])
    assert 1e-6 < abs(last) < 0.01


# Each drives at 0.2 m/s for 2 s.
TIMED = """
def for_two_seconds(now):
    start = now()
    node.create_timer(0.1, lambda: drive(0.2 * (now() - start < 2)))

def with_a_thread(wait):
    is_over = []
    poll = lambda: is_over.append([wait(0.1) for _ in range(20)])
    threading.Thread(target=poll, daemon=True).start()
    node.create_timer(0.1, lambda: drive(0.2 * (not is_over)))

def as_a_script(pause, now=time.monotonic):
    end = now() + 2
    while now() < end:
        drive(0.2), pause()
    drive(0)

def by_counting(calls=iter(range(10**6))):
    node.create_timer(0.004, lambda: drive(0.2 * (next(calls) < 500)))

eval(how)
"""
SIMULATED = [
    "for_two_seconds(time.time)",
    "for_two_seconds(time.perf_counter)",
    "for_two_seconds(lambda:Clock().now().nanoseconds/1e9)",
    "with_a_thread(time.sleep)",
    "as_a_script(lambda:time.sleep(0.03))",
    "(drive(0.2),time.sleep(2),drive(0))",
    "by_counting()",
    "for_two_seconds(lambda:time.clock_gettime(time.CLOCK_MONOTONIC))",
    "as_a_script(lambda:time.sleep(0.03),lambda:node.get_clock().now().nanoseconds/1e9)",
]
REAL = [
    "with_a_thread(threading.Event().wait)",
    "with_a_thread(lambda*t:asyncio.run(asyncio.sleep(*t)))",
    "as_a_script(lambda:sum(range(9999)))",
]


@pytest.mark.parametrize("ways", [SIMULATED[:1], pytest.param(SIMULATED[1:], marks=long)])
def test_a_node_that_keeps_its_own_time_gets_simulated_time(check, write, node, ways):
    write("lab.yaml", "cmd_vel_timeout: 0\nslip_probability: 0\nexpect: {within: 3}")
    node("n.py", DRIVES + TIMED)
    for result in check.results("lab.yaml", *(f"n.py {way}" for way in ways)):
        assert (result["true_pose"][0], result["repeatable"]) == (approx(0.4, abs=0.025), True), (
            result
        )


@long
def test_a_wait_that_cant_be_simulated_switches_to_real_time(check, write, node):
    write("lab.yaml", "expect: {within: 1}")
    node("n.py", DRIVES + TIMED)
    dated = "from datetime import datetime\n"
    dated += "how = 'for_two_seconds(lambda: datetime.now(tz=(None)).timestamp())'\n"
    nodes = [*(f"n.py {way}" for way in REAL), node("dated.py", DRIVES + dated + TIMED)]
    for result in check.results("lab.yaml", *nodes):
        assert (result["repeatable"], "in real time" in result["warnings"][-1]) == (False, True), (
            result
        )


def test_idle_detection_is_not_trusted_where_a_sleep_goes_unseen(monkeypatch):
    monkeypatch.setattr(activity, "_SLEEP_SYSCALLS", {})
    assert not activity.can_detect_idle.__wrapped__()


PLANNER = """
inputs = {}
on(OccupancyGrid, "map", lambda message: inputs and inputs.update(map=message))
on(PoseStamped, "goal_pose", lambda message: inputs.update(goal=message.pose.position.x))
way = lambda odom: math.copysign(0.2, inputs["goal"] - odom.pose.pose.position.x)
on(Odometry, "odom", lambda odom: drive(way(odom) if len(inputs) == 2 else 0))
"""


def test_a_node_in_a_package_gets_the_map_and_each_goal(check, write, node, tmp_path):
    write("lab.yaml", "map: room\nexpect: [{reach: [0.5, 0]}, {reach: [-0.3, 0]}, {within: 9}]")
    (tmp_path / "lab/lab").mkdir(parents=True)
    write("lab/lab/__init__.py", ""), write("lab/lab/gains.py", "")
    node("lab/lab/lab.py", f"from . import gains\nimport lab.gains\n{DRIVES}{PLANNER}")
    (result,) = check.results("lab.yaml", "lab/lab/lab.py")
    assert (result["reason"], result["true_pose"][0]) == ("", approx(-0.1, abs=0.01))


@long
def test_a_node_that_arrives_only_by_its_odometry_is_told_so(check, write, node):
    write("lab.yaml", "slip_probability: 0.7\nexpect: {reach: [1, 0], tolerance: 0.1, within: 7}")
    body = 'on(Odometry, "odom", lambda odom: drive(0.3 * (odom.pose.pose.position.x < 0.95)))'
    (result,) = check.results("lab.yaml", node("n.py", DRIVES + body))
    assert result["reason"].startswith("it is at its goal by odom, which is 0.3")


AHEAD = DRIVES + "node.create_timer(0.05, lambda: drive(0.4))"


def test_a_broken_expectation_fails_a_test_at_once(sim, write, node, tmp_path):  # noqa: F811
    crate = "obstacles: {crate: {box: [0.2, 0.2], pose: [0.6, 0]}}"
    sim.start(scenario_file=write("a.yaml", f"{crate}\nexpect: {{reach: [2, 0]}}"))
    sim.run(tmp_path / node("n.py", AHEAD))
    sim.wait(0.5)
    assert (bool(sim.verdict()), sim.verdict().unmet) == (False, ["reach"])
    with pytest.raises(pytest.fail.Exception, match=r"unmet collisions: .* hit crate"):
        sim.wait(5)
    assert sim.time < 1.5
    assert "unmet reach" in sim.describe_failure("a test")
    assert replay_in(tmp_path / "seed0.html")["verdict"]["findings"][0]["key"] == "collisions"


@long
def test_a_node_that_sleeps_between_its_spins_can_be_reset(sim, node, tmp_path):  # noqa: F811
    body = """
from std_srvs.srv import Trigger
node.create_service(Trigger, "restart_route", lambda request, response: response)
while True:
    rclpy.spin_once(node), drive(0.2), time.sleep(0.1)
"""
    sim.run(tmp_path / node("n.py", DRIVES + body))
    for _ in range(2):
        sim.wait(1)
        assert sim.true_pose.x == approx(0.17, abs=0.03)
        sim.reset()


@long
def test_the_fixture_scores_a_track_and_without_judge_fails_nothing(sim, write, node, tmp_path):  # noqa: F811
    sim.start(scenario_file=write("a.yaml", "expect: {track: {topic: p}}"), judge=False)
    body = '\nout = publisher(Point, "p")\nnode.create_timer(0.05, lambda: out.publish(Point()))'
    sim.run(tmp_path / node("n.py", AHEAD + body))
    sim.wait(1)
    (finding,) = sim.verdict().failures
    assert (finding.key, finding.value) == ("track", approx(math.hypot(*sim.true_pose[:2])))


@long
def test_a_node_that_teleports_its_robot_fails_the_test(sim, write, node, tmp_path):  # noqa: F811
    body = """
pose, out = PoseWithCovarianceStamped(), publisher(PoseWithCovarianceStamped, "initialpose")
pose.header.frame_id, pose.pose.pose.position.x = "map", 2.0
node.create_timer(0.2, lambda: (out.publish(pose), drive(0)))
"""
    sim.start(scenario_file=write("a.yaml", "expect: {reach: [2, 0]}"))
    sim.run(tmp_path / node("n.py", DRIVES + body))
    with pytest.raises(pytest.fail.Exception, match="robot was moved from outside"):
        sim.wait_until(sim.verdict, timeout=3)
