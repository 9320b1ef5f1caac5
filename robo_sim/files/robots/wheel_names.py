"""Which of a robot's joints or frames are its driven wheels, going by their names alone."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# Each word for the left, with the word that its mirror image has. "fl" is front left.
_MIRRORED = {"left": "right", "l": "r", "port": "starboard", "lh": "rh"}
_MIRRORED |= {f"{axle}l": f"{axle}r" for axle in "fmrb"}
_MIRRORED |= {f"l{axle}": f"r{axle}" for axle in "fmrb"}
_AXLES = set("front fore mid middle center centre rear back hind aft f m r b".split())
_DRIVES = set("motor drive track encoder axle hub tire tyre".split())
_PASSIVE = set("caster castor swivel passive idler roller omni".split())
_OTHER_PARTS = set(
    "steer steering hinge knuckle drop suspension rocker bogie flipper brush gripper finger claw "
    "jaw hand wrist elbow shoulder arm hip knee ankle pan tilt eye ear door sensor bumper camera "
    "mount bracket".split()
)
_GLUED = re.compile(r"(left|right|wheel|motor|front|rear|joint|steering|steer|cast[eo]r)s?")


class WheelNames(NamedTuple):
    """One name on each side, or a skid-steer's several."""

    left: tuple[str, ...]
    right: tuple[str, ...]

    def __str__(self) -> str:
        return f"{' + '.join(self.left)} and {' + '.join(self.right)}"

    def as_parameters(self) -> dict[str, str | tuple[str, ...]]:
        """In the parameters' plainer form, where one name a side allows it."""
        if len(self.left) == len(self.right) == 1:
            return {"left_wheel_joint": self.left[0], "right_wheel_joint": self.right[0]}
        return {"left_wheel_names": self.left, "right_wheel_names": self.right}


def words_of(name: str) -> tuple[str, ...]:
    """In lower case, from snake_case, camelCase or frontleftwheel."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    return tuple(_GLUED.sub(r" \1 ", " ".join(words).lower()).split())


def is_passive(name: str) -> bool:
    """Whether this names a caster, or another wheel without a motor."""
    return not _PASSIVE.isdisjoint(words_of(name))


def wheels_among(names: Iterable[str]) -> list[WheelNames]:
    """The likeliest left and right pairs. Those that differ only in their axle count as one."""
    by_words = {words_of(name): name for name in sorted(names)}
    pairs: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
    for words, name in by_words.items():
        if is_passive(name) or not _OTHER_PARTS.isdisjoint(words):
            continue
        for index, word in enumerate(words):
            before, after = words[:index], words[index + 1 :]
            if word in _MIRRORED and (right := by_words.get((*before, _MIRRORED[word], *after))):
                pairs[_without_axle((*before, "left", *after))].append((name, right))
    likeliest = (
        [words for words in pairs if "wheel" in words]
        or [words for words in pairs if not _DRIVES.isdisjoint(words)]
        # Several pairs that name no wheel or motor are the joints of two arms.
        or (list(pairs) if sum(map(len, pairs.values())) == 1 else [])
    )
    return [WheelNames(*zip(*pairs[words], strict=True)) for words in likeliest]


def _without_axle(words: tuple[str, ...]) -> tuple[str, ...]:
    """The number in left_wheel_2 counts axles, but that in robot2/left_wheel counts robots."""
    return tuple(
        word
        for before, word in zip(("", *words), words, strict=False)
        if word not in _AXLES
        and not (word.isdigit() and before in ("left", "wheel", "joint", *_DRIVES))
    )
