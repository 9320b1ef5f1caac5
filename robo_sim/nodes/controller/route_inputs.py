"""The ways to change the controller's route while it runs, and the markers that show it."""

from collections.abc import Callable, Sequence
from typing import Any

from geometry_msgs.msg import PointStamped, PoseStamped, Quaternion
from nav_msgs.msg import Path
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import MAX_VISITS
from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose, Waypoint, compose, inverse
from robo_sim.files.routes import check_route_size
from robo_sim.nodes.controller.markers import route_markers
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.messages import read_pose
from robo_sim.nodes.support.topics import LATCHED, RELIABLE, best_effort
from robo_sim.nodes.support.transforms import MapListener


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
