"""Notices a gyro that is upside down or in the wrong unit, which the filter would just believe."""

_TURN = 1.0  # rad; over this much turning, slip can't hide such a mistake
_PLAUSIBLE = (0.33, 3.0)


class GyroCheck:
    """Compares each radian that the wheels turn with the gyro's account of it."""

    def __init__(self) -> None:
        self.complaint = ""
        self._wheels = self._gyro = 0.0

    def add(self, wheel_turn: float, gyro_turn: float) -> None:
        """Take one interval's turn by both."""
        if wheel_turn * self._wheels < 0.0:  # turns that cancel would leave mostly bias
            self._wheels = self._gyro = 0.0
        self._wheels += wheel_turn
        self._gyro += gyro_turn
        if abs(self._wheels) >= _TURN:
            ratio = self._gyro / self._wheels
            self._wheels = self._gyro = 0.0
            self.complaint = (
                ""
                if _PLAUSIBLE[0] < ratio < _PLAUSIBLE[1]
                else f"the gyro turns {ratio:.3g} times as far as the wheels: its z axis must "
                "point up, and its unit be rad/s"
            )
