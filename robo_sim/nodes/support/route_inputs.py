"""The topics, service and action that change the controller's route, and its RViz markers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from geometry_msgs.msg import Point, PointStamped, PoseStamped, Quaternion
from nav_msgs.msg import Path
from rclpy.action.server import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_msgs.msg import ColorRGBA
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import MAX_VISITS, Goal, GoalOutcome
from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose, Waypoint, compose, inverse
from robo_sim.files.routes import check_route_size
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.messages import planar_pose
from robo_sim.nodes.support.topics import LATCHED, RELIABLE, MapListener, best_effort

try:
    from nav2_msgs import msg as nav2_messages
    from nav2_msgs.action import FollowWaypoints
except ImportError:
    FollowWaypoints = None

_MAX_NUMBERED, _MAX_DRAWN = 30, 400  # waypoints
_GREY, _GREEN, _BLACK, _WHITE = (0.55,) * 3, (0.0, 0.62, 0.45), (0.15,) * 3, (1.0,) * 3


class RouteInputs:
    """Serves goal_pose, clicked_point, route and restart_route, and publishes waypoint_markers."""

    def __init__(
        self,
        node: BaseNode,
        follower: RouteFollower,
        first_lap: list[Waypoint],
        on_restarted: Callable[[], None],
    ) -> None:
        self._node, self.follower = node, follower
        self._first_lap, self._on_restarted = first_lap, on_restarted
        self.frame = node.scope.odom_frame  # the odometry's, in which the follower works
        self.origin = Pose()  # of that frame in the map, when a route was given in the map
        self.cancelled = False
        self._lap_size = len(first_lap) if follower.progress.driving else 0
        self._laps = node.params.laps
        self._map = MapListener(node.scope)
        self._drawn: object = None
        self._markers = node.create_publisher(MarkerArray, "waypoint_markers", LATCHED)
        node.create_subscription(PoseStamped, "goal_pose", self._on_goal, best_effort())
        node.create_subscription(PointStamped, "clicked_point", self._on_point, best_effort())
        # A long Path is lost unless it comes reliably, but not every publisher offers that.
        node.create_subscription(Path, "route", self._on_path, RELIABLE)
        node.create_subscription(Path, "route", self._on_best_effort_path, best_effort())
        node.create_service(Trigger, "restart_route", self._on_restart)

    def update_markers(self) -> None:
        """Keep up with TF, and redraw the route if anything about it has changed."""
        self._map.lookup(self.frame)
        progress = self.follower.progress
        state = (progress, progress.reached, len(progress.waypoints), progress.missed, self.frame)
        if state != self._drawn:
            self._drawn = state
            # Laps are drawn once; points clicked since then come after them.
            size, in_laps, index = self._lap_size, self._lap_size * self._laps, progress.reached
            lap = progress.waypoints[:size] + progress.waypoints[in_laps:]
            index = index % size if index < in_laps else index - in_laps + size
            current = index if progress.driving else None
            self._markers.publish(_route_markers(lap, current, self.frame))

    def replace_route(self, lap: list[Waypoint], source_frame: str = "", laps: int = 1) -> None:
        """Drive these waypoints, which were converted from `source_frame` to the odometry's."""
        self.origin = self._map.lookup(self.frame) if source_frame == MAP_FRAME else Pose()
        self.cancelled = not lap and (self.follower.progress.driving or self.cancelled)
        self._lap_size, self._laps = len(lap), laps
        self.follower.replace(lap * laps)

    def to_waypoints(
        self, kind: str, frame: str, poses: Sequence[tuple[Any, Any]], *, log: bool = True
    ) -> list[Waypoint] | None:
        """Convert positions and any orientations to the odometry's frame; None if refused."""
        try:
            if poses and frame not in (MAP_FRAME, self.frame):
                raise InputError(f"its frame is '{frame}', but must be {MAP_FRAME} or {self.frame}")
            to_odometry = inverse(self._map.lookup(self.frame))
            waypoints = []
            for position, orientation in poses:
                pose = planar_pose(position, orientation or Quaternion())
                if pose is None:
                    raise InputError("it is not finite, or out of all range")
                pose = pose if frame == self.frame else compose(to_odometry, pose)
                has_yaw = orientation is not None and (orientation.z or orientation.w)
                waypoints.append(Waypoint(pose.x, pose.y, pose.yaw if has_yaw else None))
            check_route_size(waypoints, 1)
        except InputError as error:
            self._node.get_logger().warning(f"refused a {kind}: {error}")
            return None
        if log:
            self._node.get_logger().info(f"new {kind} in {frame}: {len(waypoints)} waypoint(s)")
        return waypoints

    def _on_goal(self, message: PoseStamped) -> None:
        """Replace the route with the one pose from goal_pose."""
        frame, pose = message.header.frame_id, message.pose
        if waypoints := self.to_waypoints("goal", frame, [(pose.position, pose.orientation)]):
            self.replace_route(waypoints, frame)

    def _on_point(self, message: PointStamped) -> None:
        """Append a clicked point to the route, or replace a route that has failed or is full."""
        frame, progress = message.header.frame_id, self.follower.progress
        if waypoints := self.to_waypoints("point", frame, [(message.point, None)]):
            if progress.missed or len(progress.waypoints) >= MAX_VISITS:
                self.replace_route(waypoints, frame)
            else:
                self.follower.append(waypoints[0])

    def _on_path(self, message: Path) -> None:
        """Replace the route with a Path's poses."""
        # Planners leave the orientations along a path unset, so only the last one counts.
        poses = [(item.pose.position, None) for item in message.poses[:-1]]
        poses += [(item.pose.position, item.pose.orientation) for item in message.poses[-1:]]
        frames = {message.header.frame_id, *(item.header.frame_id for item in message.poses)}
        frame = " and ".join(sorted(frames - {""}))
        if (waypoints := self.to_waypoints("route", frame, poses)) is not None:
            self.replace_route(waypoints, frame)

    def _on_best_effort_path(self, message: Path) -> None:
        """Handle a Path as `_on_path` does, unless all publishers are reliable."""
        senders = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name("route"))
        if {sender.qos_profile.reliability for sender in senders} != {RELIABLE.reliability}:
            self._on_path(message)

    def _on_restart(self, _request: Any, response: Any) -> Any:
        """Serve restart_route: drive the initial route again."""
        self.replace_route(self._first_lap, laps=self._node.params.laps)
        self._on_restarted()
        response.success, response.message = True, "driving the first route again"
        return response


@dataclass
class _ActionGoal:
    handle: Any
    waypoints: list[Waypoint]
    remaining: list[int]  # the indices of the waypoints in the follower's present route
    done: "Future[Any]" = field(default_factory=Future)  # gets the handle's method that ends it
    route: Goal = field(default_factory=Goal)
    missed: list[int] = field(default_factory=list)
    last_feedback: int | None = None


class FollowWaypointsServer:
    """Nav2's action, if nav2_msgs is installed. A missed waypoint is reported and skipped."""

    def __init__(self, node: BaseNode, inputs: RouteInputs) -> None:
        self._follower, self._inputs = inputs.follower, inputs
        self._goal: _ActionGoal | None = None
        self._server: Any = FollowWaypoints and ActionServer(
            node,
            FollowWaypoints,
            "follow_waypoints",
            self._execute,
            goal_callback=self._on_goal_request,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )

    def update(self, *, repeat_feedback: bool = False) -> None:
        """Send feedback, skip a missed waypoint, or end the action's goal when that is due."""
        if (goal := self._goal) is None:
            return
        progress, outcome = self._follower.progress, goal.route.outcome
        is_current, reached = progress.goal is goal.route, progress.reached
        if goal.handle.is_cancel_requested:
            if is_current:
                self._inputs.replace_route([])
            self._finish_goal(goal, goal.handle.canceled)
        elif outcome in (GoalOutcome.REPLACED, GoalOutcome.CANCELLED):
            self._finish_goal(goal, goal.handle.abort)
        elif outcome is GoalOutcome.MISSED and is_current and len(goal.remaining) > reached:
            goal.missed.append(goal.remaining[reached])
            goal.remaining = goal.remaining[reached + 1 :]
            if goal.remaining:
                self._drive_remaining(goal)
        elif outcome:
            if progress.finished or not is_current:  # at rest, or on a new route
                self._finish_goal(goal, goal.handle.succeed)
        else:
            index = goal.remaining[min(reached, len(goal.remaining) - 1)]
            if repeat_feedback or index != goal.last_feedback:
                goal.last_feedback = index
                goal.handle.publish_feedback(FollowWaypoints.Feedback(current_waypoint=index))

    def _on_goal_request(self, request: Any) -> Any:
        """Accept an action goal if its poses are valid and not too many."""
        count, loops = len(request.poses), getattr(request, "number_of_loops", 0)
        fits = getattr(request, "goal_index", 0) < count and count * (loops + 1) <= MAX_VISITS
        is_valid = fits and self._read_waypoints(request, log=False)
        return GoalResponse.ACCEPT if is_valid else GoalResponse.REJECT

    async def _execute(self, handle: Any) -> Any:
        """Abort any earlier goal, drive this one to its end, and return the missed waypoints."""
        if self._goal:
            self._finish_goal(self._goal, self._goal.handle.abort)
        request = handle.request
        first, loops = getattr(request, "goal_index", 0), getattr(request, "number_of_loops", 0)
        lap, waypoints = list(range(len(request.poses))), self._read_waypoints(request, log=True)
        goal = self._goal = _ActionGoal(handle, waypoints, lap[first:] + lap * loops)
        self._drive_remaining(goal)
        # The goal must end in this callback: otherwise newer rclpy sends an empty result.
        end: Any = await goal.done
        (handle.canceled if handle.is_cancel_requested else end)()
        missed = [_missed_waypoint(index, request.poses[index]) for index in goal.missed]
        return FollowWaypoints.Result(missed_waypoints=missed)

    def _read_waypoints(self, request: Any, *, log: bool) -> list[Waypoint]:
        frame = " and ".join(sorted({item.header.frame_id for item in request.poses}))
        poses = [(item.pose.position, item.pose.orientation) for item in request.poses]
        return self._inputs.to_waypoints("list of goals", frame, poses, log=log) or []

    def _drive_remaining(self, goal: _ActionGoal) -> None:
        frame = goal.handle.request.poses[0].header.frame_id
        self._inputs.replace_route([goal.waypoints[index] for index in goal.remaining], frame)
        goal.route = self._follower.progress.goal

    def _finish_goal(self, goal: _ActionGoal, end: Callable[[], None]) -> None:
        self._goal = None
        goal.done.set_result(end)


def _missed_waypoint(index: int, pose: PoseStamped) -> Any:
    """Build an item of missed_waypoints, whose type differs in Kilted, Jazzy and Humble."""
    item_type = FollowWaypoints.Result.get_fields_and_field_types()["missed_waypoints"]
    if "WaypointStatus" in item_type:
        status = nav2_messages.WaypointStatus
        return status(waypoint_status=status.FAILED, waypoint_index=index, waypoint_pose=pose)
    if "MissedWaypoint" in item_type:
        return nav2_messages.MissedWaypoint(index=index, goal=pose)
    return index


def _route_markers(lap: Sequence[Waypoint], current: int | None, frame: str) -> MarkerArray:
    """Draw one lap's line, dots and numbers, and highlight the waypoint at index `current`."""
    markers = [Marker(action=Marker.DELETEALL)]

    def add(
        name: str, shape: int, at: Sequence[float], size: Sequence[float], rgb: Sequence[float]
    ) -> Marker:
        marker = Marker(ns=name, id=len(markers), type=shape, frame_locked=True)
        marker.header.frame_id = frame
        marker.pose.position = Point(x=at[0], y=at[1], z=at[2])
        marker.scale.x, marker.scale.y, marker.scale.z = size
        marker.color = ColorRGBA(r=rgb[0], g=rgb[1], b=rgb[2], a=1.0)
        markers.append(marker)
        return marker

    # RViz's point tool sends nothing unless the click hits something.
    add("floor", Marker.CUBE, (0.0, 0.0, -0.02), (100.0, 100.0, 0.001), _WHITE)
    if not lap:
        return MarkerArray(markers=markers)
    drawn = [*lap[: -1 : len(lap) // _MAX_DRAWN + 1], lap[-1]]
    points = [Point(x=waypoint.x, y=waypoint.y) for waypoint in drawn]
    if len(points) > 1:
        line = add("route", Marker.LINE_STRIP, (0.0, 0.0, -0.004), (0.004, 0.0, 0.0), _GREY)
        line.points = points
    is_sparse = len(lap) <= _MAX_NUMBERED
    dot = 0.03 if is_sparse else 0.008
    add("waypoints", Marker.SPHERE_LIST, (0.0, 0.0, 0.0), (dot,) * 3, _GREY).points = points
    if current is not None:
        add("current", Marker.CYLINDER, (*lap[current][:2], 0.0), (0.09, 0.09, 0.002), _GREEN)
    for index in range(len(lap)) if is_sparse else {0, len(lap) - 1, current or 0}:
        beside = (lap[index].x + 0.07, lap[index].y + 0.07, 0.08)
        color = _GREEN if index == current else _BLACK
        label = add("numbers", Marker.TEXT_VIEW_FACING, beside, (0.0, 0.0, 0.07), color)
        label.text = str(index + 1)
    return MarkerArray(markers=markers)
