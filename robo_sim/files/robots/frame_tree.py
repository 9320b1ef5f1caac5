"""A tree of 3D frames, from a URDF's joints or from TF, and conversions of 4 x 4 transforms."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats, Pose


class FrameTree:
    """Frames and their 4 x 4 transforms. As in TF, a frame's later parent replaces its earlier."""

    def __init__(self) -> None:
        self.links: dict[str, tuple[str, Floats]] = {}  # by child: its parent and its transform

    def add(self, parent: str, child: str, transform: Floats) -> None:
        """Add a child's transform in its parent. As in TF, a leading slash is dropped."""
        self.links[child.lstrip("/")] = (parent.lstrip("/"), transform)

    def add_tf_message(self, message: Any) -> None:
        """Add the transforms of a TFMessage, except those that TF would refuse."""
        for link in message.transforms:
            offset, rotation = link.transform.translation, link.transform.rotation
            position, quaternion = (
                (offset.x, offset.y, offset.z),
                (rotation.x, rotation.y, rotation.z, rotation.w),
            )
            if any(quaternion) and math.isfinite(sum(position + quaternion)):
                transform = transform_from_quaternion(position, quaternion)
                self.add(link.header.frame_id, link.child_frame_id, transform)

    def path_to_root(self, frame: str) -> list[str]:
        """A frame, its parent, and so on up to the root, or up to where they form a cycle."""
        frames = {(frame := frame.lstrip("/")): None}
        while frame in self.links and (frame := self.links[frame][0]) not in frames:
            frames[frame] = None
        return list(frames)

    def transform_in_root(self, frame: str) -> Floats:
        """A frame's transform in the root of its tree."""
        transform = np.eye(4)
        for child in self.path_to_root(frame)[:-1]:
            transform = self.links[child][1] @ transform
        return transform

    def lookup_transform(self, frame: str, base: str) -> Floats:
        """A frame's transform in `base`, which must have the same root."""
        return np.linalg.solve(self.transform_in_root(base), self.transform_in_root(frame)).astype(
            float
        )


def transform_from_rpy(position: Sequence[float], angles: Sequence[float]) -> Floats:
    """The transform of a position and of roll, pitch and yaw about fixed axes, as in URDF."""
    transform = np.eye(4)
    for angle, (i, j) in zip(angles, ((1, 2), (2, 0), (0, 1)), strict=True):
        rotation = np.eye(4)
        rotation[i, i] = rotation[j, j] = math.cos(angle)
        rotation[i, j], rotation[j, i] = -math.sin(angle), math.sin(angle)
        transform = rotation @ transform
    transform[:3, 3] = position
    return transform


def transform_from_quaternion(position: Sequence[float], quaternion: Sequence[float]) -> Floats:
    """The transform of a position and an x, y, z, w quaternion, which need not be normalized."""
    x, y, z, w = np.divide(quaternion, math.hypot(*quaternion))
    cross = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    transform = np.eye(4)
    transform[:3, :3] += 2.0 * (w * cross + cross @ cross)
    transform[:3, 3] = position
    return transform


def planar_pose(transform: Floats) -> Pose:
    """A transform's x and y, and the heading of its x axis."""
    x, y = transform[:2, 3].tolist()
    return Pose(x, y, math.atan2(transform[1, 0], transform[0, 0]))


def is_upside_down(transform: Floats) -> bool:
    """Whether a transform's z axis points below the horizon."""
    return bool(transform[2, 2] < 0.0)


def find_base_frame(tree: FrameTree, frames: Iterable[str]) -> str:
    """The base_footprint or base_link, with any prefix, that is nearest the root; or empty."""
    bases = [frame for frame in frames if frame.endswith(("base_footprint", "base_link"))]
    return min(bases, key=lambda frame: (len(tree.path_to_root(frame)), len(frame)), default="")
