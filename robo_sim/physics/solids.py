"""What can be hit or seen: edges and solids, in a bounding volume hierarchy of circles.

Everything is in the map frame. The ray caster and the distance query both walk this one tree.
"""

import math
from collections.abc import Sequence
from operator import attrgetter

from robo_sim.core.geometry import Pose
from robo_sim.core.planar import clamp, norm
from robo_sim.physics.shapes import Shape, counter_clockwise, polygon_edges

_LEAF_SIZE = 64  # items
REBUILD_STEPS = 100  # physics steps after which a tree of moving members is stale
_MARGIN_STEPS = REBUILD_STEPS + 1  # for which its circles hold them


class Circle:
    """A bounding circle, which moves by at most `max_step` in a physics step."""

    def __init__(self, x: float, y: float, radius: float) -> None:
        self.x, self.y, self.radius, self.max_step = x, y, radius, 0.0


class Edge(Circle):
    """A line segment from a to b, with the solid on its left. Its normal points into that."""

    def __init__(self, ax: float, ay: float, bx: float, by: float) -> None:
        self.set_ends(ax, ay, bx, by)
        self.max_step = 0.0

    def set_ends(self, ax: float, ay: float, bx: float, by: float) -> None:
        self.ax, self.ay, self.bx, self.by = ax, ay, bx, by
        length = norm(bx - ax, by - ay)
        self.x, self.y, self.radius = 0.5 * (ax + bx), 0.5 * (ay + by), 0.5 * length
        self.normal_x = (ay - by) / length if length else 0.0
        self.normal_y = (bx - ax) / length if length else 0.0

    def distance_to(self, x: float, y: float) -> float:
        """Return the distance from a point."""
        ahead_x, ahead_y, x, y = self.normal_y, -self.normal_x, x - self.ax, y - self.ay
        along = clamp(x * ahead_x + y * ahead_y, 0.0, 2.0 * self.radius)
        return norm(x - along * ahead_x, y - along * ahead_y)

    def crosses(self, other: "Edge") -> bool:
        """Whether the two cross. Touching does not count."""
        return self._separates_ends(other) and other._separates_ends(self)

    def _separates_ends(self, other: "Edge") -> bool:
        return self._side(other.ax, other.ay) * self._side(other.bx, other.by) < 0.0

    def _side(self, x: float, y: float) -> float:
        """Return the cross product that is positive to the left, and exactly 0 at either end."""
        return (self.bx - self.ax) * (y - self.ay) - (self.by - self.ay) * (x - self.ax)


class Node(Circle):
    """A circle round some edges and smaller nodes. If it `is_stale`, `refresh` before reading."""

    def __init__(self, name: str, x: float, y: float, radius: float) -> None:
        super().__init__(x, y, radius)
        self.name = name  # of what the edges belong to
        self.edges: list[Edge] = []
        self.children: list[Node] = []
        self.is_disc = self.is_stale = False  # a disc fills its circle
        self.is_wide = True  # the children then go by rising x, and else by rising y

    def is_last_nearer(self, x: float, y: float) -> bool:
        """Whether a point is nearer to the last child's end of the node than to the first's."""
        return x > self.x if self.is_wide else y > self.y

    def refresh(self) -> None:
        """Bring the edges and the children up to date."""

    def contains(self, x: float, y: float) -> bool:
        """Whether a point lies inside it. Mere edges have no inside."""
        return False


class Solid(Node):
    """A disc or a polygon at a pose. A disc's center, and any circle's, is the pose's position."""

    def __init__(self, name: str, shape: Shape, x: float = 0, y: float = 0, yaw: float = 0) -> None:
        super().__init__(name, x, y, 0.0)
        self.yaw = yaw
        self.set_shape(shape)

    def set_shape(self, shape: Shape) -> None:
        self.shape, self.radius = shape, shape.bounding_radius
        self.is_disc = len(shape.corners) == 1
        sides = [] if self.is_disc else polygon_edges(counter_clockwise(shape.corners))
        self._outline = [Edge(a.real, a.imag, b.real, b.imag) for a, b in sides]
        self.edges = [Edge(0.0, 0.0, 0.0, 0.0) for _ in sides]
        self.is_stale = not self.is_disc

    @property
    def pose(self) -> Pose:
        """The pose. Its yaw is not wrapped."""
        return Pose(self.x, self.y, self.yaw)

    def move_to(self, x: float, y: float, yaw: float) -> None:
        self.x, self.y, self.yaw, self.is_stale = x, y, yaw, not self.is_disc

    def refresh(self) -> None:
        """Transform the outline to the present pose."""
        x, y, cos, sin = self.x, self.y, math.cos(self.yaw), math.sin(self.yaw)
        for index in range(len(self.edges)):
            side, edge = self._outline[index], self.edges[index]
            ax, ay = x + (cos * side.ax - sin * side.ay), y + (sin * side.ax + cos * side.ay)
            bx, by = x + (cos * side.bx - sin * side.by), y + (sin * side.bx + cos * side.by)
            edge.set_ends(ax, ay, bx, by)
        self.is_stale = False

    def contains(self, x: float, y: float) -> bool:
        """Whether a point lies inside. Seen from there, the outline goes all the way round."""
        if self.is_disc:
            return norm(x - self.x, y - self.y) <= self.radius
        if self.is_stale:
            self.refresh()
        angle = 0.0
        for edge in self.edges:
            ax, ay, bx, by = edge.ax - x, edge.ay - y, edge.bx - x, edge.by - y
            angle += math.atan2(ax * by - ay * bx, ax * bx + ay * by)
        return abs(angle) > math.pi


class Group(Node):
    """The root of a tree of `members`, which is built when it is next needed."""

    def __init__(self, members: Sequence[Circle]) -> None:
        super().__init__("", 0.0, 0.0, math.inf)
        self.members, self.is_stale = list(members), True

    def refresh(self) -> None:
        self.children = [build_tree(self.members, "")] if self.members else []
        self.is_stale = False


def fixed_solid(name: str, shape: Shape) -> Solid:
    """Return the solid of a shape in the map frame, with its bounding circle about its middle."""
    middle = sum(shape.corners) / len(shape.corners)
    centered = Shape(tuple([corner - middle for corner in shape.corners]), shape.radius)
    return Solid(name, centered, middle.real, middle.imag)


def is_self_intersecting(shape: Shape) -> bool:
    """Whether two of a polygon's edges cross, as they do if its corners are out of order."""
    edges = [Edge(a.real, a.imag, b.real, b.imag) for a, b in polygon_edges(shape.corners)]
    return any(edge.crosses(other) for index, edge in enumerate(edges) for other in edges[:index])


def build_tree(items: list[Circle], name: str) -> Node:
    """Split edges and nodes at the median, again and again. Large ones stay near the root."""
    node = Node(name, 0.0, 0.0, 0.0)
    _enclose(node, items)
    size = 0.5 * node.radius if len(items) > _LEAF_SIZE else -1.0
    small = [item for item in items if item.radius <= size]
    large = [item for item in items if not item.radius <= size]
    small.sort(key=attrgetter("x" if node.is_wide else "y"))
    middle = len(small) // 2
    node.edges = [item for item in large if isinstance(item, Edge)]
    node.edges.sort(key=attrgetter("normal_x", "normal_y"))  # so that branches are predictable
    node.children = [item for item in large if isinstance(item, Node)]
    node.children += [build_tree(half, name) for half in (small[:middle], small[middle:]) if half]
    node.children.sort(key=attrgetter("x" if node.is_wide else "y"))
    return node


def _enclose(node: Node, items: list[Circle]) -> None:
    """Fit the node's circle round these items."""
    left = bottom = math.inf
    right = top = -math.inf
    for item in items:
        left, right = min(left, item.x), max(right, item.x)
        bottom, top = min(bottom, item.y), max(top, item.y)
    node.x, node.y = 0.5 * (left + right), 0.5 * (bottom + top)
    for item in items:
        reach = item.radius + _MARGIN_STEPS * item.max_step + 1e-9
        node.radius = max(node.radius, norm(item.x - node.x, item.y - node.y) + reach)
    node.is_wide = right - left > top - bottom
