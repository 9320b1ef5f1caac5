"""Matches gyro samples to encoder readings, which arrive apart and maybe at other rates."""

from collections import deque
from typing import Any

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import Reading

SILENCE = 250_000_000  # ns without a sample before the gyro counts as gone
FASTEST_RATE = 1e3  # rad/s
_MAX_SAMPLES = 4096
_MAX_WAITING = 1024


class GyroPairing:
    """Holds each reading back until the gyro has covered its interval, or has gone silent."""

    def __init__(self, warn: Warn) -> None:
        self.silent = False
        self._warn = warn
        self._samples: deque[tuple[int, float]] = deque(maxlen=_MAX_SAMPLES)
        self._waiting: deque[Reading] = deque(maxlen=_MAX_WAITING)
        self._released: int | None = None

    def add_gyro(self, stamp: int, rate: float) -> list[Reading]:
        """Take the mean rate since the last sample. Returns the readings that are now complete."""
        if not abs(rate) <= FASTEST_RATE:
            self._warn(f"dropped a gyro sample that is not a finite, possible rate ({rate})")
            return []
        if self._samples and stamp < self._samples[-1][0]:
            self._samples.clear()
        if not self._samples or stamp > self._samples[-1][0]:
            self._samples.append((stamp, rate))
        if self._released is not None and abs(stamp - self._released) <= SILENCE:
            self.silent = False
        return self._release()

    def add_imu(self, stamp: int, imu: Any) -> list[Reading]:
        """The same from an Imu message, which may say that it has no gyro."""
        if imu.angular_velocity_covariance[0] != -1.0:
            return self.add_gyro(stamp, imu.angular_velocity.z)
        self._warn(
            "the IMU has no gyro, says its angular_velocity_covariance of -1: using the wheels "
            "alone; mend the driver, or turn use_gyro off"
        )
        return self.flush()

    def add_ticks(self, reading: Reading) -> list[Reading]:
        """Take an encoder reading. Returns the readings that are now complete."""
        if self._waiting and reading.stamp <= self._waiting[-1].stamp:
            self._waiting.pop()  # counts are cumulative, so the newer reading holds it all
            if self._waiting and reading.stamp < self._waiting[-1].stamp:
                self._waiting.clear()
        self._waiting.append(reading)
        ready = self._release()
        if self._waiting and reading.stamp - self._waiting[0].stamp > SILENCE:
            ready += self.give_up()
        return ready

    def pass_by(self, reading: Reading) -> list[Reading]:
        """Take an encoder reading that is known to have no gyro sample. It is complete."""
        self._waiting.clear()
        self._released = reading.stamp
        return [reading]

    def give_up(self) -> list[Reading]:
        """Stop waiting for the gyro until it is heard again."""
        if not self.silent:
            self._warn("no gyro data on imu for these readings; using the wheels alone")
        return self.flush()

    def flush(self) -> list[Reading]:
        """The same without a word, as at the end of a recording."""
        self.silent = True
        return self._release()

    def _release(self) -> list[Reading]:
        ready = []
        while self._waiting:
            stamp = self._waiting[0].stamp
            start = stamp if self._released is None else min(self._released, stamp)
            rate = self._mean_rate(start, stamp)
            if rate is None and not self.silent and not self._overtaken(stamp):
                break
            ready.append(self._waiting.popleft()._replace(gyro_rate=rate))
            self._released = stamp
        return ready

    def _overtaken(self, stamp: int) -> bool:
        """Whether the gyro is just past `stamp`, so that waiting can't fill a hole before it."""
        return bool(self._samples) and 0 <= self._samples[-1][0] - stamp <= SILENCE

    def _mean_rate(self, start: int, end: int) -> float | None:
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
