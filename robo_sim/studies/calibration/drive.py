"""What the wheels did in all the logs, on one axis of time, and where that puts a sensor."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, Pose, follow_arcs
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.log import Log, rising
from robo_sim.studies.calibration.outcome import Factors
from robo_sim.studies.wheel_changes import wheel_changes

# The fit's unknowns. The radii are SCALE * (1 -+ IMBALANCE), which are easier to tell apart.
SCALE, IMBALANCE, TRACK, MOUNT_X, MOUNT_Y, MOUNT_YAW, LAG, GYRO_BIAS = range(8)
AS_GIVEN = (1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0)

_SPARSE = 0.3  # s between readings
_BETWEEN_LOGS = 10.0  # s, more than any lag
_LONGEST_GAP = 0.5  # s between readings; the wheels' order of moves within a longer one is lost


def factors_of(unknowns: Floats) -> Factors:
    """The corrections among the unknowns."""
    scale, imbalance, track = unknowns[:3].tolist()
    return Factors(scale * (1.0 - imbalance), scale * (1.0 + imbalance), track)


class Drive:
    """Metres are by the geometry in the parameters. `offsets` take each log's times to `time`."""

    def __init__(self, logs: Sequence[Log], parameters: Parameters) -> None:
        self.track = WheelGeometry.of(parameters).track
        self.warnings: list[str] = []
        self.offsets: list[float] = []
        times, steps, lost, end = [], [], [], 0.0
        for log in logs:
            dt, left, right, warnings = wheel_changes(log, parameters)
            late = dt > max(_LONGEST_GAP, 5.0 * np.median(np.diff(log.time)))
            self.warnings += warnings
            self.offsets.append(end)
            times.append(end + rising(log.time))
            steps.append(np.pad([left, right], ((0, 0), (1, 0))))
            lost.append(np.append(True, np.isinf(dt) | (late & ((left != 0.0) | (right != 0.0)))))
            end = times[-1][-1] + _BETWEEN_LOGS
        self.time, self._steps = np.concatenate(times), np.hstack(steps)
        self.wheels = np.cumsum(self._steps, axis=1)
        self.rolled = np.cumsum(np.abs(self._steps).mean(axis=0))
        self._losses = np.cumsum(np.concatenate(lost))
        sizes = np.abs(self._steps[self._steps != 0.0])
        self.tick = float(
            np.diff(np.unique([0.0, *sizes[:5000].round(9)])).min(initial=1.0)
        )  # the finest step seen
        # A lag of less than one sparse reading would only smooth the wheels' noise, and look good.
        self.shows_lag = bool(np.median(np.diff(self.time)) < _SPARSE)
        self._path = functools.lru_cache(maxsize=2)(self._follow)

    def rolled_at(self, times: Floats) -> Floats:
        """The wheels' mean way so far, forwards or backwards."""
        rolled: Floats = np.interp(times, self.time, self.rolled)
        return rolled

    def wheels_at(self, times: Floats) -> Floats:
        """Each wheel's metres so far, as two rows."""
        return np.array([np.interp(times, self.time, wheel) for wheel in self.wheels])

    def is_whole(self, starts: Floats, ends: Floats) -> NDArray[np.bool_]:
        """Whether the wheels are known all the way between these times."""
        whole: NDArray[np.bool_] = np.interp(starts, self.time, self._losses, left=0) == np.interp(
            ends, self.time, self._losses, right=-1
        )
        return whole

    def sensor(self, unknowns: Floats, times: Floats) -> tuple[Complexes, Floats]:
        """The position and heading that a sensor would report at these times of its own."""
        path = self._path(factors_of(unknowns))
        x, y, yaw = (np.interp(times - unknowns[LAG], self.time, column) for column in path)
        mount = complex(unknowns[MOUNT_X], unknowns[MOUNT_Y])
        return x + 1j * y + mount * np.exp(1j * yaw), yaw + unknowns[MOUNT_YAW] + unknowns[
            GYRO_BIAS
        ] * times

    def _follow(self, factors: Factors) -> Floats:
        left, right = factors.left * self._steps[0], factors.right * self._steps[1]
        return np.ascontiguousarray(
            follow_arcs(Pose(), *body_motion(left, right, factors.track * self.track))[1:].T
        )
