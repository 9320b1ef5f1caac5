"""Starts the installed Nav2 for the simulated robot, and ends the launch when Nav2 dies."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch.actions import GroupAction, IncludeLaunchDescription, RegisterEventHandler
from launch.event_handlers import OnProcessExit
from launch.launch_description_sources import PythonLaunchDescriptionSource

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import merge_layers
from robo_sim.files.access import expand_user
from robo_sim.files.nav2 import (
    STAMPED,
    is_stamped_by_default,
    prepare_bringup,
    read_stamped_cmd_vel,
)
from robo_sim.nodes.launching import UNDER_NAV2, launch_sources, launched_scenario, scratch_folder
from robo_sim.simulation.events import Add
from robo_sim.simulation.scenario import occupancy_grid
from robo_sim.simulation.simulation import Simulation

_PACKAGES = ("nav2_", "opennav_", "slam_toolbox")  # how the names of the stack's packages begin


def nav2_stack(context: Any) -> list[Any]:
    """Return Nav2's bringup actions, and set the launch arguments that our nodes then need."""
    given = context.launch_configurations
    slam = Rule(False, (), "").check("slam", given.get("slam") or False)
    composed = Rule(False, (), "").check("use_composition", given.get("use_composition") or True)
    if "nav2_bringup" not in get_packages_with_prefixes():
        raise InputError("this needs Nav2: sudo apt install ros-$ROS_DISTRO-nav2-bringup")
    if slam and "slam_toolbox" not in get_packages_with_prefixes():
        raise InputError(
            "slam:=true needs slam_toolbox: sudo apt install ros-$ROS_DISTRO-slam-toolbox"
        )
    bringup = Path(get_package_share_directory("nav2_bringup"))
    source = expand_user(given.get("nav2_params_file") or bringup / "params" / "nav2_params.yaml")

    given[STAMPED] = given.get(STAMPED) or str(_is_stamped(context, source, bringup))
    scenario = launched_scenario(context)
    adds_obstacles = any(isinstance(event.action, Add) for event in scenario.events)
    if not (scenario.parameters.map or scenario.obstacles or adds_obstacles):
        given["map"] = "room"
    given.update(map_to_odom="none", publish_map="false", teleport_on_initialpose="false")
    given[UNDER_NAV2] = "true"
    scenario = launched_scenario(context)
    robot = scenario.parameters
    if robot.lockstep:
        raise InputError(
            "Nav2 can't run in lock-step; for speed, set use_sim_time and real_time_factor"
        )
    if robot.frame_prefix or given.get("namespace") or len(scenario.robots) > 1:
        raise InputError(
            "Nav2's stock parameters allow one robot, and no namespace or frame_prefix; start "
            "sim.launch.py with them, and Nav2 your own way"
        )
    # A start inside a wall is refused before anything runs.
    Simulation(scenario)

    grid = occupancy_grid(scenario.scene, scenario)
    arguments = prepare_bringup(
        source, robot, scenario.scene, grid, scratch_folder(), slam=slam, composed=composed
    )
    file = PythonLaunchDescriptionSource(str(bringup / "launch" / "bringup_launch.py"))
    return [
        RegisterEventHandler(OnProcessExit(on_exit=_on_exit)),
        # In a group of its own, because its arguments have the same names as ours.
        GroupAction(
            [IncludeLaunchDescription(file, launch_arguments=arguments.items())], forwarding=False
        ),
    ]


def _is_stamped(context: Any, source: Path, bringup: Path) -> bool:
    """Whether cmd_vel is stamped: by Nav2's parameters, else the user's, else Nav2's version."""
    sources = launch_sources(context)
    for choice in (
        read_stamped_cmd_vel(source),
        merge_layers(*sources.files, *sources.given).get(STAMPED),
    ):
        if choice is not None:
            return bool(choice)
    return is_stamped_by_default(ElementTree.parse(bringup / "package.xml").findtext("version", ""))


def _on_exit(event: Any, context: Any) -> None:
    """Fail the launch if the process that has exited is Nav2's container or a crashed server."""
    is_container = "__node:=nav2_container" in event.cmd
    is_server = Path(event.cmd[0]).parent.name.startswith(_PACKAGES)
    if not context.is_shutdown and (is_container or (is_server and event.returncode)):
        # Only an exception makes ros2 launch exit with a non-zero status.
        name = Path(event.cmd[0]).name
        raise RuntimeError(f"Nav2's {name} ended with exit status {event.returncode}")
