"""The references to calibrate against, and the motions that poses, TF, a gyro or a tape give."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry, inverse_kinematics
from robo_sim.files.encoder_log import EncoderLog, monotonic_time
from robo_sim.files.end_points import EndPoint
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.model import LAG, SCALE, DriveData, Motions, UnreliableError

_TARGET_STEPS = 600
_MIN_STEPS, _MAX_STEPS = 30, 2500  # however noisy the positions; however long the drive
# A step is at least this many standard deviations of position noise, or noise passes for travel.
_MIN_STEP_STDS, _MIN_INITIAL_STEP_STDS = 1.5, 10.0
_THIRD_DIFFERENCE_PER_STD = math.sqrt(20.0 * math.log(4.0))  # the median, of white noise in a plane
_MIN_TF_STEP = 0.3  # m; over less, a localizer mostly repeats the odometry
_STANDSTILL_PROGRESS = 0.05  # m/s; standing still shows a gyro's bias, so it counts as progress
_MISSING_TURN = 1000.0  # rad; marks where a gyro's rate is missing
_HEADING_WINDOW = 2.0  # tracks to either side, over which the odometry is aligned with positions
_MAX_END_ERROR = 0.75  # of a side; an end point that lies further off is in another unit
_LIDAR_TOLERANCES = (0.02, 0.002)  # its turns are only as good as its deskewing


class Reference(NamedTuple):
    """A source of the robot's motion that is independent of its encoders."""

    rationale: str  # why it is chosen
    is_available: Callable[[EncoderLog], bool]
    mirror_cause: str  # how it could turn the other way than the robot
    # No drive can check a sensor's own scale, so these relative errors are as in data sheets.
    distance_tolerance: float = 0.0
    turn_tolerance: float = 0.0


REFERENCES = {  # best first
    "pose": Reference(
        "a true pose is the most direct",
        lambda log: len(log.poses) > 1,
        "the truth's frame is mirrored",
    ),
    "scan": Reference(
        "scans are independent of the odometry, and show the lidar's mount",
        lambda log: len(log.scans) > 1,
        "the lidar is upside down and /tf_static doesn't say so, or its beams are mirrored",
        *_LIDAR_TOLERANCES,
    ),
    "tf": Reference(
        "no pose or scans are usable, and map -> odom gives distances and turns",
        lambda log: len(log.localized_poses) > 1,
        "the map is mirrored",
        *_LIDAR_TOLERANCES,
    ),
    "gyro": Reference(
        "nothing better is usable; it gives the track and the wheels' ratio, but no scale",
        lambda log: log.gyro is not None and bool(np.nan_to_num(log.gyro).any()),
        "the gyro is upside down: then set gyro_scale to -1",
        turn_tolerance=0.03,
    ),
}


class PoseSeries:
    """The samples of a pose, tf or gyro reference on the drive's time axis; NaN if unmeasured."""

    def __init__(self, reference: str, drive: DriveData) -> None:
        self._drive, self._reference = drive, reference
        series = []
        for log, offset in zip(drive.logs, drive.offsets, strict=True):
            rows = log.localized_poses if reference == "tf" else log.poses
            if reference == "gyro":
                rows = _integrate_gyro(log, drive.parameters.gyro_scale)
            is_within = (rows[:, 0] >= 0.0) & (rows[:, 0] <= monotonic_time(log.time)[-1])
            series.append(rows[is_within] + (offset, 0.0, 0.0, 0.0))
        self._stamps, x, y, self._yaws = np.vstack(series).T
        self._positions = x + 1j * y
        # Smooth driving has hardly any third differences, so they measure the positions' noise.
        jerks = np.abs(np.nan_to_num(np.diff(self._positions, 3)))
        self._noise_std = np.median(jerks) / _THIRD_DIFFERENCE_PER_STD if len(jerks) else 0.0

    def motions(self, unknowns: Floats, *, is_initial: bool = False) -> Motions:
        """Return steps that are long against the noise, and longer still for an initial guess."""
        drive, times = self._drive, self._stamps - unknowns[LAG]
        progress, is_gyro = drive.travel_at(times), self._reference == "gyro"
        if len(np.unique(progress)) < 2:
            raise UnreliableError(
                f"the wheels don't move while there is a reference; {model.HOW_TO_DRIVE}"
            )
        if is_gyro:
            # A pause in the recording is not a standstill.
            intervals = np.diff(times, prepend=0.0).clip(max=model.SPARSE_INTERVAL)
            progress += _STANDSTILL_PROGRESS * intervals.cumsum()
        total, stds = np.ptp(progress), _MIN_INITIAL_STEP_STDS if is_initial else _MIN_STEP_STDS
        spacing = max(
            min(total / _TARGET_STEPS, 0.25 * drive.track),
            total / _MAX_STEPS,
            min(total / _MIN_STEPS, stds * self._noise_std / unknowns[SCALE]),
            _MIN_TF_STEP * (self._reference == "tf") / unknowns[SCALE],
        )
        rows = drive.subsample(times, progress, spacing)
        stamps, positions, yaws = self._stamps[rows], self._positions[rows], self._yaws[rows]
        is_continuous = drive.is_continuous(times[rows])
        has_headings = bool(np.isfinite(yaws).any())
        if not has_headings:
            predicted, yaws = drive.predict_poses(unknowns, stamps)
            alignments = is_continuous * np.diff(positions) * np.diff(predicted).conj()
            window = max(_HEADING_WINDOW * drive.track / spacing, 1.0)
            yaws += np.unwrap(np.angle(gaussian_filter1d(np.append(0.0, alignments), window)))
        steps = model.consecutive_steps(positions, yaws)
        steps[~is_continuous | (np.abs(steps[:, 2]) > 0.5 * _MISSING_TURN)] = math.nan
        random_walk = np.multiply.outer(np.diff(stamps), np.diag((0.0, 0.0, 1.0)))
        return Motions(stamps, steps, random_walk * is_gyro, has_headings=has_headings)


def _integrate_gyro(log: EncoderLog, gyro_scale: float) -> Floats:
    """Return rows of time, x, y and yaw from a log's turn rates. x and y are NaN."""
    assert log.gyro is not None
    time = monotonic_time(log.time)
    turns = gyro_scale * log.gyro[1:] * np.diff(time)
    yaws = np.append(0.0, np.cumsum(np.where(np.isfinite(turns), turns, _MISSING_TURN)))
    return np.column_stack((time, time * np.nan, time * np.nan, yaws))


def end_point_to_log(end: EndPoint, side: float, geometry: WheelGeometry) -> EncoderLog:
    """Build the log of a square or straight run whose end point was measured with a tape.

    It has the encoder readings of an ideal run, with a standstill before and after, and two poses.
    """
    error = math.hypot(end.x - (0.0 if end.turn else side), end.y)
    if error > _MAX_END_ERROR * side:
        raise InputError(
            f"{end.name}: ends {error:g} m from where it should, with --side {side:g}; if x and y "
            "are not metres, name the unit (x_mm)"
        )
    moves = [(side, 0.0), (0.0, end.turn * 0.5 * math.pi)] * 4 if end.turn else [(side, 0.0)]
    distances, turns = np.cumsum(np.pad(moves, ((2, 1), (0, 0))), axis=0).T
    left, right = inverse_kinematics(distances, turns, geometry.track)
    time = np.linspace(0.0, (len(left) - 1) * max(side, 1.0), len(left))
    angles = left / geometry.left_radius, right / geometry.right_radius
    poses = np.array([(0.0, 0.0, 0.0, 0.0), (time[-1], end.x, end.y, math.nan)])
    no_truth = np.full((len(time), 3), math.nan)
    return EncoderLog(end.name, time, *angles, no_truth, in_radians=True, poses=poses)
