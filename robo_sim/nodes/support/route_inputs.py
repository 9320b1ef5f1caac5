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
from robo_sim.core.control.progress import MAX_VISITS, ActiveRoute, Goal, GoalOutcome
from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose, Waypoint, compose, inverse
from robo_sim.files.routes import check_route_size
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.messages import read_pose
from robo_sim.nodes.support.topics import LATCHED, RELIABLE, MapListener, best_effort

MAX_NUMBERED = 30
MAX_DRAWN = 400
_FLOOR_SIDE = 100.0  # m
_GREY, _GREEN, _INK = (0.55, 0.55, 0.55, 1.0), (0.0, 0.62, 0.45, 1.0), (0.15, 0.15, 0.15, 1.0)

# Without nav2_msgs there is no action, and all else works.

try:
    from nav2_msgs import msg as nav2_messages
    from nav2_msgs.action import FollowWaypoints
except ImportError:
    FollowWaypoints = None


class RouteInputs:
    """goal_pose, clicked_point, route and restart_route. `frame` is the odometry's."""

    def __init__(
        self,
        node: BaseNode,
        follower: RouteFollower,
        first_lap: list[Waypoint],
        on_restarted: Callable[[], None],
    ) -> None:
        self._on_restarted = on_restarted
        self.frame = node.scope.odom_frame
        self._node, self._follower, self._first_lap = node, follower, first_lap
        self._lap_size, self._laps = (
            len(first_lap) if follower.progress.driving else 0,
            node.params.laps,
        )
        self._map = MapListener(node.scope)
        self.origin = Pose()  # where the route's frame was meant to lie in the map
        self.cancelled = False
        self._shown: object = None
        self._markers = node.create_publisher(MarkerArray, "waypoint_markers", LATCHED)
        node.create_subscription(PoseStamped, "goal_pose", self._on_goal, best_effort())
        node.create_subscription(PointStamped, "clicked_point", self._on_point, best_effort())
        # A long Path is lost unless it comes reliably, but not every publisher offers that.
        node.create_subscription(Path, "route", self._on_path, RELIABLE)
        node.create_subscription(Path, "route", self._on_best_effort_path, best_effort())
        node.create_service(Trigger, "restart_route", self._on_restart)

    def update_markers(self) -> None:
        """Keep up with TF, and redraw the route if anything about it has changed."""
        self._map.poll(self.frame)
        progress = self._follower.progress
        state = (progress, progress.reached, len(progress.waypoints), progress.missed, self.frame)
        if state != self._shown:
            self._shown = state
            # Laps are drawn once; points clicked since then come after them.
            repeated = self._lap_size * self._laps
            lap = progress.waypoints[: self._lap_size] + progress.waypoints[repeated:]
            index = progress.reached
            index = (
                index % self._lap_size if index < repeated else index - repeated + self._lap_size
            )
            current = index if progress.driving else None
            self._markers.publish(route_markers(lap, current, self.frame))

    def _on_goal(self, message: PoseStamped) -> None:
        places = [(message.pose.position, message.pose.orientation)]
        if goals := self._accept("goal", message.header.frame_id, places):
            self.replace(goals, 1, message.header.frame_id)

    def _on_point(self, message: PointStamped) -> None:
        if points := self._accept("point", message.header.frame_id, [(message.point, None)]):
            progress = self._follower.progress
            if progress.missed or len(progress.waypoints) >= MAX_VISITS:
                self.replace(points, 1, message.header.frame_id)
            else:
                self._follower.append(points[0])

    def _on_path(self, message: Path) -> None:
        # Planners leave the orientations along a path unset, so only the last one counts.
        places = [(item.pose.position, None) for item in message.poses[:-1]]
        places += [(item.pose.position, item.pose.orientation) for item in message.poses[-1:]]
        frames = {message.header.frame_id, *(item.header.frame_id for item in message.poses)}
        frame = " and ".join(sorted(frames - {""}))
        waypoints = self._accept("route", frame, places)
        if waypoints is not None:
            self.replace(waypoints, 1, frame)

    def _on_best_effort_path(self, message: Path) -> None:
        senders = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name("route"))
        if {sender.qos_profile.reliability for sender in senders} != {RELIABLE.reliability}:
            self._on_path(message)

    def _on_restart(self, _request: Any, reply: Any) -> Any:
        self.replace(self._first_lap, self._node.params.laps)
        self._on_restarted()
        reply.success, reply.message = True, "driving the first route again"
        return reply

    def goals_of(self, poses: Sequence[Any]) -> list[Waypoint] | None:
        """PoseStamped messages as waypoints with their headings, or None if they are refused."""
        frames = " and ".join(sorted({item.header.frame_id for item in poses}))
        places = [(item.pose.position, item.pose.orientation) for item in poses]
        return self._converted("list of goals", frames, places)

    def replace(self, lap: list[Waypoint], laps: int, given_in: str = "") -> None:
        """Drive this instead. It is in the odometry's frame, and was given in `given_in`."""
        self.origin = self._map.origin_of(self.frame) if given_in == MAP_FRAME else Pose()
        self.cancelled = not lap and (self._follower.progress.driving or self.cancelled)
        self._lap_size, self._laps = len(lap), laps
        self._follower.replace(lap * laps)

    def announce(self, kind: str, frame: str, waypoints: Sequence[Waypoint]) -> None:
        """Log what was accepted."""
        self._node.get_logger().info(f"new {kind} in {frame}: {len(waypoints)} waypoint(s)")

    def _accept(
        self, kind: str, frame: str, places: Sequence[tuple[Any, Any]]
    ) -> list[Waypoint] | None:
        if (waypoints := self._converted(kind, frame, places)) is not None:
            self.announce(kind, frame, waypoints)
        return waypoints

    def _converted(
        self, kind: str, frame: str, places: Sequence[tuple[Any, Any]]
    ) -> list[Waypoint] | None:
        """Positions and orientations as waypoints in the odometry's frame, or None if refused."""
        try:
            if places and frame not in (MAP_FRAME, self.frame):
                raise InputError(f"its frame is '{frame}', but must be {MAP_FRAME} or {self.frame}")
            to_odometry = inverse(self._map.origin_of(self.frame))
            waypoints = []
            for position, orientation in places:
                pose = read_pose(position, orientation or Quaternion())
                if pose is None:
                    raise InputError("it is not finite, or out of all range")
                pose = pose if frame == self.frame else compose(to_odometry, pose)
                has_yaw = orientation is not None and (orientation.z or orientation.w)
                waypoints.append(Waypoint(pose.x, pose.y, pose.yaw if has_yaw else None))
            check_route_size(waypoints, 1)
        except InputError as error:
            self._node.get_logger().warning(f"refused a {kind}: {error}")
            return None
        return waypoints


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


def course_in(message: MarkerArray) -> ActiveRoute:
    """What `route_markers` has drawn."""
    markers = {marker.ns: marker for marker in message.markers}
    points = markers["waypoints"].points if "waypoints" in markers else []
    current = markers["current"].pose.position if "current" in markers else None
    waypoints = [Waypoint(point.x, point.y) for point in points]
    return ActiveRoute(waypoints, Waypoint(current.x, current.y) if current else None)


def route_markers(lap: Sequence[Waypoint], current: int | None, frame: str) -> MarkerArray:
    """One lap's line, dots and numbers, with the current waypoint (an index into it) marked."""
    markers = [Marker(action=Marker.DELETEALL)]

    def add(
        name: str, shape: int, at: tuple[float, ...], size: tuple[float, ...], rgba: Sequence[float]
    ) -> Marker:
        marker = Marker(ns=name, id=len(markers), type=shape, frame_locked=True)
        marker.header.frame_id = frame
        marker.pose.position = Point(x=at[0], y=at[1], z=at[2])
        marker.scale.x, marker.scale.y, marker.scale.z = size
        marker.color = ColorRGBA(r=rgba[0], g=rgba[1], b=rgba[2], a=rgba[3])
        markers.append(marker)
        return marker

    # RViz's point tool sends nothing unless the click hits something.
    add(
        "floor",
        Marker.CUBE,
        (0.0, 0.0, -0.02),
        (_FLOOR_SIDE, _FLOOR_SIDE, 0.001),
        (1.0, 1.0, 1.0, 1.0),
    )
    if not lap:
        return MarkerArray(markers=markers)
    drawn = [*lap[: -1 : len(lap) // MAX_DRAWN + 1], lap[-1]]
    points = [Point(x=waypoint.x, y=waypoint.y) for waypoint in drawn]
    if len(points) > 1:
        add(
            "route", Marker.LINE_STRIP, (0.0, 0.0, -0.004), (0.004, 0.0, 0.0), _GREY
        ).points = points
    dot = 0.03 if len(lap) <= MAX_NUMBERED else 0.008
    add("waypoints", Marker.SPHERE_LIST, (0.0, 0.0, 0.0), (dot,) * 3, _GREY).points = points
    if current is not None:
        add("current", Marker.CYLINDER, (*lap[current][:2], 0.0), (0.09, 0.09, 0.002), _GREEN)

    numbered = range(len(lap)) if len(lap) <= MAX_NUMBERED else {0, len(lap) - 1, current or 0}
    for index in numbered:
        beside = (lap[index].x + 0.07, lap[index].y + 0.07, 0.08)
        colour = _GREEN if index == current else _INK
        add("numbers", Marker.TEXT_VIEW_FACING, beside, (0.0, 0.0, 0.07), colour).text = str(
            index + 1
        )
    return MarkerArray(markers=markers)
