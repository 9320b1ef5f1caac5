"""Fits the motors' latency, time constant, gains, limits and command timeout to the wheel speeds.

The drives are cut into segments, of which half are fitted and half held out. All parameters are
fitted at once. Backward elimination then resets each in turn to its starting value and refits the
others; it stays reset unless the error in the held-out segments gets clearly worse.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import inverse_kinematics
from robo_sim.core.parameters import Parameters, override_parameters
from robo_sim.core.planar import clamp
from robo_sim.physics.motors import Motors
from robo_sim.studies.calibration.model import UnreliableError, round_significant
from robo_sim.studies.twin.drive import WINDOW, Drive, Windows
from robo_sim.studies.twin.sources import Estimate

Values = dict[str, Any]

SEGMENT = 4.0  # s; long enough for a motor's whole step response
_MAX_SEGMENTS = 12  # to fit, and as many to validate; more would only take longer
_SETTLING_TIME = 3.0  # s after which a motor's earlier speed has no effect
_REST_SPEED = 0.002  # m/s; a slower wheel only vibrates
_MAX_LATENCY = 1.0  # s; no one could steer a slower robot
_MODEL_RATE = 50.0  # Hz; a fit needs no finer steps

ACCELERATION, SPEED, TIMEOUT = "max_wheel_acceleration", "max_wheel_speed", "cmd_vel_timeout"
GAIN, TURN_GAIN, LEFT_GAIN = "motor_gain", "motor_turn_gain", "left_motor_gain"
LAG, LATENCY = "motor_time_constant", "command_latency"
# Lower bound, upper bound, and a finite-difference step that reaches across a physics step.
# They are eliminated in this order: what few robots need goes first.
MOTOR_PARAMETERS = {
    ACCELERATION: (0.02, 100.0, 0.005),
    SPEED: (0.01, 50.0, 0.001),
    TIMEOUT: (0.05, 600.0, 0.02),
    LEFT_GAIN: (0.75, 1.33, 0.001),  # no wider, or it would explain away a reversed wheel
    TURN_GAIN: (0.1, 9.9, 0.003),
    GAIN: (0.1, 9.9, 0.002),
    LAG: (0.0, 2.0, 0.003),
    LATENCY: (0.0, _MAX_LATENCY, 0.005),
}
_TURN_WEIGHT = 3.0  # a turning error affects all the path ahead, and jitter hardly shows in it
_TIMEOUT_GUESSES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0)  # s
_MAX_SPEED_GUESS = 0.97  # of the fastest command, so that the limit is active
_LAG_WITH_RAMP = 0.6  # of the time constant that was fitted without an acceleration limit
_ERROR_MARGIN = 1.02  # a smaller ratio of two errors is chance, or too little to matter
_LIMIT_ERROR_MARGIN = 1.1  # the same for a limit, as a false one would hinder all later drives
_OUTLIER_SCALE = 0.1  # of the rms speed; larger errors, as of a blocked robot, count less
_MAX_UNEXPLAINED = 0.5  # of the motion; with a larger error, something else drove the robot


class Sample(NamedTuple):
    """A drive, and a selection of its windows."""

    drive: Drive
    windows: Windows


class Split(NamedTuple):
    """The data for the fit and for checking it, with a Sample for each drive that has commands."""

    training: list[Sample]
    validation: list[Sample]  # the held-out segments in which the speeds change most
    held_out: list[Sample]


def split_drives(drives: Sequence[Drive]) -> Split | None:
    """Divide the drives' segments into fitted and held-out ones. None unless two have motion.

    They alternate in the order of how much the speeds change in them, so that both sets get
    starts, stops and turns, whatever the drive's rhythm.
    """
    samples = [Sample(drive, _commanded_windows(drive)) for drive in drives if len(drive.commands)]
    segments = []
    for index, (drive, windows) in enumerate(samples):
        speeds, numbers = drive.wheel_speeds(windows), windows.starts // SEGMENT
        for number in np.unique(numbers):
            inside = speeds[:, numbers == number]
            is_moving = np.abs(inside).max() > _REST_SPEED
            segments.append((is_moving, np.ptp(inside, axis=1).sum(), index, number))
    if sum(is_moving for is_moving, *_ in segments) < 2:
        return None
    ranked = [(index, number) for _, _, index, number in sorted(segments, reverse=True)]

    def select(chosen: Sequence[tuple[int, float]]) -> list[Sample]:
        return [
            Sample(d, w.select(np.isin(w.starts // SEGMENT, [n for i, n in chosen if i == index])))
            for index, (d, w) in enumerate(samples)
        ]

    best, rest = ranked[: 2 * _MAX_SEGMENTS], ranked[2 * _MAX_SEGMENTS :]
    return Split(select(best[::2]), select(best[1::2]), select(best[1::2] + rest))


def _commanded_windows(drive: Drive) -> Windows:
    """Return the windows within one segment whose commands are known: a bag may begin mid-drive."""
    windows, first = drive.windows(), max(drive.commands[0, 0], drive.time[0])
    opening = Windows(np.array([first - WINDOW]), np.array([first + 0.1 * WINDOW]))
    starts_at_rest = np.abs(drive.wheel_speeds(opening)).max() < _REST_SPEED
    is_known = windows.starts >= first + (0.0 if starts_at_rest else _SETTLING_TIME)
    return windows.select(is_known & (windows.starts // SEGMENT == windows.ends // SEGMENT))


class MotorModel:
    """The simulator's motors under recorded commands. It runs only the steps a sample needs."""

    def __init__(self, sample: Sample) -> None:
        self._windows, commands = sample.windows, sample.drive.commands
        starts, ends = (edges - commands[0, 0] for edges in sample.windows)
        spans = np.column_stack((starts - _SETTLING_TIME - _MAX_LATENCY, ends)).clip(0.0)
        seconds = np.unique([s for a, b in spans.astype(int).tolist() for s in range(a, b + 1)])
        steps = (seconds[:, None] * _MODEL_RATE + np.arange(_MODEL_RATE)).ravel()
        self._time = commands[0, 0] + steps / _MODEL_RATE

        latest = np.searchsorted(commands[:, 0], self._time + 0.5 / _MODEL_RATE) - 1
        self._command_ages = self._time + 0.5 / _MODEL_RATE - commands[latest, 0]
        twists, twist_of_step = np.unique(commands[latest, 1:], axis=0, return_inverse=True)
        self._twists, self._twist_of_step = [*twists.tolist(), [0.0, 0.0]], twist_of_step.ravel()
        self._cached_travel = functools.lru_cache(maxsize=8)(self._simulate_travel)

    def wheel_speeds(self, parameters: Parameters) -> Floats:
        """Predict the speed that each encoder reports in each window, with a row for each wheel."""
        # Latency only shifts the motion, so it needs no run of its own.
        undelayed = replace(parameters, command_latency=0.0, physics_rate=_MODEL_RATE)
        delay = parameters.command_latency + parameters.encoder_latency
        # A step rolls at the speed of its end, so a coarser one runs ahead by half the difference.
        if parameters.motor_time_constant:
            delay += 0.5 / _MODEL_RATE - 0.5 / parameters.physics_rate
        return self._windows.rates(self._time + delay, self._cached_travel(undelayed))

    def _simulate_travel(self, parameters: Parameters) -> Floats:
        """Return the distance that each wheel has rolled at the start of each step."""
        motors, steps, previous = Motors(parameters), [0.0, 0.0], None
        duties = [motors.twist_to_duty(speed, turn_rate) for speed, turn_rate in self._twists]
        has_expired = self._command_ages > (parameters.cmd_vel_timeout or np.inf)
        active = np.where(has_expired, len(duties) - 1, self._twist_of_step)
        for twist in active[:-1].tolist():
            if twist != previous:
                motors.set_duty(*duties[twist])
                previous = twist
            steps += motors.step()
        return np.cumsum(np.reshape(steps, (-1, 2)).T, axis=1)


class _Objective:
    """The error of the motor model on some samples, as a function of changes to `start`."""

    def __init__(self, samples: Sequence[Sample], start: Parameters) -> None:
        samples = [sample for sample in samples if len(sample.windows.starts)]
        self._models, self._start = [MotorModel(sample) for sample in samples], start
        self.measured = np.hstack([drive.wheel_speeds(windows) for drive, windows in samples])
        self._rms_speed = math.sqrt(np.mean(self.measured**2))

    def speed_errors(self, values: Values) -> Floats:
        """Return each window's forward and weighted turning error, in m/s."""
        parameters = replace(self._start, **values)
        speeds = np.hstack([model.wheel_speeds(parameters) for model in self._models])
        return _forward_and_turning(speeds - self.measured)

    def residuals(self, values: Values) -> Floats:
        """Return the errors, scaled so that their squares add up to a soft L1 loss."""
        errors = self.speed_errors(values) / (_OUTLIER_SCALE * self._rms_speed)
        return np.asarray(errors * np.sqrt(2.0 / (1.0 + np.hypot(1.0, errors))))

    def error(self, values: Values) -> float:
        """Return the norm of the robust residuals with these parameter values."""
        return float(np.linalg.norm(self.residuals(values)))

    def grid_search(self, values: Values, name: str, choices: Iterable[float]) -> Values:
        """Return `values` with the choice for the parameter `name` that has the least error."""
        return min((values | {name: float(choice)} for choice in choices), key=self.error)

    def fit(self, values: Values, free: Sequence[str]) -> Values:
        """Return `values` with the `free` parameters refined by least squares."""
        if not free:
            return values
        low, high, steps = np.array([MOTOR_PARAMETERS[name] for name in free]).T

        def residuals(x: Floats) -> Floats:
            return self.residuals(values | dict(zip(free, x.tolist(), strict=True)))

        def jacobian(x: Floats) -> Floats:
            at_x = residuals(x)
            changes = np.column_stack([residuals(x + step) - at_x for step in np.diag(steps)])
            return np.asarray(changes / steps)

        guess = np.clip([values[name] for name in free], low + steps, high - steps)
        solution = least_squares(
            residuals, guess, jacobian, (low, high), ftol=3e-3, x_scale=steps, max_nfev=15
        )
        return values | dict(zip(free, solution.x.tolist(), strict=True))


def _forward_and_turning(wheel_speeds: Floats) -> Floats:
    """Convert left and right wheel speeds to forward speeds, then weighted turning speeds."""
    left, right = wheel_speeds
    return np.append(0.5 * (right + left), 0.5 * _TURN_WEIGHT * (right - left))


def estimate_motors(split: Split, start: Parameters) -> tuple[dict[str, Estimate], list[str]]:
    """Fit the motor parameters; return those that beat `start`, and warnings about the others."""
    training = _Objective(split.training, start)
    lifted = {  # the controller's limits that the robot didn't keep to
        name: Estimate((0.0, 0.0), "the wheels met no such limit")
        for name in ("cmd_vel_max_velocity", "cmd_vel_max_acceleration")
        if any(getattr(start, name))
        and _LIMIT_ERROR_MARGIN * training.error({name: (0, 0)}) < training.error({})
    }
    start = override_parameters(start, {name: estimate.value for name, estimate in lifted.items()})
    training, validation = _Objective(split.training, start), _Objective(split.validation, start)
    drives = [drive for drive, _ in split.training]
    speeds, turn_rates = np.vstack([drive.commands[:, 1:] for drive in drives]).T
    wheels = inverse_kinematics(speeds, turn_rates, start.wheel_separation * start.motor_turn_gain)
    low, high, _ = MOTOR_PARAMETERS[SPEED]
    fastest = clamp(float(np.abs(wheels).max()), 2.0 * low, high)
    command_gap = 0.0  # the longest time without a new command, after a command to move
    for drive in drives:
        gaps = np.diff(drive.commands[:, 0], append=drive.time[-1])
        command_gap = float(gaps[drive.commands[:, 1:].any(axis=1)].max(initial=command_gap))
    values, free = _fit_all(training, start, fastest, command_gap)
    motion = np.linalg.norm(_forward_and_turning(validation.measured))
    if not np.linalg.norm(validation.speed_errors(values)) < _MAX_UNEXPLAINED * motion:
        raise UnreliableError(
            "the commands don't explain how the wheels turned: did something else drive the robot, "
            "or are its wheels swapped or reversed? Record the cmd_vel that the base itself gets"
        )

    def try_fixed(name: str, value: float, others: list[str]) -> Values | None:
        """Fix one parameter, and refit the others if need be. None if that is clearly worse."""
        margin = _LIMIT_ERROR_MARGIN if name in unlimited else _ERROR_MARGIN
        threshold, simpler = margin * validation.error(values), values | {name: value}
        if validation.error(simpler) > threshold:
            simpler = training.fit(simpler, others)
        return simpler if validation.error(simpler) <= threshold else None

    unlimited = {
        ACCELERATION: Estimate(0.0, "the wheels met no limit"),
        SPEED: Estimate(round_significant(fastest), "the fastest command, which met no limit"),
        TIMEOUT: Estimate(0.0, f"it drove on through {command_gap:.2g} s without a command"),
    }
    estimates: dict[str, Estimate] = {}
    for name in MOTOR_PARAMETERS:
        others = [other for other in free if other != name]
        initial = getattr(start, name)
        can_lift = name in unlimited and (unlimited[name].value or math.inf) > (initial or math.inf)
        if simpler := try_fixed(name, initial, others):
            values, free = simpler, others
        elif can_lift and (simpler := try_fixed(name, unlimited[name].value, others)):
            values, free, estimates[name] = simpler, others, unlimited[name]
    if validation.error({}) <= _ERROR_MARGIN * validation.error(values):
        return lifted, [
            "the motors are unchanged: no other values do better on the commands that were "
            "held out. Either they are right, or the drive has too few starts, stops and turns",
        ]

    for name in free:
        value = round(values[name], 3)
        if name == LATENCY:  # the simulator delays by whole steps
            value = round(values[name] * start.physics_rate) / start.physics_rate
        estimates[name] = Estimate(value, "the wheels' speeds")
    kept = ", ".join(name for name in reversed(MOTOR_PARAMETERS) if name not in estimates)
    text = f"no other value does better on the commands that were held out, so these stay: {kept}"
    return lifted | estimates, [text] if kept else []


def _fit_all(
    objective: _Objective, start: Parameters, fastest_command: float, command_gap: float
) -> tuple[Values, list[str]]:
    """Fit every parameter that the drive can reveal. Returns all values, and the fitted names.

    A limit that is never reached has no gradient, so each starts from a value that is reached.
    """
    values = {name: getattr(start, name) for name in MOTOR_PARAMETERS}
    values |= {SPEED: fastest_command, ACCELERATION: 0.0}
    values = objective.grid_search(values, LATENCY, np.arange(0.0, _MAX_LATENCY, 0.1))
    free = [LEFT_GAIN, TURN_GAIN, GAIN, LAG, LATENCY]
    if timeouts := [timeout for timeout in _TIMEOUT_GUESSES if timeout + WINDOW < command_gap]:
        values = objective.grid_search(values, TIMEOUT, [start.cmd_vel_timeout, 0.0, *timeouts])
        free += [TIMEOUT] if 0.0 < values[TIMEOUT] < command_gap - WINDOW else []
    values = objective.fit(values, free)

    fastest = float(np.percentile(np.abs(objective.measured).max(axis=0), 98)) / values[GAIN]
    values[SPEED] = min(fastest, _MAX_SPEED_GUESS * fastest_command)
    values = objective.fit(values, [*free, SPEED])
    # A ramp looks like a lag. Try those that would take about as long to reach the top speed.
    steepest = values[SPEED] * values[GAIN] / (values[LAG] + 0.1 * WINDOW)
    ramped = values | {LAG: _LAG_WITH_RAMP * values[LAG]}
    ramped = objective.grid_search(ramped, ACCELERATION, steepest * np.geomspace(0.05, 1.0, 7))
    ramped = objective.fit(ramped, [*free, SPEED, ACCELERATION])
    if objective.error(ramped) < objective.error(values):
        return ramped, [*free, SPEED, ACCELERATION]
    return values, [*free, SPEED]
