"""Ctrl-C and SIGTERM as a request to stop. This must load before ROS does."""

import signal
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Notes Ctrl-C and SIGTERM. rclpy's own handler would close the context before a last zero
    command could be sent."""

    def __init__(self) -> None:
        self.made = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, _number: int, _frame: FrameType | None) -> None:
        self.made = True
