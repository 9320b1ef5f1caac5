"""From files, options and launch arguments to a Scenario: the first step of every run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from robo_sim.compiled import warn_if_uncompiled
from robo_sim.core.frames import DEFAULT_ROBOT_NAME
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameters import Parameters, Sources, Values, override_parameters
from robo_sim.files.maps import load_scene, missing_models, read_maze_goal, scene_warnings
from robo_sim.files.parameter_stack import (
    MAX_ROBOTS,
    ResolvedParameters,
    parameter_sources,
    read_sources,
    resolve_parameters,
)
from robo_sim.simulation.scenario import Expectation, Scenario
from robo_sim.simulation.scenario_file import read_sections


def resolve(sources: Sources) -> Scenario:
    """Read and check all that a run needs, its map and its floor included."""
    return _load_maps(resolve_without_maps(sources))


def resolve_without_maps(sources: Sources) -> Scenario:
    """Resolve for a program that never looks at the walls, such as the controller's node."""
    return _build_scenario(resolve_parameters(sources))


def resolve_arguments(
    parameters: Parameters | Values | None, scenario_file: str | Path | None = None
) -> Scenario:
    """Resolve the arguments of `World` or `run_mission`."""
    if isinstance(parameters, Mapping):
        sources = read_sources(given=[parameters])
    elif scenario_file or (parameters and parameters.scenario_file):
        sources = parameter_sources(parameters or Parameters())
    else:  # nothing is left to merge
        alone = ResolvedParameters({DEFAULT_ROBOT_NAME: parameters or Parameters()})
        return _load_maps(_build_scenario(alone))
    named = {"scenario_file": str(scenario_file)} if scenario_file else {}
    return resolve(replace(sources, given=[*sources.given, named]))


def _load_maps(scenario: Scenario) -> Scenario:
    """Return the scenario with its map and floor loaded, and their warnings."""
    warn_if_uncompiled()
    parameters = scenario.parameters
    scene, warnings = load_scene(parameters), tuple(scene_warnings(parameters))
    missing = "" if parameters.allow_missing_models else missing_models(parameters)
    if missing:
        missing += ". A robot could drive through them: mend that, or set allow_missing_models"
    return replace(scenario, scene=scene, warnings=warnings, missing_models=missing)


def _build_scenario(resolved: ResolvedParameters) -> Scenario:
    """Build a scenario, still without maps, with its file's sections and default routes."""
    robots, document, files = resolved
    scenario = Scenario(robots, files=files)
    maze_goal = read_maze_goal(scenario.parameters)
    if document:
        entries = document.children("robots", MAX_ROBOTS) or {DEFAULT_ROBOT_NAME: document}
        locations = {name: entry.location("initial_pose") for name, entry in entries.items()}
        scenario = replace(scenario, start_locations=locations)
        scenario = read_sections(document, scenario, has_goal=bool(maze_goal))
    return _add_default_routes(scenario, maze_goal)


def _add_default_routes(scenario: Scenario, maze_goal: Waypoint | None) -> Scenario:
    """Send each robot that has no route to where it is expected, which in a maze is G."""
    robots, expectations = dict(scenario.robots), []
    for name, parameters in scenario.robots.items():
        expected = [item for item in scenario.expectations if item.robot == name]
        needs_route = parameters.autostart and not (parameters.route or parameters.waypoints)
        if maze_goal and parameters.autostart and not any(item.reach for item in expected):
            default = Expectation(name).tolerance
            tolerance = next((e.tolerance for e in expected if e.tolerance != default), default)
            expected += [Expectation(name, maze_goal, tolerance)] if expected or needs_route else []
        goals = [value for item in expected if item.reach for value in item.reach[:2]]
        if goals and needs_route:
            robots[name] = override_parameters(parameters, {"waypoints": goals})
        expectations += _share_deadline(expected) if goals else expected
    return replace(scenario, robots=robots, expectations=tuple(expectations))


def _share_deadline(expected: list[Expectation]) -> list[Expectation]:
    """Apply a `within` that stands in an entry of its own to each `reach` that has none."""
    deadline = min((e.within for e in expected if e.within and not e.reach), default=None)
    return [e._replace(within=(e.within or deadline) if e.reach else None) for e in expected]
