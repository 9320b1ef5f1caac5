"""Marks the controller's driving against ground_truth, where something publishes that."""

from collections import deque

import numpy as np
from nav_msgs.msg import Odometry

from robo_sim.core.control.progress import Progress
from robo_sim.core.control.score import RouteScore
from robo_sim.core.geometry import Pose, compose, inverse
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.topics import Mailbox, incoming

_BACKLOG = 2000  # passes; lock-step makes hundreds between two looks


class Marking:
    """Costs a pass next to nothing: the work is done in `catch_up`, among the slow chores."""

    def __init__(self, node: RoboNode) -> None:
        self.score: RouteScore | None = None
        self._node = node
        self._truth = Mailbox(node, Odometry, "ground_truth", incoming(depth=_BACKLOG))
        self._poses: deque[tuple[int, Pose]] = deque(maxlen=_BACKLOG)
        self._passes: deque[tuple[int, int]] = deque(maxlen=_BACKLOG)
        self._progress: Progress | None = None
        self._to_route = Pose()

    def note(self, stamp: int, progress: Progress, origin: Pose) -> None:
        """A pass acted on the odometry at `stamp`. The route's frame is at `origin`."""
        if progress is not self._progress:
            self._progress, self._to_route, self.score = progress, inverse(origin), None
            self._passes.clear()
        if not progress.finished:
            self._passes.append((stamp, progress.reached))

    def catch_up(self) -> None:
        """Score the passes whose truth has come."""
        for message in self._truth:
            if pose := messages.read_pose(
                message.pose.pose.position, message.pose.pose.orientation
            ):
                self._poses.append((messages.stamp_of(message), pose))
        poses, rows = self._poses, []
        while self._progress and self._passes and poses and self._passes[0][0] <= poses[-1][0]:
            stamp, reached = self._passes.popleft()
            while poses[0][0] < stamp:
                poses.popleft()
            rows.append((*compose(self._to_route, poses[0][1]), reached))
        if rows and self._progress:
            waypoints, table = self._progress.waypoints, np.array(rows)
            self.score = self.score or RouteScore(
                Pose(*rows[0][:3]), [], self._node.settings.goal_tolerance
            )
            if len(waypoints) > self.score.waypoints:
                self.score.extend(waypoints[self.score.waypoints :])
            self.score.add(table, table[:, 3])

    def figures(self) -> dict[str, float]:
        """For the diagnostics; nothing without a truth."""
        if self.score is None:
            return {}
        return {
            "true_miss": self.score.misses[-1] if self.score.misses else 0.0,
            "true_miss_max": max(self.score.misses, default=0.0),
            "true_cross_track_max": self.score.cross_track_max,
        }

    def describe(self) -> str:
        """One line for the log."""
        assert self.score
        misses = ", ".join(f"{miss * 100:.1f}" for miss in self.score.misses[-12:]) or "none"
        figures = self.figures()
        return (
            f"in truth: miss at most {figures['true_miss_max'] * 100:.1f} cm (latest waypoints: "
            f"{misses}), cross-track at most {figures['true_cross_track_max'] * 100:.1f} cm"
        )
