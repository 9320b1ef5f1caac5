"""Where a localiser put the robot, by a bag's TF."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from robo_sim.core.errors import Warn
from robo_sim.core.geometry import Floats, Pose, compose
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.bag_file import stamp_in
from robo_sim.files.logs.bag_wheels import pose_in


def odometry_link(message: Any) -> Any:
    """A TFMessage's link from odom to the base, or None. A robot's prefix rules it out."""
    for link in message.transforms:
        if link.header.frame_id.lstrip("/") == "odom" and "base" in link.child_frame_id:
            return link
    return None


class Localiser:
    """Poses in the map, from the moments at which map -> odom changed: only those carry news.

    Its own stamps are post-dated, so each gets that of the odometry last heard before it.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._odom = parameters.frame_prefix + parameters.odom_frame_id
        self._base = parameters.frame_prefix + parameters.base_frame_id
        self._corrections: dict[str, Pose] = {}
        # By the odometry's frame, and then by its child and whether that link is in TF.
        self._believed: dict[str, dict[tuple[str, bool], tuple[int, Pose]]] = defaultdict(dict)
        self._found: dict[str, dict[tuple[str, bool], dict[int, Pose]]] = defaultdict(dict)

    def take(self, message: Any) -> None:
        """A TFMessage, or an Odometry in case TF lacks that link."""
        in_tf = hasattr(message, "transforms")
        for link in message.transforms if in_tf else [message]:
            parent, child = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
            if not (self._is_odom(parent) or self._is_odom(child)):
                continue
            pose = Pose(*pose_in(link))
            if not math.isfinite(sum(pose)):
                continue
            if not self._is_odom(child):
                self._believed[parent][child, in_tf] = (stamp_in(link.header), pose)
            elif pose != self._corrections.get(child):
                self._corrections[child] = pose
                for key, (stamp, belief) in self._believed[child].items():
                    self._found[child].setdefault(key, {})[stamp] = compose(pose, belief)

    def rows(self, origin: int, warn: Warn) -> Floats:
        """Time since `origin`, x, y and unwrapped yaw."""
        frames = [self._odom] if self._odom in self._found else list(self._found)
        found: dict[int, Pose] = {}
        if len(frames) > 1:
            warn(f"TF has {' and '.join(frames)}; choose one with frame_prefix and odom_frame_id")
        elif frames:
            links = self._found[frames[0]]
            found = links[
                max(links, key=lambda key: ("base" in key[0] or key[0] == self._base, key[1]))
            ]
        rows = np.reshape(
            [((stamp - origin) * 1e-9, *pose) for stamp, pose in sorted(found.items())], (-1, 4)
        )
        rows[:, 3] = np.unwrap(rows[:, 3])
        return rows

    def _is_odom(self, frame: str) -> bool:
        return frame == self._odom or "odom" in frame.rpartition("/")[2]
