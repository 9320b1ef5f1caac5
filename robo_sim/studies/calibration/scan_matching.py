"""Lidar odometry by point-to-curve ICP, as a reference. Points are complex numbers.

A real lidar's scans each wobble by millimetres, and such errors add up along a chain of pairs. So
every scan is matched to a keyframe, and the scans since that keyframe together make the next one.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from robo_sim.core.geometry import Bools, Complexes, Floats, Pose, compose, inverse
from robo_sim.core.kinematics import forward_kinematics
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.model import LAG, SCALE, DriveData, Motions, UnreliableError

_KEYFRAME_DISTANCE, _KEYFRAME_TURN = 0.3, 0.6  # m and rad, over which scans see the same walls
_MIN_KEYFRAMES = 3.0
_MATCHES, _TRIAL_MATCHES = 400, 80  # roughly, in all; on a long drive, one for each keyframe
_INITIAL_PAIRS, _INITIAL_INTERVAL = 50, 0.25  # count, and s: short enough to need no guess
_MIN_POINTS, _MAX_POINTS = 20, 1000  # of a scan
_MIN_FITNESS, _GOOD_FITNESS = 0.25, 0.6  # to use a match; to try no other initial guess
_FITNESS_GAIN = 1.1  # the factor by which a match must beat the one from the encoders' guess
_OVERLAY_SCANS, _OVERLAY_TRAVEL = 60, 5.0  # count, and m

_VOXEL_SIZE = 0.04  # m; without averaging, a near wall's noise would hide its line
_NEIGHBORS, _NEIGHBOR_RADIUS = 12, 0.15  # at most so many, within m, make a point's curve
_MAX_NEIGHBOR_DISTANCE = 1.0  # m to the fourth; sparser points may lie on different objects
_MIN_LINEARITY = 0.7  # 1 for points on a line, 0 for a blob
_GATES = (0.3, 0.15, 0.08, 0.05, 0.04, 0.04)  # m from a curve, for each iteration
_POINT_WEIGHT = 0.5  # of the distance to a point that lies on no curve
_NOISY_RANGE = 3.0  # m; from about here a cheap lidar's noise grows with the range
_MIN_INFORMATION = 0.008  # the fraction of the normals that noise alone turns to any direction
_CURVATURE_THRESHOLD = 0.5  # noise variances that a curvature must explain to count at all
_BEARINGS = 120  # bins round the circle, for an initial guess of the turn

OnProgress = Callable[[int, int], object]  # takes the number done and the total


class ScanOdometry:
    """The lidar's motions, from all scans of a drive.

    `beam_order` is 1 if the beams were measured as listed, -1 if backwards, and 0 if all at once.
    """

    def __init__(self, drive: DriveData, on_progress: OnProgress) -> None:
        self._drive, self._on_progress = drive, on_progress
        scans = [
            scan._replace(time=offset + scan.time)
            for log, offset in zip(drive.logs, drive.offsets, strict=True)
            for scan in log.scans
            if np.isfinite(scan.ranges).any()
        ]
        if len(scans) < 2:
            raise UnreliableError("the scans are empty: no beam hits anything; drive among walls")
        self.scans = sorted(scans, key=lambda scan: scan.time)
        self._stamps = np.array([scan.time for scan in self.scans])
        self.beam_order = self.stated_order = int(self.scans[0].has_time_increment)

    def initial_motions(self) -> Motions:
        """Match some pairs of scans from all along the drive, without a guess from the encoders."""
        stamps, travel = self._stamps, self._drive.travel_at(self._stamps)
        targets = travel[0] + np.ptp(travel) * (np.arange(_INITIAL_PAIRS) + 0.5) / _INITIAL_PAIRS
        starts = np.unique(np.searchsorted(travel, targets, "right") - 1)
        ends = np.searchsorted(stamps, stamps[starts] + _INITIAL_INTERVAL).clip(max=len(stamps) - 1)
        pairs = np.column_stack((starts, ends))
        steps = np.full((pairs.size - 1, 3), math.nan)
        for row, pair in enumerate(pairs):
            match = _icp_without_guess(*(_Cloud(self._raw_points(index)[1]) for index in pair))
            if match.fitness > _MIN_FITNESS and not match.degenerate_covariance.any():
                steps[2 * row] = match.step
        return Motions(stamps[pairs.ravel()], steps)

    def motions(self, unknowns: Floats, *, is_trial: bool = False) -> Motions:
        """Match scans along the drive. A trial takes fewer, from the part that turns most."""
        drive, times = self._drive, self._stamps - unknowns[LAG]
        left, right = unknowns[SCALE] * drive.wheel_increments(np.append(times[0], times))
        distances, turns = forward_kinematics(left, right, unknowns[model.TRACK] * drive.track)
        progress = np.cumsum(np.hypot(distances / _KEYFRAME_DISTANCE, turns / _KEYFRAME_TURN))
        if progress[-1] < _MIN_KEYFRAMES:
            raise UnreliableError(f"the drive is too short; {model.HOW_TO_DRIVE}")
        count = _TRIAL_MATCHES if is_trial else _MATCHES
        indices = drive.subsample(times, progress, min(progress[-1] / count, 1.0))
        if is_trial and len(indices) > count:
            turned = np.cumsum(np.abs(turns))[indices]
            indices = indices[np.argmax(turned[count:] - turned[:-count]) :][:count]
        motions = self._match_to_keyframes(indices, progress[indices], unknowns)
        motions.steps[~drive.is_continuous(times[indices])] = math.nan
        return motions

    def overlays(self, before: Floats, after: Floats) -> list[Floats]:
        """Return x and y of the first scans' points, placed by the odometry before and after."""
        travel = after[SCALE] * self._drive.travel_at(self._stamps)
        targets = travel[0] + np.linspace(0.0, _OVERLAY_TRAVEL, _OVERLAY_SCANS)[1:]
        indices = np.unique(np.searchsorted(travel, targets).clip(max=len(travel) - 1))
        is_unbroken = np.logical_and.accumulate(self._drive.is_continuous(self._stamps[indices]))
        indices, overlays = indices[np.append(True, is_unbroken)], []
        for unknowns in (before, after):
            positions, yaws = self._drive.predict_poses(unknowns, self._stamps[indices])
            clouds = [
                position - positions[0] + self._deskew(index, unknowns) * np.exp(1j * yaw)
                for index, position, yaw in zip(indices, positions, yaws, strict=True)
            ]
            to_base = np.exp(1j * (unknowns[model.MOUNT_YAW] - yaws[0]))
            overlays.append(_to_xy(np.concatenate(clouds) * to_base))
        return overlays

    def _match_to_keyframes(
        self, indices: NDArray[np.intp], progress: Floats, unknowns: Floats
    ) -> Motions:
        """Return the steps between these scans. Each unit of `progress` starts a new keyframe."""
        stamps, steps = self._stamps[indices], np.full((len(indices) - 1, 3), math.nan)
        covariances, degenerate = np.zeros((2, len(indices), 3, 3))
        clouds = (_Cloud(self._deskew(index, unknowns)) for index in indices)
        key, keyframe, pose, submap = 0, next(clouds), Pose(), list[Complexes]()
        for row, cloud in enumerate(clouds, 1):
            guess = self._drive.predict_steps(unknowns, stamps[[key]], stamps[[row]])[0]
            match = _icp(keyframe, cloud, guess)
            if match.fitness < _GOOD_FITNESS:  # the guess may be wrong, or the robot blocked
                other = _icp_without_guess(keyframe, cloud)
                match = other if other.fitness > _FITNESS_GAIN * match.fitness else match
            previous, pose, is_valid = pose, Pose(*match.step), match.fitness > _MIN_FITNESS
            if is_valid:
                steps[row - 1] = compose(inverse(previous), pose)
                covariances[row] = _rotate_covariance(match.covariance, pose.yaw)
                degenerate[row] = _rotate_covariance(match.degenerate_covariance, previous.yaw)
            origin, rotation = complex(pose.x, pose.y), np.exp(1j * pose.yaw)
            submap = [*(submap if is_valid else []), origin + cloud.points * rotation]
            if not is_valid or progress[row] - progress[key] >= 1.0:
                keyframe = _Cloud((np.concatenate(submap) - origin) / rotation)
                key, pose, submap = row, Pose(), []
            self._on_progress(row, len(steps))
        drift = covariances[1:] * np.diff(progress)[:, None, None]
        return Motions(stamps, steps, drift, covariances, degenerate[1:])

    def _raw_points(self, index: int) -> tuple[Floats, Complexes]:
        """Return the indices and end points of a scan's beams that hit, thinned to _MAX_POINTS."""
        scan = self.scans[index]
        beams = np.flatnonzero(np.isfinite(scan.ranges))
        beams = beams[:: len(beams) // _MAX_POINTS + 1]
        angles = scan.angle_min + scan.angle_increment * beams
        return beams.astype(float), np.exp(1j * angles) * scan.ranges[beams].astype(complex)

    def _deskew(self, index: int, unknowns: Floats) -> Complexes:
        """Return a scan's points in the lidar's frame at its stamp, undoing the motion since."""
        scan, (beams, points) = self.scans[index], self._raw_points(index)
        # The middle beam keeps its stated time, so that one lag suits every order.
        middle = 0.5 * (len(scan.ranges) - 1)
        delays = self.beam_order * (beams - middle) + scan.has_time_increment * middle
        stamps = scan.time + scan.time_increment * np.append(0.0, delays)
        positions, yaws = self._drive.predict_poses(unknowns, stamps)
        moved = positions[1:] - positions[0] + points * np.exp(1j * yaws[1:])
        return np.asarray(moved * np.exp(-1j * yaws[0]))


class _Match(NamedTuple):
    """The result of ICP: the source's pose in the target's frame, and its uncertainty."""

    step: Floats
    covariance: Floats
    degenerate_covariance: Floats  # 1 m^2 along each motion that the walls don't constrain
    fitness: float  # the fraction of the points that are inliers


class _Cloud:
    """A voxel-filtered point cloud. Its tree and curves are computed only for a target of ICP."""

    def __init__(self, points: Complexes) -> None:
        voxels = np.round(points / _VOXEL_SIZE)
        _, voxel, self._counts = np.unique(voxels, return_inverse=True, return_counts=True)
        sums = np.bincount(voxel, points.real) + 1j * np.bincount(voxel, points.imag)
        self.points: Complexes = np.asarray(sums / self._counts)

    @functools.cached_property
    def kd_tree(self) -> cKDTree:
        return cKDTree(_to_xy(self.points))

    @functools.cached_property
    def curves(self) -> tuple[Complexes, Complexes, Floats, Floats]:
        """The vertex, normal, curvature and point spacing of the curve through each neighbourhood.

        A point on no curve, as on a chair's leg, is its own vertex and has a normal of 0.
        """
        distances, neighbors = self.kd_tree.query(_to_xy(self.points), _NEIGHBORS)
        near = distances <= np.maximum(distances[:, 4:5], _NEIGHBOR_RADIUS)
        # A voxel that holds only a wall's noisiest beams must not count as much as a full one.
        centroids = np.average(self.points[neighbors], 1, near * self._counts[neighbors])
        offsets = (self.points[neighbors] - centroids[:, None]) * near
        # The sum of squares has twice the line's angle, and is as long as the line is straight.
        squares, spread = np.sum(offsets**2, axis=1), np.sum(np.abs(offsets) ** 2, axis=1)
        is_line = np.abs(squares) > _MIN_LINEARITY * spread
        is_line &= distances[:, 4] < _MAX_NEIGHBOR_DISTANCE
        normals = is_line * 1j * np.exp(0.5j * np.angle(squares))
        is_dense = distances[:, 4] < _NEIGHBOR_RADIUS  # a bend in sparser points may be two objects
        curvatures, sags = is_dense * _fit_parabolas(offsets * normals.conj()[:, None], near)
        vertices = np.where(is_line, centroids - sags * normals, self.points)
        return vertices, normals, curvatures, distances[:, 2]


def _fit_parabolas(offsets: Complexes, near: Bools) -> Floats:
    """Return the curvature of each row's points, and their centroid's height over the vertex.

    A chord through a round pillar lies inside it, by more the further away the lidar is. A
    curvature that noise could explain shrinks to zero, so that a wall stays straight.
    """
    heights, squares, counts = offsets.real, 0.5 * offsets.imag**2, near.sum(axis=1)
    means = squares.sum(axis=1) / counts
    centered = (squares - means[:, None]) * near
    spread = np.sum(centered**2, axis=1) + 1e-18
    curvatures = np.sum(centered * heights, axis=1) / spread
    explained = curvatures**2 * spread
    noise = (np.sum(heights**2, axis=1) - explained) / (counts - 3)
    curvatures *= np.clip(1.0 - _CURVATURE_THRESHOLD * noise / (explained + 1e-18), 0.0, 1.0)
    return np.array((curvatures, curvatures * means))


def _icp(target: _Cloud, source: _Cloud, guess: Floats) -> _Match:
    """Align two clouds. An unconstrained motion, as along a corridor, stays as guessed."""
    step, points = guess.copy(), source.points
    if min(len(target.points), len(points)) < _MIN_POINTS:
        return _Match(step, np.eye(3), np.eye(3), 0.0)
    vertices, target_normals, curvatures, spacings = target.curves
    noise = np.hypot(1.0, np.abs(points) / _NOISY_RANGE)
    to_meters = np.array((1.0, 1.0, np.median(np.abs(points))))  # a turn, as it moves the points
    for gate in _GATES:
        rotated = points * np.exp(1j * step[2])
        moved = rotated + complex(step[0], step[1])
        distances, nearest = target.kd_tree.query(_to_xy(moved))
        offsets = moved - vertices[nearest]
        to_point = _POINT_WEIGHT * np.exp(1j * np.angle(offsets)) * (distances < 2.0 * gate)
        along = (offsets * target_normals[nearest].conj()).imag
        normals = np.where(target_normals[nearest], target_normals[nearest], to_point) / noise
        residuals = (offsets * normals.conj()).real - 0.5 * curvatures[nearest] * along**2 / noise
        is_paired = (distances < gate * noise + 0.5 * spacings[nearest]) & (normals != 0.0)
        weights = is_paired / (1.0 + (residuals / gate) ** 2) ** 2  # Geman-McClure
        levers = (1j * rotated * normals.conj()).real
        jacobian = np.column_stack((normals.real, normals.imag, levers)) / to_meters
        information, directions = np.linalg.eigh((jacobian.T * weights) @ jacobian)
        is_constrained = information > _MIN_INFORMATION * (weights @ noise**-2) + 1e-9
        variances = np.divide(1.0, information, out=np.zeros(3), where=is_constrained)
        gradient = (weights * residuals) @ jacobian @ directions
        step -= directions @ (variances * gradient) / to_meters

    directions /= to_meters[:, None]
    variances *= weights @ residuals**2 / (weights.sum() or 1.0)
    inliers = int(np.count_nonzero(weights > 0.25))  # that is, within the last gate
    return _Match(
        step,
        (directions * variances) @ directions.T,
        (directions * ~is_constrained) @ directions.T,
        inliers / len(points) if inliers >= _MIN_POINTS else 0.0,
    )


def _icp_without_guess(target: _Cloud, source: _Cloud) -> _Match:
    """Align clouds from nearly one position, trying no turn and the one that aligns the ranges."""
    bearings = np.arange(_BEARINGS) * math.tau / _BEARINGS
    target_ranges, source_ranges = (
        np.interp(bearings, np.angle(points), np.log(np.abs(points)), period=math.tau)
        for points in (target.points, source.points)
    )
    turns = np.arange(-_BEARINGS // 5, _BEARINGS // 5 + 1)  # a room may look alike at 90 degrees
    rotated = source_ranges[(np.arange(_BEARINGS) - turns[:, None]) % _BEARINGS]
    best = turns[np.abs(target_ranges - rotated).mean(axis=1).argmin()]
    guesses = (np.array((0.0, 0.0, turn * math.tau / _BEARINGS)) for turn in sorted({0, best}))
    return max((_icp(target, source, guess) for guess in guesses), key=lambda match: match.fitness)


def _rotate_covariance(covariance: Floats, yaw: float) -> Floats:
    """Express a pose's covariance in a frame that is turned by `yaw`."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    rotation = np.array(((cos, -sin, 0.0), (sin, cos, 0.0), (0.0, 0.0, 1.0)))
    return np.asarray(rotation.T @ covariance @ rotation)


def _to_xy(points: Complexes) -> Floats:
    return np.column_stack((points.real, points.imag))
