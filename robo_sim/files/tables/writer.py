"""Writes CSV tables and TUM trajectories."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Floats
from robo_sim.files.access import SIGNATURE, replacing

_WRITE_BLOCK_ROWS = 10_000


def write_csv(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write equally long columns under their names. Every number reads back exactly."""
    with replacing(path) as draft, draft.open("w") as file:
        file.write(",".join(columns) + "\n")
        for start in range(0, len(next(iter(columns.values()))), _WRITE_BLOCK_ROWS):
            block = (
                column[start : start + _WRITE_BLOCK_ROWS].tolist() for column in columns.values()
            )
            file.writelines(",".join(map(repr, row)) + "\n" for row in zip(*block, strict=True))


def write_tum(path: Path, time: Floats, poses: Floats) -> None:
    """Write rows of x, y, yaw as a TUM trajectory: time, position, quaternion with w last."""
    rows = np.zeros((len(time), 8))
    rows[:, 0], rows[:, 1:3] = time, poses[:, :2]
    rows[:, 6], rows[:, 7] = np.sin(0.5 * poses[:, 2]), np.cos(0.5 * poses[:, 2])
    with replacing(path) as draft, draft.open("w") as file:
        np.savetxt(
            file, rows[np.isfinite(rows).all(axis=1)], fmt="%.9f", header=SIGNATURE, comments=""
        )
