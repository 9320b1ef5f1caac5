"""Fits the motors' delay, lag, gain and limits, and the command timeout, to the wheels' speeds.

All are fitted at once. Then each in turn is put back as it was, and the others are fitted anew;
it stays back unless the parts that are held out follow the real wheels clearly worse.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from robo_sim.core.geometry import Floats, clamp
from robo_sim.core.kinematics import wheel_motion
from robo_sim.core.parameters import Parameters, changed
from robo_sim.studies.twin.drive import WINDOW, Drive
from robo_sim.studies.twin.motor_model import LONGEST_DELAY, MotorModel
from robo_sim.studies.twin.parts import Sample, Split
from robo_sim.studies.twin.sources import Finding, rounded

Values = dict[str, Any]


class _Range(NamedTuple):
    low: float
    high: float
    step: float  # for the Jacobian; large enough to reach across a physics step


ACCELERATION, SPEED, TIMEOUT = "max_wheel_acceleration", "max_wheel_speed", "cmd_vel_timeout"
GAIN, TURN_GAIN, LEFT_GAIN = "motor_gain", "motor_turn_gain", "left_motor_gain"
LAG, DELAY = "motor_time_constant", "command_latency"
# In the order in which they are put back: what few robots need goes first.
MOTOR_VALUES = {
    ACCELERATION: _Range(0.02, 100.0, 0.005),
    SPEED: _Range(0.01, 50.0, 0.001),
    TIMEOUT: _Range(0.05, 600.0, 0.02),
    LEFT_GAIN: _Range(0.75, 1.33, 0.001),  # no wider, or it would explain away a reversed wheel
    TURN_GAIN: _Range(0.1, 9.9, 0.003),
    GAIN: _Range(0.1, 9.9, 0.002),
    LAG: _Range(0.0, 2.0, 0.003),
    DELAY: _Range(0.0, LONGEST_DELAY, 0.005),
}
_TURN_WEIGHT = 3.0  # an error in turning swings all the path ahead, and jitter hardly shows in it
_TIMEOUTS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0)  # s, to start the fit from
_JUST_BINDING = 0.97  # of the fastest command; a speed limit starts no higher
_LAG_WITH_RAMP = 0.6  # of the lag that was fitted without a ramp
_CLEARLY_WORSE = 1.02  # times the error; less is luck, or too little to matter
_FAR_WORSE = 1.1  # the same for a limit: a false one would hinder all later drives
_OUTLIER = 0.1  # of the usual speed; a larger error, as of a blocked robot, counts less
_UNEXPLAINED = 0.5  # of the motion; with a larger error, something else drove the robot


class UnexplainedError(Exception):
    """Something other than the commands drove the robot."""


def _speed_and_turn(wheels: Floats) -> Floats:
    left, right = wheels
    return np.append(0.5 * (right + left), 0.5 * _TURN_WEIGHT * (right - left))


class _Trial:
    """How well a robot's motors follow the real wheels in some windows."""

    def __init__(self, samples: Sequence[Sample], start: Parameters) -> None:
        samples = [sample for sample in samples if len(sample.windows.starts)]
        self._models, self._start = [MotorModel(sample) for sample in samples], start
        self.real = np.hstack([drive.speeds(windows) for drive, windows in samples])
        self._usual_speed = math.sqrt(np.mean(self.real**2))

    def misses(self, values: Values) -> Floats:
        """In speed and in turning, all in m/s."""
        parameters = replace(self._start, **values)
        speeds = np.hstack([model.speeds(parameters) for model in self._models])
        return _speed_and_turn(speeds - self.real)

    def residuals(self, values: Values) -> Floats:
        """The misses, shrunk so that their squares add up to a soft L1 loss."""
        misses = self.misses(values) / (_OUTLIER * self._usual_speed)
        residuals: Floats = misses * np.sqrt(2.0 / (1.0 + np.hypot(1.0, misses)))
        return residuals

    def is_explained_by(self, values: Values) -> bool:
        motion = np.linalg.norm(_speed_and_turn(self.real))
        return bool(np.linalg.norm(self.misses(values)) < _UNEXPLAINED * motion)

    def error(self, values: Values) -> float:
        return float(np.linalg.norm(self.residuals(values)))

    def best(self, values: Values, name: str, choices: Iterable[float]) -> Values:
        """`values` with the best of these choices for one of them."""
        return min((values | {name: float(choice)} for choice in choices), key=self.error)

    def fit(self, values: Values, free: Sequence[str]) -> Values:
        """Least squares, starting from `values`."""
        if not free:
            return values
        low, high, steps = np.array([MOTOR_VALUES[name] for name in free]).T

        def residuals(x: Floats) -> Floats:
            return self.residuals(values | dict(zip(free, x.tolist(), strict=True)))

        def jacobian(x: Floats) -> Floats:
            here = residuals(x)
            changes = np.column_stack([residuals(x + step) - here for step in np.diag(steps)])
            return np.asarray(changes / steps)

        first = np.clip([values[name] for name in free], low + steps, high - steps)
        found = least_squares(
            residuals, first, jacobian, (low, high), ftol=3e-3, x_scale=steps, max_nfev=15
        )
        return values | dict(zip(free, found.x.tolist(), strict=True))


def motor_findings(split: Split, start: Parameters) -> tuple[dict[str, Finding], list[str]]:
    """The values that do better than those of `start`, and why the others stay."""
    lifted = _passed_limits(split, start)
    start = changed(start, {name: finding.value for name, finding in lifted.items()})
    trials = fitting, judging = _Trial(split.fitted, start), _Trial(split.judging, start)
    drives = [drive for drive, _ in split.fitted]
    fastest_command = _fastest_command(drives, start.wheel_separation * start.motor_turn_gain)
    silence = max(map(_longest_silence, drives))
    values, free = _fit_all(fitting, start, fastest_command, silence)
    if not judging.is_explained_by(values):
        raise UnexplainedError(
            "the commands don't explain how the wheels turned: did something else drive the robot, "
            "or are its wheels swapped or reversed? Record the cmd_vel that the base itself gets"
        )

    unlimited = {
        ACCELERATION: Finding(0.0, "the wheels met no limit"),
        SPEED: Finding(rounded(fastest_command), "the fastest command, which met no limit"),
        TIMEOUT: Finding(0.0, f"it drove on through {silence:.2g} s without a command"),
    }
    found: dict[str, Finding] = {}
    for name in MOTOR_VALUES:
        others = [other for other in free if other != name]
        before, limitless = getattr(start, name), unlimited.get(name)
        if simpler := _as_good(values, name, before, others, *trials):
            values, free = simpler, others
        elif (
            limitless
            and (limitless.value or math.inf) > (before or math.inf)
            and (simpler := _as_good(values, name, limitless.value, others, *trials))
        ):
            values, free, found[name] = simpler, others, limitless
    if judging.error({}) <= _CLEARLY_WORSE * judging.error(values):
        return lifted, [
            "the motors stay as they were: no other values do better on the commands that were "
            "held out. Either they are right, or the drive has too few starts, stops and turns",
        ]

    found |= {name: Finding(round(values[name], 3), "the wheels' speeds") for name in free}
    if DELAY in found:  # the simulator keeps only whole steps
        steps = round(values[DELAY] * start.physics_rate)
        found[DELAY] = found[DELAY]._replace(value=steps / start.physics_rate)
    kept = ", ".join(name for name in reversed(MOTOR_VALUES) if name not in found)
    why = f"no other value does better on the commands that were held out, so these stay: {kept}"
    return lifted | found, [why] if kept else []


def _passed_limits(split: Split, start: Parameters) -> dict[str, Finding]:
    """A controller's stated limits that the robot didn't keep to, each set to none."""
    trial = _Trial(split.fitted, start)
    return {
        name: Finding((0.0, 0.0), "the wheels met no such limit")
        for name in ("cmd_vel_max_velocity", "cmd_vel_max_acceleration")
        if any(getattr(start, name)) and _FAR_WORSE * trial.error({name: (0, 0)}) < trial.error({})
    }


def _as_good(
    values: Values, name: str, value: float, others: list[str], fitting: _Trial, judging: _Trial
) -> Values | None:
    """`values` with this one fixed, and the others fitted anew; None if that is clearly worse."""
    margin = _FAR_WORSE if name in (ACCELERATION, SPEED, TIMEOUT) else _CLEARLY_WORSE
    bar, simpler = margin * judging.error(values), values | {name: value}
    if judging.error(simpler) > bar:
        simpler = fitting.fit(simpler, others)
    return simpler if judging.error(simpler) <= bar else None


def _fit_all(
    trial: _Trial, start: Parameters, fastest_command: float, silence: float
) -> tuple[Values, list[str]]:
    """Also the names that the drive may tell.

    A limit that never binds has no gradient, so each starts from a value at which it does.
    """
    values = {name: getattr(start, name) for name in MOTOR_VALUES}
    values |= {SPEED: fastest_command, ACCELERATION: 0.0}
    values = trial.best(values, DELAY, np.arange(0.0, LONGEST_DELAY, 0.1))
    free = [LEFT_GAIN, TURN_GAIN, GAIN, LAG, DELAY]
    if timeouts := [timeout for timeout in _TIMEOUTS if timeout + WINDOW < silence]:
        values = trial.best(values, TIMEOUT, [start.cmd_vel_timeout, 0.0, *timeouts])
        free += [TIMEOUT] if 0.0 < values[TIMEOUT] < silence - WINDOW else []
    values = trial.fit(values, free)

    fastest = float(np.percentile(np.abs(trial.real).max(axis=0), 98)) / values[GAIN]
    values[SPEED] = min(fastest, _JUST_BINDING * fastest_command)
    values = trial.fit(values, [*free, SPEED])
    # A ramp looks like a lag. Try those that would take about as long to reach the top speed.
    usual = values[SPEED] * values[GAIN] / (values[LAG] + 0.1 * WINDOW)
    ramps = usual * np.geomspace(0.05, 1.0, 7)
    ramped = trial.best(values | {LAG: _LAG_WITH_RAMP * values[LAG]}, ACCELERATION, ramps)
    ramped = trial.fit(ramped, [*free, SPEED, ACCELERATION])
    if trial.error(ramped) < trial.error(values):
        return ramped, [*free, SPEED, ACCELERATION]
    return values, [*free, SPEED]


def _fastest_command(drives: Sequence[Drive], track: float) -> float:
    """For one wheel."""
    speeds, turn_rates = np.vstack([drive.commands[:, 1:] for drive in drives]).T
    fastest = float(np.abs(wheel_motion(speeds, turn_rates, track)).max())
    return clamp(fastest, 2.0 * MOTOR_VALUES[SPEED].low, MOTOR_VALUES[SPEED].high)


def _longest_silence(drive: Drive) -> float:
    """After a command to move."""
    waits = np.diff(drive.commands[:, 0], append=drive.time[-1])
    return float(waits[drive.commands[:, 1:].any(axis=1)].max(initial=0.0))
