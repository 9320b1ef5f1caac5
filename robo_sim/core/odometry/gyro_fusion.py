"""Fuses wheel odometry with a gyro, in an extended Kalman filter with six states.

The gyro drives the heading. It also predicts the heading that the wheels should report, and what
they do report is the measurement. A stationary wheel can't slip, so any disagreement at rest is the
gyro's bias and is estimated fast; on the move, slip explains it and the gyro wins.

A disagreement that neither can explain is a conflict: the robot was handled, or its wheels spin.
The filter makes no correction until it is over, and rolls back those made just before it.
"""

import enum
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from robo_sim.core.geometry import Floats, Pose, arc_displacement
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics, quantization_variance
from robo_sim.core.odometry.readings import is_outage
from robo_sim.core.parameters import Parameters

X, Y, SCALE, YAW, BIAS, WHEEL_YAW = range(6)  # the filter's states
POSE = [X, Y, YAW]

BIAS_DRIFT = 1e-5  # rad/s per sqrt(s): real biases wander, so the estimate never freezes

_GATE_AT_REST, _GATE_MOVING, _AGREEMENT = 6.0, 10.0, 3.0  # standard deviations
_LIKELY_BIAS, _MAX_BIAS = 4.0, 0.4  # times gyro_bias_std; and rad/s, for any gyro
_MIN_STEADY_TIME = 0.9  # s of a constant rate at rest, before it may be taken as the bias
_GYRO_SCALE_STD = 0.03  # applies in a conflict, when the wheels can't confirm the gyro

# The measurement corrects neither the position, which must not jump, nor the scale, which a turn
# can't separate from an error in the track. Their block of the covariance is kept (Schmidt filter).
_CORRECTED = np.ones((6, 6))
_CORRECTED[:YAW, :YAW] = 0.0

WINDOW = 0.5  # s over which gyro and wheels are compared
_MIN_TURN = 0.12  # rad in a window; enough for a ratio to mean something
_TURN_TOLERANCE = 0.3  # of a turn; slip and a wrong track explain this much
_MIN_MISMATCH = 0.03  # rad
_SETUP_ERRORS = {
    -1.0: "is upside down",
    180 / math.pi: "is in deg/s",
    -180 / math.pi: "is upside down and in deg/s",
}


@dataclass
class Window:
    """Sums of the motion over about half a second. The gyro's turn includes its bias."""

    seconds: float = 0.0
    rolled: float = 0.0
    wheel_turn: float = 0.0
    gyro_turn: float = 0.0
    corrected: float = 0.0  # what the filter added to the heading

    def mismatch(self, bias: float) -> float:
        """Return how much further the gyro turned than the wheels."""
        return self.gyro_turn - bias * self.seconds - self.wheel_turn

    def has_large_mismatch(self, bias: float) -> bool:
        """Whether the mismatch is more than slip and a wrong track can explain."""
        return abs(self.mismatch(bias)) > _MIN_MISMATCH + _TURN_TOLERANCE * abs(self.wheel_turn)


class GyroFault(enum.Enum):
    MISCONFIGURED = enum.auto()  # upside down, or in deg/s
    TURNED_AT_REST = enum.auto()
    DISAGREES_WITH_WHEELS = enum.auto()
    BIAS_CHANGED = enum.auto()


class GyroMonitor:
    """Compares gyro and wheels window by window, and describes any `fault` in `diagnosis`.

    The gyro is trusted, since it measures the body itself, unless it has never agreed with the
    wheels and reads like one that is upside down or in degrees.
    """

    def __init__(self, gyro_scale: float) -> None:
        self.fault: GyroFault | None = None
        self.diagnosis = ""
        self._scale = gyro_scale
        self._has_agreed = False

    @property
    def is_misconfigured(self) -> bool:
        return self.fault is GyroFault.MISCONFIGURED

    def update(self, window: Window, bias: float) -> None:
        """Update the diagnosis from a finished window. It is empty if all is well."""
        turning = abs(window.wheel_turn) > _MIN_TURN
        ratio = 1.0 + window.mismatch(bias) / window.wheel_turn if turning else math.nan
        if abs(ratio - 1.0) < _TURN_TOLERANCE:
            self._has_agreed, self.fault = True, None
        for factor, setup_error in _SETUP_ERRORS.items():
            if not self._has_agreed and abs(ratio / factor - 1.0) < 0.5 * _TURN_TOLERANCE:
                self.fault = GyroFault.MISCONFIGURED
                self.diagnosis = (
                    f"the gyro turns {ratio:.3g} times as far as the wheels, so it probably "
                    f"{setup_error}: set gyro_scale to {self._scale / factor:.6g}; using the "
                    "wheels alone"
                )
        if self.is_misconfigured:
            return
        if not window.has_large_mismatch(bias):
            self.fault, self.diagnosis = None, ""
        elif not window.rolled:
            self.fault = GyroFault.TURNED_AT_REST
            self.diagnosis = (
                "the gyro turns while the wheels stand: the robot was probably turned by hand or "
                "lifted; following the gyro, so check the pose"
            )
        else:
            self.fault = GyroFault.DISAGREES_WITH_WHEELS
            self.diagnosis = (
                "the wheels and the gyro disagree: the robot is probably lifted, blocked or "
                "slipping; following the gyro, so check the pose"
            )
            if not self._has_agreed:
                self.diagnosis += (
                    " (if it drove freely, check gyro_scale, the gyro's z axis and the wheels' "
                    "signs)"
                )


@dataclass
class _Conflict:
    gyro_lead: float = 0.0  # rad by which the heading is ahead of the wheels' heading
    yaw_std: float = 0.0  # the uncertainty that the conflict has added so far
    position_std: float = 0.0
    steady: Window = field(default_factory=Window)  # the latest rest with a constant rate


class GyroFusion:
    """Estimates the pose and the gyro's bias. Without gyro data it equals DeadReckoning."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._track = WheelGeometry.from_parameters(parameters).track
        self._quantization = 2.0 * quantization_variance(parameters) / self._track**2
        self.bias = 0.0
        self._interval = math.inf
        self.monitor = GyroMonitor(parameters.gyro_scale)
        self._window = Window()
        self._conflict: _Conflict | None = None
        self._rest_time = 0.0  # s at rest that support the bias estimate
        # The bias and its variance after each of the last two windows, for a rollback.
        self._bias_history = deque([(0.0, parameters.gyro_bias_std**2)], maxlen=2)
        self._residual = 0.0  # the wheels' heading as predicted, minus as measured
        self._covariance: Floats = np.zeros((6, 6))
        self._covariance[SCALE, SCALE] = parameters.wheel_scale_std**2
        self._covariance[BIAS, BIAS] = parameters.gyro_bias_std**2
        self._covariance[WHEEL_YAW, WHEEL_YAW] = self._quantization
        self._transition = np.eye(6)
        self.restart(Pose(*parameters.initial_pose))

    def restart(self, pose: Pose) -> None:
        """Continue from `pose`, taken as exact, and keep the bias estimate."""
        self.pose = pose
        self._covariance[POSE, :] = self._covariance[:, POSE] = 0.0

    def move(
        self, left: float, right: float, dt: float = 0.0, gyro_rate: float | None = None
    ) -> float:
        """Predict, correct and check for faults, by wheel distances and gyro. Return the turn."""
        usual_dt, self._interval = self._interval, dt or self._interval
        if is_outage(dt, usual_dt):
            gyro_rate = None  # the counts add up what was missed, but the last rate doesn't
        x, y, yaw = self.pose
        distance, wheel_turn = forward_kinematics(left, right, self._track)
        with_gyro, turn = False, wheel_turn
        if gyro_rate is not None and not self.monitor.is_misconfigured:
            with_gyro, turn = True, (gyro_rate - self.bias) * dt
        dx, dy = arc_displacement(yaw, distance, turn)
        self._predict(left, right, dt, (dx, dy, turn, wheel_turn), with_gyro=with_gyro)
        if with_gyro:
            self._residual += turn - wheel_turn
            gate = _GATE_MOVING if left or right else _GATE_AT_REST
            variance = self._covariance.item(WHEEL_YAW, WHEEL_YAW) + self._quantization
            if not self._conflict and self._residual**2 > gate**2 * variance:
                self._begin_conflict()
            if self._conflict:
                self._conflict.gyro_lead += turn - wheel_turn
            else:
                bias, correction = self.bias, self._correct(variance)
                self._window.corrected += correction + (self._bias_history[0][0] - bias) * dt
                turn += correction
        self.pose = Pose(x + dx, y + dy, yaw + turn)
        if gyro_rate is not None:
            window = self._window
            window.seconds += dt
            window.rolled += abs(left) + abs(right)
            window.wheel_turn += wheel_turn
            window.gyro_turn += gyro_rate * dt
            if window.seconds >= WINDOW - 1e-6:
                self._window = Window()
                self._evaluate_window(window)
        return turn

    def covariance(self) -> Floats:
        """Return the 3 x 3 covariance of x, y and yaw."""
        pose: Floats = self._covariance[np.ix_(POSE, POSE)]
        return 0.5 * (pose + pose.T)

    def random_covariance(self) -> Floats:
        """Return the pose covariance that would remain if the wheels' scale were known."""
        with_scale = self._covariance[POSE, SCALE]
        variance = self._covariance[SCALE, SCALE] or 1.0
        return np.asarray(self.covariance() - np.outer(with_scale, with_scale) / variance)

    def heading_error(self) -> tuple[float, float]:
        """Return the heading's random variance, and its derivative by the scale error."""
        per_scale = self._covariance[YAW, SCALE] / (self._covariance[SCALE, SCALE] or 1.0)
        return float(self.random_covariance()[2, 2]), float(per_scale)

    @property
    def bias_variance(self) -> float:
        return float(self._covariance[BIAS, BIAS])

    def _predict(
        self, left: float, right: float, dt: float, move: tuple[float, ...], *, with_gyro: bool
    ) -> None:
        """Propagate the covariance through a `move` of dx, dy, turn and the wheels' turn."""
        dx, dy, turn, wheel_turn = move
        # The wheels' errors go into the heading only if the gyro is not there to keep them out.
        by_gyro, by_wheels = (1.0, 0.0) if with_gyro else (0.0, 1.0)
        yaw_by_scale, yaw_by_bias = by_wheels * wheel_turn, -by_gyro * dt

        f = self._transition
        f[X, YAW], f[Y, YAW] = -dy, dx
        f[X, SCALE], f[Y, SCALE] = dx - 0.5 * dy * yaw_by_scale, dy + 0.5 * dx * yaw_by_scale
        f[YAW, SCALE], f[WHEEL_YAW, SCALE] = yaw_by_scale, -by_gyro * wheel_turn
        f[YAW, BIAS] = f[WHEEL_YAW, BIAS] = yaw_by_bias

        # One row for each source of noise: what one standard deviation of it does to the states.
        gyro = by_gyro * self._parameters.gyro_noise_density * dt**0.5
        rows = [(0.0, 0.0, 0.0, gyro, 0.0, gyro), (0.0, 0.0, 0.0, 0.0, BIAS_DRIFT * dt**0.5, 0.0)]
        for rolled, side in ((left, -1.0), (right, 1.0)):
            error = (self._parameters.wheel_variance * abs(rolled)) ** 0.5
            ahead_x, ahead_y = arc_displacement(self.pose.yaw, 0.5 * error, turn)
            slip_turn = side * error / self._track
            yaw = by_wheels * slip_turn
            x, y = ahead_x - 0.5 * dy * yaw, ahead_y + 0.5 * dx * yaw
            rows.append((x, y, 0.0, yaw, 0.0, -by_gyro * slip_turn))
        noise = np.array(rows)
        self._covariance = f.dot(self._covariance).dot(f.T) + noise.T.dot(noise)

    def _correct(self, residual_variance: float) -> float:
        """Run the measurement update with the wheels' heading. Return the yaw correction."""
        row = self._covariance[WHEEL_YAW]
        gain = row / residual_variance
        self._covariance -= _CORRECTED * gain[:, None].dot(row[None])  # faster than np.outer
        gains: list[float] = gain.tolist()
        innovation = -self._residual
        self.bias += gains[BIAS] * innovation
        self._residual += gains[WHEEL_YAW] * innovation
        return gains[YAW] * innovation

    def _begin_conflict(self) -> _Conflict:
        """Start a conflict, and roll the bias back to its value before the last window."""
        self._conflict, self._window = _Conflict(), Window()
        self.bias, earlier_variance = self._bias_history[0]
        self._covariance[BIAS, BIAS] = max(earlier_variance, self.bias_variance)
        return self._conflict

    def _bias_is_ambiguous(self, window: Window) -> bool:
        """Whether, before the first standstill, a turn with a wrong track could pass for a bias."""
        bias, variance = self._bias_history[0]
        slip = math.sqrt(self._parameters.wheel_variance * window.rolled) / self._track
        mismatch, bias_std = abs(window.mismatch(bias)), math.sqrt(variance) * window.seconds
        beyond_bias = 2.0 * slip + _AGREEMENT * bias_std < mismatch < 0.3 * abs(window.wheel_turn)
        return not self._rest_time and beyond_bias and bias_std > 0.5 * slip

    def _evaluate_window(self, window: Window) -> None:
        """Evaluate a finished window: checkpoint the bias, or begin, continue or end a conflict."""
        was_misconfigured = self.monitor.is_misconfigured
        self.monitor.update(window, self.bias)
        conflict, parameters = self._conflict, self._parameters
        ambiguous = self._bias_is_ambiguous(window)
        disagrees = ambiguous or window.has_large_mismatch(self.bias)
        if disagrees and not (conflict or was_misconfigured):
            conflict = self._begin_conflict()  # it grew too slowly for the gate
            self._add_yaw(-window.corrected)
            self._add_pose_variance(self.bias_variance * window.seconds**2, 0.0)
            conflict.gyro_lead = window.mismatch(self.bias)
        if ambiguous:
            return
        if conflict is None:
            self._rest_time += 0.0 if window.rolled or was_misconfigured else window.seconds
            self._bias_history.append((self.bias, self.bias_variance))
            return
        variance = (
            2.0 * self._quantization
            + parameters.wheel_variance * window.rolled / self._track**2
            + parameters.gyro_noise_density**2 * window.seconds
            + self.bias_variance * window.seconds**2
        )
        allowed = _AGREEMENT * math.sqrt(variance) + 0.1 * abs(window.wheel_turn)
        if self.monitor.is_misconfigured:
            self._add_yaw(-conflict.gyro_lead)
            self._add_pose_variance(0.0, (conflict.gyro_lead * window.rolled) ** 2)
        elif abs(window.mismatch(self.bias)) > allowed and not self._try_new_bias(conflict, window):
            if window.has_large_mismatch(self.bias):
                self._inflate_for_conflict(conflict, window)
            return
        self._conflict, self._residual = None, 0.0
        self._covariance[WHEEL_YAW, :] = self._covariance[:, WHEEL_YAW] = 0.0
        self._covariance[WHEEL_YAW, WHEEL_YAW] = self._quantization

    def _try_new_bias(self, conflict: _Conflict, window: Window) -> bool:
        """Adopt a steady rate at rest as the bias, and fix the yaw, if plausible. Say if so."""
        parameters, steady = self._parameters, conflict.steady
        rate = window.gyro_turn / window.seconds
        rate_tolerance = _GATE_AT_REST * parameters.gyro_noise_density / math.sqrt(WINDOW) + 0.002
        if window.rolled or abs(steady.mismatch(rate)) > rate_tolerance * steady.seconds:
            steady = conflict.steady = Window()
        if window.rolled:
            return False
        steady.seconds += window.seconds
        steady.gyro_turn += window.gyro_turn
        rate, likely = steady.gyro_turn / steady.seconds, _LIKELY_BIAS * parameters.gyro_bias_std
        if not self._rest_time:
            plausible = abs(rate) < _MAX_BIAS and parameters.gyro_bias_std > 0.0
        else:
            outlasts = steady.seconds > min(max(2.0 * self._rest_time, 10.0), 30.0)
            plausible = abs(rate) < abs(self.bias) or (outlasts and abs(rate) < likely)
        if steady.seconds < _MIN_STEADY_TIME or not plausible:
            return False

        # At rest, the gyro's lead was all bias. The old bias also hid some turning.
        hidden = (self.bias - rate) * self._rest_time
        self._add_yaw(-steady.mismatch(self.bias) + (hidden if abs(self.bias) > likely else 0.0))
        self._add_pose_variance(hidden**2 + (0.5 * (self.bias - rate)) ** 2, 0.0)
        self.bias, self._rest_time = rate, steady.seconds
        self._covariance[BIAS, :] = self._covariance[:, BIAS] = 0.0
        self._covariance[BIAS, BIAS] = parameters.gyro_noise_density**2 / steady.seconds
        self._bias_history.extend([(rate, self.bias_variance)] * 2)
        self.monitor.fault = GyroFault.BIAS_CHANGED
        self.monitor.diagnosis = (
            f"at rest the gyro reads {rate:.3g} rad/s, now taken for its bias: the robot was moved "
            "while the bias was learnt, or gyro_bias_std is too low; keep it still at the start"
        )
        return True

    def _inflate_for_conflict(self, conflict: _Conflict, window: Window) -> None:
        """Grow the pose covariance by one window's errors, which are fully correlated."""
        old_yaw_std, old_position_std = conflict.yaw_std, conflict.position_std
        mismatch = abs(window.mismatch(self.bias))
        conflict.yaw_std += _GYRO_SCALE_STD * max(mismatch, abs(window.gyro_turn))
        conflict.position_std += 0.25 * (window.rolled + self._track * mismatch)
        added = conflict.yaw_std**2 - old_yaw_std**2, conflict.position_std**2 - old_position_std**2
        self._add_pose_variance(*added)

    def _add_pose_variance(self, yaw_variance: float, position_variance: float) -> None:
        self._covariance[POSE, POSE] += (position_variance, position_variance, yaw_variance)

    def _add_yaw(self, angle: float) -> None:
        self.pose = self.pose._replace(yaw=self.pose.yaw + angle)
