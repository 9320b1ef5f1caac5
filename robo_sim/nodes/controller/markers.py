"""The route as RViz markers."""

from collections.abc import Sequence

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.geometry import Waypoint

MAX_NUMBERED = 30
MAX_DRAWN = 400
_FLOOR_SIDE = 100.0  # m
_GREY, _GREEN, _INK = (0.55, 0.55, 0.55, 1.0), (0.0, 0.62, 0.45, 1.0), (0.15, 0.15, 0.15, 1.0)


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
