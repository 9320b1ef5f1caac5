"""The gyro's noise and bias, and the heading that it gives."""

import math

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import true_track
from robo_sim.core.odometry.gyro_pairing import FASTEST_RATE, SILENCE
from robo_sim.core.parameters import Parameters
from robo_sim.studies.twin.drive import Drive, Mask, rate_of
from robo_sim.studies.twin.sources import Finding, rounded

_AT_REST = 0.5  # s before and after a sample in which the wheels stand; a body sways that long
_FEW, _ENOUGH = 20, 400  # samples, which give a deviation to about 20% and to 4%
_CLIP = 4.0  # deviations; beyond them lies a slip or a knock, and not noise
_CLEAN_SHARE = 0.1  # of the samples while driving; at least these are taken to hold no slip
_AS_SLIP = (0.6, 2.0)  # times slip's own scatter; such noise while driving may be nothing else
_AGREEMENT = 0.5  # of the turn rate; a gyro that is further from the wheels is set up wrongly


def gyro_findings(drive: Drive, expected: Floats | None, robot: Parameters) -> dict[str, Finding]:
    """`expected` is the heading at each reading by the commands, if the bag has any."""
    time, rates = drive.gyro.T
    if len(time) < _FEW or not np.ptp(rates) or time[-1] == time[0]:
        return {}
    found, resting = {}, _at_rest(drive)
    noise, how = math.inf, ""
    if len(resting) >= _FEW:
        noise, how = float(resting.std(ddof=1)), "the gyro at rest"
        bias = math.hypot(resting.mean(), noise / math.sqrt(len(resting)))
        found["gyro_bias_std"] = Finding(rounded(min(bias, 1.0), 2), "the gyro's bias at rest")
    if len(resting) < _ENOUGH:
        # Driving gives more samples, but also shakes a real robot.
        driving = _noise_while_driving(drive, expected)
        slip = _scatter_by_slip(drive, robot)
        is_slip = _AS_SLIP[0] * slip < driving < _AS_SLIP[1] * slip
        if not is_slip and driving < noise * (1.0 + _CLIP / math.sqrt(len(resting) + 1)):
            noise, how = driving, "the gyro while driving, so with any shaking"
    if not how:
        return {}
    density = noise / math.sqrt(rate_of(time))
    return found | {"gyro_noise_density": Finding(rounded(min(density, 1.0), 2), how)}


def _at_rest(drive: Drive) -> Floats:
    """The rates while the robot stands and no one lifts it."""
    rates: Floats = drive.gyro[drive.stands(drive.gyro[:, 0], _AT_REST), 1]
    if not len(rates):
        return rates
    return rates[_is_noise(rates - np.median(rates), math.inf, _resolution(rates))]


def _noise_while_driving(drive: Drive, expected: Floats | None) -> float:
    """From the steps between samples, less those that the commands explain.

    Most steps may hold a slip. Those that don't make a narrow peak, which is sought from within.
    """
    time, rates = drive.gyro.T
    moves = ~drive.stands(time[2:], _AT_REST)  # at rest, some drivers send plain zeros
    steps, resolution = np.diff(rates[1:])[moves], _resolution(rates)
    if len(steps) < _FEW:
        return math.inf

    def in_peak() -> Mask:
        return _is_noise(steps, float(np.quantile(np.abs(steps), _CLEAN_SHARE)), resolution)

    if expected is not None:
        turns = np.diff(np.interp(time, drive.time, expected))
        commanded = np.diff(turns / np.maximum(np.diff(time), 0.5 / rate_of(time)))[moves]
        steps -= commanded
        # The twin's gain and timing are a little off, which a quiet gyro would show.
        flaws, clean = np.column_stack((commanded, np.gradient(commanded))), in_peak()
        steps -= flaws @ np.linalg.lstsq(flaws[clean], steps[clean], rcond=None)[0]
    width = _width_of_peak(steps[in_peak()], resolution)
    return width / math.sqrt(2.0)  # a step holds the noise of two samples


def _scatter_by_slip(drive: Drive, robot: Parameters) -> float:
    """The deviation that slip gives to the true turn rate of one sample."""
    speed = np.abs(np.diff(drive.wheels)).sum() / (drive.time[-1] - drive.time[0])  # of both
    return math.sqrt(robot.wheel_variance * speed * rate_of(drive.gyro[:, 0])) / true_track(robot)


def _resolution(rates: Floats) -> float:
    """From the middle rate to the nearest other. A dead band makes that step the widest."""
    distances = np.abs(rates - np.sort(rates)[len(rates) // 2])
    return float(distances[distances > 0.0].min(initial=FASTEST_RATE))


def _is_noise(values: Floats, bound: float, resolution: float) -> Mask:
    """Those within _CLIP times their own rms, a bound that is sought from `bound` on.

    A coarse gyro mostly repeats itself, so two of its steps always count as noise.
    """
    count = -1
    while (inside := np.abs(values) <= max(bound, 2.5 * resolution)).sum() != count:
        count, bound = inside.sum(), _CLIP * math.sqrt(np.mean(values[inside] ** 2))
    return np.asarray(inside)


def _width_of_peak(values: Floats, resolution: float) -> float:
    """The deviation of a normal peak on a flat floor of small slips: expectation maximisation."""
    width, reach, share = math.sqrt(np.mean(values**2)), np.abs(values).max(), 0.5
    for _ in range(50):  # it settles within a few dozen
        if width < _CLIP * resolution:  # the gyro's own steps would pass for a peak
            break
        peak = share * np.exp(-0.5 * (values / width) ** 2) / (width * math.sqrt(math.tau))
        belongs = peak / (peak + (1.0 - share) / (2.0 * reach))
        width, share = math.sqrt(np.average(values**2, weights=belongs)), belongs.mean()
    return width


def heading_by_gyro(drive: Drive, by_wheels: Floats) -> Floats | None:
    """At each reading; the wheels bridge its gaps. None if its bias or its sense is in doubt."""
    if len(resting := _at_rest(drive)) < _FEW:
        return None
    time, rates = drive.gyro.T
    intervals = np.diff(time)
    turns = np.where(
        intervals < SILENCE * 1e-9,
        (rates[1:] - resting.mean()) * intervals,
        np.diff(np.interp(time, drive.time, by_wheels)),
    )
    covered = drive.time.clip(time[0], time[-1])
    heading: Floats = np.interp(covered, time, np.append(0.0, np.cumsum(turns)))
    heading += by_wheels - np.interp(covered, drive.time, by_wheels)
    felt, rolled = drive.windows().rates(drive.time, np.array([heading, by_wheels]))
    return heading if np.linalg.norm(felt - rolled) < _AGREEMENT * np.linalg.norm(rolled) else None
