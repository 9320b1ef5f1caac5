"""What all episodes share, and the draw of each one's start, goal, seed and parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameters import changed, layered
from robo_sim.core.scenario.scenario import SEED_SPACING, Expectation, Scenario
from robo_sim.files.routes.route import route_of
from robo_sim.files.worlds.maps import scene_of
from robo_sim.files.worlds.scenarios import resolve
from robo_sim.learning.randomizing import Ranges
from robo_sim.learning.ways import Ways
from robo_sim.studies.mission.mission import Mission, routes_of

STEP_RATE = 10.0  # Hz, unless control_rate is given
TIME_LIMIT = 60.0  # s, unless the scenario has a `within`
_ENDS_OF_THE_WAY = ("initial_pose", "waypoints", "route")


class Task:
    """The scenario's first robot learns. The others drive their `routes`."""

    def __init__(self, name: str | Path | None, randomize: Any, values: Mapping[str, Any]) -> None:
        values = {**values, "scenario_file": str(name)} if name else dict(values)
        ends = {key: values.pop(key) for key in _ENDS_OF_THE_WAY if key in values}
        defaults = {"control_rate": STEP_RATE, "map": "" if values.get("scenario_file") else "room"}
        scenario = resolve([defaults], [values])
        self._robot, *others = scenario.robots
        mission = Mission(scenario, routes_of(scenario))
        self.routes = {other: mission.waypoints(other) for other in others}

        parameters = self.parameters = changed(scenario.parameters, layered(ends))
        self._scenario = replace(scenario, robots={**scenario.robots, self._robot: parameters})
        self._start = Waypoint(*parameters.initial_pose) if "initial_pose" in ends else None
        has_goals = ends.keys() & {"waypoints", "route"}
        self._goals = route_of(parameters).waypoints if has_goals else []
        self._expected = _expectation_of(self._robot, scenario)
        self._ranges, self.scene = Ranges(randomize, parameters), scene_of(parameters)
        self._ways = Ways(
            self._scenario, self.scene, self.routes, self._ranges.extremes, self._expected
        )

    def draw(
        self, random: np.random.Generator, start: Waypoint | None, goal: Waypoint | None
    ) -> tuple[Scenario, dict[str, Any]]:
        """An episode, whose one expectation holds its goal; and the parameters that were drawn."""
        if not goal and self._goals:
            goal = self._goals[random.integers(len(self._goals))]
        start, goal = self._ways.draw(random, start or self._start, goal)
        yaw = random.uniform(-math.pi, math.pi) if start.yaw is None else start.yaw
        seed = int(random.integers(SEED_SPACING))
        drawn = {**self._ranges.draw(random), "seed": seed, "initial_pose": (start.x, start.y, yaw)}
        others = self._scenario.with_seed(seed).robots if self.routes else {}
        robots = {**others, self._robot: self._ranges.applied(drawn)}
        expected = self._expected._replace(reach=Waypoint(goal.x, goal.y))
        return replace(self._scenario, robots=robots, expectations=(expected,), places={}), drawn


def _expectation_of(robot: str, scenario: Scenario) -> Expectation:
    """Of the scenario's `expect`, only the tolerance and the time limit count."""
    own = [item for item in scenario.expectations if item.robot == robot]
    usual = Expectation(robot).tolerance
    tolerance = next((item.tolerance for item in own if item.tolerance != usual), usual)
    within = next((item.within for item in own if item.within), TIME_LIMIT)
    return Expectation(robot, tolerance=tolerance, within=within)
