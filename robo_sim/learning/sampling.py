"""Samples starts and goals in free space, such that the robot has room and time to drive."""

import cmath
import functools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Complexes, Pose, Waypoint
from robo_sim.core.parameters import Parameters
from robo_sim.physics.distance import DistanceQuery
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.motors import top_speed
from robo_sim.physics.shapes import Shape, circle, robot_shape
from robo_sim.physics.solids import Group, fixed_solid
from robo_sim.simulation import events
from robo_sim.simulation.scenario import Expectation, Scenario, occupancy_grid

EXTENT = 50.0  # m round the middle; the rest of a larger map is left out
_SPACING = 0.1  # m between places, or the radius of a smaller robot
_ENDPOINT_CLEARANCE = 1.25  # radii from a start or a goal to any obstacle
_NEIGHBORS = np.ones((3, 3), bool)

MIN_DISTANCE = 1.0  # m from a start to its goal, in a straight line
_DRIVING_SHARE = 0.7  # of the time limit; the longest path takes this much at full speed
_MARGIN = 1.0  # m of floor round the obstacles of a world without a map
_GAP_TO_MOVERS = 0.1  # m, at the start
_MAX_ATTEMPTS = 1000


class StartGoalSampler:
    """Samples for the scenario's first robot, with any parameters between these `extremes`."""

    def __init__(
        self,
        scenario: Scenario,
        routes: Mapping[str, Sequence[Waypoint]],
        extremes: Sequence[Parameters],
        expected: Expectation,
    ) -> None:
        assert expected.within
        self._scenario, self._routes = scenario, routes
        self._center = Waypoint(*scenario.parameters.initial_pose)
        radius = max(robot_shape(item).bounding_radius for item in extremes)
        limits = (item.clearance or 0.0 for item in scenario.expected_of(expected.robot))
        self._body = circle(radius + max(limits, default=0.0))
        speed = min(min(item.max_linear_speed, top_speed(item)) for item in extremes)
        self._shortest = max(MIN_DISTANCE, 2.0 * expected.tolerance)
        self._longest = _DRIVING_SHARE * expected.within * speed
        movers = [fixed_solid("mover", shape) for shape in _movers_at_start(scenario)]
        self._to_movers = DistanceQuery(self._body, Group(movers))

    def sample(
        self, random: np.random.Generator, start: Waypoint | None, goal: Waypoint | None
    ) -> tuple[Waypoint, Waypoint]:
        """Return a start and a goal, sampling only those that are not given."""
        if start:
            return start, goal or _choose_point(self.reachable_endpoints(start), random)
        starts = self.reachable_endpoints(goal) if goal else self._start_points
        for _ in range(_MAX_ATTEMPTS):
            start = _choose_point(starts, random)
            if self._to_movers.find_overlap(start.x, start.y, 0.0, _GAP_TO_MOVERS):
                continue
            if goal:
                return start, goal
            if len(goals := self._far_enough_from(start)):
                return start, _choose_point(goals, random)
        limits = self._limits
        raise InputError(f"found no start that is clear of the movers and has a goal {limits}")

    def reachable_endpoints(self, end: Waypoint) -> Complexes:
        """Return the possible goals for a start, or starts for a goal. Raise InputError if none."""
        if len(points := self._far_enough_from(end)):
            return points
        if len(self._free_space.reachable_from(complex(end.x, end.y), self._longest)):
            raise InputError(f"from {_format_xy(end)} the robot can reach no place {self._limits}")
        raise InputError(
            f"at {_format_xy(end)} the robot has no room to turn, now or later in the scenario, or "
            "the map is unknown: choose another place, or give both a start and a goal"
        )

    def _far_enough_from(self, end: Waypoint) -> Complexes:
        """Return the points reachable from `end` in time, and at least the minimum distance off."""
        if self._longest < math.sqrt(2.0) * self._shortest:
            raise InputError(
                f"the time limit is too short for a goal {self._shortest:g} m away: raise the "
                "scenario's within or max_linear_speed, or give both a start and a goal"
            )
        point = complex(end.x, end.y)
        points = self._free_space.reachable_from(point, self._longest)
        return points[np.abs(points - point) >= self._shortest]

    @property
    def _limits(self) -> str:
        """The least distance and the longest path to a goal, worded for an error message."""
        return f"{self._shortest:g} m or more away, by a path of at most {self._longest:.3g} m"

    @functools.cached_property
    def _grid(self) -> Grid:
        """The map with all future obstacles. It is lazy: with both ends given, any size will do."""
        scenario = self._scenario
        later = _future_static_obstacles(scenario, self._routes)
        obstacles = {f"later {number}": spec for number, spec in enumerate(later)}
        everything = replace(scenario, obstacles={**scenario.obstacles, **obstacles})
        return occupancy_grid(scenario.scene, everything, _MARGIN + 2.0 * self._body.radius)

    @functools.cached_property
    def _free_space(self) -> "FreeSpace":
        return FreeSpace(self._grid, complex(*self._center[:2]), self._body.radius)

    @functools.cached_property
    def _start_points(self) -> Complexes:
        """The points of the free area nearest to initial_pose. Warns if that is far from it."""
        center, grid = self._center, self._grid
        area = self._free_space.nearest_component(complex(center.x, center.y), self._shortest)
        no_room = f"of initial_pose, {_format_xy(center)}, the robot has no room to drive"
        if not len(area):
            raise InputError(
                f"within {EXTENT:g} m {no_room} {self._shortest:g} m: give the scenario another "
                "initial_pose, or give both a start and a goal"
            )
        # A start inside a wall or a pillar says nothing of the area that was meant.
        is_on_floor = grid.value_at(center.x, center.y) == 0
        away = np.abs(area - complex(center.x, center.y)).min()
        if is_on_floor and away > 2.0 * self._free_space.min_clearance:
            text = f"within {away:.2g} m {no_room} {self._shortest:g} m, so it starts further off"
            warnings.warn(text, stacklevel=1)
        return area


class FreeSpace:
    """A lattice on which a circle of this `radius` can go straight between free neighbors.

    Paths may use any free point, but the methods return only points with extra clearance.
    """

    def __init__(self, grid: Grid, center: complex, radius: float) -> None:
        grid = grid.cropped(center.real, center.imag, EXTENT)
        if grid.cells.size:  # cells much smaller than the robot would only cost time
            grid = grid.max_pooled(math.floor(radius / 4.0 / grid.resolution) or 1)
        stride = round(min(radius, _SPACING) / grid.resolution) or 1
        self._spacing = stride * grid.resolution
        self._heading = cmath.rect(1.0, grid.origin.yaw)
        self._origin = complex(*grid.origin[:2]) + (0.5 + 0.5j) * grid.resolution * self._heading

        # These distances are between the middles of cells, but a wall fills its cell's corners.
        cells = ndimage.distance_transform_edt(np.pad(grid.cells != OCCUPIED, 1))[1:-1, 1:-1]
        gaps = (cells[::stride, ::stride] - math.sqrt(0.5)) * grid.resolution
        is_unknown = ndimage.maximum_filter(grid.cells == UNKNOWN, stride)[::stride, ::stride]
        # Half way to a diagonal neighbour, a corner can be nearer than it is to either place.
        self.min_clearance = math.hypot(radius, math.sqrt(0.5) * self._spacing)
        self._is_free: Bools = (gaps >= self.min_clearance) & ~is_unknown
        self._is_endpoint: Bools = self._is_free & (gaps >= _ENDPOINT_CLEARANCE * radius)
        lattice = np.arange(gaps.shape[1]) + 1j * np.arange(len(gaps))[:, None]
        self._points: Complexes = self._origin + lattice * (self._heading * self._spacing)

    def nearest_component(self, point: complex, min_width: float) -> Complexes:
        """Return the nearest connected area. Small ones, such as a hollow pillar, don't count."""
        if not self._is_endpoint.any():
            return np.empty(0, complex)
        areas = ndimage.label(self._is_free, _NEIGHBORS)[0] * self._is_endpoint
        is_wide = np.zeros(areas.max() + 1, bool)
        for number, box in enumerate(ndimage.find_objects(areas), 1):
            width = max(side.stop - side.start - 1 for side in box) if box else 0
            is_wide[number] = width * self._spacing >= min_width
        points, numbers = self._points[is_wide[areas]], areas[is_wide[areas]]
        if len(points):
            points = points[numbers == numbers[np.abs(points - point).argmin()]]
        return np.asarray(points)

    def reachable_from(self, point: complex, distance: float) -> Complexes:
        """Return the points to which a path leads that is no longer than about `distance`."""
        at = (point - self._origin) / (self._heading * self._spacing)
        moves = math.ceil(distance / (math.sqrt(2.0) * self._spacing))
        left, bottom = (max(round(along) - moves, 0) for along in (at.real, at.imag))
        right, top = (max(round(along) + moves + 1, 0) for along in (at.real, at.imag))
        window, corner = np.s_[bottom:top, left:right], complex(left, bottom)
        is_free, at = self._is_free[window], at - corner
        height, width = is_free.shape
        # No wall can lie between the point and a place that is nearer to it than to any wall.
        reach = self.min_clearance / self._spacing
        ys, xs = (
            range(max(math.floor(middle - reach), 0), min(math.ceil(middle + reach) + 1, size))
            for middle, size in ((at.imag, height), (at.real, width))
        )
        seeds = [(x, y) for y in ys for x in xs if abs(complex(x, y) - at) <= reach]
        return self._points[window][_flood(is_free, seeds, moves) & self._is_endpoint[window]]


def _flood(is_free: Bools, seeds: list[tuple[int, int]], moves: int) -> Bools:
    """Return the free cells within so many moves, also diagonal ones, of a free seed (x, y).

    The cells are the bits of one integer, so a move of all at once is a few shifts.
    """
    bits = np.packbits(np.concatenate((is_free, np.zeros((len(is_free), 1), bool)), 1), 1, "little")
    free, stride = int.from_bytes(bits.tobytes(), "little"), 8 * bits.shape[1]
    reached = free & sum(1 << y * stride + x for x, y in seeds)
    for _ in range(moves):
        wider = reached | reached << 1 | reached >> 1
        reached, before = (wider | wider << stride | wider >> stride) & free, reached
        if reached == before:
            break
    bits = np.frombuffer(reached.to_bytes(bits.size, "little"), np.uint8).reshape(bits.shape)
    return np.unpackbits(bits, 1, is_free.shape[1], "little").view(bool)


def _format_xy(point: Waypoint) -> str:
    return f"x {point.x:g}, y {point.y:g}"


def _choose_point(points: Complexes, random: np.random.Generator) -> Waypoint:
    """Pick a point at random, rounded so that it can be typed into a scenario."""
    point = complex(points[random.integers(len(points))])
    return Waypoint(round(point.real, 4), round(point.imag, 4))


def _movers_at_start(scenario: Scenario) -> Iterator[Shape]:
    """Yield the initial shapes of the other robots, and of the obstacles that have a path."""
    for parameters in list(scenario.robots.values())[1:]:
        yield robot_shape(parameters).at(Pose(*parameters.initial_pose))
    added = (e.action.obstacles for e in scenario.events if isinstance(e.action, events.Add))
    for specs in (scenario.obstacles, *added):
        for spec in specs.values():
            if spec.path and isinstance(spec.shape, Shape):
                yield spec.shape.at(spec.pose)


def _future_static_obstacles(
    scenario: Scenario, routes: Mapping[str, Sequence[Waypoint]]
) -> Iterator[ObstacleSpec]:
    """Yield obstacles that events add or move, and movers and robots where their paths end."""
    specs = {**scenario.scene.models, **scenario.obstacles}
    actions = [event.action for event in scenario.events]
    for action in actions:
        if isinstance(action, events.Add):
            specs |= action.obstacles
            yield from action.obstacles.values()
    for action in actions:
        if isinstance(action, events.Move) and (spec := specs.get(action.name)):
            x, y, yaw = action.to
            yield ObstacleSpec(spec.shape, Pose(x, y, spec.pose.yaw if yaw is None else yaw))
    for spec in specs.values():
        if spec.repeat == "once":
            yield ObstacleSpec(spec.shape, Pose(spec.path[-1].real, spec.path[-1].imag))
    for name, route in routes.items():
        parameters = scenario.robots[name]
        x, y, _ = route[-1] if route else Pose(*parameters.initial_pose)
        yield ObstacleSpec(circle(robot_shape(parameters).bounding_radius), Pose(x, y))
