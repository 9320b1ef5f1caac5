"""Nav2's FollowWaypoints action, so that its own clients can drive this controller.

Without nav2_msgs there is no action, and all else works.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rclpy.action.server import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import MAX_VISITS, Goal, GoalOutcome
from robo_sim.core.geometry import Waypoint
from robo_sim.nodes.controller.route_inputs import RouteInputs
from robo_sim.nodes.support.base import BaseNode

try:
    from nav2_msgs import msg as nav2_messages
    from nav2_msgs.action import FollowWaypoints
except ImportError:
    FollowWaypoints = None


@dataclass
class _Job:
    handle: Any
    waypoints: list[Waypoint]
    left: list[int]  # the indices that the follower's present route stands for
    done: "Future[Any]" = field(default_factory=Future)
    goal: Goal = field(default_factory=Goal)
    missed: list[int] = field(default_factory=list)
    told: int | None = None


class WaypointAction:
    """As in Nav2, a missed waypoint is reported and the next one driven."""

    def __init__(self, node: BaseNode, follower: RouteFollower, inputs: RouteInputs) -> None:
        self._follower, self._inputs = follower, inputs
        self._job: _Job | None = None
        self._server: Any = FollowWaypoints and ActionServer(
            node,
            FollowWaypoints,
            "follow_waypoints",
            self._execute,
            goal_callback=self._on_request,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )

    def update(self, *, remind: bool = False) -> None:
        """Keep the client up to date, and end its goal when that is due."""
        if (job := self._job) is None:
            return
        progress = self._follower.progress
        if job.handle.is_cancel_requested:
            if progress.goal is job.goal:
                self._inputs.replace([], 1)
            self._end(job.handle.canceled)
        elif job.goal.outcome in (GoalOutcome.REPLACED, GoalOutcome.CANCELLED):
            self._end(job.handle.abort)
        elif (
            job.goal.outcome is GoalOutcome.MISSED
            and progress.goal is job.goal
            and len(job.left) > progress.reached
        ):
            job.missed.append(job.left[progress.reached])
            job.left = job.left[progress.reached + 1 :]
            if job.left:
                self._drive(job)
        elif job.goal.outcome:
            if progress.finished or progress.goal is not job.goal:  # at rest, or off again
                self._end(job.handle.succeed)
        else:
            current = job.left[min(progress.reached, len(job.left) - 1)]
            if remind or current != job.told:
                job.told = current
                job.handle.publish_feedback(FollowWaypoints.Feedback(current_waypoint=current))

    def _on_request(self, request: Any) -> Any:
        count, loops = len(request.poses), getattr(request, "number_of_loops", 0)
        usable = getattr(request, "goal_index", 0) < count and count * (loops + 1) <= MAX_VISITS
        return (
            GoalResponse.ACCEPT
            if usable and self._inputs.goals_of(request.poses)
            else GoalResponse.REJECT
        )

    async def _execute(self, handle: Any) -> Any:
        if self._job:
            self._end(self._job.handle.abort)
        request = handle.request
        lap = list(range(len(request.poses)))
        order = lap[getattr(request, "goal_index", 0) :] + lap * getattr(
            request, "number_of_loops", 0
        )
        job = self._job = _Job(handle, self._inputs.goals_of(request.poses) or [], order)
        self._inputs.announce("list of goals", request.poses[0].header.frame_id, job.waypoints)
        self._drive(job)
        # Given only here: newer rclpy answers the client soon after, with an empty result if
        # this one doesn't exist yet.
        verdict: Any = await job.done
        (handle.canceled if handle.is_cancel_requested else verdict)()
        return FollowWaypoints.Result(
            missed_waypoints=[_missed(index, request.poses[index]) for index in job.missed]
        )

    def _drive(self, job: _Job) -> None:
        frame = job.handle.request.poses[0].header.frame_id
        self._inputs.replace([job.waypoints[index] for index in job.left], 1, frame)
        job.goal = self._follower.progress.goal

    def _end(self, verdict: Callable[[], None]) -> None:
        assert self._job
        job, self._job = self._job, None
        job.done.set_result(verdict)


def _missed(index: int, pose: Any) -> Any:
    """Its type differs in each of Kilted, Jazzy and Humble."""
    kind = FollowWaypoints.Result.get_fields_and_field_types()["missed_waypoints"]
    if "WaypointStatus" in kind:
        status = nav2_messages.WaypointStatus
        return status(waypoint_status=status.FAILED, waypoint_index=index, waypoint_pose=pose)
    if "MissedWaypoint" in kind:
        return nav2_messages.MissedWaypoint(index=index, goal=pose)
    return index
