"""Random starts and goals, between which the robot has room and time to drive."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Complexes, Pose, Waypoint
from robo_sim.core.parameters import Parameters
from robo_sim.core.scenario import events
from robo_sim.core.scenario.scenario import Expectation, Scenario
from robo_sim.core.sim.motors import top_speed
from robo_sim.core.world.occupancy import occupancy_grid
from robo_sim.core.world.plan import Plan
from robo_sim.core.world.shapes import Shape, body_of, circle, within
from robo_sim.core.world.walls import Scene
from robo_sim.learning.free_space import EXTENT, FreeSpace

SHORTEST_WAY = 1.0  # m, in a straight line
_DRIVING_SHARE = 0.7  # of the time limit; the longest way takes this much at full speed
_MARGIN = 2.0  # m of floor round the obstacles of a world without walls
_GAP_TO_MOVERS = 0.1  # m, at the start
_TRIES = 200


class Ways:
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
        self._middle = complex(*scenario.parameters.initial_pose[:2])
        self._body = circle(max(body_of(item).reach for item in extremes))
        speed = min(min(item.max_linear_speed, top_speed(item)) for item in extremes)
        self._shortest = max(SHORTEST_WAY, 2.0 * expected.tolerance)
        self._longest = _DRIVING_SHARE * expected.within * speed
        self._movers = list(_movers_at_start(scenario))

    def draw(
        self, random: np.random.Generator, start: Waypoint | None, goal: Waypoint | None
    ) -> tuple[Waypoint, Waypoint]:
        """A start and a goal. Those that are given stay as they are."""
        if start and goal:
            return start, goal
        for _ in range(_TRIES):
            one_end = start or goal or _one_of(self._area, random)
            point = complex(one_end.x, one_end.y)
            places = self._free_space.reachable_from(point, self._longest)
            if len(places := places[np.abs(places - point) >= self._shortest]):
                other_end = _one_of(places, random)
                way = (other_end, one_end) if goal else (one_end, other_end)
                body = self._body.at((way[0].x, way[0].y, 0.0))
                if start or not any(within(body, mover, _GAP_TO_MOVERS) for mover in self._movers):
                    return way
        raise InputError(
            f"from x {point.real:g}, y {point.imag:g} the robot has room for no way that ends "
            f"{self._shortest:g} m or more away and is at most {self._longest:.3g} m long, as the "
            "time limit needs: give both a start and a goal"
        )

    @functools.cached_property
    def _free_space(self) -> FreeSpace:
        """Worked out when first needed, since with both ends given the robot may just fit."""
        scenario = self._scenario
        later = _coming_to_rest(scenario, self._scene, self._routes)
        obstacles = {f"later {number}": plan for number, plan in enumerate(later)}
        everything = replace(scenario, obstacles={**scenario.obstacles, **obstacles})
        grid = occupancy_grid(self._scene, everything, _MARGIN)
        return FreeSpace(grid, self._middle, self._body.radius)

    @functools.cached_property
    def _area(self) -> Complexes:
        area = self._free_space.area_round(self._middle, self._shortest)
        if not len(area):
            raise InputError(
                f"within {EXTENT:g} m of x {self._middle.real:g}, y {self._middle.imag:g} the "
                f"robot has no room to drive {self._shortest:g} m: give both a start and a goal"
            )
        return area


def _one_of(places: Complexes, random: np.random.Generator) -> Waypoint:
    """As short numbers, which can be typed into a scenario."""
    place = complex(places[random.integers(len(places))])
    return Waypoint(round(place.real, 4), round(place.imag, 4))


def _movers_at_start(scenario: Scenario) -> Iterator[Shape]:
    """The other robots, and the obstacles that have a path."""
    for own in list(scenario.robots.values())[1:]:
        yield body_of(own).at(Pose(*own.initial_pose))
    added = (e.action.plans for e in scenario.events if isinstance(e.action, events.Add))
    for plans in (scenario.obstacles, *added):
        for plan in plans.values():
            if plan.path and isinstance(plan.shape, Shape):
                yield plan.shape.at(plan.pose)


def _coming_to_rest(
    scenario: Scenario, scene: Scene, routes: Mapping[str, Sequence[Waypoint]]
) -> Iterator[Plan]:
    """What may stand in the way later: it is added, moved, or at the end of its path or route."""
    plans = {**scene.models, **scenario.obstacles}
    actions = [event.action for event in scenario.events]
    for action in actions:
        if isinstance(action, events.Add):
            plans |= action.plans
            yield from action.plans.values()
    for action in actions:
        if isinstance(action, events.Move) and (plan := plans.get(action.name)):
            x, y, yaw = action.to
            yield Plan(plan.shape, Pose(x, y, plan.pose.yaw if yaw is None else yaw))
    for plan in plans.values():
        if plan.repeat == "once":
            yield Plan(plan.shape, Pose(plan.path[-1].real, plan.path[-1].imag))
    for name, route in routes.items():
        own = scenario.robots[name]
        x, y, _ = route[-1] if route else Pose(*own.initial_pose)
        yield Plan(circle(body_of(own).reach), Pose(x, y))
