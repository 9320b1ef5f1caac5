"""The gap between one solid and the nearest thing in a tree, by branch and bound."""

import math

from robo_sim.core.planar import norm
from robo_sim.physics.shapes import Shape
from robo_sim.physics.solids import Edge, Node, Solid


class DistanceQuery:
    """Measures from a shape, at any pose, to all in the tree `others` except its `owner`."""

    def __init__(self, shape: Shape, others: Node, owner: Node | None = None) -> None:
        self.others, self._owner, self._probe = others, owner, Solid("", shape)
        self.nearest = ""  # the name of what had the latest gap under its limit
        self._gap, self._checks_overlap = 0.0, False

    def gap(self, x: float, y: float, yaw: float, limit: float) -> float:
        """Return the distance between the outlines, at most `limit`, and update `nearest`."""
        self._probe.move_to(x, y, yaw)
        self._gap = limit
        self._search(self.others)
        return self._gap

    def find_overlap(self, x: float, y: float, yaw: float, min_gap: float) -> str:
        """Name what the shape would overlap, or be within `min_gap` of; or return ""."""
        self._checks_overlap = True
        gap = self.gap(x, y, yaw, min_gap)
        self._checks_overlap = False
        return self.nearest if gap < min_gap else ""

    def _search(self, node: Node) -> None:
        """Lower `_gap` to that of anything nearer in this node."""
        probe = self._probe
        apart = norm(node.x - probe.x, node.y - probe.y) - node.radius - probe.radius
        if apart >= self._gap or node is self._owner:
            return
        if node.is_stale:
            node.refresh()
        if probe.is_stale:
            probe.refresh()
        gap = self._distance_to_point(node.x, node.y) - node.radius if node.is_disc else math.inf
        for edge in node.edges:
            to_circle = edge.distance_to(probe.x, probe.y) - probe.radius
            if to_circle < gap and to_circle < self._gap:
                gap = to_circle if probe.is_disc else min(gap, self._distance_to_edge(edge))
        if self._checks_overlap and self._overlaps(node):
            gap = -math.inf
        if gap < self._gap:
            self._gap, self.nearest = gap, node.name
        children, is_reversed = node.children, node.is_last_nearer(probe.x, probe.y)
        for index in range(len(children)):
            self._search(children[-1 - index if is_reversed else index])

    def _distance_to_point(self, x: float, y: float) -> float:
        probe, distance = self._probe, math.inf
        if probe.is_disc:
            return norm(x - probe.x, y - probe.y) - probe.radius
        for side in probe.edges:
            distance = min(distance, side.distance_to(x, y))
        return distance

    def _distance_to_edge(self, edge: Edge) -> float:
        """Return a polygon's distance. Edges that don't cross are nearest at an end of one."""
        distance = math.inf
        for side in self._probe.edges:
            to_ends = min(side.distance_to(edge.ax, edge.ay), side.distance_to(edge.bx, edge.by))
            distance = min(distance, to_ends, edge.distance_to(side.ax, side.ay))
        return distance

    def _overlaps(self, node: Node) -> bool:
        """Whether the outlines cross or one lies inside the other, which their distance misses."""
        probe = self._probe
        if probe.is_disc:
            return node.contains(probe.x, probe.y)
        if node.is_disc:
            return probe.contains(node.x, node.y)
        for edge in node.edges:
            if probe.contains(edge.ax, edge.ay):
                return True
            for side in probe.edges:
                if side.crosses(edge):
                    return True
        side = probe.edges[0]
        return node.contains(side.ax, side.ay)
