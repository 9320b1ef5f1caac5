"""Prepares the arguments, the parameter file and the map for Nav2's bringup."""

from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.files.maps import read_map, write_map, write_map_yaml
from robo_sim.files.parameter_files import SECTION, iter_sections, read_ros_yaml
from robo_sim.files.yaml_tree import deep_merge, write_yaml
from robo_sim.physics.grid import Grid
from robo_sim.physics.surroundings import Scene

STAMPED = "enable_stamped_cmd_vel"


def read_stamped_cmd_vel(source: Path) -> bool | None:
    """Whether this parameter file makes Nav2 send TwistStamped on cmd_vel; None if unspecified."""
    tree = read_ros_yaml(source)
    if not list(iter_sections(source, tree)):
        raise InputError(f"{source}: not a parameter file for Nav2: it has no '{SECTION}:'")
    return parse_stamped_cmd_vel(source, tree)


def parse_stamped_cmd_vel(source: Path, tree: dict[Any, Any]) -> bool | None:
    """Return enable_stamped_cmd_vel of the Nav2 node that publishes cmd_vel; None if not set."""
    sections = {name.rpartition("/")[2]: values for name, values in iter_sections(source, tree)}
    sender = "collision_monitor" if "collision_monitor" in sections else "controller_server"
    for node in (sender, "**", "*"):
        if STAMPED in sections.get(node, {}):
            try:
                return bool(RULES[STAMPED].check(STAMPED, sections[node][STAMPED]))
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
    return None


def is_stamped_by_default(version: str) -> bool:
    """Whether this version of Nav2 sends TwistStamped on cmd_vel, as it does from Kilted on."""
    return tuple(map(int, version.split("."))) >= (1, 4)


def prepare_bringup(
    source: Path,
    robot: Parameters,
    scene: Scene,
    grid: Grid,
    folder: Path,
    *,
    slam: bool,
    composed: bool,
) -> dict[str, str]:
    """Write a map and a parameter file into `folder`, and return bringup_launch.py's arguments.

    The parameters are those of `source`, with the robot's start pose and cmd_vel type.
    """
    params_file, map_file = folder / "nav2_params.yaml", folder / "map.yaml"
    tree = read_ros_yaml(source)
    start = dict(zip(("x", "y", "yaw", "z"), (*robot.initial_pose, 0.0), strict=True))
    overrides = {
        "/**": {SECTION: {STAMPED: robot.enable_stamped_cmd_vel}},
        "amcl": {SECTION: {"set_initial_pose": True, "initial_pose": start}},
    }
    for _, values in iter_sections(source, tree):
        if STAMPED in values:
            values[STAMPED] = robot.enable_stamped_cmd_vel
    write_yaml(params_file, deep_merge(tree, overrides))
    if scene.walls and grid is scene.walls.grid:
        # Written anew, as map_server is stricter and doesn't search for a misplaced image.
        metadata = read_map(robot.map)
        write_map_yaml(map_file, metadata._replace(image=metadata.image.resolve()))
    else:
        write_map(map_file, grid)
    return {
        "map": str(map_file),
        "params_file": str(params_file),
        "slam": str(slam),
        "use_sim_time": str(robot.use_sim_time).lower(),
        "use_composition": str(composed),
        # From Kilted on these are on by default, and wait for masks that we don't have.
        "use_keepout_zones": "False",
        "use_speed_zones": "False",
    }
