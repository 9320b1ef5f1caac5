"""UMBmark (Borenstein and Feng, 1996): wheel geometry from squares driven both ways round."""

import math


def umbmark(
    clockwise_x: float, counter_clockwise_x: float, side: float, track: float
) -> tuple[float, float, float]:
    """Factors for the left radius, the right radius and the track. The mean radius is kept.

    The arguments are the mean end errors (truth minus odometry) along the first side. A wrong
    track spoils each corner, with the same x error both ways; unequal wheels bend each side, with
    opposite ones.
    """
    corner_error = (clockwise_x + counter_clockwise_x) / (-4.0 * side)
    bend = (clockwise_x - counter_clockwise_x) / (-4.0 * side)
    track_factor = (0.5 * math.pi) / (0.5 * math.pi - corner_error)
    # Half the track over the radius of the bent side.
    imbalance = track * track_factor * math.sin(0.5 * bend) / side
    return 1.0 - imbalance, 1.0 + imbalance, track_factor
