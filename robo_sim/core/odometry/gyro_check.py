"""When wheels and gyro disagree: which is right, and what probably happened.

It judges half a second at a time. The gyro is right, since it feels the body itself, unless it has
never agreed with the wheels and reads like one that is upside down or in degrees.
"""

import math
from dataclasses import dataclass

WINDOW = 0.5  # s
_CLEAR_TURN = 0.12  # rad in a window; enough for a ratio to mean something
_ROUGHLY = 0.3  # of a turn; slip and a wrong track explain this much
_NOTICEABLE = 0.03  # rad
_MISTAKES = {
    -1.0: "is upside down",
    180 / math.pi: "is in deg/s",
    -180 / math.pi: "is upside down and in deg/s",
}


@dataclass
class Window:
    """What happened in about half a second. The gyro's turn is as read, with its bias."""

    seconds: float = 0.0
    rolled: float = 0.0
    wheel_turn: float = 0.0
    gyro_turn: float = 0.0
    corrected: float = 0.0  # what the filter added to the heading

    def mismatch(self, bias: float) -> float:
        """How much further the gyro turned than the wheels."""
        return self.gyro_turn - bias * self.seconds - self.wheel_turn

    def is_gross(self, bias: float) -> bool:
        """Whether the mismatch is worth telling anyone about."""
        return abs(self.mismatch(bias)) > _NOTICEABLE + _ROUGHLY * abs(self.wheel_turn)


class GyroCheck:
    """`complaint` is about the latest window, and empty while all is well."""

    def __init__(self, gyro_scale: float) -> None:
        self.complaint = ""
        self.gyro_is_wrong = False
        self._scale = gyro_scale
        self._has_agreed = False

    def judge(self, window: Window, bias: float) -> None:
        """Take a finished window."""
        turning = abs(window.wheel_turn) > _CLEAR_TURN
        ratio = 1.0 + window.mismatch(bias) / window.wheel_turn if turning else math.nan
        if abs(ratio - 1.0) < _ROUGHLY:
            self._has_agreed, self.gyro_is_wrong = True, False
        for factor, mistake in _MISTAKES.items():
            if not self._has_agreed and abs(ratio / factor - 1.0) < 0.5 * _ROUGHLY:
                self.gyro_is_wrong = True
                self.complaint = (
                    f"the gyro turns {ratio:.3g} times as far as the wheels, so it probably "
                    f"{mistake}: set gyro_scale to {self._scale / factor:.6g}; using the wheels "
                    f"alone"
                )
        if not self.gyro_is_wrong:
            self.complaint = self._cause(window) if window.is_gross(bias) else ""

    def _cause(self, window: Window) -> str:
        if not window.rolled:
            return (
                "the gyro turns while the wheels stand: the robot was probably turned by hand or "
                "lifted; following the gyro, so check the pose"
            )
        cause = (
            "the wheels and the gyro disagree: the robot is probably lifted, blocked or slipping; "
            "following the gyro, so check the pose"
        )
        if not self._has_agreed:
            cause += (
                " (if it drove freely, check gyro_scale, the gyro's z axis and the wheels' signs)"
            )
        return cause
