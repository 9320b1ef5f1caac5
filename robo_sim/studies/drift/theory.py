"""What slip should do to a mission, worked out instead of simulated. For small heading errors."""

import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import CHI2_95, Z_95, Floats, Pose, integrate_arcs, rotate_into_frame
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.studies.drift.slip_ensemble import WheelSteps

SMALL_ANGLE = math.radians(10)  # the theory holds while the heading's deviation is below this


class Spread(NamedTuple):
    """Where the robot really ends: on average, and the covariance of x, y and yaw about that."""

    mean: Pose
    covariance: Floats
    length: float  # the mean length of the true path


def propagate(steps: WheelSteps, parameters: Parameters) -> Spread:
    """Add up what each step's slip does to the end of the mean path."""
    p, loss = parameters.slip_probability, parameters.slip_loss
    grip = 1.0 - p * loss
    path = integrate_arcs(Pose(*parameters.initial_pose), *steps.motion(grip, grip))
    middle = 0.5 * (path[1:] + path[:-1])
    lever_x, lever_y = path[-1, 0] - middle[:, 0], path[-1, 1] - middle[:, 1]

    covariance = np.zeros((3, 3))
    for ground, turn in ((steps.left, -1.0 / steps.track), (steps.right, 1.0 / steps.track)):
        # A metre more on this wheel: half a metre ahead, and a turn that swings the rest round.
        effect = np.column_stack(
            (
                0.5 * np.cos(middle[:, 2]) - turn * lever_y,
                0.5 * np.sin(middle[:, 2]) + turn * lever_x,
                np.full(len(ground), turn),
            )
        )
        drawn = (
            np.sqrt(parameters.slip_length * np.abs(ground)) if parameters.slip_length else ground
        )
        effect *= (loss * math.sqrt(p * (1.0 - p)) * drawn)[:, None]
        covariance += np.einsum("ki,kj->ij", effect, effect)

    outcomes = ((1.0, 1.0 - p), (1.0 - loss, p))  # a wheel's grip, and its probability
    length = sum(
        left_chance * right_chance * np.abs(steps.motion(left, right)[0]).sum()
        for left, left_chance in outcomes
        for right, right_chance in outcomes
    )
    return Spread(Pose(*path[-1].tolist()), covariance, float(length))


def straight_line(distance: float, speed: float, parameters: Parameters) -> tuple[float, float]:
    """The deviations of heading and of sideways position after a straight, in closed form.

    `distance` and `speed` are what the wheels roll. Speeding up and coasting take short steps,
    which scatter less: each costs the variance of half a `ramp`, unless slip is drawn by length.
    """
    p, loss = parameters.slip_probability, parameters.slip_loss
    track = true_track(parameters)
    step = parameters.slip_length or speed / parameters.physics_rate
    per_metre = step * (loss / track) ** 2 * 2.0 * p * (1.0 - p)
    ramp = 0.0 if parameters.slip_length else speed * parameters.motor_time_constant
    heading = math.sqrt(per_metre * (distance - ramp))
    sideways = (1.0 - p * loss) * distance * math.sqrt(per_metre * (distance / 3.0 - ramp / 2.0))
    return heading, sideways


def sideways_variance(yaw: Floats | float, covariance: Floats) -> Floats:
    """The variance across a heading, from one covariance or from a stack of them."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    xx, xy, yy = covariance[..., 0, 0], covariance[..., 0, 1], covariance[..., 1, 1]
    variance: Floats = sin * sin * xx - 2.0 * sin * cos * xy + cos * cos * yy
    return variance


def count_inside(errors: Floats, yaw: Floats, covariance: Floats) -> Floats:
    """How many errors lie in the 95% bounds of heading, of sideways position, and the ellipse."""
    dx, dy, heading = errors.T
    xx, xy, yy = covariance[..., 0, 0], covariance[..., 0, 1], covariance[..., 1, 1]
    inside = (
        heading**2 <= Z_95**2 * covariance[..., 2, 2],
        rotate_into_frame(yaw, dx, dy)[1] ** 2 <= Z_95**2 * sideways_variance(yaw, covariance),
        yy * dx * dx - 2.0 * xy * dx * dy + xx * dy * dy <= CHI2_95 * (xx * yy - xy * xy),
    )
    return np.array([np.count_nonzero(flags) for flags in inside], dtype=float)
