"""Turns raw encoder counts into distances rolled, whatever the counters get up to."""

import math

from robo_sim.core.errors import Warn
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.parameters import Parameters

Pair = tuple[float, ...]

_NARROWEST = 100.0  # counts; below this, a leap is only a jolt
_NEARLY_HALF = 0.4  # of the modulus; at half, forwards and backwards look alike
_SPINNING = 1.1 * math.tau  # rad
_BACKING = 1.5  # m


class CounterCheck:
    """`left` and `right` are each wheel's metres so far; `ahead` is twice the body's path."""

    def __init__(self, parameters: Parameters) -> None:
        self.left = self.right = self.ahead = 0.0
        self._parameters = parameters
        self._wraps = ""

    def look_for_wraps(
        self, dt: float, usual_dt: float, counts: Pair, before: Pair, changes: Pair
    ) -> None:
        """Judge each wheel's change from `counts`, beside the change before it."""
        modulus = self._parameters.encoder_modulus
        if not 0.0 < dt < 2.5 * usual_dt < math.inf:
            return
        for count, earlier, change in zip(counts, before, changes, strict=True):
            leap = abs(change - earlier)
            if modulus and abs(change) > _NEARLY_HALF * modulus:
                self._wraps = (
                    f"the counts change by up to half of encoder_modulus ({modulus:g}) in one "
                    "reading, so they wrap too fast to tell: read them more often"
                )
            elif not modulus and change * earlier < 0.0 and leap > _NARROWEST:
                width = 2.0 ** round(math.log2(leap))
                inside = max(abs(count), abs(count + change)) < 1.1 * leap
                binary = abs(leap - width) < 0.05 * width and abs(change) > 1.1 * abs(earlier)
                if inside and (binary or abs(change) > 8.0 * abs(earlier)):
                    self._wraps = self._wraps or (
                        f"the counts leap back by about {leap:.0f}, so the counter seems to wrap: "
                        f"set encoder_modulus to {width if binary else leap:.0f}, or its exact "
                        f"value"
                    )

    def doubt(self) -> str:
        """The likeliest mistake, if there seems to be one."""
        if self._wraps:
            return self._wraps
        parameters = self._parameters
        distance, turn = body_motion(self.left, self.right, parameters.wheel_separation)
        if abs(turn) > _SPINNING and abs(self.right - self.left) > 3.0 * self.ahead:
            side = "left" if turn > 0.0 else "right"
            name = f"{side}_wheel_radius_multiplier"
            return (
                f"the robot does little but spin; if it drove forward, the {side} wheel is "
                f"reversed: set {name} to {-getattr(parameters, name):g}"
            )
        if distance < -_BACKING and -distance > 0.45 * self.ahead:
            return (
                "the robot only drives backwards; if it drove forward, both wheels are reversed: "
                "change the sign of left_wheel_radius_multiplier and right_wheel_radius_multiplier"
            )
        return ""


_SHORTEST_INTERVAL = 0.02  # s; readings that arrive in a burst are not a counter reset
_LASTING_ZEROS = 1.5e9  # ns; with nothing else for this long, zeros are the real counts
_QUICK = 0.3  # s; too short for a wheel's whole first turn, and for an outage


def is_outage(dt: float, usual_dt: float) -> bool:
    """Whether many readings were lost, rather than just coming at a low rate."""
    return dt > _QUICK and dt > 5.0 * usual_dt


class WheelCounter:
    """Differences of cumulative counts. The first reading is only a baseline."""

    def __init__(self, parameters: Parameters, warn: Warn) -> None:
        geometry = WheelGeometry.of(parameters)
        self._left_tick = math.tau * geometry.left_radius / parameters.ticks_per_revolution
        self._right_tick = math.tau * geometry.right_radius / parameters.ticks_per_revolution
        self._modulus = parameters.encoder_modulus
        self._max_speed = parameters.max_plausible_wheel_speed
        self._turn = parameters.ticks_per_revolution
        self._most_of_a_turn = max(0.75 * self._turn, 2.0)
        self._interval = math.inf
        self._warn = warn
        self._last: tuple[int, float, float] | None = None
        self._zeros: tuple[int, int] | None = None  # stamps: since when and until when
        self._two_publishers = False
        self._changes = (0.0, 0.0)  # the last accepted ones, in counts
        self._fastest = 0.0  # counts a second
        self._check = CounterCheck(parameters)

    def doubt(self) -> str:
        """What the counts so far suggest is wrong with the encoders' settings, if anything."""
        if self._two_publishers:
            return (
                "counts of zero come in between the real ones, and are left out: stop the second "
                "publisher (joint_state_publisher?), or give it another topic"
            )
        return self._check.doubt()

    def update(self, stamp: int, left: float, right: float) -> tuple[float, float, float] | None:
        """Seconds, left metres and right metres since the last reading; None if unknown."""
        if not math.isfinite(left + right):
            self._warn(f"dropped a reading that is not finite (counts {left} and {right})")
            return None
        if (self._zeros or not (left or right)) and self._sets_zeros_aside(stamp, left, right):
            return None
        last, self._last = self._last, (stamp, left, right)
        if last is None:
            return None
        dt = (stamp - last[0]) * 1e-9
        if -_QUICK < dt < 0.0:  # the stamp before was late; the wheels have rolled all the same
            dt, self._last = 0.0, (last[0], left, right)
        elif dt < 0.0:
            self._warn(f"time went back by {-dt:.3f} s; counting on from this reading")
            return None

        left_change, right_change = left - last[1], right - last[2]
        if self._modulus and math.isfinite(left_change + right_change):
            left_change = math.remainder(left_change, self._modulus)
            right_change = math.remainder(right_change, self._modulus)
        left_metres, right_metres = left_change * self._left_tick, right_change * self._right_tick
        usual, self._interval = self._interval, dt or self._interval
        left_size, right_size = abs(left_change), abs(right_change)
        jump = left_size if left_size > right_size else right_size  # max() is slow for each reading
        reach = self._max_speed * (dt if dt > _SHORTEST_INTERVAL else _SHORTEST_INTERVAL)

        if jump > self._most_of_a_turn and dt < _QUICK and self._in_a_turn(left, right, *last[1:]):
            # An angle that wraps at each turn can slip under the limit on speed.
            what = "jumped by about one turn"
            advice = f" (if they wrap, set encoder_modulus to {self._turn:.10g})"
        elif dt > _QUICK and is_outage(dt, usual) and max(abs(left), abs(right)) < 0.02 * jump:
            # Any distance is plausible in a long outage, but hardly the way back to exactly zero.
            what, advice = f"start from zero after {dt:.1f} s", ""
        elif not (-reach <= left_metres <= reach and -reach <= right_metres <= reach):
            what = (
                f"jumped by {left_change:.0f} and {right_change:.0f} in {dt:.3f} s, beyond "
                "max_plausible_wheel_speed"
            )
            advice = " (if it wraps, set encoder_modulus)"
        else:
            if dt and jump > self._fastest * dt:
                self._fastest = jump / dt
            # Only a wheel that turns back, or a narrow counter, needs a closer look.
            check, before, self._changes = self._check, self._changes, (left_change, right_change)
            if left_change * before[0] < 0.0 or right_change * before[1] < 0.0 or self._modulus:
                check.look_for_wraps(dt, usual, last[1:], before, self._changes)
            check.ahead += abs(left_metres + right_metres)
            check.left += left_metres
            check.right += right_metres
            return dt, left_metres, right_metres
        self._warn(f"counts {what}: taken for a counter reset{advice}")
        return None

    def _sets_zeros_aside(self, stamp: int, left: float, right: float) -> bool:
        """Sudden zeros are a counter reset or another publisher's. Only what follows can tell."""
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
        expected = 1.5 * self._fastest * max(dt, _SHORTEST_INTERVAL) + 0.02 * self._turn
        if max(map(abs, old)) <= expected and not self._zeros:
            return False
        self._zeros = (self._zeros[0] if self._zeros else stamp, stamp)
        if abs(stamp - self._zeros[0]) > _LASTING_ZEROS:
            self._restart_from_zero(stamp)
        return True

    def _restart_from_zero(self, stamp: int) -> None:
        self._warn("the counts start from zero again: taken for a counter reset")
        self._last, self._zeros, self._changes = (stamp, 0.0, 0.0), None, (0.0, 0.0)

    def _in_a_turn(self, *counts: float) -> bool:
        return max(map(abs, counts)) <= 1.001 * self._turn
