"""What a mission leaves behind, and how well it went."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from robo_sim.core.control.score import RouteScore
from robo_sim.core.geometry import Floats, Pose, Waypoint, distance_between, wrapped_pose
from robo_sim.core.kinematics import Reading
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.simulation.judge import Failure, in_words
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import Snapshot

# One sample for each control pass. Yaws are not wrapped.
SAMPLE_FIELDS = (
    "time_s",
    "left_ticks",
    "right_ticks",
    "gyro_radps",
    "true_x_m",
    "true_y_m",
    "true_yaw_rad",
    "odom_x_m",
    "odom_y_m",
    "odom_yaw_rad",
    "cmd_speed_mps",
    "cmd_turn_rate_radps",
    "heading_error_rad",
    "waypoints_reached",
)
SWING = math.radians(1.0)  # smaller heading errors are neither overshoot nor weaving
_LEAP = 0.3  # rad

Drives = Mapping[str, tuple[Floats, list[Waypoint]]]  # the samples and the route of each robot


@dataclass(frozen=True)
class MissionResult:
    """The outcome of one mission. Paths are arrays of x, y, yaw, one row for each `time`.

    With several robots, `collisions`, `clearance`, `unmet` and `failed` are those of all, and the
    rest is the first robot's.
    """

    reached: int
    waypoints: list[Waypoint] = field(repr=False)
    _drives: Drives = field(repr=False)
    _name: str = field(repr=False)
    _scenario: Scenario = field(repr=False)
    _contacts: list[Pose] = field(repr=False)
    _clearance: float = field(repr=False)
    _failures: list[Failure] = field(repr=False)
    _moments: list[Snapshot] = field(repr=False)
    _warnings: list[str] = field(repr=False)
    _robots: dict[str, "MissionResult"] = field(repr=False, default_factory=dict)

    @property
    def robots(self) -> dict[str, "MissionResult"]:
        """Each robot's own result, by name."""
        return self._robots or {self._name: self}

    @property
    def collisions(self) -> int:
        """How often the robot ran into something."""
        return sum(len(own._contacts) for own in self.robots.values())

    @property
    def clearance(self) -> float:
        """The least gap from the body to anything; inf if nothing came within 10 m."""
        return min(own._clearance for own in self.robots.values())

    @property
    def unmet(self) -> list[str]:
        """The keys of the scenario's `expect` that failed."""
        return list(dict.fromkeys(failure.key for failure in self._failures if failure.key))

    @property
    def _parameters(self) -> Parameters:
        return self._scenario.robots[self._name]

    @property
    def _samples(self) -> Floats:
        return self._drives[self._name][0]

    @property
    def total(self) -> int:
        """How many waypoints there were, over all laps."""
        return len(self.waypoints)

    @property
    def time(self) -> Floats:
        """The time of each control pass."""
        return self._samples[:, 0]

    @property
    def true_path(self) -> Floats:
        """Where the robot was."""
        return self._samples[:, 4:7]

    @property
    def odom_path(self) -> Floats:
        """Where it believed it was."""
        return self._samples[:, 7:10]

    @property
    def duration(self) -> float:
        """Simulated seconds, until the robot had come to rest."""
        return float(self.time[-1] - self.time[0])

    @property
    def true_pose(self) -> Pose:
        """The true end pose."""
        return wrapped_pose(Pose(*self.true_path[-1].tolist()))

    @property
    def odom_pose(self) -> Pose:
        """The believed end pose."""
        return wrapped_pose(Pose(*self.odom_path[-1].tolist()))

    @property
    def end_error(self) -> float:
        """The distance between the two end poses."""
        return distance_between(self.true_pose, self.odom_pose)

    @cached_property
    def cross_track_max(self) -> float:
        """The odometry's largest distance from the route."""
        return float(cross_track(self).max())

    @property
    def true_misses(self) -> list[float]:
        """The truth's distance from each waypoint when it was called reached."""
        return self._true_score.misses

    @property
    def true_miss_max(self) -> float:
        """The largest of those; 0 if none was reached."""
        return max(self.true_misses, default=0.0)

    @property
    def true_cross_track_max(self) -> float:
        """The truth's largest distance from the route."""
        return self._true_score.cross_track_max

    @property
    def failed(self) -> bool:
        """By a missed waypoint, max_odometry_error, `unmet`, or an event that could not happen."""
        return bool(self._failures)

    @cached_property
    def _true_score(self) -> RouteScore:
        return _scored(self, self.true_path)[0]

    def plot(self) -> Any:
        """A Matplotlib figure of the paths and the errors."""
        # Imported from a layer above, since users expect a result to draw itself.
        from robo_sim.view.figures.mission import mission_figure

        return mission_figure(self, "The mission")

    def show(self) -> Any:
        """A replay to watch. A notebook shows it, and its `save(path)` writes it as a page."""
        from robo_sim.view.replay import mission_replay

        return mission_replay(self)

    def columns(self) -> dict[str, Floats]:
        """Everything that was recorded, by the names that `run --log` gives it."""
        return dict(zip(SAMPLE_FIELDS, self._samples.T, strict=True))


def covariances(result: MissionResult, rows: Iterable[int]) -> Floats:
    """The odometry's covariance at these passes. Only figures need it, so it is not recorded."""
    odometry, wanted, found = Odometry(result._parameters), set(rows), []
    for row, sample in enumerate(result._samples):
        time, left, right, gyro_rate = sample[:4].tolist()
        odometry.update(Reading(round(time * 1e9), left, right, _known(gyro_rate)))
        if row in wanted:
            found.append(odometry.pose_covariance())
    return np.array(found)


def _known(gyro_rate: float) -> float | None:
    return None if math.isnan(gyro_rate) else gyro_rate


def cross_track(result: MissionResult) -> Floats:
    """For each pass, the odometry's distance from the legs that it is on or has just left."""
    return _scored(result, result.odom_path)[1]


def _scored(result: MissionResult, path: Floats) -> tuple[RouteScore, Floats]:
    score = RouteScore(Pose(*path[0]), result.waypoints, result._parameters.goal_tolerance)
    return score, score.add(path, result.columns()["waypoints_reached"])


def failure(result: MissionResult) -> str:
    """Why the mission failed; empty if it didn't."""
    return in_words(result._failures, with_names=len(result._scenario.robots) > 1)


def steering_quality(result: MissionResult) -> tuple[float, int]:
    """Overshoot (the widest swing past the wanted heading) and weaving (how many such swings)."""
    columns = result.columns()
    errors, reached = columns["heading_error_rad"], columns["waypoints_reached"]
    # Where the error leaps, the target moved and not the robot: a new approach begins.
    leap = np.abs(np.diff(errors, prepend=0.0) + np.diff(result.odom_path[:, 2], prepend=0.0))
    approach = np.cumsum((leap > _LEAP) | (np.diff(reached, prepend=0.0) > 0) & (leap > SWING))
    clear = np.abs(errors) > SWING
    errors, approach = errors[clear], approach[clear]
    same_approach = approach[1:] == approach[:-1]
    swings = np.flatnonzero(same_approach & (errors[1:] * errors[:-1] < 0.0)) + 1
    # A swing's size is its first peak; after that, a bend in the route may widen the error.
    peaks = np.flatnonzero(
        np.append(~same_approach | (np.abs(errors[1:]) < np.abs(errors[:-1])), True)
    )
    sizes = np.abs(errors[peaks[np.searchsorted(peaks, swings)]])
    return float(sizes.max(initial=0.0)), len(swings)


def summary(result: MissionResult) -> dict[str, Any]:
    """The mission's figures, for JSON."""
    overshoot, weaving = steering_quality(result)
    robots = result._robots if result._parameters.scenario_file else {}
    return {
        "reached": result.reached,
        "total": result.total,
        "duration": result.duration,
        "true_pose": list(result.true_pose),
        "odom_pose": list(result.odom_pose),
        "end_error": result.end_error,
        "cross_track_max": result.cross_track_max,
        "true_misses": result.true_misses,
        "true_miss_max": result.true_miss_max,
        "true_cross_track_max": result.true_cross_track_max,
        "collisions": result.collisions,
        "failed": result.failed,
        "overshoot": overshoot,
        "weaving": weaving,
        "clearance": result.clearance if result.clearance < math.inf else None,
        "unmet": result.unmet,
        **({"robots": {name: summary(own) for name, own in robots.items()}} if robots else {}),
    }
