"""From JointState and Imu messages to wheel distances, for the node and for bags.

The wheels and the gyro may arrive in separate messages, and at different rates. The counts may
wrap around, reset, or have stray zeros among them.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import EncoderReading, WheelGeometry, forward_kinematics
from robo_sim.core.parameters import Parameters, wheel_joints

_MAX_VELOCITY_GAP = 2.0  # s; a velocity is not integrated over a longer gap
GYRO_TIMEOUT_NS = 250_000_000  # ns without a sample before the gyro counts as silent
MAX_GYRO_RATE = 1e3  # rad/s

Pair = tuple[float, ...]

_MIN_INTERVAL = 0.02  # s; readings that arrive in a burst are not a counter reset
_ZEROS_TIMEOUT = 1.5e9  # ns; zeros that last this long are the real counts
_SHORT_GAP = 0.3  # s; too short for a wheel's whole first turn, and for an outage
_MIN_MODULUS = 100.0  # counts; a smaller jump is a jolt and not a wraparound
_ALIASING_LIMIT = 0.4  # of the modulus; at half, forwards and backwards look alike
_SUSPICIOUS_SPIN = 1.1 * math.tau  # rad
_SUSPICIOUS_REVERSE = 1.5  # m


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


class WheelCounter:
    """Differentiates cumulative encoder counts. The first reading is only a baseline."""

    def __init__(self, parameters: Parameters, warn: Warn) -> None:
        geometry = WheelGeometry.from_parameters(parameters)
        self._left_per_tick = math.tau * geometry.left_radius / parameters.ticks_per_revolution
        self._right_per_tick = math.tau * geometry.right_radius / parameters.ticks_per_revolution
        self._modulus = parameters.encoder_modulus
        self._max_speed = parameters.max_plausible_wheel_speed
        self._revolution = parameters.ticks_per_revolution
        self._wrap_threshold = max(0.75 * self._revolution, 2.0)
        self._interval = math.inf
        self._warn = warn
        self._last: tuple[int, float, float] | None = None
        self._zeros: tuple[int, int] | None = None  # stamps of the first and last ignored zeros
        self._two_publishers = False
        self._changes = (0.0, 0.0)  # the last accepted ones, in counts
        self._max_count_rate = 0.0  # counts a second
        self._monitor = EncoderMonitor(parameters)

    def update(self, stamp: int, left: float, right: float) -> tuple[float, float, float] | None:
        """Return dt and each wheel's distance since the last reading; None if reset or bad."""
        if not math.isfinite(left + right):
            self._warn(f"dropped a reading that is not finite (counts {left} and {right})")
            return None
        if (self._zeros or not (left or right)) and self._filter_zeros(stamp, left, right):
            return None
        last, self._last = self._last, (stamp, left, right)
        if last is None:
            return None
        dt = (stamp - last[0]) * 1e-9
        if -_SHORT_GAP < dt < 0.0:  # the stamp before was late; the wheels have rolled all the same
            dt, self._last = 0.0, (last[0], left, right)
        elif dt < 0.0:
            self._warn(f"time went back by {-dt:.3f} s; counting on from this reading")
            return None

        left_change, right_change = left - last[1], right - last[2]
        if self._modulus and math.isfinite(left_change + right_change):
            left_change = math.remainder(left_change, self._modulus)
            right_change = math.remainder(right_change, self._modulus)
        left_distance = left_change * self._left_per_tick
        right_distance = right_change * self._right_per_tick
        usual_dt, self._interval = self._interval, dt or self._interval
        left_size, right_size = abs(left_change), abs(right_change)
        jump = left_size if left_size > right_size else right_size  # max() is slow for each reading
        limit = self._max_speed * (dt if dt > _MIN_INTERVAL else _MIN_INTERVAL)

        is_short = dt < _SHORT_GAP
        is_wrap = jump > self._wrap_threshold and is_short
        if is_wrap and max(map(abs, (left, right, *last[1:]))) <= 1.001 * self._revolution:
            # An angle that wraps at each turn can slip under the limit on speed.
            symptom = "jumped by about one turn"
            advice = f" (if they wrap, set encoder_modulus to {self._revolution:.10g})"
        elif not is_short and is_outage(dt, usual_dt) and max(abs(left), abs(right)) < 0.02 * jump:
            # Any distance is plausible in a long outage, but hardly the way back to exactly zero.
            symptom, advice = f"start from zero after {dt:.1f} s", ""
        elif not (-limit <= left_distance <= limit and -limit <= right_distance <= limit):
            symptom = (
                f"jumped by {left_change:.0f} and {right_change:.0f} in {dt:.3f} s, beyond "
                "max_plausible_wheel_speed"
            )
            advice = " (if it wraps, set encoder_modulus)"
        else:
            if dt and jump > self._max_count_rate * dt:
                self._max_count_rate = jump / dt
            # Only a wheel that turns back, or a narrow counter, can be wrapping.
            monitor, previous = self._monitor, self._changes
            self._changes = (left_change, right_change)
            if left_change * previous[0] < 0.0 or right_change * previous[1] < 0.0 or self._modulus:
                monitor.check_wraparound(dt, usual_dt, last[1:], previous, self._changes)
            monitor.double_path += abs(left_distance + right_distance)
            monitor.left += left_distance
            monitor.right += right_distance
            return dt, left_distance, right_distance
        self._warn(f"counts {symptom}: taken for a counter reset{advice}")
        return None

    def diagnosis(self) -> str:
        """Describe what seems wrong with the encoders' setup, or return an empty string."""
        if self._two_publishers:
            return (
                "counts of zero come in between the real ones, and are left out: stop the second "
                "publisher (joint_state_publisher?), or give it another topic"
            )
        return self._monitor.diagnosis()

    def _filter_zeros(self, stamp: int, left: float, right: float) -> bool:
        """Return whether to ignore a reading of sudden zeros, and track what causes them.

        Later readings show whether to flag a second publisher, or to restart the counts from zero.
        """
        if self._last is None:
            return False
        _, *old = self._last
        if left or right:
            assert self._zeros
            (_, latest), self._zeros = self._zeros, None
            if math.dist((left, right), old) < math.hypot(left, right):
                self._two_publishers = True
            else:
                self._restart_from_zero(latest)
            return False
        if self._modulus:
            old = [math.remainder(count, self._modulus) for count in old]
        dt = min(abs(stamp - self._last[0]) * 1e-9, 3.0 * self._interval)
        expected = 1.5 * self._max_count_rate * max(dt, _MIN_INTERVAL) + 0.02 * self._revolution
        if max(map(abs, old)) <= expected and not self._zeros:
            return False
        self._zeros = (self._zeros[0] if self._zeros else stamp, stamp)
        if abs(stamp - self._zeros[0]) > _ZEROS_TIMEOUT:
            self._restart_from_zero(stamp)
        return True

    def _restart_from_zero(self, stamp: int) -> None:
        self._warn("the counts start from zero again: taken for a counter reset")
        self._last, self._zeros, self._changes = (stamp, 0.0, 0.0), None, (0.0, 0.0)


def is_outage(dt: float, usual_dt: float) -> bool:
    """Whether an interval means that many readings were lost, and not just a low rate."""
    return dt > _SHORT_GAP and dt > 5.0 * usual_dt


class EncoderMonitor:
    """Detects encoder misconfiguration: a wrong encoder_modulus, or reversed wheels."""

    def __init__(self, parameters: Parameters) -> None:
        self.left = self.right = 0.0  # m; each wheel's signed total
        self.double_path = 0.0  # m; twice the length of the body's path
        self._parameters = parameters
        self._wrap_diagnosis = ""

    def check_wraparound(
        self, dt: float, usual_dt: float, counts: Pair, previous: Pair, changes: Pair
    ) -> None:
        """Store a diagnosis if a wheel's change in counts suggests a wrong encoder_modulus."""
        modulus = self._parameters.encoder_modulus
        if not 0.0 < dt < 2.5 * usual_dt < math.inf:
            return
        for count, last_change, change in zip(counts, previous, changes, strict=True):
            jump = abs(change - last_change)
            if modulus and abs(change) > _ALIASING_LIMIT * modulus:
                self._wrap_diagnosis = (
                    f"the counts change by up to half of encoder_modulus ({modulus:g}) in one "
                    "reading, so they wrap too fast to tell: read them more often"
                )
            elif not modulus and change * last_change < 0.0 and jump > _MIN_MODULUS:
                width = 2.0 ** round(math.log2(jump))
                inside = max(abs(count), abs(count + change)) < 1.1 * jump
                binary = abs(jump - width) < 0.05 * width and abs(change) > 1.1 * abs(last_change)
                if inside and (binary or abs(change) > 8.0 * abs(last_change)):
                    self._wrap_diagnosis = self._wrap_diagnosis or (
                        f"the counts jump back by about {jump:.0f}, so the counter seems to wrap: "
                        f"set encoder_modulus to {width if binary else jump:.0f}, or its exact "
                        "value"
                    )

    def diagnosis(self) -> str:
        """Describe a suspected wraparound or reversed wheel, or return an empty string."""
        if self._wrap_diagnosis:
            return self._wrap_diagnosis
        parameters = self._parameters
        distance, turn = forward_kinematics(self.left, self.right, parameters.wheel_separation)
        if abs(turn) > _SUSPICIOUS_SPIN and abs(self.right - self.left) > 3.0 * self.double_path:
            side = "left" if turn > 0.0 else "right"
            name = f"{side}_wheel_radius_multiplier"
            return (
                f"the robot does little but spin; if it drove forward, the {side} wheel is "
                f"reversed: set {name} to {-getattr(parameters, name):g}"
            )
        if distance < -_SUSPICIOUS_REVERSE and -distance > 0.45 * self.double_path:
            return (
                "the robot only drives backwards; if it drove forward, both wheels are reversed: "
                "change the sign of left_wheel_radius_multiplier and right_wheel_radius_multiplier"
            )
        return ""
