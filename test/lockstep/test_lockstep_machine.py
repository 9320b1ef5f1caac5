"""Lock-step's decisions, with a wall clock that the test turns."""

import pytest

from robo_sim.core.geometry import Twist
from robo_sim.nodes.lockstep import machine as lockstep
from robo_sim.nodes.lockstep.machine import Lockstep, Peers, State

GO, STOP = Twist(0.2, 0.0), Twist()


class Rig:
    """The machine's link. It notes what it is told to do."""

    def __init__(self, *robots, timeout=0.0):
        self.seconds, self.paused, self.restarted = 0.0, False, False
        self.failed = {robot: set() for robot in robots}
        self.publishers = dict.fromkeys(robots, 1)
        self.found = None
        self.done, self.periods, self.warnings = [], [], []
        self.machine = Lockstep(self, robots, timeout, lambda: self.seconds)

    def wait(self, seconds):
        for _ in range(round(seconds * 100)):
            self.seconds += 0.01
            self.machine.poll()

    def answer(self, robot, command=GO, marked=False):
        self.machine.on_answer(robot, command, is_marked=marked)

    def take(self):
        done, self.done = self.done, []
        return done

    def running(self):
        """With timer nodes that have answered once."""
        for robot in self.failed:
            self.answer(robot)
        self.wait(0.3)
        assert self.machine.state is State.RUNNING
        self.done, self.periods = [], []
        return self

    def is_paused(self):
        return self.paused

    def failed_sensors(self, robot):
        return self.failed[robot]

    def commanders(self, robot):
        return self.publishers[robot]

    def peers(self):
        return self.found

    def publish_readings(self, robots):
        self.done.append(f"readings {' '.join(robots)}")

    def publish_clock(self):
        self.done.append("clock")

    def run_period(self, commands, *, is_first):
        self.periods.append(commands)
        self.done.append("period")

    def skip_period(self):
        self.done.append("skip")

    def ask_to_restart(self):
        self.done.append("ask")

    def have_restarted(self):
        return self.restarted

    def reset_world(self):
        self.done.append("reset")

    def warn(self, message):
        self.warnings.append(message)

    def say_why_it_waits(self, robot):
        self.warnings.append(f"waiting for {robot}")


def test_it_waits_for_every_robot_and_repeats_only_what_has_no_answer():
    rig = Rig("a", "b")
    rig.answer("a")
    rig.wait(1)
    rig.machine.remind()
    assert (rig.take(), rig.warnings) == (["readings b", "clock"], [])
    rig.wait(60)
    rig.machine.remind()
    assert (rig.periods, rig.warnings) == ([], ["waiting for b"])
    rig.answer("b", STOP)
    assert rig.periods == [{"a": [GO], "b": [STOP]}]


def test_a_pause_holds_the_answer_and_runs_no_timeout():
    rig = Rig("a", timeout=1).running()
    rig.paused = True
    rig.wait(5)
    rig.answer("a")
    assert rig.periods == []
    rig.paused = False
    rig.wait(0.01)
    assert (rig.periods, rig.machine.timeouts) == ([{"a": [GO]}], 0)


def test_until_a_first_command_only_the_clock_moves_and_the_last_one_counts():
    rig = Rig("a", timeout=0.5)
    rig.wait(3)
    assert (rig.machine.state, rig.periods, "skip" in rig.done) == (State.WAKING, [], True)
    rig.answer("a", STOP)
    rig.wait(0.1)
    rig.answer("a", GO)
    assert rig.machine.state is State.STARTING
    rig.wait(0.3)
    assert (rig.periods, rig.machine.timeouts) == ([{"a": [GO]}], 0)


def test_the_clock_follows_the_odometry_of_all_robots():
    rig = Rig("a", "b", timeout=1).running()
    rig.machine.on_odometry("a", is_current=True, reaches=1)
    rig.machine.on_odometry("b", is_current=False, reaches=1)
    rig.machine.on_odometry("b", is_current=True)  # heard by us, but maybe not by all
    assert rig.take() == []
    rig.machine.on_odometry("b", is_current=True, reaches=1)
    assert rig.take() == ["clock"]


def test_the_clock_is_held_back_while_a_node_connects():
    rig = Rig("a", timeout=60)
    rig.found = Peers(clock=1, commanders=0, odometry=1, scan=0)
    rig.wait(3)
    rig.machine.on_odometry("a", is_current=True, reaches=1)
    assert (rig.machine.state, "clock" in rig.take()) == (State.SETTLING, False)
    rig.found = rig.found._replace(commanders=1)
    rig.wait(lockstep.SETTLING + 0.05)
    rig.machine.on_odometry("a", is_current=True, reaches=1)
    assert (rig.machine.state, rig.take()) == (State.WAKING, ["readings a", "clock"])


def test_a_period_without_an_answer_is_counted():
    rig = Rig("a", timeout=1).running()
    rig.machine.on_odometry("a", is_current=True)
    rig.wait(0.9)
    assert rig.periods == []
    rig.wait(0.2)
    assert (rig.periods, rig.machine.timeouts) == ([{"a": []}], 1)
    assert "may not repeat" in rig.warnings[0]


def test_it_goes_on_through_a_failed_sensor_and_counts_no_timeout():
    rig = Rig("a")
    rig.failed["a"] = {"scan"}
    rig.answer("a")
    rig.wait(lockstep.FIRST_SILENCE + 0.02)
    assert len(rig.periods) == 2
    rig.wait(1)
    assert 15 < len(rig.periods) <= 22
    rig.failed["a"], rig.periods = set(), []
    rig.wait(60)
    assert (rig.periods, rig.machine.timeouts, rig.warnings) == ([], 0, [])


def test_our_controller_is_waited_for_unless_its_encoders_have_failed():
    rig = Rig("a")
    rig.answer("a", marked=True)
    rig.failed["a"] = {"scan", "imu"}
    rig.wait(60)
    assert len(rig.periods) == 1
    rig.failed["a"] = {"encoders"}
    rig.wait(0.05)
    assert len(rig.periods) == 6


def test_a_robot_that_nobody_steers_is_left_standing_until_someone_does():
    rig = Rig("a", "parked", timeout=1)
    rig.publishers["parked"] = 0
    rig.answer("a")
    rig.wait(0.3)
    rig.answer("a")
    assert (len(rig.periods), rig.machine.timeouts) == (2, 0)
    rig.answer("parked"), rig.answer("a"), rig.wait(1), rig.answer("a"), rig.wait(0.5)
    assert len(rig.periods) == 3


def test_a_reset_waits_for_the_answer_on_its_way_and_then_for_the_others():
    rig = Rig("a")
    rig.answer("a", marked=True)
    rig.take()
    rig.machine.restart()
    rig.wait(5)
    assert (rig.machine.state, rig.take()) == (State.DRAINING, [])
    rig.answer("a", marked=True)
    rig.wait(5)
    assert (rig.machine.state, rig.take()) == (State.RESTARTING, ["ask"])
    rig.restarted = True
    rig.wait(1)
    assert (rig.take(), len(rig.periods), rig.warnings) == (["reset", "readings a", "clock"], 1, [])


def test_what_spoils_a_run_is_said():
    rig = Rig("a")
    rig.answer("a", marked=True), rig.answer("a")
    rig.publishers["a"] = 2
    rig.machine.remind()
    rig.machine.restart()
    rig.wait(2 * lockstep.RESTART_PATIENCE + 1)
    causes = ("from another node", "second publisher", "not all nodes")
    assert all(cause in said for cause, said in zip(causes, rig.warnings, strict=True))
    assert rig.machine.state is State.RUNNING


@pytest.mark.parametrize("timeout", [0, 1])
@pytest.mark.parametrize("period", [0.01, 0.1, 0.5])
def test_a_wall_timer_is_named_and_doesnt_stall_the_run(timeout, period):
    rig = Rig("a", timeout=timeout)
    while rig.seconds < 8:
        rig.answer("a"), rig.wait(period)
    assert set(rig.warnings) == {lockstep.WALL_TIMER}
    assert len(rig.periods) > 2 / period


def test_a_node_that_answers_each_reading_is_not_taken_for_one():
    rig = Rig("a")
    for count in range(1, 41):
        rig.answer("a")
        while len(rig.periods) < count:
            rig.wait(0.01)
    assert (rig.periods, rig.warnings) == ([{"a": [GO]}] * 40, [])
