"""Estimates the sources of odometry error: wheel geometry, slip, encoder steps and the gyro."""

import math

import numpy as np

from robo_sim.core.geometry import Bools, Floats
from robo_sim.core.kinematics import WheelGeometry, counts_are_radians, true_track
from robo_sim.core.odometry.readings import GYRO_TIMEOUT_NS, MAX_GYRO_RATE
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.studies.calibration.calibration import Calibration, mean_end_errors
from robo_sim.studies.calibration.model import round_significant
from robo_sim.studies.twin.drive import BagData, Drive, message_rate
from robo_sim.studies.twin.sources import Estimate

_SLIP_LENGTH = 0.001  # m, as in the presets; slip by length is the same at any speed
_CLEAR_IMPROVEMENT = 0.5  # of the odometry's error, on held-out data
_MAX_HIDDEN_SLIP = 0.25  # of the starting variance; a noisier reference has not measured slip
_DEFAULT_GEOMETRY_TOLERANCE = 0.1  # relative; a length this far off the default is another robot's
_GEOMETRY_WARNING_THRESHOLD = 0.01  # relative; a smaller difference still goes into the scales

_MIN_ENCODER_STEP = 1e-4  # rad; angles that were sent as 32-bit floats are about this coarse
_MIN_ANGLE_CHANGES = 50  # fewer could share a divisor by chance
_ENCODER_STEP_TOLERANCE = 0.1  # of a step, for nearly all changes

_REST_MARGIN = 0.5  # s before and after a gyro sample; a body sways that long after a stop
_MIN_SAMPLES, _AMPLE_SAMPLES = 20, 400  # they give a standard deviation to about 20% and 4%
_CLIP_SIGMAS = 4.0  # beyond this lies a slip or a knock, and not noise
_SLIP_FREE_FRACTION = 0.1  # at least this many of the samples while driving have no slip
_SLIP_LIKE_NOISE = (0.6, 2.0)  # times slip's own deviation; such noise may be nothing but slip
_MAX_GYRO_MISMATCH = 0.5  # of the turn rate; a gyro further from the wheels is set up wrongly


def true_geometry(calibration: Calibration, parameters: Parameters) -> WheelGeometry:
    """Return the effective radii and track, with slip's mean loss; the odometry's if no worse."""
    factors = calibration.factors if _improves_odometry(calibration) else (1.0, 1.0, 1.0)
    return WheelGeometry(*(np.abs(WheelGeometry.from_parameters(parameters)) * factors).tolist())


def _improves_odometry(calibration: Calibration) -> bool:
    """Whether the calibrated geometry matches the reference clearly better than the odometry's.

    A twin must match its robot's sensors, even where the sensors' own scale may be at fault.
    """
    before, after = mean_end_errors(calibration.segments)
    return calibration.verdict == "use" or after < _CLEAR_IMPROVEMENT * before


def estimate_nominal_geometry(true: WheelGeometry, parameters: Parameters) -> dict[str, Estimate]:
    """Return wheel_radius and wheel_separation, unless both are close to those of `parameters`."""
    radius = 0.5 * (true.left_radius + true.right_radius)
    sizes = {"wheel_radius": radius, "wheel_separation": true.track}
    if all(
        abs(sizes[n] / getattr(parameters, n) - 1.0) < _DEFAULT_GEOMETRY_TOLERANCE for n in sizes
    ):
        return {}
    return {name: Estimate(round_significant(sizes[name]), "the calibration") for name in sizes}


def estimate_scales_and_slip(
    calibration: Calibration, true: WheelGeometry, parameters: Parameters, method: str
) -> dict[str, Estimate]:
    """Convert a calibration to the simulator's true wheel scales and slip.

    The multipliers are left alone, so the twin's odometry errs as the real one does.
    """
    variance = min(round_significant(calibration.wheel_variance, 2), RULES["wheel_variance"].high)
    probability, loss, length = _slip_from_variance(variance)
    estimates = {
        "wheel_variance": Estimate(variance, f"the scatter of {method}"),
        "slip_probability": Estimate(probability, f"the scatter of {method}"),
        "slip_loss": Estimate(loss, "chosen to go with slip_probability"),
        "slip_length": Estimate(length, "chosen to go with slip_probability"),
    }
    # Slip that the reference's noise could hide is not absent, and a gyro in an odom hides it too.
    hidden = math.inf if calibration.from_odometry else calibration.hidden_variance
    initial = parameters.wheel_variance
    if min(hidden, initial) > max(variance, _MAX_HIDDEN_SLIP * initial):
        estimates, probability, loss = {}, parameters.slip_probability, parameters.slip_loss
    if not _improves_odometry(calibration):
        method += ", which shows no clear difference"
    # Slip takes its mean loss off each wheel, and the measured radii include that loss.
    radius = parameters.wheel_radius * (1.0 - probability * loss)
    with_loss = f"{method}; plus slip's mean loss" if probability else method
    estimates["left_wheel_scale"] = Estimate(round(true.left_radius / radius, 5), with_loss)
    estimates["right_wheel_scale"] = Estimate(round(true.right_radius / radius, 5), with_loss)
    if calibration.half_widths[2] is not None:
        scale = round(true.track / parameters.wheel_separation, 5)
        estimates["separation_scale"] = Estimate(scale, method)
    return estimates


def _slip_from_variance(variance: float) -> tuple[float, float, float]:
    """Return slip's probability p, loss and length, with variance = length * loss^2 * p * (1 - p).

    Only that product is observable. Less slip than the default is made rarer, and more is longer.
    """
    probability, loss = RULES["slip_probability"].default, RULES["slip_loss"].default
    length = variance / (loss**2 * probability * (1.0 - probability))
    if length >= _SLIP_LENGTH:
        return probability, loss, min(round_significant(length), RULES["slip_length"].high)
    probability = 0.5 - math.sqrt(0.25 - variance / (loss**2 * _SLIP_LENGTH))
    return round(probability, 4), loss, _SLIP_LENGTH


def geometry_warnings(true: WheelGeometry, parameters: Parameters, bag_names: str) -> list[str]:
    """Return a warning if the true radii or track differ from those that the odometry uses."""
    assumed = np.abs(WheelGeometry.from_parameters(parameters))
    sizes = "; ".join(
        f"{name.replace('_', ' ')} {size * 1e3:.1f} mm, not {assumed_size * 1e3:.1f}"
        for name, size, assumed_size in zip(true._fields, true, assumed, strict=True)
        if abs(size / assumed_size - 1.0) > _GEOMETRY_WARNING_THRESHOLD
    )
    effect = "the twin's odometry errs, as any with those sizes does; see 'robo_sim calibrate'"
    return [f"{bag_names} and the stated sizes disagree: {sizes}. So {effect}"] if sizes else []


def estimate_encoders(data: BagData, drive: Drive, parameters: Parameters) -> dict[str, Estimate]:
    """Estimate publish_rate, and ticks_per_revolution if the wheel angles show their steps."""
    rate = min(max(round_significant(drive.reading_rate), 1.0), parameters.physics_rate)
    estimates = {"publish_rate": Estimate(rate, "the rate of the wheels' readings")}
    has_angles = data.in_radians and not data.from_odometry
    # These two settings describe the user's own counts, which a new resolution would change.
    is_fixed = counts_are_radians(parameters) or parameters.encoder_modulus
    if has_angles and not is_fixed and (ticks := _ticks_per_revolution(data.wheels[:, 2:])):
        estimates["ticks_per_revolution"] = Estimate(ticks, "the steps of the wheels' angles")
    return estimates


def _ticks_per_revolution(angles: Floats) -> float | None:
    """Find the encoder resolution from the step that divides all changes of angle; None if none."""
    changes = np.abs(np.diff(angles, axis=0)).ravel()
    changes = changes[(changes > _MIN_ENCODER_STEP) & (changes < math.pi)]
    if len(changes) < _MIN_ANGLE_CHANGES:
        return None
    gaps = np.diff(np.sort(changes), prepend=0.0)  # some changes differ by just one step
    gaps = gaps[gaps > _MIN_ENCODER_STEP]
    step = float(np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.2)]))
    counts = np.rint(changes / step)
    step = float(changes.sum() / counts.sum())
    misfit = np.quantile(np.abs(changes / step - counts), 0.95)
    is_quantized = misfit <= _ENCODER_STEP_TOLERANCE and len(gaps) >= 3
    return float(round(math.tau / step)) if is_quantized else None


def estimate_gyro(drive: Drive, predicted: Floats | None, robot: Parameters) -> dict[str, Estimate]:
    """Estimate the gyro's noise and bias. `predicted` is the twin's heading at each reading."""
    time, rates = drive.gyro.T
    if len(time) < _MIN_SAMPLES or not np.ptp(rates) or time[-1] == time[0]:
        return {}
    estimates, at_rest = {}, _gyro_rates_at_rest(drive)
    noise, method = math.inf, ""
    if len(at_rest) >= _MIN_SAMPLES:
        noise, method = float(at_rest.std(ddof=1)), "the gyro at rest"
        bias = min(math.hypot(at_rest.mean(), noise / math.sqrt(len(at_rest))), 1.0)
        estimates["gyro_bias_std"] = Estimate(round_significant(bias, 2), "the gyro's bias at rest")
    if len(at_rest) < _AMPLE_SAMPLES:
        # Driving gives more samples, but also shakes a real robot.
        driving = _gyro_noise_while_driving(drive, predicted)
        speed_sum = np.abs(np.diff(drive.wheels)).sum() / (drive.time[-1] - drive.time[0])
        # The standard deviation that slip gives to one sample of the true turn rate.
        slip = math.sqrt(robot.wheel_variance * speed_sum * message_rate(time)) / true_track(robot)
        is_slip = _SLIP_LIKE_NOISE[0] * slip < driving < _SLIP_LIKE_NOISE[1] * slip
        if not is_slip and driving < noise * (1.0 + _CLIP_SIGMAS / math.sqrt(len(at_rest) + 1)):
            noise, method = driving, "the gyro while driving, so with any shaking"
    if method:
        density = min(noise / math.sqrt(message_rate(time)), 1.0)
        estimates["gyro_noise_density"] = Estimate(round_significant(density, 2), method)
    return estimates


def gyro_heading(drive: Drive, wheel_heading: Floats) -> Floats | None:
    """Integrate the gyro to a heading at each reading, bridging its gaps with `wheel_heading`.

    Returns None if no rest shows the bias, or if the gyro contradicts the wheels.
    """
    if len(at_rest := _gyro_rates_at_rest(drive)) < _MIN_SAMPLES:
        return None
    time, rates = drive.gyro.T
    intervals = np.diff(time)
    turns = np.where(
        intervals < GYRO_TIMEOUT_NS * 1e-9,
        (rates[1:] - at_rest.mean()) * intervals,
        np.diff(np.interp(time, drive.time, wheel_heading)),
    )
    covered = drive.time.clip(time[0], time[-1])
    heading: Floats = np.interp(covered, time, np.append(0.0, np.cumsum(turns)))
    heading += wheel_heading - np.interp(covered, drive.time, wheel_heading)
    by_gyro, by_wheels = drive.windows().rates(drive.time, np.array([heading, wheel_heading]))
    agrees = np.linalg.norm(by_gyro - by_wheels) < _MAX_GYRO_MISMATCH * np.linalg.norm(by_wheels)
    return heading if agrees else None


def _gyro_rates_at_rest(drive: Drive) -> Floats:
    """Return the gyro's samples with the wheels at rest, without outliers such as a lift."""
    rates: Floats = drive.gyro[drive.is_at_rest(drive.gyro[:, 0], _REST_MARGIN), 1]
    if not len(rates):
        return rates
    return rates[_sigma_clip(rates - np.median(rates), math.inf, _gyro_resolution(rates))]


def _gyro_noise_while_driving(drive: Drive, predicted: Floats | None) -> float:
    """Estimate one sample's noise from the differences between samples, less the predicted ones.

    Slip inflates most differences, so sigma clipping starts from the smallest. Too few give inf.
    """
    time, rates = drive.gyro.T
    is_moving = ~drive.is_at_rest(time[2:], _REST_MARGIN)  # at rest, some drivers send plain zeros
    steps, resolution = np.diff(rates[1:])[is_moving], _gyro_resolution(rates)
    if len(steps) < _MIN_SAMPLES:
        return math.inf

    def in_peak() -> Bools:
        bound = float(np.quantile(np.abs(steps), _SLIP_FREE_FRACTION))
        return _sigma_clip(steps, bound, resolution)

    if predicted is not None:
        turns = np.diff(np.interp(time, drive.time, predicted))
        commanded = np.diff(turns / np.maximum(np.diff(time), 0.5 / message_rate(time)))[is_moving]
        steps -= commanded
        # The twin's gain and timing are a little off, which a quiet gyro would show.
        design, inliers = np.column_stack((commanded, np.gradient(commanded))), in_peak()
        steps -= design @ np.linalg.lstsq(design[inliers], steps[inliers], rcond=None)[0]
    # A difference includes the noise of two samples.
    return _peak_sigma(steps[in_peak()], resolution) / math.sqrt(2.0)


def _gyro_resolution(rates: Floats) -> float:
    """Return the step from the median rate to the nearest other; with a dead band, the widest."""
    distances = np.abs(rates - np.sort(rates)[len(rates) // 2])
    return float(distances[distances > 0.0].min(initial=MAX_GYRO_RATE))


def _sigma_clip(values: Floats, bound: float, resolution: float) -> Bools:
    """Mark the inliers of zero-mean `values` by iterative sigma clipping, starting from `bound`.

    A coarse gyro mostly repeats itself, so two of its steps always count as noise.
    """
    count = -1
    while (inliers := np.abs(values) <= max(bound, 2.5 * resolution)).sum() != count:
        count, bound = inliers.sum(), _CLIP_SIGMAS * math.sqrt(np.mean(values[inliers] ** 2))
    return np.asarray(inliers)


def _peak_sigma(values: Floats, resolution: float) -> float:
    """Fit the sigma of a Gaussian on a uniform floor of small slips: expectation maximization."""
    sigma, extent, fraction = math.sqrt(np.mean(values**2)), np.abs(values).max(), 0.5
    for _ in range(50):  # it converges within a few dozen
        if sigma < _CLIP_SIGMAS * resolution:  # the gyro's own steps would pass for a peak
            break
        peak = fraction * np.exp(-0.5 * (values / sigma) ** 2) / (sigma * math.sqrt(math.tau))
        weights = peak / (peak + (1.0 - fraction) / (2.0 * extent))
        sigma, fraction = math.sqrt(np.average(values**2, weights=weights)), weights.mean()
    return sigma
