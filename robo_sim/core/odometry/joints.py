"""Readings from joint states, as drivers really send them. The node and the bag reader share it."""

import math
from collections.abc import Sequence

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import Reading
from robo_sim.core.parameters import Parameters, wheel_joints

_LONGEST_GAP = 2.0  # s; a velocity says nothing about a longer one


class JointReader:
    """Collects the wheels from one message or from several, by position or else by velocity."""

    def __init__(self, parameters: Parameters, warn: Warn) -> None:
        self._sides = wheel_joints(parameters)
        self._wheels = [*self._sides[0], *self._sides[1]]
        self._modulus = parameters.encoder_modulus
        self._earlier: dict[str, float] = {}
        self._means = [0.0, 0.0]
        self._warn = warn
        self._fresh: dict[str, float] = {}  # what has come since the last reading
        self._counting: set[str] = set()  # the joints whose position has shown life
        self._alone: set[str] = set()  # those that have had a message of their own
        self._integrals: dict[str, tuple[int, float]] = {}
        self._has_read = False

    def take(
        self,
        stamp: int,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float],
    ) -> Reading | None:
        """A reading, once every wheel has been heard since the last one."""
        found = {}
        for index, name in enumerate(names):
            if name in self._wheels:
                position = float(positions[index]) if index < len(positions) else math.nan
                velocity = float(velocities[index]) if index < len(velocities) else math.nan
                found[name] = self._count(stamp, name, position, velocity)
        if not all(map(math.isfinite, found.values())):
            self._warn(
                f"dropped a reading whose positions and velocities are missing or not finite "
                f"({found})"
            )
            return None
        repeated = found.keys() & self._fresh.keys()
        self._fresh |= found
        missing = [name for name in self._wheels if name not in self._fresh]
        if len(found) < len(self._wheels):
            self._alone |= found.keys()
        if not missing:
            fresh, self._fresh, self._has_read = self._fresh, {}, True
            return self._averaged(stamp, fresh)
        if (repeated and not self._alone.issuperset(missing)) or not (found or self._has_read):
            self._warn(
                f"the joint states have no position for {' and '.join(missing)}, only for "
                f"{', '.join(names) or 'nothing'}; the names come from the parameters "
                "left_wheel_joint and right_wheel_joint, or the *_wheel_names"
            )
        return None

    def _averaged(self, stamp: int, counts: dict[str, float]) -> Reading:
        for side, names in enumerate(self._sides):
            if len(names) > 1 and self._modulus and self._earlier:
                # Each wheel wraps in its own time, so it is their changes that are averaged.
                changes = [
                    math.remainder(counts[name] - self._earlier[name], self._modulus)
                    for name in names
                ]
                self._means[side] += sum(changes) / len(names)
            else:
                self._means[side] = sum(counts[name] for name in names) / len(names)
        self._earlier = counts
        return Reading(stamp, self._means[0], self._means[1])

    def _count(self, stamp: int, name: str, position: float, velocity: float) -> float:
        # A driver that only measures speed leaves the position out, or at zero, or NaN.
        if position and math.isfinite(position):
            self._counting.add(name)
        if name in self._counting or not math.isfinite(velocity):
            return position
        since, total = self._integrals.get(name, (stamp, 0.0))
        dt = (stamp - since) * 1e-9
        if 0.0 < dt <= _LONGEST_GAP:
            total += velocity * dt
        elif dt > _LONGEST_GAP and velocity:
            self._warn(f"no velocities came for {dt:.1f} s, so the way driven meanwhile is lost")
        self._integrals[name] = (stamp, total)
        return total
