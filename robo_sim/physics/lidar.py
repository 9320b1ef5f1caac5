"""The 2D lidar: its timing, its mount, its noise and its motion distortion."""

import functools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose, compose
from robo_sim.core.parameters import Parameters
from robo_sim.physics.grid import Walls
from robo_sim.physics.raycast import Beams, PerRayCaster, ShapeCaster, WallCaster
from robo_sim.physics.surroundings import Solid, Surroundings

# Random streams. With two, drop-outs leave the other beams' noise as it was.
_NOISE_STREAM, _DROPOUT_STREAM = 1, 2
_NO_MOTION = Pose()


class PoseHistory:
    """A body's poses during the last sweep. Before the oldest, it is taken as stationary."""

    def __init__(self, body: Solid, parameters: Parameters) -> None:
        self._body, self.steps = body, 0.0
        self._poses = deque([body.pose])
        self.reconfigure(parameters)

    def reconfigure(self, parameters: Parameters) -> None:
        if not self.steps:
            self.reset()
        self.steps = parameters.scan_sweep_time * parameters.physics_rate
        self._poses = deque(self._poses, maxlen=math.ceil(self.steps) + 1)

    def record(self) -> None:
        """Store the present pose. Call this after each physics step, unless `steps` is 0."""
        self._poses.append(self._body.pose)

    def reset(self) -> None:
        """Forget all poses but the present one."""
        self._poses.clear()
        self.record()

    def interpolate(self, beams: int) -> list[Floats]:
        """Return x, y and yaw at each beam of the sweep that ends now, and at its end."""
        poses = np.array(self._poses if self.steps else [self._body.pose])
        known, wanted = np.arange(1 - len(poses), 1), np.linspace(-self.steps, 0.0, beams + 1)
        return [np.interp(wanted, known, values) for values in poses.T]


def beam_spacing(field_of_view: float, beams: int) -> float:
    """Return the angle between beams. Over a full turn, the last stops short of the first."""
    return min(field_of_view / max(beams - 1, 1), math.tau / beams)


class ScanLayout(NamedTuple):
    """The fields of a LaserScan that come before its ranges."""

    angle_min: float
    angle_max: float
    angle_increment: float
    time_increment: float  # 0 if all beams are of one moment
    scan_time: float
    range_min: float
    range_max: float


class LidarScan(NamedTuple):
    """One lidar scan. Each has its own layout, since events and scan_beams_spread change it."""

    layout: ScanLayout
    ranges: Floats
    origin: Pose  # the lidar's pose in the map frame, at the end of the sweep
    moved: Pose = _NO_MOTION  # by how much its x, y and yaw changed during the sweep

    def stamp(self, end_stamp: int) -> int:
        """Return the first beam's stamp, given that of the sweep's end, in nanoseconds."""
        return max(end_stamp - round(1e9 * self.layout.time_increment * len(self.ranges)), 0)


class Lidar:
    """A laser scanner on `body`, which it doesn't see. Too far is inf, too near -inf (REP 117)."""

    def __init__(
        self, parameters: Parameters, body: Solid, surroundings: Surroundings, poses: PoseHistory
    ) -> None:
        self._body, self._surroundings, self._pose_history = body, surroundings, poses
        self.reconfigure(parameters)
        self.restart(parameters.seed)

    def reconfigure(self, parameters: Parameters) -> None:
        self._parameters, self._mount = parameters, Pose(*parameters.scan_pose)
        # Rounded up, so that lidars which differ only a little can share their rays.
        reach = parameters.scan_range_max + 6.0 * parameters.scan_noise_std
        self._reach = math.ceil(4.0 * reach) / 4.0
        self.layout = _make_layout(parameters, parameters.scan_beams)
        beams = Beams(parameters.scan_beams, self.layout.angle_increment, self._reach)
        self._wall_caster, self._shape_caster = _shared_casters(self._surroundings.walls, beams)

    def restart(self, seed: int) -> None:
        """Reseed the noise, and make the next scan due at once."""
        self._noise_rng = np.random.default_rng((seed, _NOISE_STREAM))
        self._dropout_rng = np.random.default_rng((seed, _DROPOUT_STREAM))
        self._last_due = -math.inf

    def is_due(self) -> bool:
        """Whether a new scan period has begun. It returns True only once for each."""
        rate, time = self._parameters.scan_rate, self._surroundings.clock.time
        if not rate or self._last_due * rate + 1e-6 >= math.floor(time * rate + 1e-6):
            return False
        self._last_due = time
        return True

    def sweep(self, *, noisy: bool = True) -> LidarScan:
        """Return the scan that ends now. Unless `noisy`, it has no noise and no distortion."""
        parameters = self._parameters
        origin, count = compose(self._body.pose, self._mount), parameters.scan_beams
        if not (noisy and (parameters.scan_beams_spread or parameters.scan_sweep_time)):
            ranges = self._apply_sensor_model(self._cast(origin), noisy=noisy)
            return LidarScan(self.layout, ranges, origin)
        if spread := parameters.scan_beams_spread:
            count += int(self._dropout_rng.integers(-spread, spread + 1))
        layout = _make_layout(parameters, count)
        ranges, moved = self._cast_distorted(layout, count)
        if self._cast(origin)[0] == -math.inf:  # the lidar is inside something
            ranges.fill(-math.inf)
        return LidarScan(layout, self._apply_sensor_model(ranges, noisy=True), origin, moved)

    def scan(self, robot: Pose, *, noisy: bool = True) -> Floats:
        """Return the ranges of an instantaneous scan, with the robot at this pose."""
        return self._apply_sensor_model(self._cast(compose(robot, self._mount)), noisy=noisy)

    def _cast(self, origin: Pose) -> Floats:
        """Return the exact ranges with the lidar at this pose."""
        x, y, yaw = origin
        first_beam = yaw + self._parameters.scan_angle_min
        if self._wall_caster:
            ranges = self._wall_caster.cast(x, y, first_beam)
        else:
            ranges = np.full(self._parameters.scan_beams, math.inf)
        for solids in self._surroundings.visible_solids(self._parameters.scan_height):
            self._shape_caster.cast_into(ranges, solids, self._body, complex(x, y), first_beam)
        return ranges

    def _cast_distorted(self, layout: ScanLayout, count: int) -> tuple[Floats, Pose]:
        """Cast each beam from the lidar's pose at its time. Return the ranges and the motion."""
        x, y, yaw = self._pose_history.interpolate(count)
        origins = x + 1j * y + complex(*self._mount[:2]) * np.exp(1j * yaw)
        angles = layout.angle_min + layout.angle_increment * np.arange(count)
        caster = PerRayCaster(origins[:-1], yaw[:-1] + self._mount.yaw + angles)
        shift = complex(origins[-1] - origins[0])
        moved = Pose(shift.real, shift.imag, float(yaw[-1] - yaw[0]))
        height = self._parameters.scan_height
        return caster.cast(self._surroundings, self._body, height, self._reach), moved

    def _apply_sensor_model(self, ranges: Floats, *, noisy: bool) -> Floats:
        """Apply noise, drop-outs, range limits and scan_no_return to exact ranges, in place."""
        parameters = self._parameters
        if noisy and parameters.scan_noise_std:
            ranges += self._noise_rng.normal(0.0, parameters.scan_noise_std, len(ranges))
        if noisy and parameters.scan_dropout:
            ranges[self._dropout_rng.random(len(ranges)) < parameters.scan_dropout] = math.inf
        np.putmask(ranges, ranges > parameters.scan_range_max, math.inf)
        np.putmask(ranges, ranges <= parameters.scan_range_min, -math.inf)
        if parameters.scan_no_return != "inf":
            ranges[np.isinf(ranges)] = math.nan if parameters.scan_no_return == "nan" else 0.0
        return ranges


@functools.lru_cache(maxsize=4)
def _shared_casters(walls: Walls | None, beams: Beams) -> tuple[WallCaster | None, ShapeCaster]:
    """Return ray casters that equal lidars share, even between runs, with their caches."""
    return WallCaster(walls, beams) if walls else None, ShapeCaster(beams)


def _make_layout(parameters: Parameters, count: int) -> ScanLayout:
    spacing = beam_spacing(parameters.scan_field_of_view, count)
    return ScanLayout(
        parameters.scan_angle_min,
        parameters.scan_angle_min + (count - 1) * spacing,
        spacing,
        parameters.scan_sweep_time / count,
        1.0 / (parameters.scan_rate or math.inf),
        parameters.scan_range_min,
        parameters.scan_range_max,
    )
