"""Encoder readings from JointState messages, for the node and the bag reader."""

import math
from collections.abc import Sequence

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import Reading
from robo_sim.core.parameters import Parameters, wheel_joints

_MAX_VELOCITY_GAP = 2.0  # s; a velocity is not integrated over a longer gap


class JointReader:
    """Collects the wheels' counts from one JointState message or from several."""

    def __init__(self, parameters: Parameters, warn: Warn) -> None:
        self._sides = wheel_joints(parameters)
        self._wheels = [*self._sides[0], *self._sides[1]]
        self._modulus = parameters.encoder_modulus
        self._previous: dict[str, float] = {}
        self._means = [0.0, 0.0]
        self._warn = warn
        self._pending: dict[str, float] = {}  # the counts since the last reading
        self._has_position: set[str] = set()  # joints that have reported a nonzero position
        self._sent_separately: set[str] = set()  # joints seen in a message without all wheels
        self._integrals: dict[str, tuple[int, float]] = {}
        self._has_read = False

    def take(
        self,
        stamp: int,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float],
    ) -> Reading | None:
        """Process one message. Return a reading once every wheel has reported since the last."""
        counts = {}
        for index, name in enumerate(names):
            if name in self._wheels:
                position = float(positions[index]) if index < len(positions) else math.nan
                velocity = float(velocities[index]) if index < len(velocities) else math.nan
                counts[name] = self._joint_count(stamp, name, position, velocity)
        if not all(map(math.isfinite, counts.values())):
            self._warn(
                f"dropped a reading whose positions and velocities are missing or not finite "
                f"({counts})"
            )
            return None
        repeated = counts.keys() & self._pending.keys()
        self._pending |= counts
        missing = [name for name in self._wheels if name not in self._pending]
        if len(counts) < len(self._wheels):
            self._sent_separately |= counts.keys()
        if not missing:
            complete, self._pending, self._has_read = self._pending, {}, True
            return self._average_sides(stamp, complete)
        if (repeated and not self._sent_separately.issuperset(missing)) or not (
            counts or self._has_read
        ):
            self._warn(
                f"the joint states have no position for {' and '.join(missing)}, only for "
                f"{', '.join(names) or 'nothing'}; the names come from the parameters "
                "left_wheel_joint and right_wheel_joint, or the *_wheel_names"
            )
        return None

    def _average_sides(self, stamp: int, counts: dict[str, float]) -> Reading:
        """Return a reading with the mean count of each side's wheels."""
        for side, names in enumerate(self._sides):
            if len(names) > 1 and self._modulus and self._previous:
                # The wheels wrap at different times, so average their changes and not their counts.
                changes = [
                    math.remainder(counts[name] - self._previous[name], self._modulus)
                    for name in names
                ]
                self._means[side] += sum(changes) / len(names)
            else:
                self._means[side] = sum(counts[name] for name in names) / len(names)
        self._previous = counts
        return Reading(stamp, self._means[0], self._means[1])

    def _joint_count(self, stamp: int, name: str, position: float, velocity: float) -> float:
        """Return a joint's position, or the integral of its velocity if it reports none."""
        # A driver that only measures speed leaves the position out, or at zero, or NaN.
        if position and math.isfinite(position):
            self._has_position.add(name)
        if name in self._has_position or not math.isfinite(velocity):
            return position
        since, total = self._integrals.get(name, (stamp, 0.0))
        dt = (stamp - since) * 1e-9
        if 0.0 < dt <= _MAX_VELOCITY_GAP:
            total += velocity * dt
        elif dt > _MAX_VELOCITY_GAP and velocity:
            self._warn(f"no velocities came for {dt:.1f} s, so that distance is lost")
        self._integrals[name] = (stamp, total)
        return total
