"""Many slipping runs at once, at the cost of their slips rather than their steps.

Without a gyro nothing on board sees slip, so the wheels turn alike in every run. After a slip the
robot therefore follows the rest of the no-slip path, only turned and shifted a little. That rigid
motion, z -> rotation * z + shift in the complex plane, depends only on the step and the wheel. It
is tabulated once, and a run's end pose is the chain of its slips' motions. Nothing is approximated.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, Pose, integrate_arcs
from robo_sim.core.kinematics import forward_kinematics
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.physics.random_streams import SPLITMIX
from robo_sim.physics.slip import MIN_PROBABILITY

BATCH = 8192  # values worked on at once: they then stay in the processor's cache

Uint64s = NDArray[np.uint64]
_INCREMENT, *_FACTORS = map(np.uint64, SPLITMIX)
_LOW_BITS = np.uint64(50)

# Under these, nothing on board sees slip and the ground is the same everywhere.
_ENSEMBLE_SAFE = frozenset(
    """wheel_radius wheel_separation ticks_per_revolution encoder_modulus left_wheel_joint
    right_wheel_joint initial_pose frame_prefix enable_stamped_cmd_vel use_sim_time lockstep
    physics_rate publish_rate max_wheel_speed motor_time_constant slip_probability slip_loss seed
    cmd_vel_timeout encoder_latency command_latency map_to_odom real_time_factor publish_clock
    left_wheel_scale right_wheel_scale separation_scale gyro_noise_density gyro_bias_std
    left_wheel_radius_multiplier right_wheel_radius_multiplier wheel_separation_multiplier
    enable_odom_tf wheel_variance wheel_scale_std max_plausible_wheel_speed control_rate route
    route_columns waypoints laps kp ki kd max_linear_speed max_angular_speed
    max_linear_acceleration max_angular_acceleration lookahead_time goal_tolerance yaw_tolerance
    stuck_timeout odom_timeout timing_log exit_when_done gyro_scale base_frame_id odom_frame_id
    imu_frame_id scan_frame_id publish_description left_wheel_names right_wheel_names robot_radius
    footprint motor_deadband slip_length max_traction publish_map teleport_on_initialpose scan_rate
    scan_beams scan_angle_min scan_field_of_view scan_range_min scan_range_max scan_noise_std
    scan_pose scan_height max_odometry_error lockstep_timeout autostart namespaced_tf
    maze_cell web_view web_port motor_gain motor_turn_gain max_wheel_acceleration scan_dropout
    scan_no_return scan_beams_spread scan_sweep_time gazebo_services imu_orientation
    left_motor_gain right_motor_gain cmd_vel_max_velocity cmd_vel_max_acceleration""".split()
)


def only_slip_varies(parameters: Parameters) -> bool:
    """Whether ensembles are exact here. Any parameter not listed must be at its default."""
    return all(
        getattr(parameters, name) == RULES[name].default for name in RULES.keys() - _ENSEMBLE_SAFE
    )


class WheelSteps(NamedTuple):
    """The ground that each wheel would cover in each step without slip, and the true track."""

    left: Floats
    right: Floats
    track: float

    def motion(self, left_grip: float = 1.0, right_grip: float = 1.0) -> tuple[Floats, Floats]:
        """Return each step's distance and turn, if the wheels cover these fractions."""
        return forward_kinematics(left_grip * self.left, right_grip * self.right, self.track)


class SlipEnsemble:
    """Computes a mission's true end for any seed, given how its wheels turned."""

    def __init__(self, steps: WheelSteps, parameters: Parameters, *, with_length: bool) -> None:
        self._probability = parameters.slip_probability
        self._trials = 2 * len(steps.left)
        self._origin = complex(*parameters.initial_pose[:2])
        distances, turns = steps.motion()
        path = integrate_arcs(Pose(yaw=parameters.initial_pose[2]), distances, turns)
        points = path[:, 0] + 1j * path[:, 1]
        self._end, self._end_yaw = points[-1], path[-1, 2]
        self._length = float(np.abs(distances).sum())

        def effect(left_grip: float, right_grip: float) -> tuple[Complexes, Complexes, Floats]:
            """Return the rotation, shift and change in length from a slip in each step."""
            distance, turn = steps.motion(left_grip, right_grip)
            chord = distance * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (path[:-1, 2] + turn / 2))
            rotation = np.exp(1j * (turn - turns))
            shift = points[:-1] + chord - rotation * points[1:]
            return rotation, shift, np.abs(distance) - np.abs(distances)

        grip = 1.0 - parameters.slip_loss
        left, right, both = effect(grip, 1.0), effect(1.0, grip), effect(grip, grip)
        right_after_left = (both[0] / left[0], (both[1] - left[1]) / left[0], both[2] - left[2])
        # Entry 2 * trial, plus 1 if the trial before slipped too. One last entry does nothing.
        kinds = (left, left, right, right_after_left)
        self._rotations, self._shifts, lengths = (
            np.append(np.column_stack([kind[part] for kind in kinds]), nothing)
            for part, nothing in enumerate((1.0, 0.0, 0.0))
        )
        self._lengths = lengths if with_length else None

    def ends(self, first_seed: int, runs: int) -> Floats:
        """Return rows of x, y, yaw (up to whole turns) and, if asked for, path length."""
        # NumPy rounds a product differently in an array of one, and a run must not depend on that.
        count = max(runs, 2)
        keys = _hash((np.arange(count, dtype=np.uint64) + np.uint64(first_seed + 1)) * _INCREMENT)
        rotation, shift = np.ones(count, dtype=complex), np.zeros(count, dtype=complex)
        length = np.full(count, self._length)
        last_trial = np.full(count, -1)
        numbers = np.arange(min(BATCH // count, 64) or 1, dtype=np.uint64)[:, None]

        while self._probability > MIN_PROBABILITY and last_trial.min() < self._trials:
            clean = _slip_gaps(keys, numbers, self._probability)
            numbers += np.uint64(len(numbers))
            for gaps in clean:
                last_trial += gaps
                last_trial += 1
                entries = last_trial + last_trial
                entries += gaps == 0
                moved = self._shifts.take(entries, mode="clip")
                moved *= rotation
                shift += moved
                rotation *= self._rotations.take(entries, mode="clip")
                if self._lengths is not None:
                    length += self._lengths.take(entries, mode="clip")

        end = self._origin + rotation * self._end + shift
        yaw = self._end_yaw + np.angle(rotation)
        return np.column_stack((end.real, end.imag, yaw, length))[:runs]


def _hash(words: Uint64s) -> Uint64s:
    """Hash each word in place, as a UniformStream does."""
    for shift, factor in zip((30, 27), _FACTORS, strict=True):
        words ^= words >> np.uint64(shift)
        words *= factor
    return words


def _slip_gaps(keys: Uint64s, slip_numbers: Uint64s, probability: float) -> NDArray[np.int64]:
    """Return the number of trials without a slip before each of these slips. Arrays broadcast."""
    bits = _hash(keys + slip_numbers * _INCREMENT)
    # A logarithm is slow, and the high bits nearly always settle the answer.
    gaps = _gap_table(probability).take((bits >> _LOW_BITS).view(np.int64))
    unsettled = np.flatnonzero(gaps < 0)
    gaps.put(unsettled, _geometric(bits.take(unsettled), probability))
    return gaps


def _geometric(bits: Uint64s, probability: float) -> NDArray[np.int64]:
    """Convert random bits to samples of a geometric distribution."""
    uniform = 1.0 - (bits >> np.uint64(11)) * 2.0**-53
    per_trial = math.log1p(-probability) if probability < 1.0 else -math.inf
    return (np.log(uniform) / per_trial).astype(np.int64)


@functools.lru_cache(maxsize=4)
def _gap_table(probability: float) -> NDArray[np.int64]:
    """Return a table of the gap for each value of the high bits; -1 where the low ones matter."""
    lowest = np.arange(2 ** (64 - int(_LOW_BITS)), dtype=np.uint64) << _LOW_BITS
    gaps = _geometric(lowest, probability)
    return np.where(gaps == np.append(gaps[1:], -1), gaps, -1)
