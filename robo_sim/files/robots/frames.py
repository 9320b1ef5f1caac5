"""A robot's frames: their tree of 4 x 4 transforms, and its base and wheels as their names tell."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats

# Each word for the left, with the word that its mirror image has. "fl" is front left.
_LEFT_TO_RIGHT = {"left": "right", "l": "r", "port": "starboard", "lh": "rh"}
_LEFT_TO_RIGHT |= {f"{axle}l": f"{axle}r" for axle in "fmrb"}
_LEFT_TO_RIGHT |= {f"l{axle}": f"r{axle}" for axle in "fmrb"}
_AXLE_WORDS = set("front fore mid middle center centre rear back hind aft f m r b".split())
_DRIVE_WORDS = set("motor drive track encoder axle hub tire tyre".split())
_PASSIVE_WORDS = set("caster castor swivel passive idler roller omni".split())
_OTHER_PART_WORDS = set(
    "steer steering hinge knuckle drop suspension rocker bogie flipper brush gripper finger claw "
    "jaw hand wrist elbow shoulder arm hip knee ankle pan tilt eye ear door sensor bumper camera "
    "mount bracket".split()
)
_RUN_TOGETHER_WORD = re.compile(
    r"(left|right|wheel|motor|front|rear|joint|steering|steer|cast[eo]r)s?"
)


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
            position = (offset.x, offset.y, offset.z)
            quaternion = (rotation.x, rotation.y, rotation.z, rotation.w)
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
        transform = np.eye(4)
        for child in self.path_to_root(frame)[:-1]:
            transform = self.links[child][1] @ transform
        return transform

    def lookup_transform(self, frame: str, base: str) -> Floats:
        """A frame's transform in `base`, which must have the same root."""
        matrices = self.transform_in_root(base), self.transform_in_root(frame)
        return np.asarray(np.linalg.solve(*matrices), float)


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


def is_upside_down(transform: Floats) -> bool:
    return bool(transform[2, 2] < 0.0)


def find_base_frame(tree: FrameTree, frames: Iterable[str]) -> str:
    """The base_footprint or base_link, with any prefix, that is nearest the root; or empty."""
    bases = [frame for frame in frames if frame.endswith(("base_footprint", "base_link"))]
    return min(bases, key=lambda frame: (len(tree.path_to_root(frame)), len(frame)), default="")


class WheelNames(NamedTuple):
    """The left and the right wheels' names: one on each side, or a skid-steer's several."""

    left: tuple[str, ...]
    right: tuple[str, ...]

    def __str__(self) -> str:
        return f"{' + '.join(self.left)} and {' + '.join(self.right)}"

    def as_parameters(self) -> dict[str, str | tuple[str, ...]]:
        """The names as *_wheel_joint parameters, or as *_wheel_names if a side has several."""
        if len(self.left) == len(self.right) == 1:
            return {"left_wheel_joint": self.left[0], "right_wheel_joint": self.right[0]}
        return {"left_wheel_names": self.left, "right_wheel_names": self.right}


def split_words(name: str) -> tuple[str, ...]:
    """Split snake_case, camelCase or frontleftwheel into lower-case words."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    return tuple(_RUN_TOGETHER_WORD.sub(r" \1 ", " ".join(words).lower()).split())


def is_passive_wheel(name: str) -> bool:
    return not _PASSIVE_WORDS.isdisjoint(split_words(name))


def match_wheel_names(names: Iterable[str]) -> list[WheelNames]:
    """Find the likeliest left and right wheels. Pairs that differ only in axle are one set."""
    by_words = {split_words(name): name for name in sorted(names)}
    pairs: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
    for words, name in by_words.items():
        if is_passive_wheel(name) or not _OTHER_PART_WORDS.isdisjoint(words):
            continue
        for index, word in enumerate(words):
            before, after = words[:index], words[index + 1 :]
            if right := by_words.get((*before, _LEFT_TO_RIGHT.get(word, ""), *after)):
                pairs[_without_axle((*before, "left", *after))].append((name, right))
    likeliest = (
        [words for words in pairs if "wheel" in words]
        or [words for words in pairs if not _DRIVE_WORDS.isdisjoint(words)]
        # Several pairs that name no wheel or motor are the joints of two arms.
        or (list(pairs) if sum(map(len, pairs.values())) == 1 else [])
    )
    return [WheelNames(*zip(*pairs[words], strict=True)) for words in likeliest]


def _without_axle(words: tuple[str, ...]) -> tuple[str, ...]:
    """Drop the words that name an axle, such as the 2 of left_wheel_2 but not of robot2/wheel."""
    return tuple(
        word
        for before, word in zip(("", *words), words, strict=False)
        if word not in _AXLE_WORDS
        and not (word.isdigit() and before in ("left", "wheel", "joint", *_DRIVE_WORDS))
    )
