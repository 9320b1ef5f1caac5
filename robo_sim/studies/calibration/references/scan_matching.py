"""The lidar's motion from one scan to a later one, by laying its points on the other's lines."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.files.logs.log import Scan
from robo_sim.studies.calibration.drive import AS_GIVEN, Drive

# Scans that are nearer to each other than this pull the match towards no motion at all.
APART_DISTANCE, APART_TURN = 0.15, 0.3  # m, rad
_MOST_POINTS = 500
_NEIGHBOURS, _NEIGHBOURHOOD, _FURTHEST_NEIGHBOUR = 16, 0.15, 0.6  # how many; m; m
_GATES = (0.3, 0.2, 0.12, 0.08, 0.05, 0.04, 0.03, 0.03, 0.03)  # m from a line, round by round
_FEWEST_POINTS = 20
_ALL_ROUND = 0.35  # a share at which a direction is fixed as well as any
_CORRIDOR = 0.03  # the share of the lines that must face a direction, for a match to fix it


class Match(NamedTuple):
    """`shift` is in the first scan's frame. `blind` is its weakest direction, longer if weaker."""

    shift: complex
    turn: float
    blind: complex
    quality: float  # the share of the points that lie on a line


def key_scans(drive: Drive, times: Floats) -> list[int]:
    """The indices of scans that are far enough apart, by the wheels."""
    places, yaws = drive.sensor(np.array(AS_GIVEN), times)
    keys = [0]
    for index in range(1, len(times)):
        moved, turned = abs(places[index] - places[keys[-1]]), abs(yaws[index] - yaws[keys[-1]])
        if moved >= APART_DISTANCE or turned >= APART_TURN:
            keys.append(index)
    return keys


def keys_between(drive: Drive, times: Floats, keys: list[int], share: float) -> list[int]:
    """Another such chain: the scans that lie this share of the way from each key to the next."""
    way = drive.rolled_at(times)
    between = np.searchsorted(way, way[keys[:-1]] + share * np.diff(way[keys]))
    return [int(key) for key in np.unique(between)] or keys


def points_of(scan: Scan, time: float, order: int, drive: Drive, unknowns: Floats) -> Complexes:
    """The returns in the lidar's frame at `time`, though it moved on during the sweep.

    `order` is 1 if the beams were measured as they are listed, -1 if backwards, 0 if at once.
    """
    beams = np.flatnonzero(np.isfinite(scan.ranges))
    beams = beams[:: len(beams) // _MOST_POINTS + 1]
    points: Complexes = scan.ranges[beams].astype(complex) * np.exp(
        1j * (scan.angle_min + scan.angle_increment * beams)
    )
    if order or scan.says_it_sweeps:
        # The middle beam keeps its stated time, so that one lag suits every order.
        middle = 0.5 * (len(scan.ranges) - 1)
        delays = scan.time_increment * (order * (beams - middle) + scan.says_it_sweeps * middle)
        places, yaws = drive.sensor(unknowns, time + np.append(0.0, delays))
        points = (places[1:] - places[0] + points * np.exp(1j * yaws[1:])) * np.exp(-1j * yaws[0])
    return points


def match(earlier: Complexes, later: Complexes, shift: complex, turn: float) -> Match:
    """Starting from the wheels' guess."""
    if min(len(earlier), len(later)) < _FEWEST_POINTS:
        return Match(shift, turn, 0j, 0.0)
    tree = cKDTree(_rows(earlier))
    middles, normals, reaches = _lines(earlier, tree)
    for gate in _GATES:
        swung = later * np.exp(1j * turn)
        distances, nearest = tree.query(_rows(swung + shift))
        normal = normals[nearest]
        off_line = ((swung + shift - middles[nearest]) * normal.conj()).real
        weights = (
            (distances < gate + reaches[nearest])
            * np.abs(normal)
            / (1.0 + (off_line / gate) ** 2) ** 2
        )
        slopes = np.column_stack((normal.real, normal.imag, (1j * swung * normal.conj()).real))
        information = (slopes.T * weights) @ slopes
        damping = 0.002 * np.trace(information[:2, :2]) * np.diag((1.0, 1.0, 0.0)) + 1e-9 * np.eye(
            3
        )
        step = -np.linalg.solve(information + damping, (slopes.T * weights) @ off_line)
        shift, turn = shift + complex(step[0], step[1]), turn + float(step[2])

    shares, directions = np.linalg.eigh(information[:2, :2])
    weakest = shares[0] / (shares.sum() or 1.0)
    trust = 0.0 if weakest < _CORRIDOR else min(math.sqrt(weakest / _ALL_ROUND), 1.0)
    blind = complex(*directions[:, 0]) * math.sqrt(1.0 - trust)
    # In a round room nothing fixes the turn.
    fixed = 1.0 / np.linalg.inv(information + damping)[2, 2] > 0.002 * float(
        weights @ np.abs(swung) ** 2
    )
    on_lines = np.count_nonzero(weights > 0.25)
    return Match(
        shift, turn, blind, on_lines / len(later) if fixed and on_lines >= _FEWEST_POINTS else 0.0
    )


def _lines(points: Complexes, tree: Any) -> tuple[Complexes, Complexes, Floats]:
    """Through each point's neighbours: their middle, their normal (0 at a corner), their reach."""
    distances, neighbours = tree.query(_rows(points), _NEIGHBOURS)
    near = distances <= np.maximum(distances[:, 4:5], _NEIGHBOURHOOD)
    counts = near.sum(axis=1)
    middles = np.sum(points[neighbours] * near, axis=1) / counts
    offsets = (points[neighbours] - middles[:, None]) * near
    # The sum of squares points twice as far round as the line, and is as long as it is straight.
    squares, spread = np.sum(offsets**2, axis=1), np.sum(np.abs(offsets) ** 2, axis=1)
    straight = (np.abs(squares) > 0.85 * spread) & (distances[:, 4] < _FURTHEST_NEIGHBOUR)
    return middles, straight * 1j * np.exp(0.5j * np.angle(squares)), 0.5 * distances[:, 2]


def _rows(points: Complexes) -> Floats:
    return np.column_stack((points.real, points.imag))
