"""What the controller's node measures and logs: loop timing, progress, and the true error."""

import time
from collections import deque

import numpy as np
from nav_msgs.msg import Odometry

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import RouteProgress, RouteScore
from robo_sim.core.geometry import Pose, compose, inverse
from robo_sim.core.timing import LoopStatistics
from robo_sim.files.access import expand_user
from robo_sim.files.timing_log import TimingLogWriter
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import PolledSubscription, best_effort

_BACKLOG = 2000  # passes; lock-step makes hundreds between two updates


class LoopMonitor:
    """Times the control loop: its period on the node's clock, and its work on the wall clock."""

    def __init__(self, node: BaseNode) -> None:
        self.statistics = LoopStatistics(node.params.control_rate)
        self._sim_time = node.uses_sim_time
        self.clock = "sim time" if self._sim_time else "wall time"
        log = node.params.timing_log
        self._log = TimingLogWriter(expand_user(log), node.warn) if log else None
        self._last: tuple[int, float] | None = None

    def interval(self, now: int) -> float:
        """Return the node's seconds since the last pass; zero at first, or if time went back."""
        return max((now - self._last[0]) * 1e-9, 0.0) if self._last else 0.0

    def record(self, now: int, began: float) -> None:
        """Add a pass that began at the node's time `now` and at the monotonic time `began`."""
        if self._last and (dt := self.interval(now)) > 0.0:
            period = dt if self._sim_time else began - self._last[1]
            work = time.monotonic() - began
            self.statistics.add(period, work, dt)
            if self._log:
                self._log.write(period, work)
        self._last = (now, began)

    def restart(self) -> None:
        """Forget the last pass, so that the gap to the next is not timed. The statistics stay."""
        self._last = None

    def describe(self) -> str:
        return f"loop timing ({self.clock}): {self.statistics.summary()}"

    def close(self) -> None:
        if self._log:
            self._log.close()


class GroundTruthScore:
    """Scores the driving against ground_truth, if that is published."""

    def __init__(self, node: BaseNode) -> None:
        self.score: RouteScore | None = None
        self._node = node
        self._truth = PolledSubscription(node, Odometry, "ground_truth", best_effort(_BACKLOG))
        self._poses: deque[tuple[int, Pose]] = deque(maxlen=_BACKLOG)
        self._passes: deque[tuple[int, int]] = deque(maxlen=_BACKLOG)
        self._progress: RouteProgress | None = None
        self._to_route = Pose()

    def add_pass(self, stamp: int, progress: RouteProgress, origin: Pose) -> None:
        """Queue a pass for scoring. A new route, whose frame is at `origin`, resets the score."""
        if progress is not self._progress:
            self._progress, self._to_route, self.score = progress, inverse(origin), None
            self._passes.clear()
        if not progress.finished:
            self._passes.append((stamp, progress.reached))

    def update(self) -> None:
        """Take new ground_truth messages, and score the queued passes that they cover."""
        for message in self._truth:
            if pose := messages.read_pose(message):
                self._poses.append((messages.read_stamp(message), pose))
        poses, rows = self._poses, []
        while self._progress and self._passes and poses and self._passes[0][0] <= poses[-1][0]:
            stamp, reached = self._passes.popleft()
            while poses[0][0] < stamp:
                poses.popleft()
            rows.append((*compose(self._to_route, poses[0][1]), reached))
        if rows and self._progress:
            waypoints, table = self._progress.waypoints, np.array(rows)
            tolerance = self._node.params.goal_tolerance
            self.score = self.score or RouteScore(Pose(*rows[0][:3]), [], tolerance)
            if len(waypoints) > self.score.waypoints:
                self.score.extend(waypoints[self.score.waypoints :])
            self.score.add(table, table[:, 3])

    def diagnostics(self) -> dict[str, float]:
        if self.score is None:
            return {}
        return {
            "true_miss": self.score.waypoint_errors[-1] if self.score.waypoint_errors else 0.0,
            "true_miss_max": max(self.score.waypoint_errors, default=0.0),
            "true_cross_track_max": self.score.cross_track_max,
        }

    def describe(self) -> str:
        assert self.score
        errors = self.score.waypoint_errors
        latest = ", ".join(f"{miss * 100:.1f}" for miss in errors[-12:]) or "none"
        return (
            f"in truth: miss at most {max(errors, default=0.0) * 100:.1f} cm (latest waypoints: "
            f"{latest}), cross-track at most {self.score.cross_track_max * 100:.1f} cm"
        )


class ProgressLog:
    """Logs the waypoints that are reached or missed."""

    def __init__(self, node: BaseNode, follower: RouteFollower, monitor: LoopMonitor) -> None:
        self._node, self._follower, self._monitor = node, follower, monitor
        self._logged = (follower.progress, 0, False)

    def update(self) -> None:
        progress, params = self._follower.progress, self._node.params
        logger = self._node.get_logger()
        logged, reached, missed = self._logged
        self._logged = (progress, progress.reached, progress.missed)
        if logged is not progress:
            reached, missed = 0, False
        total = len(progress.waypoints)
        # A dense route gets a line for every twentieth of its length.
        every = total // 20 if total > 100 else 1
        if progress.reached // every > reached // every or reached < progress.reached == total:
            done = ": route finished" if progress.reached == total else ""
            logger.info(f"reached waypoint {progress.reached} of {total}{done}")
        if progress.missed and not missed:
            rate, slow = self._monitor.statistics.summary().rate, ""
            if self._node.uses_sim_time and rate < 0.5 * params.control_rate:
                slow = f"; the loop kept up only {rate:.1f} Hz (is real_time_factor too high?)"
            logger.error(
                f"missed waypoint {progress.reached + 1} of {total}: no progress for "
                f"{params.stuck_timeout:g} s, so the route ends here{slow}"
            )
