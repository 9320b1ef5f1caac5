"""Says which reading a lock-step command answers, so that it can safely be sent again.

A Twist has no stamp, and a repeat that passed for the next answer would spoil the run. But four of
its fields are always zero for this robot, and a zero has a sign: two of them say that there is a
mark, and two count the control periods. To every other listener the command is unchanged.
"""

import math
from typing import Any

# The frame of encoder ticks for which no gyro sample will come, so that the odometry needn't wait.
WITHOUT_GYRO = "without_gyro"


def mark_for(stamp: int, control_rate: float) -> int:
    """The mark of the reading at this stamp."""
    return round(stamp * 1e-9 * control_rate) % 4


def set_mark(twist: Any, mark: int) -> None:
    """Write it into a Twist message."""
    twist.angular.x, twist.angular.y = -0.0, 0.0
    twist.linear.y, twist.linear.z = (-0.0 if mark & bit else 0.0 for bit in (1, 2))


def mark_in(twist: Any) -> int | None:
    """None for a command from any other controller."""
    fields = (twist.angular.x, twist.angular.y, twist.linear.y, twist.linear.z)
    negative = [math.copysign(1.0, value) < 0.0 for value in fields]
    return (
        negative[2] + 2 * negative[3] if negative[:2] == [True, False] and not any(fields) else None
    )
