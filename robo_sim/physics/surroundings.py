"""Everything that a robot can hit or see: walls, stationary obstacles, movers and other robots."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from robo_sim.core.clock import SimClock
from robo_sim.physics.grid import Grid
from robo_sim.physics.models import Model, ObstacleSpec
from robo_sim.physics.shapes import PosedShape, Shape
from robo_sim.physics.solids import Circle, Edge, Group, Node, Solid, build_tree, fixed_solid
from robo_sim.physics.walls import Walls

MAX_OBSTACLES = 2000
MAX_CORNERS, MAX_POINTS = 200, 20_000  # of one polygon; and of all polygons and paths


class Scene(NamedTuple):
    """The static world: walls, floor and models."""

    walls: Walls | None = None
    floor: Grid | None = None
    models: Mapping[str, ObstacleSpec] = {}  # those of a Gazebo world
    floor_z: float = 0.0  # the floor's height in that world's file; other heights count from it


EMPTY_PLANE = Scene()


class StaticObstacle:
    """A named shape or model at a fixed pose. Moving it means replacing it with a new one."""

    def __init__(self, name: str, spec: ObstacleSpec) -> None:
        self.name, self.spec, self.pose = name, spec, spec.pose
        self._trees: dict[tuple[float, bool], Node] = {}

    def posed_shape(self, height: float) -> PosedShape:
        """Return its shape, or its slice at this height, and its pose."""
        shape = self.spec.shape
        return PosedShape(shape.slice_at(height) if isinstance(shape, Model) else shape, self.pose)

    def tree(self, height: float, is_seen: bool = False) -> Node:
        """Return what a body of this height can hit of it, or what a lidar there can see."""
        shape = self.spec.shape
        key = (height, is_seen) if isinstance(shape, Model) else (0.0, False)
        if key not in self._trees:
            if isinstance(shape, Shape):
                self._trees[key] = fixed_solid(self.name, shape.at(self.pose))
            else:
                cut = shape.slice_at(height)
                self._trees[key] = self._tree_of(cut.visible if is_seen else cut.collidable)
        return self._trees[key]

    def _tree_of(self, parts: Iterable[Shape]) -> Node:
        items: list[Circle] = []
        for part in (part.at(self.pose) for part in parts):
            if len(part.corners) == 2:  # of a mesh: it has no inside, and two faces
                a, b = part.corners
                items += Edge(a.real, a.imag, b.real, b.imag), Edge(b.real, b.imag, a.real, a.imag)
            else:
                items.append(fixed_solid(self.name, part))
        if len(items) == 1 and isinstance(items[0], Node):
            return items[0]
        return build_tree(items, self.name) if items else Node(self.name, *self.pose[:2], 0.0)


class Surroundings:
    """The walls, floor, obstacles and robot bodies. Robots only read it."""

    def __init__(self, scene: Scene, clock: SimClock) -> None:
        self.clock = clock
        self.set_scene(scene)

    def set_scene(self, scene: Scene) -> None:
        """Take a scene's walls and floor, but not its models."""
        self.walls, self.floor = scene.walls, scene.floor

    def set_members(
        self, static: Sequence[StaticObstacle], movers: Sequence[Solid], bodies: Sequence[Solid]
    ) -> None:
        """Set the members. Call it whenever one is added, removed, teleported or changed."""
        self._static, self.movers, self.bodies = static, Group(movers), Group(bodies)
        self.bodies_by_name = {body.name: body for body in bodies}
        self._static_groups: dict[tuple[float, bool], Group] = {}
        self.max_body_step = max((body.max_step for body in bodies), default=0.0)
        # The most that anything but a robot itself moves in a step.
        self.max_step = max((mover.max_step for mover in movers), default=0.0)
        self.max_step = max(self.max_step, self.max_body_step if len(bodies) > 1 else 0.0)

    def collidable(self, height: float, *, with_movers: bool = True) -> Node:
        """Return the tree of all that a body of this height can hit."""
        return self._tree(height, False, with_movers)

    def visible(self, height: float) -> Node:
        """Return the tree of all that a lidar at this height can see."""
        return self._tree(height, True, True)

    def _tree(self, height: float, is_seen: bool, with_movers: bool) -> Node:
        if (key := (height, is_seen)) not in self._static_groups:
            self._static_groups[key] = Group([obstacle.tree(*key) for obstacle in self._static])
        groups = [self._static_groups[key], *[self.movers] * with_movers]
        groups += [self.bodies] * (len(self.bodies.members) > 1)
        root = Node("", 0.0, 0.0, math.inf)
        root.children = [self.walls] if self.walls else []
        root.children += [group for group in groups if group.members]
        return root
