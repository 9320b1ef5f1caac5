"""From JointState and Imu messages to encoder readings, for the node and for bags.

The wheels and the gyro may arrive in separate messages, and at different rates.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.parameters import Parameters, wheel_joints

_MAX_VELOCITY_GAP = 2.0  # s; a velocity is not integrated over a longer gap
GYRO_TIMEOUT_NS = 250_000_000  # ns without a sample before the gyro counts as silent
MAX_GYRO_RATE = 1e3  # rad/s


class JointStateReader:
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

    def add(
        self,
        stamp: int,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float],
    ) -> EncoderReading | None:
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
        is_incomplete = repeated and not self._sent_separately.issuperset(missing)
        if is_incomplete or not (counts or self._has_read):
            self._warn(
                f"the joint states have no position for {' and '.join(missing)}, only for "
                f"{', '.join(names) or 'nothing'}; the names come from the parameters "
                "left_wheel_joint and right_wheel_joint, or the *_wheel_names"
            )
        return None

    def _average_sides(self, stamp: int, counts: dict[str, float]) -> EncoderReading:
        """Return a reading with each side's mean count, and keep the counts for the next one."""
        for side, names in enumerate(self._sides):
            if len(names) > 1 and self._modulus and self._previous:
                # The wheels wrap at different times, so average their changes and not their counts.
                changes = (counts[name] - self._previous[name] for name in names)
                total = sum(math.remainder(change, self._modulus) for change in changes)
                self._means[side] += total / len(names)
            else:
                self._means[side] = sum(counts[name] for name in names) / len(names)
        self._previous = counts
        return EncoderReading(stamp, self._means[0], self._means[1])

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


class GyroSynchronizer:
    """Holds each encoder reading until gyro samples cover its interval, or the gyro times out.

    Each public method returns the readings that have become complete, with their mean gyro rates.
    """

    def __init__(self, warn: Warn) -> None:
        self.silent = False
        self._warn = warn
        self._samples: deque[tuple[int, float]] = deque(maxlen=4096)
        self._waiting: deque[EncoderReading] = deque(maxlen=1024)
        self._last_released: int | None = None

    def add_gyro(self, stamp: int, rate: float) -> list[EncoderReading]:
        """Add a gyro sample, the mean rate since the last. Return the readings now ready."""
        if not abs(rate) <= MAX_GYRO_RATE:
            self._warn(f"dropped a gyro sample that is not a finite, possible rate ({rate})")
            return []
        if self._samples and stamp < self._samples[-1][0]:
            self._samples.clear()
        if not self._samples or stamp > self._samples[-1][0]:
            self._samples.append((stamp, rate))
        if self._last_released is not None and abs(stamp - self._last_released) <= GYRO_TIMEOUT_NS:
            self.silent = False
        return self._release()

    def add_imu(self, stamp: int, imu: Any) -> list[EncoderReading]:
        """Add an Imu's gyro sample, and return the readings now ready: all, if it has no gyro."""
        if imu.angular_velocity_covariance[0] != -1.0:
            return self.add_gyro(stamp, imu.angular_velocity.z)
        self._warn(
            "the IMU has no gyro, says its angular_velocity_covariance of -1: using the wheels "
            "alone; fix the driver, or turn use_gyro off"
        )
        return self.flush()

    def add_ticks(self, reading: EncoderReading) -> list[EncoderReading]:
        """Queue an encoder reading, and return the complete ones. A late gyro times out."""
        if self._waiting and reading.stamp <= self._waiting[-1].stamp:
            self._waiting.pop()  # counts are cumulative, so the newer reading includes it
            if self._waiting and reading.stamp < self._waiting[-1].stamp:
                self._waiting.clear()
        self._waiting.append(reading)
        ready = self._release()
        if self._waiting and reading.stamp - self._waiting[0].stamp > GYRO_TIMEOUT_NS:
            ready += self.time_out()
        return ready

    def add_ticks_without_gyro(self, reading: EncoderReading) -> list[EncoderReading]:
        """Drop the waiting readings, and release this one, known to have no gyro sample."""
        self._waiting.clear()
        self._last_released = reading.stamp
        return [reading]

    def time_out(self) -> list[EncoderReading]:
        """Warn that the gyro is silent, and flush."""
        if not self.silent:
            self._warn("no gyro data on imu for these readings; using the wheels alone")
        return self.flush()

    def flush(self) -> list[EncoderReading]:
        """Release all waiting readings, and stop waiting until the gyro sends again."""
        self.silent = True
        return self._release()

    def _release(self) -> list[EncoderReading]:
        """Remove and return the waiting readings that are covered, or can't be any more."""
        ready = []
        while self._waiting:
            stamp = self._waiting[0].stamp
            start = stamp if self._last_released is None else min(self._last_released, stamp)
            rate = self._mean_rate(start, stamp)
            # Once the gyro is just past the stamp, waiting can't fill a hole before it.
            has_passed = self._samples and 0 <= self._samples[-1][0] - stamp <= GYRO_TIMEOUT_NS
            if rate is None and not self.silent and not has_passed:
                break
            ready.append(self._waiting.popleft()._replace(gyro_rate=rate))
            self._last_released = stamp
        return ready

    def _mean_rate(self, start: int, end: int) -> float | None:
        """Drop older samples, and return the mean rate between two stamps; None at a gap."""
        samples = self._samples
        while len(samples) > 1 and samples[1][0] <= start:
            samples.popleft()
        if not samples or samples[0][0] > start or samples[-1][0] < end:
            return None
        if start == end:
            return samples[0][1]
        mean, previous = 0.0, samples[0][0]
        for stamp, rate in samples:
            if stamp - previous > GYRO_TIMEOUT_NS and (previous, stamp) != (start, end):
                return None
            mean += rate * max(min(stamp, end) - max(previous, start), 0) / (end - start)
            previous = stamp
            if stamp >= end:
                break
        return mean
