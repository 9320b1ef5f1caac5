"""Starts the installed Nav2 for the simulated robot."""

import atexit
import os
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import RULES, Parameters, changed
from robo_sim.core.sim.simulator import Simulator
from robo_sim.files.access import user_path
from robo_sim.files.maps import read_map, scene_of
from robo_sim.files.parameter_files import copy_with_start
from robo_sim.nodes.launching import all_values


def nav2_stack(context: Any) -> list[Any]:
    """Nav2's own bringup, for the robot that `node_options` then describes."""
    given = context.launch_configurations
    if "nav2_bringup" not in get_packages_with_prefixes():
        raise InputError("this needs Nav2: sudo apt install ros-$ROS_DISTRO-nav2-bringup")
    slam = Rule(False, (), "").check("slam", given.get("slam") or False)
    if slam and "slam_toolbox" not in get_packages_with_prefixes():
        raise InputError(
            "slam:=true needs slam_toolbox: sudo apt install ros-$ROS_DISTRO-slam-toolbox"
        )
    if not all_values(context).get("map"):
        given["map"] = "room"
    robot = changed(
        Parameters(), {name: value for name, value in all_values(context).items() if name in RULES}
    )
    if robot.lockstep or robot.frame_prefix or given.get("namespace"):
        raise InputError("Nav2 is started here without lockstep, namespace and frame_prefix")
    Simulator(robot, scene_of(robot))  # a start inside a wall is refused before anything runs

    bringup = Path(get_package_share_directory("nav2_bringup"))
    stock = bringup / "params" / "nav2_params.yaml"
    descriptor, copy = tempfile.mkstemp(suffix=".yaml")
    os.close(descriptor)
    atexit.register(os.remove, copy)
    stamped = copy_with_start(
        user_path(given.get("nav2_params_file") or stock), Path(copy), Pose(*robot.initial_pose)
    )
    if stamped is None:  # from Nav2 1.4 on, cmd_vel is a TwistStamped
        version = ElementTree.parse(bringup / "package.xml").findtext("version", "")
        stamped = tuple(map(int, version.split("."))) >= (1, 4)
    given.update(
        map_to_odom="none",
        publish_map="false",
        teleport_on_initialpose="false",
        enable_stamped_cmd_vel=str(stamped),
    )
    composed = Rule(False, (), "").check("use_composition", given.get("use_composition") or True)
    passed = {
        "map": str(read_map(robot.map).path.resolve()),
        "slam": str(slam),
        "params_file": copy,
        "use_sim_time": str(robot.use_sim_time).lower(),
        "use_composition": str(composed),
    }
    source = PythonLaunchDescriptionSource(str(bringup / "launch" / "bringup_launch.py"))
    # In a group of its own, because its arguments have the same names as ours.
    return [
        GroupAction(
            [IncludeLaunchDescription(source, launch_arguments=passed.items())], forwarding=False
        )
    ]
