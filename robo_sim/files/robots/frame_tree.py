"""Frames that hang from each other in space, as a URDF's joints or TF's links give them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats, Pose


class FrameTree:
    """Transforms are 4 by 4 matrices. As in TF, a frame's later link replaces its earlier one."""

    def __init__(self) -> None:
        self.links: dict[str, tuple[str, Floats]] = {}  # by child: its parent, and its place there

    def add(self, parent: str, child: str, transform: Floats) -> None:
        """TF drops a leading slash."""
        self.links[child.lstrip("/")] = (parent.lstrip("/"), transform)

    def take(self, message: Any) -> None:
        """The links of a TFMessage, but for those that TF would refuse."""
        for link in message.transforms:
            shift, turn = link.transform.translation, link.transform.rotation
            position, quaternion = (shift.x, shift.y, shift.z), (turn.x, turn.y, turn.z, turn.w)
            if any(quaternion) and math.isfinite(sum(position + quaternion)):
                transform = from_quaternion(position, quaternion)
                self.add(link.header.frame_id, link.child_frame_id, transform)

    def chain(self, frame: str) -> list[str]:
        """This frame, its parent, and so on up to the root, or until they go round in a circle."""
        frames = {(frame := frame.lstrip("/")): None}
        while frame in self.links and (frame := self.links[frame][0]) not in frames:
            frames[frame] = None
        return list(frames)

    def in_root(self, frame: str) -> Floats:
        """Its place in the frame at the top of its chain."""
        transform = np.eye(4)
        for child in self.chain(frame)[:-1]:
            transform = self.links[child][1] @ transform
        return transform

    def place(self, frame: str, base: str) -> Floats:
        """Its place in `base`, which must hang from the same root."""
        return np.linalg.solve(self.in_root(base), self.in_root(frame)).astype(float)


def from_rpy(position: Sequence[float], angles: Sequence[float]) -> Floats:
    """A URDF's origin: roll, pitch and yaw about the parent's fixed axes, in that order."""
    transform = np.eye(4)
    for angle, (i, j) in zip(angles, ((1, 2), (2, 0), (0, 1)), strict=True):
        turn = np.eye(4)
        turn[i, i] = turn[j, j] = math.cos(angle)
        turn[i, j], turn[j, i] = -math.sin(angle), math.sin(angle)
        transform = turn @ transform
    transform[:3, 3] = position
    return transform


def from_quaternion(position: Sequence[float], quaternion: Sequence[float]) -> Floats:
    """The quaternion is x, y, z, w, and need not be normalised."""
    x, y, z, w = np.divide(quaternion, math.hypot(*quaternion))
    cross = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    transform = np.eye(4)
    transform[:3, :3] += 2.0 * (w * cross + cross @ cross)
    transform[:3, 3] = position
    return transform


def seen_from_above(transform: Floats) -> Pose:
    """Its x and y, and the heading of its x axis."""
    x, y = transform[:2, 3].tolist()
    return Pose(x, y, math.atan2(transform[1, 0], transform[0, 0]))


def is_upside_down(transform: Floats) -> bool:
    """Whether its z axis points below the horizon."""
    return bool(transform[2, 2] < 0.0)


def base_among(tree: FrameTree, frames: Iterable[str]) -> str:
    """base_footprint or base_link, with any prefix: the one that the other hangs from."""
    bases = [frame for frame in frames if frame.endswith(("base_footprint", "base_link"))]
    return min(bases, key=lambda frame: (len(tree.chain(frame)), len(frame)), default="")
