"""Angles, arcs and two wheels on an axle, for plain floats. Yaw is counter-clockwise."""

import math


def clamp(value: float, lowest: float, highest: float) -> float:
    """Limit a value to a range."""
    return lowest if value < lowest else highest if value > highest else value


def norm(x: float, y: float) -> float:
    """Return a vector's length. Unlike math.hypot, this rounds alike in Python and in C."""
    return math.sqrt(x * x + y * y)


def wrap_angle(angle: float) -> float:
    """Normalize an angle to between -pi and pi."""
    return math.remainder(angle, math.tau)


def arc_displacement(yaw: float, distance: float, turn: float) -> tuple[float, float]:
    """Return the change in x and y from driving `distance` along an arc that turns by `turn`."""
    half = 0.5 * turn
    chord = distance * math.sin(half) / half if half else distance
    return chord * math.cos(yaw + half), chord * math.sin(yaw + half)


def body_motion(left: float, right: float, track: float) -> tuple[float, float]:
    """Convert the wheels' distances or speeds to the body's: along its heading, and its turn."""
    return 0.5 * (left + right), (right - left) / track


def wheel_motion(distance: float, turn: float, track: float) -> tuple[float, float]:
    """Convert the body's distance and turn to the left and the right wheel's distance."""
    offset = turn * 0.5 * track
    return distance - offset, distance + offset
