"""The lock-step state machine, on a fake wall clock."""

import pytest

from robo_sim.core.geometry import Twist
from robo_sim.nodes.lockstep import machine as lockstep
from robo_sim.nodes.lockstep.machine import LockstepMachine, PeerCounts, Phase

GO, STOP = Twist(0.2, 0.0), Twist()


class FakeHost:
    """A LockstepHost that records its calls."""

    def __init__(self, *robots, timeout=0.0):
        self.seconds, self.paused, self.restarted = 0.0, False, False
        self.failed = {robot: set() for robot in robots}
        self.publishers = dict.fromkeys(robots, 1)
        self.counts = None
        self.calls, self.periods, self.warnings = [], [], []
        self.machine = LockstepMachine(self, robots, timeout, lambda: self.seconds)

    def wait(self, seconds):
        for _ in range(round(seconds * 100)):
            self.seconds += 0.01
            self.machine.poll()

    def answer(self, robot, command=GO, ours=False):
        self.machine.on_answer(robot, command, is_our_controller=ours)

    def take_calls(self):
        calls, self.calls = self.calls, []
        return calls

    def running(self):
        """With timer nodes that have answered once."""
        for robot in self.failed:
            self.answer(robot)
        self.wait(0.3)
        assert self.machine.phase is Phase.RUNNING
        self.calls, self.periods = [], []
        return self

    def is_paused(self):
        return self.paused

    def failed_sensors(self, robot):
        return self.failed[robot]

    def cmd_vel_publishers(self, robot):
        return self.publishers[robot]

    def peer_counts(self):
        return self.counts

    def publish_readings(self, robots):
        self.calls.append(f"readings {' '.join(robots)}")

    def publish_clock(self):
        self.calls.append("clock")

    def run_period(self, commands, *, is_first):
        self.periods.append(commands)
        self.calls.append("period")

    def skip_period(self):
        self.calls.append("skip")

    def request_restart(self):
        self.calls.append("ask")

    def is_restart_done(self):
        return self.restarted

    def reset_world(self):
        self.calls.append("reset")

    def warn(self, message):
        self.warnings.append(message)

    def warn_of_missing_command(self, robot):
        self.warnings.append(f"waiting for {robot}")


def test_it_waits_for_every_robot_and_repeats_only_what_has_no_answer():
    host = FakeHost("a", "b")
    host.answer("a")
    host.wait(1)
    host.machine.resend_unanswered()
    assert (host.take_calls(), host.warnings) == (["readings b", "clock"], [])
    host.wait(60)
    host.machine.resend_unanswered()
    assert (host.periods, host.warnings) == ([], ["waiting for b"])
    host.answer("b", STOP)
    assert host.periods == [{"a": [GO], "b": [STOP]}]


def test_a_pause_holds_the_answer_and_runs_no_timeout():
    host = FakeHost("a", timeout=1).running()
    host.paused = True
    host.wait(5)
    host.answer("a")
    assert host.periods == []
    host.paused = False
    host.wait(0.01)
    assert (host.periods, host.machine.timeouts) == ([{"a": [GO]}], 0)


def test_until_a_first_command_only_the_clock_moves_and_the_last_one_counts():
    host = FakeHost("a", timeout=0.5)
    host.wait(3)
    assert (host.machine.phase, host.periods, "skip" in host.calls) == (Phase.CLOCK_ONLY, [], True)
    host.answer("a", STOP)
    host.wait(0.1)
    host.answer("a", GO)
    assert host.machine.phase is Phase.STARTING
    host.wait(0.3)
    assert (host.periods, host.machine.timeouts) == ([{"a": [GO]}], 0)


def test_the_clock_follows_the_odometry_of_all_robots():
    host = FakeHost("a", "b", timeout=1).running()
    host.machine.on_odom("a", is_current=True, subscribers=1)
    host.machine.on_odom("b", is_current=False, subscribers=1)
    host.machine.on_odom("b", is_current=True)  # heard by us, but maybe not by all
    assert host.take_calls() == []
    host.machine.on_odom("b", is_current=True, subscribers=1)
    assert host.take_calls() == ["clock"]


def test_the_clock_is_held_back_while_a_node_connects():
    host = FakeHost("a", timeout=60)
    host.counts = PeerCounts(clock=1, cmd_vel_publishers=0, odometry=1, scan=0)
    host.wait(3)
    host.machine.on_odom("a", is_current=True, subscribers=1)
    assert (host.machine.phase, "clock" in host.take_calls()) == (Phase.CONNECTING, False)
    host.counts = host.counts._replace(cmd_vel_publishers=1)
    host.wait(lockstep.CONNECT_TIME + 0.05)
    host.machine.on_odom("a", is_current=True, subscribers=1)
    assert (host.machine.phase, host.take_calls()) == (Phase.CLOCK_ONLY, ["readings a", "clock"])


def test_a_late_odom_does_not_release_the_clock_before_a_new_node_has_its_readings():
    host = FakeHost("a", timeout=60)
    host.counts = PeerCounts(clock=1, cmd_vel_publishers=1, odometry=1, scan=1)
    host.wait(0.1)
    host.take_calls()
    host.seconds += lockstep.CONNECT_TIME  # a stall, with no poll
    host.machine.on_odom("a", is_current=True, subscribers=1)
    host.wait(0.01)
    host.machine.on_odom("a", is_current=True, subscribers=1)
    assert host.take_calls() == ["readings a", "clock"]


def test_a_period_without_an_answer_is_counted():
    host = FakeHost("a", timeout=1).running()
    host.machine.on_odom("a", is_current=True)
    host.wait(0.9)
    assert host.periods == []
    host.wait(0.2)
    assert (host.periods, host.machine.timeouts) == ([{"a": []}], 1)
    assert "may not repeat" in host.warnings[0]


def test_it_goes_on_through_a_failed_sensor_and_counts_no_timeout():
    host = FakeHost("a")
    host.failed["a"] = {"scan"}
    host.answer("a")
    host.wait(lockstep.FIRST_FAULT_TIMEOUT + 0.02)
    assert len(host.periods) == 2
    host.wait(1)
    assert 15 < len(host.periods) <= 22
    host.failed["a"], host.periods = set(), []
    host.wait(60)
    assert (host.periods, host.machine.timeouts, host.warnings) == ([], 0, [])


def test_our_controller_is_waited_for_unless_its_encoders_have_failed():
    host = FakeHost("a")
    host.answer("a", ours=True)
    host.failed["a"] = {"scan", "imu"}
    host.wait(60)
    assert len(host.periods) == 1
    host.failed["a"] = {"encoders"}
    host.wait(0.05)
    assert len(host.periods) == 6


def test_a_robot_that_nobody_steers_is_left_standing_until_someone_does():
    host = FakeHost("a", "parked", timeout=1)
    host.publishers["parked"] = 0
    host.answer("a")
    host.wait(0.3)
    host.answer("a")
    assert (len(host.periods), host.machine.timeouts) == (2, 0)
    host.answer("parked"), host.answer("a"), host.wait(1), host.answer("a"), host.wait(0.5)
    assert len(host.periods) == 3


def test_a_reset_waits_for_the_answer_on_its_way_and_then_for_the_others():
    host = FakeHost("a")
    host.answer("a", ours=True)
    host.take_calls()
    host.machine.restart()
    host.wait(5)
    assert (host.machine.phase, host.take_calls()) == (Phase.DRAINING, [])
    host.answer("a", ours=True)
    host.wait(5)
    assert (host.machine.phase, host.take_calls()) == (Phase.RESTARTING, ["ask"])
    host.restarted = True
    host.wait(1)
    assert (host.take_calls(), len(host.periods), host.warnings) == (
        ["reset", "readings a", "clock"],
        1,
        [],
    )


def test_each_cause_of_an_inexact_run_is_warned_of():
    host = FakeHost("a")
    host.answer("a", ours=True), host.answer("a")
    host.publishers["a"] = 2
    host.machine.resend_unanswered()
    host.machine.restart()
    host.wait(2 * lockstep.RESTART_TIMEOUT + 1)
    causes = ("from another node", "second publisher", "not all nodes")
    assert all(cause in said for cause, said in zip(causes, host.warnings, strict=True))
    assert host.machine.phase is Phase.RUNNING


@pytest.mark.parametrize("timeout", [0, 1])
@pytest.mark.parametrize("period", [0.01, 0.1, 0.5])
def test_a_wall_timer_is_warned_of_and_doesnt_stall_the_run(timeout, period):
    host = FakeHost("a", timeout=timeout)
    while host.seconds < 8:
        host.answer("a"), host.wait(period)
    assert set(host.warnings) == {lockstep.WALL_TIMER_WARNING}
    assert len(host.periods) > 2 / period


def test_a_node_that_answers_each_reading_is_not_taken_for_a_wall_timer():
    host = FakeHost("a")
    for count in range(1, 41):
        host.answer("a")
        while len(host.periods) < count:
            host.wait(0.01)
    assert (host.periods, host.warnings) == ([{"a": [GO]}] * 40, [])
