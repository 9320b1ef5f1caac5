"""Identifies a robot's driven wheels among its joints or frames, by their names alone."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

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
    """Whether a name is that of a caster, or of another wheel without a motor."""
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
            if word in _LEFT_TO_RIGHT and (
                right := by_words.get((*before, _LEFT_TO_RIGHT[word], *after))
            ):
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
