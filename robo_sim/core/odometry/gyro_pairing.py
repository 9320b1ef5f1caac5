"""Synchronizes gyro samples with encoder readings, which arrive separately and at other rates."""

from collections import deque
from typing import Any

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import Reading

SILENCE = 250_000_000  # ns without a sample before the gyro counts as silent
FASTEST_RATE = 1e3  # rad/s
_MAX_SAMPLES = 4096
_MAX_WAITING = 1024


class GyroPairing:
    """Holds each encoder reading until gyro samples cover its interval, or the gyro times out.

    Each public method returns the readings that have become complete, with their mean gyro rates.
    """

    def __init__(self, warn: Warn) -> None:
        self.silent = False
        self._warn = warn
        self._samples: deque[tuple[int, float]] = deque(maxlen=_MAX_SAMPLES)
        self._waiting: deque[Reading] = deque(maxlen=_MAX_WAITING)
        self._last_released: int | None = None

    def add_gyro(self, stamp: int, rate: float) -> list[Reading]:
        """Add a gyro sample, which is the mean rate since the previous one."""
        if not abs(rate) <= FASTEST_RATE:
            self._warn(f"dropped a gyro sample that is not a finite, possible rate ({rate})")
            return []
        if self._samples and stamp < self._samples[-1][0]:
            self._samples.clear()
        if not self._samples or stamp > self._samples[-1][0]:
            self._samples.append((stamp, rate))
        if self._last_released is not None and abs(stamp - self._last_released) <= SILENCE:
            self.silent = False
        return self._release()

    def add_imu(self, stamp: int, imu: Any) -> list[Reading]:
        """Add the gyro sample of an Imu message, or flush if it declares that it has none."""
        if imu.angular_velocity_covariance[0] != -1.0:
            return self.add_gyro(stamp, imu.angular_velocity.z)
        self._warn(
            "the IMU has no gyro, says its angular_velocity_covariance of -1: using the wheels "
            "alone; fix the driver, or turn use_gyro off"
        )
        return self.flush()

    def add_ticks(self, reading: Reading) -> list[Reading]:
        """Add an encoder reading."""
        if self._waiting and reading.stamp <= self._waiting[-1].stamp:
            self._waiting.pop()  # counts are cumulative, so the newer reading includes it
            if self._waiting and reading.stamp < self._waiting[-1].stamp:
                self._waiting.clear()
        self._waiting.append(reading)
        ready = self._release()
        if self._waiting and reading.stamp - self._waiting[0].stamp > SILENCE:
            ready += self.give_up()
        return ready

    def pass_by(self, reading: Reading) -> list[Reading]:
        """Release at once an encoder reading that is known to have no gyro sample."""
        self._waiting.clear()
        self._last_released = reading.stamp
        return [reading]

    def give_up(self) -> list[Reading]:
        """Warn that the gyro is silent, and flush."""
        if not self.silent:
            self._warn("no gyro data on imu for these readings; using the wheels alone")
        return self.flush()

    def flush(self) -> list[Reading]:
        """Release all waiting readings, and stop waiting until the gyro sends again."""
        self.silent = True
        return self._release()

    def _release(self) -> list[Reading]:
        """Remove and return the waiting readings that are covered, or can't be any more."""
        ready = []
        while self._waiting:
            stamp = self._waiting[0].stamp
            start = stamp if self._last_released is None else min(self._last_released, stamp)
            rate = self._mean_rate(start, stamp)
            if rate is None and not self.silent and not self._gyro_has_passed(stamp):
                break
            ready.append(self._waiting.popleft()._replace(gyro_rate=rate))
            self._last_released = stamp
        return ready

    def _gyro_has_passed(self, stamp: int) -> bool:
        """Whether the gyro is just past `stamp`, so that waiting can't fill a hole before it."""
        return bool(self._samples) and 0 <= self._samples[-1][0] - stamp <= SILENCE

    def _mean_rate(self, start: int, end: int) -> float | None:
        """Return the gyro's mean rate between two stamps, or None if the samples have a gap."""
        samples = self._samples
        while len(samples) > 1 and samples[1][0] <= start:
            samples.popleft()
        if not samples or samples[0][0] > start or samples[-1][0] < end:
            return None
        if start == end:
            return samples[0][1]
        mean, previous = 0.0, samples[0][0]
        for stamp, rate in samples:
            if stamp - previous > SILENCE and (previous, stamp) != (start, end):
                return None
            mean += rate * max(min(stamp, end) - max(previous, start), 0) / (end - start)
            previous = stamp
            if stamp >= end:
                break
        return mean
