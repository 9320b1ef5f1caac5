"""The shipped RViz views, fitted to the robot that is launched."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from robo_sim.core.frames import TRUTH_FRAME
from robo_sim.core.parameters import has_lidar
from robo_sim.files.access import config_folder
from robo_sim.physics.models.drawing import MAX_VIEW_SIZE, initial_static_obstacles, obstacle_bounds
from robo_sim.simulation.scenario import Scenario

_IN_VIEW = 1.0  # m from the origin; the view without a map is fixed on the square there
_DISTANCE = 1.5  # of the camera, for each metre that it must show; it sees 45 degrees
_MOST_SHOWN = 20  # robots
_OF_THE_WORLD = (None, "map", "floor", "obstacles")


def write_view(path: Path, scenario: Scenario, *, under_nav2: bool) -> None:
    """RViz marks a grid that never comes with a warning, so only those that will are turned on."""
    robot = scenario.parameters
    view = _shipped("world.rviz" if has_lidar(robot) or robot.floor else "robo_sim.rviz")
    manager = view["Visualization Manager"]
    obstacles = initial_static_obstacles(scenario.obstacles, robot.scan_height)
    grids = {"map": robot.map or obstacles or under_nav2, "floor": robot.floor}
    for display in manager["Displays"]:
        if (topic := display.get("Topic", {}).get("Value")) in grids:
            display["Enabled"] = bool(grids[topic])
    if len(scenario.robots) > 1:
        _for_several(manager, list(scenario.robots)[: 1 if robot.namespaced_tf else _MOST_SHOWN])
    if under_nav2:
        manager["Displays"] += _shipped("nav2_displays.yaml")
    camera = manager["Views"]["Current"]
    if "Target Frame" in camera or math.hypot(*robot.initial_pose[:2]) > _IN_VIEW:
        camera["Target Frame"] = robot.frame_prefix + TRUTH_FRAME
        camera["Focal Point"] = {"X": 0, "Y": 0, "Z": 0}
    _frame_the_world(camera, scenario)
    path.write_text(yaml.safe_dump(view, sort_keys=False))


def _frame_the_world(camera: Any, scenario: Scenario) -> None:
    """A Gazebo world's models and the robot's start, unless that is too much."""
    robot = scenario.parameters
    models = initial_static_obstacles(scenario.scene.models, robot.scan_height)
    points = np.vstack((obstacle_bounds(models.values()), robot.initial_pose[:2]))
    if len(points) > 1 and (span := float(np.ptp(points, axis=0).max())) <= MAX_VIEW_SIZE:
        x, y = (0.5 * (points.min(axis=0) + points.max(axis=0))).tolist()
        del camera["Target Frame"]
        camera["Focal Point"] = {"X": x, "Y": y, "Z": 0}
        camera["Distance"] = max(camera["Distance"], _DISTANCE * span)


def _for_several(manager: Any, robots: list[str]) -> None:
    """A group of displays for each robot. The tools act on the first."""
    displays = manager["Displays"]
    own = [item for item in displays if _topic(item).get("Value") not in _OF_THE_WORLD]
    manager["Displays"] = [item for item in displays if item not in own] + [
        {"Class": "rviz_common/Group", "Name": name, "Enabled": True, "Displays": _under(name, own)}
        for name in robots
    ]
    manager["Tools"] = _under(robots[0], manager["Tools"])


def _under(namespace: str, items: list[Any]) -> list[Any]:
    items = copy.deepcopy(items)
    for topic in filter(None, map(_topic, items)):
        topic["Value"] = f"{namespace}/{topic['Value']}"
    return items


def _topic(item: Any) -> Any:
    return item.get("Topic") or item.get("Description Topic") or {}


def _shipped(name: str) -> Any:
    return yaml.safe_load((config_folder() / name).read_text(encoding="utf-8"))
