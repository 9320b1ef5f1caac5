"""What Nav2's bringup is given for the simulated robot: its parameters, its map, its arguments."""

from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.files.maps import read_map, write_map, write_map_yaml
from robo_sim.files.parameter_files import SECTION, read_ros_yaml, sections_of
from robo_sim.files.yaml_tree import deep_merge, write_yaml
from robo_sim.physics.grid import Grid
from robo_sim.physics.surroundings import Scene

STAMPED = "enable_stamped_cmd_vel"


def stamped_in(source: Path) -> bool | None:
    """Whether this parameter file makes Nav2 send TwistStamped on cmd_vel; None if it is silent."""
    return stamped_by(source, _sections(source))


def stamped_by(source: Path, by_selector: dict[str, dict[str, Any]]) -> bool | None:
    """The same from that file's sections."""
    sections = {name.rpartition("/")[2]: values for name, values in by_selector.items()}
    sender = "collision_monitor" if "collision_monitor" in sections else "controller_server"
    for node in (sender, "**", "*"):
        if STAMPED in sections.get(node, {}):
            try:
                return bool(RULES[STAMPED].check(STAMPED, sections[node][STAMPED]))
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
    return None


def stamped_by_default(version: str) -> bool:
    """From Nav2 1.4 (Kilted) on, cmd_vel is a TwistStamped."""
    return tuple(map(int, version.split("."))) >= (1, 4)


def bringup_arguments(
    source: Path,
    robot: Parameters,
    scene: Scene,
    grid: Grid,
    folder: Path,
    *,
    slam: bool,
    composed: bool,
) -> dict[str, str]:
    """For bringup_launch.py. The files that they name are written into `folder`."""
    _write_parameters(folder / "nav2_params.yaml", source, robot)
    _write_map(folder / "map.yaml", robot, scene, grid)
    return {
        "map": str(folder / "map.yaml"),
        "params_file": str(folder / "nav2_params.yaml"),
        "slam": str(slam),
        "use_sim_time": str(robot.use_sim_time).lower(),
        "use_composition": str(composed),
        # From Kilted on these are on by default, and wait for masks that we don't have.
        "use_keepout_zones": "False",
        "use_speed_zones": "False",
    }


def _sections(source: Path) -> dict[str, dict[str, Any]]:
    sections = dict(sections_of(source, read_ros_yaml(source)))
    if not sections:
        raise InputError(f"{source}: not a parameter file for Nav2: it has no '{SECTION}:'")
    return sections


def _write_parameters(copy: Path, source: Path, robot: Parameters) -> None:
    """With AMCL at the robot's start, and every node agreeing with the robot on cmd_vel's type."""
    tree = read_ros_yaml(source)
    start = dict(zip(("x", "y", "yaw", "z"), (*robot.initial_pose, 0.0), strict=True))
    ours = {
        "/**": {SECTION: {STAMPED: robot.enable_stamped_cmd_vel}},
        "amcl": {SECTION: {"set_initial_pose": True, "initial_pose": start}},
    }
    for _, values in sections_of(source, tree):
        if STAMPED in values:
            values[STAMPED] = robot.enable_stamped_cmd_vel
    write_yaml(copy, deep_merge(tree, ours))


def _write_map(copy: Path, robot: Parameters, scene: Scene, grid: Grid) -> None:
    """As we read it: map_server is stricter, and doesn't look for an image beside its YAML."""
    if scene.walls and grid is scene.walls.grid:
        found = read_map(robot.map)
        write_map_yaml(copy, found._replace(image=found.image.resolve()))
    else:
        write_map(copy, grid)
