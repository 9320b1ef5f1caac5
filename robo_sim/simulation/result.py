"""MissionResult: the figures that users read from a mission's Recording and its verdict."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robo_sim.core.control.progress import RouteScore
from robo_sim.core.geometry import Floats, Pose, Waypoint, distance_between, wrapped_pose
from robo_sim.simulation.recording import SAMPLE_FIELDS, Recording, RobotRecord
from robo_sim.simulation.verdict import Verdict

MIN_SWING = math.radians(1.0)  # smaller heading errors are neither overshoot nor weaving
_TARGET_JUMP = 0.3  # rad


@dataclass(frozen=True, eq=False)
class MissionResult:
    """The outcome of one mission. Paths are arrays of x, y, yaw, one row for each `time`.

    With several robots, `collisions`, `clearance`, `unmet` and `failed` are those of all, and the
    rest is the first robot's.
    """

    recording: Recording
    verdict: Verdict
    robot: str = ""  # if it is about one robot only

    def __repr__(self) -> str:
        return f"MissionResult(reached={self.reached})"

    @cached_property
    def robots(self) -> dict[str, "MissionResult"]:
        """Each robot's own result, by name."""
        names = [self.robot] if self.robot else self.recording.robots
        return {n: MissionResult(self.recording, self.verdict.for_robot(n), n) for n in names}

    @property
    def _robot_record(self) -> RobotRecord:
        return self.recording.robots[self.robot] if self.robot else self.recording.first

    @property
    def collisions(self) -> int:
        """How often the robot ran into something."""
        return sum(len(self.recording.robots[name].collisions) for name in self.robots)

    @property
    def clearance(self) -> float:
        """The least gap from the body to anything; inf if nothing came within 10 m."""
        return min(self.recording.robots[name].min_gap for name in self.robots)

    @property
    def unmet(self) -> list[str]:
        """The keys of the scenario's `expect` that failed."""
        return self.verdict.unmet

    @property
    def failed(self) -> bool:
        """Whether it failed: by a collision, a missed waypoint, max_odometry_error or `expect`."""
        return not self.verdict.passed

    @property
    def has_verdict(self) -> bool:
        """Whether to show a verdict. A plain route that was driven well needs none."""
        return self.failed or self.recording.scenario.is_judged

    @property
    def waypoints(self) -> list[Waypoint]:
        """The route, over all laps."""
        return self._robot_record.progress.waypoints

    @property
    def reached(self) -> int:
        """How many waypoints were reached."""
        return self._robot_record.progress.reached

    @property
    def total(self) -> int:
        """How many waypoints there were, over all laps."""
        return len(self.waypoints)

    @cached_property
    def time(self) -> Floats:
        """The time of each control pass, from the first."""
        times = self._robot_record.samples[:, 0]
        return times - times[:1]

    @property
    def true_path(self) -> Floats:
        """Where the robot was."""
        return self._robot_record.true_path

    @property
    def odom_path(self) -> Floats:
        """Where it believed it was."""
        return self._robot_record.odom_path

    @property
    def duration(self) -> float:
        """Simulated seconds, until the robot had come to rest."""
        return float(self.time[-1])

    @property
    def true_pose(self) -> Pose:
        """The true end pose."""
        return wrapped_pose(Pose(*self.true_path[-1].tolist()))

    @property
    def odom_pose(self) -> Pose:
        """The odometry's end pose."""
        return wrapped_pose(Pose(*self.odom_path[-1].tolist()))

    @property
    def end_error(self) -> float:
        """The distance between the true end position and the odometry's."""
        return distance_between(self.true_pose, self.odom_pose)

    @cached_property
    def cross_track_max(self) -> float:
        """The odometry's largest distance from the route."""
        return float(cross_track_errors(self._robot_record).max())

    @property
    def true_misses(self) -> list[float]:
        """The true distance from each waypoint when it counted as reached."""
        return self._true_route_score.waypoint_errors

    @property
    def true_miss_max(self) -> float:
        """The largest of `true_misses`; 0 if no waypoint was reached."""
        return max(self.true_misses, default=0.0)

    @property
    def true_cross_track_max(self) -> float:
        """The true path's largest distance from the route."""
        return self._true_route_score.cross_track_max

    @cached_property
    def _true_route_score(self) -> RouteScore:
        return _score_path(self._robot_record, self.true_path)[0]

    def columns(self) -> dict[str, Floats]:
        """Return all samples, by the names that `run --log` gives their columns."""
        return dict(zip(SAMPLE_FIELDS, [self.time, *self._robot_record.samples.T[1:]], strict=True))

    # These two import from a layer above, since users expect a result to draw itself.

    def plot(self) -> Any:
        """Return a Matplotlib figure of the paths and the errors."""
        from robo_sim.view.figures.mission import mission_figure

        return mission_figure(self, "The mission")

    def show(self) -> Any:
        """Return a replay. A notebook shows it, and its `save(path)` writes it as a page."""
        from robo_sim.view.replay import mission_replay

        return mission_replay(self)


def cross_track_errors(record: RobotRecord) -> Floats:
    """Return the odometry's distance, at each pass, from its present or its last leg."""
    return _score_path(record, record.odom_path)[1]


def _score_path(record: RobotRecord, path: Floats) -> tuple[RouteScore, Floats]:
    """Score a path against the record's route; return the score and each cross-track error."""
    score = RouteScore(Pose(*path[0]), record.progress.waypoints, record.parameters.goal_tolerance)
    return score, score.add(path, record.samples[:, SAMPLE_FIELDS.index("waypoints_reached")])


def steering_quality(result: MissionResult) -> tuple[float, int]:
    """Return the overshoot (the widest swing past the wanted heading) and the number of swings."""
    columns = result.columns()
    errors, reached = columns["heading_error_rad"], columns["waypoints_reached"]
    # Where the error leaps, the target moved and not the robot: a new approach begins.
    leap = np.abs(np.diff(errors, prepend=0.0) + np.diff(result.odom_path[:, 2], prepend=0.0))
    approach = np.cumsum(
        (leap > _TARGET_JUMP) | (np.diff(reached, prepend=0.0) > 0) & (leap > MIN_SWING)
    )
    clear = np.abs(errors) > MIN_SWING
    errors, approach = errors[clear], approach[clear]
    same_approach = approach[1:] == approach[:-1]
    swings = np.flatnonzero(same_approach & (errors[1:] * errors[:-1] < 0.0)) + 1
    # A swing's size is its first peak; after that, a bend in the route may widen the error.
    peaks = np.flatnonzero(
        np.append(~same_approach | (np.abs(errors[1:]) < np.abs(errors[:-1])), True)
    )
    sizes = np.abs(errors[peaks[np.searchsorted(peaks, swings)]])
    return float(sizes.max(initial=0.0)), len(swings)


def summarize(result: MissionResult) -> dict[str, Any]:
    """Collect the mission's figures for JSON."""
    overshoot, weaving = steering_quality(result)
    robots = result.robots if result.recording.scenario.parameters.scenario_file else {}
    figures: dict[str, Any] = {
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
        **result.verdict.to_json(),
    }
    if robots and not result.robot:
        figures["robots"] = {name: summarize(robot) for name, robot in robots.items()}
    return figures
