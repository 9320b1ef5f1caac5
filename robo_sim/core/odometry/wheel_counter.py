"""From encoder counts to wheel distances. The counts may wrap, reset, or have stray zeros."""

import math

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import body_motion, norm

_MIN_INTERVAL = 0.02  # s; readings that arrive in a burst are not a counter reset
_ZEROS_TIMEOUT = 1.5e9  # ns; zeros that last this long are the real counts
_SHORT_GAP = 0.3  # s; too short for a wheel's whole first turn, and for an outage
_MIN_MODULUS = 100.0  # counts; a smaller jump is a jolt and not a wraparound
_ALIASING_LIMIT = 0.4  # of the modulus; at half, forwards and backwards look alike
_SUSPICIOUS_SPIN = 1.1 * math.tau  # rad
_SUSPICIOUS_REVERSE = 1.5  # m


class WheelCounter:
    """Differentiates cumulative encoder counts. The first reading is only a baseline."""

    def __init__(self, parameters: Parameters, warn: Warn) -> None:
        self.dt = self.left = self.right = 0.0  # s and m since the reading before
        geometry = WheelGeometry.from_parameters(parameters)
        self._left_per_tick = math.tau * geometry.left_radius / parameters.ticks_per_revolution
        self._right_per_tick = math.tau * geometry.right_radius / parameters.ticks_per_revolution
        self._modulus = parameters.encoder_modulus
        self._revolution = parameters.ticks_per_revolution
        self._max_speed = parameters.max_plausible_wheel_speed
        self._warn, self._monitor = warn, EncoderMonitor(parameters)
        self._has_baseline = self._ignores_zeros = self._two_publishers = False
        self._stamp = self._first_zeros = self._last_zeros = 0  # the latter two, of ignored ones
        self._left_count = self._right_count = 0.0
        self._left_change = self._right_change = 0.0  # the last accepted ones, in counts
        self._interval, self._max_count_rate = math.inf, 0.0  # s; counts a second

    def update(self, stamp: int, left: float, right: float) -> bool:
        """Set `dt`, `left` and `right` from a reading. Return False if it is bad or a baseline."""
        if not math.isfinite(left + right):
            self._warn_not_finite(left, right)
            return False
        may_be_stray = self._has_baseline and (self._ignores_zeros or not (left or right))
        if may_be_stray and self._filter_zeros(stamp, left, right):
            return False
        last_left, last_right = self._left_count, self._right_count
        self._left_count, self._right_count = left, right
        dt = (stamp - self._stamp) * 1e-9
        if not self._has_baseline or dt <= -_SHORT_GAP:
            self._take_baseline(stamp, dt)
            return False
        # If the stamp before was late, the wheels have rolled all the same.
        self.dt, self._stamp = max(dt, 0.0), max(stamp, self._stamp)
        return self._accept_change(last_left, last_right)

    def _accept_change(self, last_left: float, last_right: float) -> bool:
        """Set the distances since these counts, unless the change looks like a counter reset."""
        dt, left, right = self.dt, self._left_count - last_left, self._right_count - last_right
        if self._modulus and math.isfinite(left + right):
            left, right = math.remainder(left, self._modulus), math.remainder(right, self._modulus)
        self.left, self.right = left * self._left_per_tick, right * self._right_per_tick
        usual_dt, self._interval = self._interval, dt or self._interval
        jump, size = max(abs(left), abs(right)), max(abs(self._left_count), abs(self._right_count))
        limit = self._max_speed * max(dt, _MIN_INTERVAL)

        # An angle that wraps at each turn can slip under the limit on speed.
        is_angle = max(size, abs(last_left), abs(last_right)) <= 1.001 * self._revolution
        is_wrap = is_angle and dt < _SHORT_GAP and jump > max(0.75 * self._revolution, 2.0)
        # Any distance is plausible in a long outage, but hardly the way back to exactly zero.
        is_restart = size < 0.02 * jump and is_outage(dt, usual_dt)
        if is_wrap or is_restart or not (abs(self.left) <= limit and abs(self.right) <= limit):
            self._warn_of_reset(is_wrap, is_restart, left, right)
            return False
        if dt and jump > self._max_count_rate * dt:
            self._max_count_rate = jump / dt
        monitor = self._monitor
        if 0.0 < dt < 2.5 * usual_dt < math.inf:
            monitor.check_wraparound(last_left, self._left_change, left)
            monitor.check_wraparound(last_right, self._right_change, right)
        self._left_change, self._right_change = left, right
        monitor.double_path += abs(self.left + self.right)
        monitor.left += self.left
        monitor.right += self.right
        return True

    def diagnosis(self) -> str:
        """Describe what seems wrong with the encoders' setup, or return an empty string."""
        if self._two_publishers:
            return (
                "counts of zero come in between the real ones, and are left out: stop the second "
                "publisher (joint_state_publisher?), or give it another topic"
            )
        return self._monitor.diagnosis()

    def _take_baseline(self, stamp: int, dt: float) -> None:
        if self._has_baseline:
            self._warn(f"time went back by {-dt:.3f} s; counting on from this reading")
        self._has_baseline, self._stamp = True, stamp

    def _warn_not_finite(self, left: float, right: float) -> None:
        self._warn(f"dropped a reading that is not finite (counts {left} and {right})")

    def _warn_of_reset(self, is_wrap: bool, is_restart: bool, left: float, right: float) -> None:
        if is_wrap:
            symptom = "jumped by about one turn"
            advice = f" (if they wrap, set encoder_modulus to {self._revolution:.10g})"
        elif is_restart:
            symptom, advice = f"start from zero after {self.dt:.1f} s", ""
        else:
            symptom = (
                f"jumped by {left:.0f} and {right:.0f} in {self.dt:.3f} s, beyond "
                "max_plausible_wheel_speed"
            )
            advice = " (if it wraps, set encoder_modulus)"
        self._warn(f"counts {symptom}: taken for a counter reset{advice}")

    def _filter_zeros(self, stamp: int, left: float, right: float) -> bool:
        """Return whether to ignore a reading of sudden zeros, and track what causes them.

        Later readings show whether to flag a second publisher, or to restart the counts from zero.
        """
        last_left, last_right = self._left_count, self._right_count
        if left or right:
            self._ignores_zeros = False
            if norm(left - last_left, right - last_right) < norm(left, right):
                self._two_publishers = True
            else:
                self._restart_from_zero(self._last_zeros)
            return False
        if not self._ignores_zeros:
            if self._modulus:
                last_left = math.remainder(last_left, self._modulus)
                last_right = math.remainder(last_right, self._modulus)
            dt = min(abs(stamp - self._stamp) * 1e-9, 3.0 * self._interval)
            expected = 1.5 * self._max_count_rate * max(dt, _MIN_INTERVAL) + 0.02 * self._revolution
            if max(abs(last_left), abs(last_right)) <= expected:
                return False
            self._ignores_zeros, self._first_zeros = True, stamp
        self._last_zeros = stamp
        if abs(stamp - self._first_zeros) > _ZEROS_TIMEOUT:
            self._restart_from_zero(stamp)
        return True

    def _restart_from_zero(self, stamp: int) -> None:
        self._warn("the counts start from zero again: taken for a counter reset")
        self._stamp, self._ignores_zeros = stamp, False
        self._left_count = self._right_count = self._left_change = self._right_change = 0.0


def is_outage(dt: float, usual_dt: float) -> bool:
    """Whether an interval means that many readings were lost, and not just a low rate."""
    return dt > _SHORT_GAP and dt > 5.0 * usual_dt


class EncoderMonitor:
    """Detects encoder misconfiguration: a wrong encoder_modulus, or reversed wheels."""

    def __init__(self, parameters: Parameters) -> None:
        self.left = self.right = 0.0  # m; each wheel's signed total
        self.double_path = 0.0  # m; twice the length of the body's path
        self._parameters, self._modulus = parameters, parameters.encoder_modulus
        self._wrap_diagnosis = ""

    def check_wraparound(self, count: float, last_change: float, change: float) -> None:
        """Store a diagnosis if a wheel's change in counts suggests a wrong encoder_modulus."""
        if self._modulus:
            if abs(change) > _ALIASING_LIMIT * self._modulus:
                self._diagnose_aliasing()
        elif change * last_change < 0.0 and abs(change - last_change) > _MIN_MODULUS:
            self._diagnose_jump(count, last_change, change)

    def _diagnose_aliasing(self) -> None:
        self._wrap_diagnosis = (
            f"the counts change by up to half of encoder_modulus ({self._modulus:g}) in one "
            "reading, so they wrap too fast to tell: read them more often"
        )

    def _diagnose_jump(self, count: float, last_change: float, change: float) -> None:
        jump = abs(change - last_change)
        width = 2.0 ** round(math.log2(jump))
        inside = max(abs(count), abs(count + change)) < 1.1 * jump
        binary = abs(jump - width) < 0.05 * width and abs(change) > 1.1 * abs(last_change)
        if inside and (binary or abs(change) > 8.0 * abs(last_change)):
            self._wrap_diagnosis = self._wrap_diagnosis or (
                f"the counts jump back by about {jump:.0f}, so the counter seems to wrap: "
                f"set encoder_modulus to {width if binary else jump:.0f}, or its exact value"
            )

    def diagnosis(self) -> str:
        """Describe a suspected wraparound or reversed wheel, or return an empty string."""
        if self._wrap_diagnosis:
            return self._wrap_diagnosis
        parameters = self._parameters
        distance, turn = body_motion(self.left, self.right, parameters.wheel_separation)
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
