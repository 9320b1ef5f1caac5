"""Many runs at once where slip is drawn by length: all steps of a few runs side by side.

The wheels turn alike in every run, so each step covers the same pieces of each wheel's path.
"""

import math

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import forward_kinematics
from robo_sim.core.parameters import Parameters
from robo_sim.physics.slip import Uint64s, slip_keys, uniform_samples
from robo_sim.studies.drift.slip_ensemble import WheelSteps

MAX_PIECES = 20_000_000
_AT_ONCE = 100_000  # values; they then stay in the processor's cache


class LengthEnsemble:
    """The true end of a mission for any seed, given how its wheels turned."""

    def __init__(self, steps: WheelSteps, parameters: Parameters) -> None:
        self._steps, self._parameters = steps, parameters
        # Where each step ends on each wheel's path: in which piece, and how far into it.
        self._step_ends = [
            np.divmod(np.append(0.0, np.cumsum(np.abs(ground))) / parameters.slip_length, 1.0)
            for ground in (steps.left, steps.right)
        ]
        self._size = max(len(steps.left), *(int(pieces[-1]) for pieces, _ in self._step_ends), 1)
        if self._size > MAX_PIECES:
            raise InputError(f"a run is past the limit of {MAX_PIECES:,} times slip_length")

    def ends(self, first_seed: int, runs: int) -> Floats:
        """Return each seed's true end, as rows of x, y, yaw and the length of the path."""
        keys, count = slip_keys(first_seed, runs)[:, None], max(_AT_ONCE // self._size, 1)
        return np.vstack(
            [self._batch_ends(keys[first : first + count]) for first in range(0, runs, count)]
        )

    def _batch_ends(self, keys: Uint64s) -> Floats:
        """Return the true end pose and path length of the run with each of these slip keys."""
        distances, turns = forward_kinematics(
            self._ground_distances(keys, 0), self._ground_distances(keys, 1), self._steps.track
        )
        x, y, yaw = self._parameters.initial_pose
        directions = yaw + np.cumsum(turns, axis=1) - 0.5 * turns
        chords = distances * np.sinc(turns / math.tau)
        moves = (chords * np.cos(directions), chords * np.sin(directions), turns, np.abs(distances))
        ends: Floats = np.column_stack([move.sum(axis=1) for move in moves]) + np.array(
            (x, y, yaw, 0.0)
        )
        return ends

    def _ground_distances(self, keys: Uint64s, side: int) -> Floats:
        """Return one wheel's distance in each step after slip, with a row for each run."""
        parameters, (whole, part) = self._parameters, self._step_ends[side]
        pieces = whole.astype(int)
        slips = (
            uniform_samples(keys, side, np.arange(pieces[-1] + 1, dtype=np.uint64))
            < parameters.slip_probability
        )
        slipped = np.cumsum(slips, axis=1).take(pieces, axis=1) - slips.take(pieces, axis=1) * (
            1.0 - part
        )
        ground: Floats = self._steps.right if side else self._steps.left
        lost: Floats = np.diff(slipped, axis=1) * (
            parameters.slip_loss * parameters.slip_length * np.sign(ground)
        )
        return ground - lost
