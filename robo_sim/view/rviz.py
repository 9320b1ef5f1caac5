"""Adapts the shipped RViz configurations to the scenario that is launched."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from robo_sim.core.frames import TRUTH_FRAME
from robo_sim.core.parameters import has_lidar
from robo_sim.files.access import config_folder
from robo_sim.physics.models import MAX_VIEW_SIZE, initial_static_obstacles, obstacle_bounds
from robo_sim.simulation.scenario import Scenario

_VIEW_RADIUS = 1.0  # m from the origin; the view without a map is fixed on the square there
_CAMERA_DISTANCE = 1.5  # of the camera, for each metre that it must show; it sees 45 degrees
_MAX_ROBOTS = 20
_SHARED_TOPICS = (None, "map", "floor", "obstacles")


def write_rviz_config(path: Path, scenario: Scenario, *, under_nav2: bool) -> None:
    """Write the shipped RViz config, adapted to the scenario's maps, robots and extent."""
    parameters = scenario.parameters
    has_world = has_lidar(parameters) or parameters.floor
    view = _load_shipped("world.rviz" if has_world else "robo_sim.rviz")
    manager = view["Visualization Manager"]
    obstacles = initial_static_obstacles(scenario.obstacles, parameters.scan_height)
    grids = {"map": parameters.map or obstacles or under_nav2, "floor": parameters.floor}
    for display in manager["Displays"]:  # RViz would warn of a map that nobody publishes
        if (topic := display.get("Topic", {}).get("Value")) in grids:
            display["Enabled"] = bool(grids[topic])
    if len(scenario.robots) > 1:
        count = 1 if parameters.namespaced_tf else _MAX_ROBOTS
        _group_by_robot(manager, list(scenario.robots)[:count])
    if under_nav2:
        manager["Displays"] += _load_shipped("nav2_displays.yaml")
    camera = manager["Views"]["Current"]
    if "Target Frame" in camera or math.hypot(*parameters.initial_pose[:2]) > _VIEW_RADIUS:
        camera["Target Frame"] = parameters.frame_prefix + TRUTH_FRAME
        camera["Focal Point"] = {"X": 0, "Y": 0, "Z": 0}
    _fit_camera_to_models(camera, scenario)
    path.write_text(yaml.safe_dump(view, sort_keys=False))


def _fit_camera_to_models(camera: Any, scenario: Scenario) -> None:
    """Aim the camera at a Gazebo world's models and the start, unless they span too much."""
    parameters = scenario.parameters
    models = initial_static_obstacles(scenario.scene.models, parameters.scan_height)
    points = np.vstack((obstacle_bounds(models.values()), parameters.initial_pose[:2]))
    if len(points) > 1 and (span := float(np.ptp(points, axis=0).max())) <= MAX_VIEW_SIZE:
        x, y = (0.5 * (points.min(axis=0) + points.max(axis=0))).tolist()
        del camera["Target Frame"]
        camera["Focal Point"] = {"X": x, "Y": y, "Z": 0}
        camera["Distance"] = max(camera["Distance"], _CAMERA_DISTANCE * span)


def _group_by_robot(manager: Any, robots: list[str]) -> None:
    """Give each robot a group of displays. The tools act on the first robot."""
    displays = manager["Displays"]
    own = [d for d in displays if _topic_settings(d).get("Value") not in _SHARED_TOPICS]
    manager["Displays"] = [item for item in displays if item not in own]
    for name in robots:
        group = {"Class": "rviz_common/Group", "Name": name, "Enabled": True}
        manager["Displays"].append({**group, "Displays": _namespaced(name, own)})
    manager["Tools"] = _namespaced(robots[0], manager["Tools"])


def _namespaced(namespace: str, items: list[Any]) -> list[Any]:
    """Copy RViz displays or tools, with their topics moved into a namespace."""
    items = copy.deepcopy(items)
    for topic in filter(None, map(_topic_settings, items)):
        topic["Value"] = f"{namespace}/{topic['Value']}"
    return items


def _topic_settings(item: Any) -> Any:
    return item.get("Topic") or item.get("Description Topic") or {}


def _load_shipped(name: str) -> Any:
    return yaml.safe_load((config_folder() / name).read_text(encoding="utf-8"))
