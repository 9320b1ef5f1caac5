"""Fuses wheel odometry with a gyro, in an extended Kalman filter with six states.

The gyro drives the heading. It also predicts the heading that the wheels should report, and what
they do report is the measurement. A stationary wheel can't slip, so any disagreement at rest is the
gyro's bias and is estimated fast; on the move, slip explains it and the gyro wins.

A disagreement that neither can explain is a conflict: the robot was handled, or its wheels spin.
The filter makes no correction until it is over, and rolls back those made just before it.
"""

import enum
import math

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.kinematics import quantization_variance
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.odometry.wheel_counter import is_outage
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import arc_displacement, body_motion

X, Y, SCALE, YAW, BIAS, WHEEL_YAW = range(6)  # the filter's states

BIAS_DRIFT = 1e-5  # rad/s per sqrt(s): real biases wander, so the estimate never freezes

_GATE_AT_REST, _GATE_MOVING, _AGREEMENT = 6.0, 10.0, 3.0  # standard deviations
_LIKELY_BIAS, _MAX_BIAS = 4.0, 0.4  # times gyro_bias_std; and rad/s, for any gyro
_MIN_STEADY_TIME = 0.9  # s of a constant rate at rest, before it may be taken as the bias
_GYRO_SCALE_STD = 0.03  # applies in a conflict, when the wheels can't confirm the gyro

WINDOW = 0.5  # s over which gyro and wheels are compared
_MIN_TURN = 0.12  # rad in a window; enough for a ratio to mean something
_TURN_TOLERANCE = 0.3  # of a turn; slip and a wrong track explain this much
_MIN_MISMATCH = 0.03  # rad
_SETUP_ERRORS = {
    -1.0: "is upside down",
    180 / math.pi: "is in deg/s",
    -180 / math.pi: "is upside down and in deg/s",
}


class Window:
    """Sums of the motion over about half a second. The gyro's turn includes its bias."""

    def __init__(self) -> None:
        self.seconds = self.rolled = self.wheel_turn = self.gyro_turn = 0.0
        self.corrected = 0.0  # what the filter added to the heading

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


class _Conflict:
    def __init__(self) -> None:
        self.gyro_lead = 0.0  # rad by which the heading is ahead of the wheels' heading
        self.yaw_std = self.position_std = 0.0  # the uncertainty that it has added so far
        self.steady = Window()  # the latest rest with a constant rate


class GyroFusion(DeadReckoning):
    """Estimates the pose and the gyro's bias. Without gyro data it equals DeadReckoning."""

    def __init__(self, parameters: Parameters) -> None:
        self._p = [[0.0] * 6 for _ in range(6)]  # the covariance
        super().__init__(parameters)
        self._parameters, self._noise_density = parameters, parameters.gyro_noise_density
        self._quantization = 2.0 * quantization_variance(parameters) / self._track**2
        self.bias, self._interval = 0.0, math.inf
        self.monitor, self.is_misconfigured = GyroMonitor(parameters.gyro_scale), False
        self._window = Window()
        self._conflict: _Conflict | None = None
        self._rest_time = 0.0  # s at rest that support the bias estimate
        # The bias and its variance after the last window, and after the one before, for a rollback.
        self._checkpoint = (0.0, parameters.gyro_bias_std**2)
        self._earlier_bias, self._earlier_variance = self._checkpoint
        self._residual = 0.0  # the wheels' heading as predicted, minus as measured
        self._reset_state(SCALE, parameters.wheel_scale_std**2)
        self._reset_state(BIAS, parameters.gyro_bias_std**2)
        self._reset_state(WHEEL_YAW, self._quantization)

    def restart(self, pose: Pose) -> None:
        """Continue from `pose`, taken as exact, and keep the bias estimate."""
        self.x, self.y, self.yaw = pose
        self._reset_state(X, 0.0)
        self._reset_state(Y, 0.0)
        self._reset_state(YAW, 0.0)

    def move(self, left: float, right: float) -> float:
        return self.fuse(left, right, 0.0, math.nan)

    def fuse(self, left: float, right: float, dt: float, gyro_rate: float) -> float:
        """Predict, correct and check for faults. Return the turn. A rate of NaN is none."""
        usual_dt, self._interval = self._interval, dt or self._interval
        # After an outage the counts add up what was missed, but the last rate doesn't.
        has_rate = not (math.isnan(gyro_rate) or is_outage(dt, usual_dt))
        with_gyro = has_rate and not self.is_misconfigured
        distance, wheel_turn = body_motion(left, right, self._track)
        turn = (gyro_rate - self.bias) * dt if with_gyro else wheel_turn
        dx, dy = arc_displacement(self.yaw, distance, turn)
        self._predict(dt, dx, dy, wheel_turn, with_gyro)
        self._add_slip(left, -1.0, dx, dy, turn, with_gyro)
        self._add_slip(right, 1.0, dx, dy, turn, with_gyro)
        if with_gyro:
            gate = _GATE_MOVING if left or right else _GATE_AT_REST
            turn += self._compare(turn - wheel_turn, gate, dt)
        self.x, self.y, self.yaw = self.x + dx, self.y + dy, self.yaw + turn
        if has_rate:
            window = self._window
            window.seconds += dt
            window.rolled += abs(left) + abs(right)
            window.wheel_turn += wheel_turn
            window.gyro_turn += gyro_rate * dt
            if window.seconds >= WINDOW - 1e-6:
                self._evaluate_window(window)
        return turn

    def covariance(self) -> tuple[float, float, float, float, float, float]:
        xx, xy, yy = self._p[X][X], self._p[X][Y], self._p[Y][Y]
        return xx, xy, yy, self._p[X][YAW], self._p[Y][YAW], self._p[YAW][YAW]

    def random_covariance(self) -> Floats:
        """Return the 3 x 3 pose covariance that would remain if the wheels' scale were known."""
        p, pose = np.array(self._p), [X, Y, YAW]
        known = np.outer(p[pose, SCALE], p[pose, SCALE]) / (p[SCALE, SCALE] or 1.0)
        return np.asarray(p[np.ix_(pose, pose)] - known)

    def heading_error(self) -> tuple[float, float]:
        per_scale = self._p[YAW][SCALE] / (self._p[SCALE][SCALE] or 1.0)
        return self._p[YAW][YAW] - per_scale * self._p[YAW][SCALE], per_scale

    @property
    def bias_variance(self) -> float:
        return self._p[BIAS][BIAS]

    def _predict(self, dt: float, dx: float, dy: float, wheel_turn: float, with_gyro: bool) -> None:
        """Propagate the covariance through a move, as F P F', and add the gyro's noise."""
        # The wheels' errors go into the heading only if the gyro is not there to keep them out.
        yaw_by_scale = 0.0 if with_gyro else wheel_turn
        self._couple(X, YAW, -dy)
        self._couple(Y, YAW, dx)
        self._couple(X, SCALE, dx - 0.5 * dy * yaw_by_scale)
        self._couple(Y, SCALE, dy + 0.5 * dx * yaw_by_scale)
        if with_gyro:
            self._couple(WHEEL_YAW, SCALE, -wheel_turn)
            self._couple(YAW, BIAS, -dt)
            self._couple(WHEEL_YAW, BIAS, -dt)
            self._add_noise(self._noise_density * self._noise_density * dt, 0.0, 0.0, 1.0, 1.0)
        else:
            self._couple(YAW, SCALE, yaw_by_scale)
        self._p[BIAS][BIAS] += BIAS_DRIFT * BIAS_DRIFT * dt

    def _couple(self, state: int, source: int, gain: float) -> None:
        """Apply one entry of F: the error of `state` grows by `gain` times that of `source`."""
        for other in range(6):
            self._p[state][other] += gain * self._p[source][other]
        for other in range(6):
            self._p[other][state] += gain * self._p[other][source]

    def _add_slip(
        self, rolled: float, side: float, dx: float, dy: float, turn: float, with_gyro: bool
    ) -> None:
        """Add the random error of the left (-1) or the right (1) wheel."""
        x, y = arc_displacement(self.yaw, 0.5, turn)
        variance, yaw = self._wheel_variance * abs(rolled), side / self._track
        if with_gyro:
            self._add_noise(variance, x, y, 0.0, -yaw)
        else:
            self._add_noise(variance, x - 0.5 * dy * yaw, y + 0.5 * dx * yaw, yaw, 0.0)

    def _add_noise(self, variance: float, x: float, y: float, yaw: float, wheel_yaw: float) -> None:
        """Add a source of noise, one unit of which changes these four states by so much."""
        effect = [x, y, 0.0, yaw, 0.0, wheel_yaw]
        for row in range(6):
            for column in range(6 if effect[row] else 0):
                self._p[row][column] += variance * effect[row] * effect[column]

    def _compare(self, gyro_lead: float, gate: float, dt: float) -> float:
        """Take the gyro's turn beyond the wheels' as a measurement. Return the yaw correction."""
        self._residual += gyro_lead
        variance = self._p[WHEEL_YAW][WHEEL_YAW] + self._quantization
        if self._conflict is None and self._residual * self._residual > gate * gate * variance:
            self._begin_conflict()
        if self._conflict is not None:
            self._conflict.gyro_lead += gyro_lead
            return 0.0
        bias, correction = self.bias, self._correct(variance)
        self._window.corrected += correction + (self._earlier_bias - bias) * dt
        return correction

    def _correct(self, residual_variance: float) -> float:
        """Run the measurement update with the wheels' heading. Return the yaw correction."""
        # It corrects neither the position, which must not jump, nor the scale, which a turn can't
        # separate from an error in the track. Their covariances are kept (a Schmidt filter).
        cross = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
        for row in range(6):
            cross[row] = self._p[WHEEL_YAW][row]
        for row in range(6):
            for column in range(YAW if row < YAW else 0, 6):
                self._p[row][column] -= cross[row] / residual_variance * cross[column]
        innovation = -self._residual / residual_variance
        self.bias += cross[BIAS] * innovation
        self._residual += cross[WHEEL_YAW] * innovation
        return cross[YAW] * innovation

    def _reset_state(self, state: int, variance: float) -> None:
        """Give a state this variance, and no correlation with the others."""
        for other in range(6):
            self._p[state][other] = self._p[other][state] = 0.0
        self._p[state][state] = variance

    def _save_bias(self) -> None:
        self._earlier_bias, self._earlier_variance = self._checkpoint
        self._checkpoint = (self.bias, self.bias_variance)

    def _begin_conflict(self) -> _Conflict:
        """Start a conflict, and roll the bias back to its value before the last window."""
        self._conflict, self._window = _Conflict(), Window()
        self.bias = self._earlier_bias
        self._p[BIAS][BIAS] = max(self._earlier_variance, self.bias_variance)
        return self._conflict

    def _bias_is_ambiguous(self, window: Window) -> bool:
        """Whether, before the first standstill, a turn with a wrong track could pass for a bias."""
        bias, variance = self._earlier_bias, self._earlier_variance
        slip = math.sqrt(self._parameters.wheel_variance * window.rolled) / self._track
        mismatch, bias_std = abs(window.mismatch(bias)), math.sqrt(variance) * window.seconds
        beyond_bias = 2.0 * slip + _AGREEMENT * bias_std < mismatch < 0.3 * abs(window.wheel_turn)
        return not self._rest_time and beyond_bias and bias_std > 0.5 * slip

    def _evaluate_window(self, window: Window) -> None:
        """Evaluate a finished window: checkpoint the bias, or begin, continue or end a conflict."""
        self._window, was_misconfigured = Window(), self.is_misconfigured
        self.monitor.update(window, self.bias)
        self.is_misconfigured = self.monitor.is_misconfigured
        conflict, parameters = self._conflict, self._parameters
        ambiguous = self._bias_is_ambiguous(window)
        disagrees = ambiguous or window.has_large_mismatch(self.bias)
        if disagrees and not (conflict or was_misconfigured):
            conflict = self._begin_conflict()  # it grew too slowly for the gate
            self.yaw -= window.corrected
            self._add_pose_variance(self.bias_variance * window.seconds**2, 0.0)
            conflict.gyro_lead = window.mismatch(self.bias)
        if ambiguous:
            return
        if conflict is None:
            self._rest_time += 0.0 if window.rolled or was_misconfigured else window.seconds
            self._save_bias()
            return
        variance = (
            2.0 * self._quantization
            + parameters.wheel_variance * window.rolled / self._track**2
            + parameters.gyro_noise_density**2 * window.seconds
            + self.bias_variance * window.seconds**2
        )
        allowed = _AGREEMENT * math.sqrt(variance) + 0.1 * abs(window.wheel_turn)
        if self.monitor.is_misconfigured:
            self.yaw -= conflict.gyro_lead
            self._add_pose_variance(0.0, (conflict.gyro_lead * window.rolled) ** 2)
        elif abs(window.mismatch(self.bias)) > allowed and not self._try_new_bias(conflict, window):
            if window.has_large_mismatch(self.bias):
                self._inflate_for_conflict(conflict, window)
            return
        self._conflict, self._residual = None, 0.0
        self._reset_state(WHEEL_YAW, self._quantization)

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
        self.yaw += (hidden if abs(self.bias) > likely else 0.0) - steady.mismatch(self.bias)
        self._add_pose_variance(hidden**2 + (0.5 * (self.bias - rate)) ** 2, 0.0)
        self.bias, self._rest_time = rate, steady.seconds
        self._reset_state(BIAS, parameters.gyro_noise_density**2 / steady.seconds)
        self._checkpoint = (rate, self.bias_variance)
        self._save_bias()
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
        self._p[X][X] += position_variance
        self._p[Y][Y] += position_variance
        self._p[YAW][YAW] += yaw_variance
