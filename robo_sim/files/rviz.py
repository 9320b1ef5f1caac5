"""The shipped RViz views, fitted to the robot that is launched."""

import math
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.frames import TRUTH_LINK
from robo_sim.core.parameters import Parameters
from robo_sim.files.shipped import config_folder

_IN_VIEW = 1.0  # m from the origin; the view without a map is fixed on the square there


def write_view(path: Path, robot: Parameters, *, under_nav2: bool) -> None:
    """RViz marks a grid that never comes with a warning, so only those that will are turned on."""
    view = _shipped("world.rviz" if robot.map or robot.floor else "robo_sim.rviz")
    manager = view["Visualization Manager"]
    for display in manager["Displays"]:
        if (topic := display.get("Topic", {}).get("Value")) in ("map", "floor"):
            display["Enabled"] = bool(getattr(robot, topic))
    if under_nav2:
        manager["Displays"] += _shipped("nav2_displays.yaml")
    camera = manager["Views"]["Current"]
    if "Target Frame" in camera or math.hypot(*robot.initial_pose[:2]) > _IN_VIEW:
        camera["Target Frame"] = robot.frame_prefix + TRUTH_LINK
        camera["Focal Point"] = {"X": 0, "Y": 0, "Z": 0}
    path.write_text(yaml.safe_dump(view, sort_keys=False))


def _shipped(name: str) -> Any:
    return yaml.safe_load((config_folder() / name).read_text(encoding="utf-8"))
