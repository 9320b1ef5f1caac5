"""Random starts and goals, between which the robot has room and time to drive."""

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
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models.model import ObstacleSpec
from robo_sim.physics.motors import top_speed
from robo_sim.physics.shapes import Shape, circle, closer_than, robot_shape
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation import events
from robo_sim.simulation.scenario import Expectation, Scenario, occupancy_grid

EXTENT = 50.0  # m round the middle; the rest of a larger map is left out
_SPACING = 0.1  # m between places, or the radius of a smaller robot
_SPARE = 1.25  # a start or a goal is this many radii from everything
_NEIGHBOURS = np.ones((3, 3), bool)


class FreeSpace:
    """A lattice of places. A circle of this `radius` can go straight from each to its neighbours.

    All places can be driven through. The methods return only those with room to spare.
    """

    def __init__(self, grid: Grid, middle: complex, radius: float) -> None:
        grid = grid.cropped(middle.real, middle.imag, EXTENT)
        if grid.cells.size:  # cells much smaller than the robot would only cost time
            grid = grid.max_pooled(math.floor(radius / 4.0 / grid.resolution) or 1)
        stride = round(min(radius, _SPACING) / grid.resolution) or 1
        self._spacing = stride * grid.resolution
        self._heading = cmath.rect(1.0, grid.origin.yaw)
        self._first = complex(*grid.origin[:2]) + (0.5 + 0.5j) * grid.resolution * self._heading

        # These distances are between the middles of cells, but a wall fills its cell's corners.
        cells = ndimage.distance_transform_edt(np.pad(grid.cells != OCCUPIED, 1))[1:-1, 1:-1]
        gaps = (cells[::stride, ::stride] - math.sqrt(0.5)) * grid.resolution
        is_unknown = ndimage.maximum_filter(grid.cells == UNKNOWN, stride)[::stride, ::stride]
        # Half way to a diagonal neighbour, a corner can be nearer than it is to either place.
        self.least_gap = math.hypot(radius, math.sqrt(0.5) * self._spacing)
        self._is_place: Bools = (gaps >= self.least_gap) & ~is_unknown
        self._is_roomy: Bools = self._is_place & (gaps >= _SPARE * radius)

    def nearest_area(self, point: complex, least_width: float) -> Complexes:
        """Connected places. An area that is too small, such as a hollow pillar, is passed over."""
        if not self._is_roomy.any():
            return np.empty(0, complex)
        areas = ndimage.label(self._is_place, _NEIGHBOURS)[0] * self._is_roomy
        is_wide = np.zeros(areas.max() + 1, bool)
        for number, box in enumerate(ndimage.find_objects(areas), 1):
            width = max(side.stop - side.start - 1 for side in box) if box else 0
            is_wide[number] = width * self._spacing >= least_width
        rows, columns = np.nonzero(is_wide[areas])
        places, numbers = self._in_map(columns + 1j * rows), areas[rows, columns]
        if len(places):
            places = places[numbers == numbers[np.abs(places - point).argmin()]]
        return places

    def reachable_from(self, point: complex, distance: float) -> Complexes:
        """The places to which a path leads that is no longer than about `distance`."""
        at = (point - self._first) / (self._heading * self._spacing)
        moves = math.ceil(distance / (math.sqrt(2.0) * self._spacing))
        left, bottom = (max(round(along) - moves, 0) for along in (at.real, at.imag))
        right, top = (max(round(along) + moves + 1, 0) for along in (at.real, at.imag))
        window, corner = np.s_[bottom:top, left:right], complex(left, bottom)
        is_place = self._is_place[window]
        # No wall can lie between the point and a place that is nearer to it than to any wall.
        rows, columns = np.nonzero(is_place)
        is_beside = np.abs(corner + columns + 1j * rows - at) * self._spacing <= self.least_gap
        reached = np.zeros_like(is_place)
        reached[rows[is_beside], columns[is_beside]] = True
        if is_beside.any():
            reached = ndimage.binary_dilation(reached, _NEIGHBOURS, moves, is_place)
        rows, columns = np.nonzero(reached & self._is_roomy[window])
        return self._in_map(corner + columns + 1j * rows)

    def _in_map(self, columns_and_rows: Complexes) -> Complexes:
        return self._first + columns_and_rows * (self._heading * self._spacing)


LEAST_DISTANCE = 1.0  # m from a start to its goal, in a straight line
_DRIVING_SHARE = 0.7  # of the time limit; the longest path takes this much at full speed
_MARGIN = 1.0  # m of floor round the obstacles of a world without a map
_GAP_TO_MOVERS = 0.1  # m, at the start
_TRIES = 1000


class StartGoalSampler:
    """For the scenario's first robot, with any parameters between these `extremes`."""

    def __init__(
        self,
        scenario: Scenario,
        scene: Scene,
        routes: Mapping[str, Sequence[Waypoint]],
        extremes: Sequence[Parameters],
        expected: Expectation,
    ) -> None:
        assert expected.within
        self._scenario, self._scene, self._routes = scenario, scene, routes
        self._middle = Waypoint(*scenario.parameters.initial_pose)
        self._body = circle(max(robot_shape(item).bounding_radius for item in extremes))
        speed = min(min(item.max_linear_speed, top_speed(item)) for item in extremes)
        self._shortest = max(LEAST_DISTANCE, 2.0 * expected.tolerance)
        self._longest = _DRIVING_SHARE * expected.within * speed
        self._movers = list(_movers_at_start(scenario))

    def draw(
        self, random: np.random.Generator, start: Waypoint | None, goal: Waypoint | None
    ) -> tuple[Waypoint, Waypoint]:
        """A start and a goal. Those that are given stay as they are."""
        if start:
            return start, goal or _one_of(self.other_ends(start), random)
        starts = self.other_ends(goal) if goal else self._area
        for _ in range(_TRIES):
            start = _one_of(starts, random)
            body = self._body.at((start.x, start.y, 0.0))
            if any(closer_than(body, mover, _GAP_TO_MOVERS) for mover in self._movers):
                continue
            if goal:
                return start, goal
            if len(goals := self._far_enough_from(start)):
                return start, _one_of(goals, random)
        raise InputError(f"found no start that is clear of the movers and has a goal {self._range}")

    def other_ends(self, end: Waypoint) -> Complexes:
        """The places for the goal of this start, or for the start of this goal."""
        if len(places := self._far_enough_from(end)):
            return places
        if len(self._free_space.reachable_from(complex(end.x, end.y), self._longest)):
            raise InputError(f"from {_named(end)} the robot can reach no place {self._range}")
        raise InputError(
            f"at {_named(end)} the robot has no room to turn, now or later in the scenario, or "
            "the map is unknown: choose another place, or give both a start and a goal"
        )

    def _far_enough_from(self, end: Waypoint) -> Complexes:
        if self._longest < math.sqrt(2.0) * self._shortest:
            raise InputError(
                f"the time limit is too short for a goal {self._shortest:g} m away: raise the "
                "scenario's within or max_linear_speed, or give both a start and a goal"
            )
        point = complex(end.x, end.y)
        places = self._free_space.reachable_from(point, self._longest)
        return places[np.abs(places - point) >= self._shortest]

    @property
    def _range(self) -> str:
        return f"{self._shortest:g} m or more away, by a path of at most {self._longest:.3g} m"

    @functools.cached_property
    def _grid(self) -> Grid:
        """Made when first needed: with both ends given, the world may be of any size."""
        scenario = self._scenario
        later = _standing_later(scenario, self._scene, self._routes)
        obstacles = {f"later {number}": plan for number, plan in enumerate(later)}
        everything = replace(scenario, obstacles={**scenario.obstacles, **obstacles})
        return occupancy_grid(self._scene, everything, _MARGIN + 2.0 * self._body.radius)

    @functools.cached_property
    def _free_space(self) -> FreeSpace:
        return FreeSpace(self._grid, complex(*self._middle[:2]), self._body.radius)

    @functools.cached_property
    def _area(self) -> Complexes:
        """The places for a start."""
        middle, grid = self._middle, self._grid
        area = self._free_space.nearest_area(complex(middle.x, middle.y), self._shortest)
        no_room = f"of initial_pose, {_named(middle)}, the robot has no room to drive"
        if not len(area):
            raise InputError(
                f"within {EXTENT:g} m {no_room} {self._shortest:g} m: give the scenario another "
                "initial_pose, or give both a start and a goal"
            )
        # A start inside a wall or a pillar says nothing of the area that was meant.
        is_on_floor = grid.value_at(*grid.to_local(middle.x, middle.y)) == 0
        away = np.abs(area - complex(middle.x, middle.y)).min()
        if is_on_floor and away > 2.0 * self._free_space.least_gap:
            text = f"within {away:.2g} m {no_room} {self._shortest:g} m, so it starts further off"
            warnings.warn(text, stacklevel=1)
        return area


def _named(place: Waypoint) -> str:
    return f"x {place.x:g}, y {place.y:g}"


def _one_of(places: Complexes, random: np.random.Generator) -> Waypoint:
    """As short numbers, which can be typed into a scenario."""
    place = complex(places[random.integers(len(places))])
    return Waypoint(round(place.real, 4), round(place.imag, 4))


def _movers_at_start(scenario: Scenario) -> Iterator[Shape]:
    """The other robots, and the obstacles that have a path."""
    for own in list(scenario.robots.values())[1:]:
        yield robot_shape(own).at(Pose(*own.initial_pose))
    added = (e.action.obstacles for e in scenario.events if isinstance(e.action, events.Add))
    for plans in (scenario.obstacles, *added):
        for plan in plans.values():
            if plan.path and isinstance(plan.shape, Shape):
                yield plan.shape.at(plan.pose)


def _standing_later(
    scenario: Scenario, scene: Scene, routes: Mapping[str, Sequence[Waypoint]]
) -> Iterator[ObstacleSpec]:
    """Obstacles that events add or move, and movers and robots where their paths end."""
    plans = {**scene.models, **scenario.obstacles}
    actions = [event.action for event in scenario.events]
    for action in actions:
        if isinstance(action, events.Add):
            plans |= action.obstacles
            yield from action.obstacles.values()
    for action in actions:
        if isinstance(action, events.Move) and (plan := plans.get(action.name)):
            x, y, yaw = action.to
            yield ObstacleSpec(plan.shape, Pose(x, y, plan.pose.yaw if yaw is None else yaw))
    for plan in plans.values():
        if plan.repeat == "once":
            yield ObstacleSpec(plan.shape, Pose(plan.path[-1].real, plan.path[-1].imag))
    for name, route in routes.items():
        own = scenario.robots[name]
        x, y, _ = route[-1] if route else Pose(*own.initial_pose)
        yield ObstacleSpec(circle(robot_shape(own).bounding_radius), Pose(x, y))
