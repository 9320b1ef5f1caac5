"""Keeps what a result needs of a run's snapshots."""

import copy
import math
import struct
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from robo_sim.core.control.custom_follower import CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.kinematics import Reading
from robo_sim.simulation.judge import Failure, Judge
from robo_sim.simulation.result import SAMPLE_FIELDS, Drives, MissionResult
from robo_sim.simulation.snapshot import Snapshot

Followers = Mapping[str, RouteFollower | CustomFollower]

_MOST_MOMENTS = 400  # whole snapshots, for figures
_NO_READING = Reading(0, math.nan, math.nan)
_SAMPLE = struct.Struct("d" * len(SAMPLE_FIELDS))


class Recording:
    """One sample for each robot and control pass."""

    def __init__(self, followers: Followers) -> None:
        self._followers = followers
        self._samples = {name: bytearray() for name in followers}
        self._moments: list[Snapshot] = []
        self._standing: object = None  # as in the latest of those
        self._passes, self._spacing = 0, 1

    def add(self, snapshot: Snapshot) -> None:
        """Note a pass, in the order of SAMPLE_FIELDS. What a failed sensor would read is NaN."""
        for name, state in snapshot.robots.items():
            follower, sensed = self._followers[name], state.sensed
            reading = sensed.reading or _NO_READING
            gyro_rate = math.nan if sensed.gyro_rate is None else sensed.gyro_rate
            truth, belief, command = state.truth, state.belief, state.command
            self._samples[name] += _SAMPLE.pack(
                snapshot.time, reading.left, reading.right, gyro_rate,
                truth.x, truth.y, truth.yaw, belief.x, belief.y, belief.yaw,
                command.speed, command.turn_rate, follower.heading_error, follower.progress.reached,
            )  # fmt: skip
        has_changed = snapshot.moving or snapshot.standing is not self._standing
        if has_changed and not self._passes % self._spacing:
            self._standing = snapshot.standing
            self._moments.append(snapshot)
            if len(self._moments) > _MOST_MOMENTS:
                self._moments, self._spacing = self._moments[::2], 2 * self._spacing
        self._passes += 1
        self._last = snapshot

    def copy(self) -> "Recording":
        """To take a result from, since an array that is looked at can't grow."""
        twin = copy.copy(self)
        twin._samples = copy.deepcopy(self._samples)
        return twin

    def result(self, judge: Judge) -> MissionResult:
        """The run so far."""
        tables = {
            name: np.frombuffer(samples).reshape(-1, len(SAMPLE_FIELDS))
            for name, samples in self._samples.items()
        }
        for name, table in tables.items():
            errors = np.hypot(*(table[:, 4:6] - table[:, 7:9]).T)
            judge.odometry_errors[name] = float(errors.max(initial=0.0))
            progress = self._followers[name].progress
            # A route that `reach` or `within` has cut short is no failure.
            is_cut_short = progress.driving and (judge.has_goals or name in judge.ended_routes)
            if not is_cut_short:
                judge.end_route(name, progress.first_missed)
        failures = judge.failures()
        moments = [*self._moments, self._last] if self._passes else []
        drives = {name: (tables[name], self._followers[name].progress.waypoints) for name in tables}
        robots = {name: self._result_of(name, drives, judge, failures, moments) for name in drives}
        return replace(next(iter(robots.values())), _failures=failures, _robots=robots)

    def _result_of(
        self,
        name: str,
        drives: Drives,
        judge: Judge,
        failures: list[Failure],
        moments: list[Snapshot],
    ) -> MissionResult:
        progress, bumper = self._followers[name].progress, judge.world.robots[name].body.bumper
        return MissionResult(
            progress.reached,
            progress.waypoints,
            drives,
            name,
            judge.world.scenario,
            list(bumper.collisions),
            bumper.least_clearance,
            [failure for failure in failures if failure.robot in ("", name)],
            moments,
            judge.warnings(),
        )
