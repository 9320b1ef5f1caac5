"""Counts that are possible, but that a wrong setting explains better than real driving does."""

import math

from robo_sim.core.kinematics import body_motion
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
