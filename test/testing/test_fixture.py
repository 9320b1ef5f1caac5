"""The fixture as its users meet it: in a pytest of their own."""

import os
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from robo_sim.testing.network import (
    Domain,
    environment,
    fastdds_profile_variable,
    localhost_environment,
)

import manual
from helpers import ROOT, until
from viewer import replay_in

EXAMPLES = manual.files(manual.text_of("how-to.md") + manual.text_of("testing.md"))
HEADER = "import math, os, sys, time\nfrom square import Square\nfrom robo_sim.testing import sim\n"


@pytest.fixture
def start_pytest(tmp_path):
    def start(test, controller=EXAMPLES["square.py"], **variables):
        (tmp_path / "square.py").write_text(controller)
        (tmp_path / "test_it.py").write_text(test)
        words = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "kept"]
        words += ["-p", "no:launch_testing", "-p", "no:launch_ros"]
        # colcon passes its options for our own pytest in the environment.
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        env["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "test"), *sys.path[1:]])
        return subprocess.Popen(
            words, cwd=tmp_path, env=env | variables, stdout=subprocess.PIPE, text=True
        )

    return start


@pytest.fixture
def run_pytest(start_pytest, tmp_path):
    def run(*arguments, **variables):
        with start_pytest(*arguments, **variables) as inner:
            try:
                output = inner.communicate(timeout=400)[0]
            finally:
                inner.kill()
        assert not processes_in(tmp_path)
        return subprocess.CompletedProcess(inner.args, inner.returncode, output)

    return run


def processes_in(folder):
    listed = subprocess.check_output(["ps", "-eo", "args", "-ww"], text=True)
    return [line for line in listed.splitlines() if str(folder) in line]


def test_the_manuals_example_passes(run_pytest):
    done = run_pytest(EXAMPLES["test_square.py"])
    assert done.returncode == 0, done.stdout


@pytest.mark.long
def test_the_safety_stop_fails_a_lidar_dropout_until_it_has_a_timeout(run_pytest, write):
    write("safety_stop.py", EXAMPLES["safety_stop.py"])
    output = run_pytest(EXAMPLES["test_safety_stop.py"]).stdout
    assert "1 failed, 1 passed" in output, output
    assert "seed 0: unmet collisions: robot had 1 collision(s)" in output
    write("safety_stop.py", EXAMPLES["safety_stop.py"].replace("= math.inf", "= 0.32"))
    output = run_pytest(EXAMPLES["test_safety_stop.py"]).stdout
    assert "2 passed" in output, output


def test_nodes_end_where_they_did_in_release_2(run_pytest):
    done = run_pytest("from release.second.fixture_runs import *")
    assert "2 passed" in done.stdout, done.stdout


def test_it_fails_when_its_controller_is_broken_and_leaves_the_evidence(run_pytest, tmp_path):
    done = run_pytest(
        EXAMPLES["test_square.py"], EXAMPLES["square.py"].replace("3.0 * error", "-3.0 * error")
    )
    assert (done.returncode, "seed 0: the condition did not come true" in done.stdout) == (1, True)
    (table,) = {path.resolve() for path in tmp_path.glob("kept/*/seed0.csv")}
    assert np.genfromtxt(table, delimiter=",", names=True)["true_x_m"].max() > 0.5
    assert f"{table.with_suffix('.png')}\n" in done.stdout
    assert table.with_suffix(".png").stat().st_size > 10_000
    assert f"{table.with_suffix('.html')}\n" in done.stdout
    replay, rows = replay_in(table.with_suffix(".html")), np.genfromtxt(table, delimiter=",")
    assert replay["scene"]["title"].startswith("test_")
    time, frame = replay["tracks"]["poses"][-1]
    assert [time, *frame["robots"]["robot"]["truth"]] == approx(rows[-1, [0, 4, 5, 6]], abs=1e-3)


@pytest.mark.long
def test_a_failure_shows_the_cause_and_then_the_nodes_output(run_pytest):
    done = run_pytest(
        HEADER
        + """
class Deaf(Square):
    def __init__(self):
        super().__init__()
        from sensor_msgs.msg import LaserScan
        self.create_subscription(LaserScan, "scan", print, 10)

    def steer(self):
        print("pondering")

def test_own_assertion(sim):
    sim.run(Deaf), sim.wait(0.1)
    assert sim.true_pose.x > 0

def test_silence(sim, tmp_path):
    sim.start()
    sim.patience = 3
    sim.run(["sh", "-c", f"echo mute; trap '' INT; sh -c 'sleep 1000; : {tmp_path}' & wait"])
    sim.wait(1)
"""
    )
    assert "2 failed" in done.stdout
    for expected in (
        "-\nthe node advertises cmd_vel, but no command has come\n",
        "/scan (LaserScan), which nobody sends (there are scans only with a map",
        "\npondering",
        "still busy after 3 s: it sleeps",
        "\nmute",
    ):
        assert expected in done.stdout


@pytest.mark.long
def test_nodes_that_go_by_scans_or_by_the_clock_repeat(run_pytest):
    done = run_pytest(
        HEADER
        + """
import pytest
from geometry_msgs.msg import Twist
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

class OnScan(Node):
    def __init__(self):
        super().__init__("mine")
        time.sleep(1.5)  # past the first timeout
        self.commands, self.command = self.create_publisher(Twist, "cmd_vel", 10), Twist()
        self.create_subscription(LaserScan, "scan", self.look, 10)

    def look(self, scan):
        self.command.linear.x = min(scan.ranges) / 5
        self.send()

    def send(self):
        self.commands.publish(self.command)

class OnTimer(OnScan):
    def __init__(self):
        super().__init__()
        self.create_timer(0.05, self.send)

    def look(self, scan):
        self.command.linear.x = min(scan.ranges) / 5

class Timed(Square):
    def __init__(self):
        super().__init__()
        self.began = self.get_clock().now()

    def steer(self):
        command = Twist()
        command.linear.x = 0.2 * ((self.get_clock().now() - self.began).nanoseconds < 1e9)
        self.commands.publish(command)

@pytest.mark.parametrize(("node", "rate"), [(OnScan, 20), (OnTimer, 5), (Timed, 5)])
def test_repeats(sim, node, rate):
    sim.start(map="room", scan_rate=rate, scan_noise_std=0.01, lockstep_timeout=5)
    sim.run(node)
    ends = [(sim.wait(2), sim.true_pose)[1] for _ in sim.seeds([1, 1])]
    if node is not Timed:
        sim.reset(), sim.wait(2)
        ends.append(sim.true_pose)
    assert ends[0].x > 0.15
    assert max(math.dist(ends[0], end) for end in ends) < 1e-9

def test_a_files_rate_counts_even_if_it_is_the_default(sim, tmp_path):
    (tmp_path / "rate.yaml").write_text("control_rate: 50")
    sim.start(tmp_path / "rate.yaml"), sim.wait(1)
    assert len(sim.true_path) == 51
"""
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.long
def test_a_seed_gives_the_same_run_again_and_after_a_reset(run_pytest):
    done = run_pytest(
        HEADER
        + """
from robo_sim import Robot, load_parameters

def test_seeds(sim):
    sim.start(robot="turtlebot3_burger")
    sim.run([sys.executable, "square.py"])
    ends = []
    for _ in sim.seeds([4, 5, 4]):
        sim.wait_until(lambda: sim.odom_pose.y > 0.2)
        ends.append(sim.true_pose)
        assert (sim.timeouts, len(sim.true_path)) == (0, round(sim.time * 20) + 1)
    assert math.dist(ends[0], ends[2]) < 1e-9 < 1e-3 < math.dist(ends[0], ends[1])

class Circle(Square):
    def steer(self):
        from geometry_msgs.msg import Twist
        command = Twist()
        command.linear.x = 0.2
        self.commands.publish(command)

def test_reset(sim):
    sim.run(Circle)
    for seed in (7, 8):
        sim.reset(seed)
        sim.wait(2)
        robot = Robot(load_parameters(seed=seed))
        robot.drive(0.5, 0.5, 2)
        assert math.dist(sim.true_pose, robot.true_pose) < 1e-9
"""
    )
    assert done.returncode == 0, done.stdout


def test_collisions_are_counted_and_max_odometry_error_fails_the_test(run_pytest):
    done = run_pytest(
        HEADER
        + """
import pytest

def test_wall(sim):
    sim.start(map="room", initial_pose=[0, 0, 0], robot_radius=0.1, slip_probability=0, judge=False)
    sim.run(Ahead), sim.wait(1)
    assert sim.collisions == 0
    sim.wait(11)
    assert (sim.collisions, sim.true_pose.x) == (1, pytest.approx(3.9, abs=0.001))
    sim.reset()
    assert sim.collisions == 0

def test_straying(sim):
    sim.start(slip_probability=1, slip_loss=1, max_odometry_error=0.5)
    sim.run(Ahead), sim.wait(1)
    with pytest.raises(pytest.fail.Exception, match="past max_odometry_error"):
        sim.wait(3)

class Ahead(Square):
    def steer(self):
        from geometry_msgs.msg import Twist
        command = Twist()
        command.linear.x = 0.4
        self.commands.publish(command)
"""
    )
    assert "2 passed" in done.stdout, done.stdout


# The daemon itself says when it is up: `ps` shows no arguments while a process is starting.
STUBBORN = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
if not os.fork():  # a daemon: an orphan in a session of its own, with no environment
    program = "import time; open('detached', 'w').close(); time.sleep(300)"
    subprocess.Popen([sys.executable, "-c", program, __file__], start_new_session=True, env={})
    os._exit(0)
time.sleep(300)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whose an orphan is")
@pytest.mark.parametrize("is_killed", [True, False])
def test_a_node_and_what_it_detached_end_with_pytest(start_pytest, tmp_path, is_killed):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    test = f"""
def test_it(sim):
    sim.run([sys.executable, os.path.abspath("stubborn.py")])
    while {is_killed} or not os.path.exists("detached"):
        time.sleep(0.05)
"""
    with start_pytest(HEADER + test) as inner:
        try:
            until((tmp_path / "detached").exists)
            if is_killed:
                assert any("time.sleep(300)" in line for line in processes_in(tmp_path))
            else:
                assert inner.wait(60) == 0
        finally:
            inner.kill()
    assert until(lambda: not processes_in(tmp_path))


def test_a_command_that_does_not_exist_is_named(run_pytest):
    done = run_pytest(HEADER + "def test_it(sim):\n    sim.run('no_such_node'), sim.wait(1)")
    assert "no_such_node can't be started: No such file" in done.stdout


ELSEWHERE = """<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="mine" is_default_profile="true"><rtps><builtin><initialPeersList>
    <locator><udpv4><address>robot.invalid</address></udpv4></locator>
  </initialPeersList></builtin></rtps></participant>
</profiles>"""


def test_the_users_network_settings_reach_neither_the_simulator_nor_the_node(run_pytest):
    interface = '<Interfaces><NetworkInterface name="lo"/></Interfaces>'
    mine = {
        "CYCLONEDDS_URI": f"<General>{interface}</General>",
        "ROS_STATIC_PEERS": "127.0.0.2",
        "ZENOH_CONFIG_OVERRIDE": 'connect/endpoints=["tcp/127.0.0.2:7447"]',
    }
    test = f"""
def test_it(sim):
    sim.run(["sh", "-c", "env > env.txt"]), sim.run(Square), sim.wait(1)
    seen = open("env.txt").read() + str(os.environ)
    assert [value for value in {list(mine.values())} if value in seen] == []
    assert "<MaxAutoParticipantIndex>119<" in open("env.txt").read()
    assert sim.true_pose.x > 0.1
"""
    done = run_pytest(HEADER + test, **mine)
    assert "1 passed" in done.stdout, done.stdout


def test_a_fast_dds_profile_stays_only_if_it_names_no_other_machine(write, tmp_path, monkeypatch):
    variable = fastdds_profile_variable()
    monkeypatch.setenv(variable, str(ROOT / "test/nodes/loopback.xml"))
    assert variable not in environment(Domain(215, 0), tmp_path)
    monkeypatch.setenv(variable, str(write("mine.xml", ELSEWHERE)))
    assert localhost_environment()[variable] is None
    assert environment(Domain(215, 0), tmp_path)[variable] == str(tmp_path / "fastdds.xml")


@pytest.mark.long
def test_every_kind_of_event_ends_as_in_run_and_the_world_can_be_changed(run_pytest):
    done = run_pytest(
        HEADER
        + """
import pytest
from robo_sim import load_parameters, run_mission
from worlds import EVENTFUL

def test_it(sim, tmp_path):
    (path := tmp_path / "a.yaml").write_text(EVENTFUL)
    expected = run_mission(None, load_parameters(scenario_file=path)).robots
    sim.start(scenario_file=path, judge=False)
    program = "from robo_sim.nodes.main import *; waypoint_controller_node()"
    for name in expected:
        words = f"--ros-args -r __ns:=/{name} -p lockstep:=true -p scenario_file:={path}"
        sim.run([sys.executable, "-c", program, *words.split()])
    for _ in range(2):
        sim.world.step(12)
        for name, robot in sim.world.robots.items():
            assert robot.true_pose == pytest.approx(expected[name].true_pose, abs=1e-9)
            assert robot.odom_pose == pytest.approx(expected[name].odom_pose, abs=1e-9)
        assert sim.timeouts == 0
        sim.reset()
    sim.world.add("board", box=[0.1, 0.3], pose=[0.2, 0])
    sim.wait_until(lambda: sim.collisions, timeout=4)
    assert sim.true_pose.x == pytest.approx(0.06, abs=1e-3)

def test_a_robot_outlives_a_seed(sim):
    robot = sim.world.robots["robot"]
    for _ in sim.seeds(1):
        robot.drive(1, 1, 1)
        assert robot.true_pose == sim.true_pose and robot.true_pose.x > 0.3
"""
    )
    assert "2 passed" in done.stdout, done.stdout
