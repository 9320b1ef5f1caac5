"""Pose and covariance from the wheels and a gyro: a Kalman filter with six states.

The gyro drives the heading. It also predicts the heading that the wheels should report, and what
they do report is the measurement. A standing wheel can't slip, so any disagreement at rest is the
gyro's bias and is learnt fast; on the move, slip explains it and the gyro wins.

A disagreement that neither can explain is a dispute: the robot was handled, or its wheels spin.
Nothing is learnt until it is over, and what was learnt just before it is taken back.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from robo_sim.core.geometry import Floats, Pose, arc
from robo_sim.core.kinematics import WheelGeometry, body_motion, rounding_variance
from robo_sim.core.odometry.wheel_counter import is_outage
from robo_sim.core.parameters import Parameters

# It judges half a second at a time. The gyro is right, since it feels the body itself, unless it
# has never agreed with the wheels and reads like one that is upside down or in degrees.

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


X, Y, SCALE, YAW, BIAS, WHEEL_YAW = range(6)
POSE = [X, Y, YAW]

BIAS_DRIFT = 1e-5  # rad/s per sqrt(s): real biases wander, so never stop learning

_GATE_AT_REST, _GATE_MOVING, _AGREEMENT = 6.0, 10.0, 3.0  # standard deviations
_LIKELY_BIAS, _LARGEST_BIAS = 4.0, 0.4  # times gyro_bias_std; and rad/s, for any gyro
_STEADY_FOR = 0.9  # s of one rate at rest, before it may be taken for the bias
_GYRO_SCALE_STD = 0.03  # it counts in a dispute, when the wheels can't vouch for the gyro

# The measurement corrects neither the position, which must not jump, nor the scale, which a turn
# can't tell from an error in the track. Their block of the covariance stays as it is (Schmidt).
_CORRECTED = np.ones((6, 6))
_CORRECTED[:YAW, :YAW] = 0.0


@dataclass
class _Dispute:
    gyro_lead: float = 0.0  # rad by which the heading has left the wheels' behind
    doubtful_turn: float = 0.0
    doubtful_way: float = 0.0
    steady: Window = field(default_factory=Window)  # the latest time at rest with one rate


class GyroFusion:
    """Like DeadReckoning, which it equals while there is no gyro."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._track = WheelGeometry.of(parameters).track
        self._rounding = 2.0 * rounding_variance(parameters) / self._track**2
        self.bias = 0.0
        self._interval = math.inf
        self.check = GyroCheck(parameters.gyro_scale)
        self._window = Window()
        self._dispute: _Dispute | None = None
        self._rested = 0.0  # s at rest that speak for the bias
        self._learnt = deque([(0.0, parameters.gyro_bias_std**2)], maxlen=2)  # after each window
        self._surplus = 0.0  # the wheels' heading as predicted, minus as counted
        self._covariance: Floats = np.zeros((6, 6))
        self._covariance[SCALE, SCALE] = parameters.wheel_scale_std**2
        self._covariance[BIAS, BIAS] = parameters.gyro_bias_std**2
        self._covariance[WHEEL_YAW, WHEEL_YAW] = self._rounding
        self._transition = np.eye(6)
        self.restart(Pose(*parameters.initial_pose))

    def restart(self, pose: Pose) -> None:
        """Take `pose` as exactly known, and keep what is known of the bias."""
        self.pose = pose
        self._covariance[POSE, :] = self._covariance[:, POSE] = 0.0

    def move(
        self, left: float, right: float, dt: float = 0.0, gyro_rate: float | None = None
    ) -> float:
        """Roll the wheels by these distances while the gyro read this rate. Returns the turn."""
        usual, self._interval = self._interval, dt or self._interval
        if is_outage(dt, usual):
            gyro_rate = None  # the counts add up what was missed, but the last rate doesn't
        x, y, yaw = self.pose
        distance, wheel_turn = body_motion(left, right, self._track)
        with_gyro, turn = False, wheel_turn
        if gyro_rate is not None and not self.check.gyro_is_wrong:
            with_gyro, turn = True, (gyro_rate - self.bias) * dt
        dx, dy = arc(yaw, distance, turn)
        self._predict(left, right, dt, (dx, dy, turn, wheel_turn), with_gyro=with_gyro)
        if with_gyro:
            self._surplus += turn - wheel_turn
            self._look_for_dispute(_GATE_MOVING if left or right else _GATE_AT_REST)
            if self._dispute:
                self._dispute.gyro_lead += turn - wheel_turn
            else:
                bias, correction = self.bias, self._correct()
                self._window.corrected += correction + (self._learnt[0][0] - bias) * dt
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
                self._review(window)
        return turn

    def covariance(self) -> Floats:
        """The first-order 3 x 3 covariance of x, y and yaw."""
        pose = self._covariance[np.ix_(POSE, POSE)]
        symmetric: Floats = 0.5 * (pose + pose.T)
        return symmetric

    def random_covariance(self) -> Floats:
        """The part of `covariance` that would remain if the scale were known."""
        with_scale = self._covariance[POSE, SCALE]
        variance = self._covariance[SCALE, SCALE] or 1.0
        remaining: Floats = self.covariance() - np.outer(with_scale, with_scale) / variance
        return remaining

    def heading_error(self) -> tuple[float, float]:
        """Its random part's variance, and its derivative by the scale error."""
        per_scale = self._covariance[YAW, SCALE] / (self._covariance[SCALE, SCALE] or 1.0)
        return float(self.random_covariance()[2, 2]), float(per_scale)

    @property
    def bias_variance(self) -> float:
        """How unsure the bias still is, in (rad/s)^2."""
        return float(self._covariance[BIAS, BIAS])

    def _predict(
        self, left: float, right: float, dt: float, move: tuple[float, ...], *, with_gyro: bool
    ) -> None:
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
            ahead_x, ahead_y = arc(self.pose.yaw, 0.5 * error, turn)
            slip_turn = side * error / self._track
            yaw = by_wheels * slip_turn
            x, y = ahead_x - 0.5 * dy * yaw, ahead_y + 0.5 * dx * yaw
            rows.append((x, y, 0.0, yaw, 0.0, -by_gyro * slip_turn))
        noise = np.array(rows)
        self._covariance = f.dot(self._covariance).dot(f.T) + noise.T.dot(noise)

    def _correct(self) -> float:
        """Measure the wheels' heading. Returns the correction to the robot's."""
        row = self._covariance[WHEEL_YAW]
        gain = row / (row[WHEEL_YAW] + self._rounding)
        self._covariance = self._covariance - _CORRECTED * (gain[:, None] * row)
        gains: list[float] = gain.tolist()
        innovation = -self._surplus
        self.bias += gains[BIAS] * innovation
        self._surplus += gains[WHEEL_YAW] * innovation
        return gains[YAW] * innovation

    def _look_for_dispute(self, gate: float) -> None:
        variance = self._covariance[WHEEL_YAW, WHEEL_YAW] + self._rounding
        if not self._dispute and self._surplus**2 > gate**2 * variance:
            self._begin_dispute()

    def _begin_dispute(self) -> _Dispute:
        self._dispute, self._window = _Dispute(), Window()
        self.bias, earlier_variance = self._learnt[0]
        self._covariance[BIAS, BIAS] = max(earlier_variance, self.bias_variance)
        return self._dispute

    def _hides_bias(self, window: Window) -> bool:
        """Before the first standstill, a turn with a wrong track would pass for a huge bias."""
        bias, variance = self._learnt[0]
        slip = math.sqrt(self._parameters.wheel_variance * window.rolled) / self._track
        mismatch, doubt = abs(window.mismatch(bias)), math.sqrt(variance) * window.seconds
        beyond_bias = 2.0 * slip + _AGREEMENT * doubt < mismatch < 0.3 * abs(window.wheel_turn)
        return not self._rested and beyond_bias and doubt > 0.5 * slip

    def _review(self, window: Window) -> None:
        was_wrong = self.check.gyro_is_wrong
        self.check.judge(window, self.bias)
        dispute, parameters = self._dispute, self._parameters
        hides_bias = self._hides_bias(window)
        if not (dispute or was_wrong) and (hides_bias or window.is_gross(self.bias)):
            dispute = self._begin_dispute()  # one that came on too gently for the gate
            self._turn_by(-window.corrected)
            self._widen(self.bias_variance * window.seconds**2, 0.0)
            dispute.gyro_lead = window.mismatch(self.bias)
        if hides_bias:
            return
        if dispute is None:
            self._rested += 0.0 if window.rolled or was_wrong else window.seconds
            self._learnt.append((self.bias, self.bias_variance))
            return
        variance = (
            2.0 * self._rounding
            + parameters.wheel_variance * window.rolled / self._track**2
            + parameters.gyro_noise_density**2 * window.seconds
            + self.bias_variance * window.seconds**2
        )
        allowed = _AGREEMENT * math.sqrt(variance) + 0.1 * abs(window.wheel_turn)
        if self.check.gyro_is_wrong:
            self._turn_by(-dispute.gyro_lead)
            self._widen(0.0, (dispute.gyro_lead * window.rolled) ** 2)
        elif abs(window.mismatch(self.bias)) > allowed and not self._new_bias(dispute, window):
            if window.is_gross(self.bias):
                self._doubt(dispute, window)
            return
        self._dispute, self._surplus = None, 0.0
        self._covariance[WHEEL_YAW, :] = self._covariance[:, WHEEL_YAW] = 0.0
        self._covariance[WHEEL_YAW, WHEEL_YAW] = self._rounding

    def _new_bias(self, dispute: _Dispute, window: Window) -> bool:
        """Take a steady rate at rest for the bias, if it makes a likelier one than the old."""
        parameters, steady = self._parameters, dispute.steady
        rate = window.gyro_turn / window.seconds
        scatter = _GATE_AT_REST * parameters.gyro_noise_density / math.sqrt(WINDOW) + 0.002
        if window.rolled or abs(steady.mismatch(rate)) > scatter * steady.seconds:
            steady = dispute.steady = Window()
        if window.rolled:
            return False
        steady.seconds += window.seconds
        steady.gyro_turn += window.gyro_turn
        rate, likely = steady.gyro_turn / steady.seconds, _LIKELY_BIAS * parameters.gyro_bias_std
        if not self._rested:
            believable = abs(rate) < _LARGEST_BIAS and parameters.gyro_bias_std > 0.0
        else:
            outlasts = steady.seconds > min(max(2.0 * self._rested, 10.0), 30.0)
            believable = abs(rate) < abs(self.bias) or (outlasts and abs(rate) < likely)
        if steady.seconds < _STEADY_FOR or not believable:
            return False

        # Since the wheels stood, the gyro's lead was all bias. And the old bias hid some turning.
        hidden = (self.bias - rate) * self._rested
        self._turn_by(-steady.mismatch(self.bias) + (hidden if abs(self.bias) > likely else 0.0))
        self._widen(hidden**2 + (0.5 * (self.bias - rate)) ** 2, 0.0)
        self.bias, self._rested = rate, steady.seconds
        self._covariance[BIAS, :] = self._covariance[:, BIAS] = 0.0
        self._covariance[BIAS, BIAS] = parameters.gyro_noise_density**2 / steady.seconds
        self._learnt.extend([(rate, self.bias_variance)] * 2)
        self.check.complaint = (
            f"at rest the gyro reads {rate:.3g} rad/s, now taken for its bias: the robot was moved "
            "while the bias was learnt, or gyro_bias_std is too low; keep it still at the start"
        )
        return True

    def _doubt(self, dispute: _Dispute, window: Window) -> None:
        """The errors of one dispute all point one way, so their sizes add up, not their squares."""
        turn, way = dispute.doubtful_turn, dispute.doubtful_way
        mismatch = abs(window.mismatch(self.bias))
        dispute.doubtful_turn += _GYRO_SCALE_STD * max(mismatch, abs(window.gyro_turn))
        dispute.doubtful_way += 0.25 * (window.rolled + self._track * mismatch)
        self._widen(dispute.doubtful_turn**2 - turn**2, dispute.doubtful_way**2 - way**2)

    def _widen(self, yaw_variance: float, position_variance: float) -> None:
        self._covariance[POSE, POSE] += (position_variance, position_variance, yaw_variance)

    def _turn_by(self, angle: float) -> None:
        self.pose = self.pose._replace(yaw=self.pose.yaw + angle)
