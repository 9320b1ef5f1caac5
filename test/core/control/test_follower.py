"""Changing the follower's route and parameters while it drives."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Pose, Waypoint
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import GoalOutcome

from worlds import headless


class Drive:
    def __init__(self, *points, **values):
        self.parameters = Parameters(slip_probability=0, **values)
        self.world, self.robot = headless(self.parameters)
        self.follower = RouteFollower([Waypoint(*point) for point in points], self.parameters)
        self.path, self.speeds = [], []

    def until(self, condition):
        for _ in range(5000):
            command = self.follower.update(self.robot.odometry.pose, 0.02)
            self.path.append(self.robot.odometry.pose)
            self.speeds.append(command.speed)
            self.robot.robot.command(*command)
            self.world.step()
            if condition(self.robot.odometry.pose):
                return self
        pytest.fail("the condition never came true")

    def finish(self):
        return self.until(lambda _: self.follower.progress.finished).robot.odometry.pose[:2]


def halfway(*points, **values):
    return Drive(*points, **values).until(lambda pose: pose.x > 0.5)


def test_after_the_pose_jumps_it_heads_straight_for_the_goal_and_not_for_the_old_line():
    drive = halfway((2, 0))
    drive.robot.odometry.set_pose(Pose(0.5, 1.0, 0.0))
    drive.until(lambda pose: pose.y < 0.5)
    assert drive.path[-1].x == approx(1.25, abs=0.05)


def test_halting_stands_for_the_time_asked_and_starts_again_from_rest():
    drive = halfway((1, 0))
    drive.follower.halt(0.5)
    drive.speeds.clear()
    assert drive.finish() == approx((1, 0), abs=0.02)
    assert np.flatnonzero(drive.speeds)[0] == approx(25, abs=1)
    assert np.diff(drive.speeds).max() == approx(0.5 * 0.02)


def test_halting_resets_the_stall_timer():
    follower = RouteFollower([Waypoint(1, 0)], Parameters(stuck_timeout=1))
    for _ in range(5):
        follower.update(Pose(), 0.0)
        follower.update(Pose(), 0.9)
        follower.halt()
    assert follower.progress.driving


@pytest.mark.parametrize(
    ("route", "ending", "end"),
    [
        ([Waypoint(0.5, 0.5)], GoalOutcome.REPLACED, (0.5, 0.5)),
        ([], GoalOutcome.CANCELLED, (0.56, 0)),
    ],
)
def test_replacing_ends_the_old_goal_and_drives_the_new(route, ending, end):
    drive = halfway((2, 0))
    old = drive.follower.progress.goal
    drive.follower.replace(route)
    assert drive.finish() == approx(end, abs=0.02)
    assert (old.outcome, drive.follower.progress.goal.outcome) == (ending, GoalOutcome.REACHED)


@pytest.mark.parametrize(
    ("speed", "ending"), [(0.4, GoalOutcome.REACHED), (1e-6, GoalOutcome.MISSED)]
)
def test_a_goal_ends_only_once(speed, ending):
    drive = Drive((0.2, 0), max_wheel_speed=speed)
    goal = drive.follower.progress.goal
    drive.finish()
    drive.follower.replace([Waypoint(1, 0)])
    assert (goal.outcome, drive.follower.progress.goal.outcome) == (ending, None)


def test_a_point_appended_on_the_way_is_driven_to_without_a_stop():
    drive = halfway((1, 0))
    goal = drive.follower.progress.goal
    drive.follower.append(Waypoint(2, 0))
    drive.speeds.clear()
    assert min(drive.until(lambda pose: pose.x > 1.5).speeds) > 0.19
    assert (drive.finish(), drive.follower.progress.goal) == (approx((2, 0), abs=0.02), goal)


def test_a_point_appended_after_the_end_is_a_new_goal():
    drive = Drive((0.2, 0))
    drive.finish()
    first = drive.follower.progress.goal
    drive.follower.append(Waypoint(0.2, 0.3))
    assert drive.follower.progress.goal is not first
    assert (drive.finish(), drive.follower.progress.reached) == (approx((0.2, 0.3), abs=0.02), 2)


def test_reconfiguring_changes_the_planned_speed_at_waypoints_ahead():
    drive = halfway((1, 0), (2, 0), max_linear_speed=0.1)
    drive.follower.reconfigure(replace(drive.parameters, max_linear_speed=0.3))
    drive.until(lambda pose: pose.x > 0.8).speeds.clear()
    assert min(drive.until(lambda pose: pose.x > 1.5).speeds) == approx(0.3)


def test_reconfiguring_changes_the_gains():
    follower = RouteFollower([Waypoint(0, 1)], Parameters(kp=0.5, ki=0))
    follower.update(Pose(), 1.0)
    follower.reconfigure(Parameters(kp=1, ki=0))
    assert follower.update(Pose(), 1.0).turn_rate == approx(math.pi / 2)


def test_wheels_that_stall_at_a_creep_still_reach_a_goal_within_its_tolerance():
    follower, pose = RouteFollower([Waypoint(0.5, 0)], Parameters()), Pose()
    while not follower.progress.finished:
        speed = follower.update(pose, 0.02).speed
        pose = Pose(pose.x + (0.02 * speed if speed > 0.03 else 0.0))
    assert (follower.progress.goal.outcome, pose.x) == (
        GoalOutcome.REACHED,
        approx(0.49, abs=0.003),
    )
