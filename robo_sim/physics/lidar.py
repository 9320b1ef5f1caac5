"""The 2D lidar: its timing, its mount, its noise and its motion distortion."""

import math
from typing import Any

import numpy as np

from robo_sim.core.errors import allow_interrupt
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.motors import Motors
from robo_sim.physics.raycast import RayCaster
from robo_sim.physics.readings import ScanLayout
from robo_sim.physics.sensor_data import LidarScan
from robo_sim.physics.sensors import DelayLine
from robo_sim.physics.surroundings import Surroundings

# Random streams. With two, drop-outs leave the other beams' noise as it was.
_NOISE_STREAM, _DROPOUT_STREAM = 1, 2
_NO_RETURN = {"inf": (math.inf, -math.inf), "nan": (math.nan, math.nan), "zero": (0.0, 0.0)}


def beam_spacing(field_of_view: float, beams: int) -> float:
    """Return the angle between beams. Over a full turn, the last stops short of the first."""
    return min(field_of_view / max(beams - 1, 1), math.tau / beams)


class Lidar:
    """A laser scanner on `body`, which it doesn't see. Too far is inf, too near -inf (REP 117)."""

    def __init__(
        self, parameters: Parameters, motors: Motors, body: Body, surroundings: Surroundings
    ) -> None:
        self._body, self._clock, self.history = body, surroundings.clock, DelayLine(motors, body)
        self.reconfigure(parameters)
        self.restart(parameters.seed)

    def reconfigure(self, parameters: Parameters) -> None:
        self._parameters, self._rate = parameters, parameters.scan_rate
        self._mount_x, self._mount_y, self._mount_yaw = parameters.scan_pose
        self._angle_min = parameters.scan_angle_min
        self._range_min, self._range_max = parameters.scan_range_min, parameters.scan_range_max
        self._too_far, self._too_near = _NO_RETURN[parameters.scan_no_return]
        self._noise_std, self._dropout = parameters.scan_noise_std, parameters.scan_dropout
        self._reach = self._range_max + 6.0 * self._noise_std + 0.01
        self._spread = parameters.scan_beams_spread
        self._sweep_steps = parameters.scan_sweep_time * parameters.physics_rate
        self.history.resize(math.ceil(self._sweep_steps))
        self.layout = self._layout_of(parameters.scan_beams)
        self._caster = RayCaster(parameters.scan_beams, self.layout.angle_increment)

    def restart(self, seed: int) -> None:
        """Reseed the noise, and make the next scan due at once."""
        self._seed, self._last_due = seed, -math.inf
        self._generators: dict[int, np.random.Generator] = {}

    def invalidate_cache(self, surroundings: Surroundings) -> None:
        """Look up what can be seen, after anything was added, removed, moved or changed."""
        self._tree = surroundings.visible(self._parameters.scan_height)

    def is_due(self) -> bool:
        """Whether a new scan period has begun. It returns True only once for each."""
        rate, time = self._rate, self._clock.time
        if not rate or self._last_due * rate + 1e-6 >= math.floor(time * rate + 1e-6):
            return False
        self._last_due = time
        return True

    def measure(self) -> Floats:
        """Return the ranges of the scan that ends now, with all of the lidar's artifacts."""
        body, caster = self._body, self._caster
        if self._spread:
            spread = self._generator(_DROPOUT_STREAM).integers(-self._spread, self._spread + 1)
            count = caster.count + int(spread)
            caster = RayCaster(count, self._layout_of(count).angle_increment)
        self._cast(caster, body.x, body.y, body.yaw)
        if self._sweep_steps and not caster.is_inside:
            self._cast_while_moving(caster, RayCaster(1, math.tau))
        count = caster.count
        if self._noise_std:
            caster.array += self._generator(_NOISE_STREAM).normal(0.0, self._noise_std, count)
        if self._dropout:
            caster.array[self._generator(_DROPOUT_STREAM).random(count) < self._dropout] = math.inf
        self._apply_limits(caster)
        return caster.array.copy()

    def sweep(self, noisy: bool = True) -> LidarScan:
        """Return the scan that ends now. Unless `noisy`, it has no noise and no distortion."""
        body = self._body
        ranges = self.measure() if noisy else self.scan(body.x, body.y, body.yaw)
        layout = self._layout_of(len(ranges)) if self._spread else self.layout
        x, y, yaw = self._origin(body.x, body.y, body.yaw)
        scan = LidarScan(layout, ranges, x, y, yaw)
        if noisy and self._sweep_steps:
            first_x, first_y, first_yaw = self._past_origin(self._sweep_steps)
            scan.moved = Pose(x - first_x, y - first_y, yaw - first_yaw)
        return scan

    def scan(self, x: float, y: float, yaw: float) -> Floats:
        """Return the noise-free ranges of an instantaneous scan, with the robot at this pose."""
        self._cast(self._caster, x, y, yaw)
        self._apply_limits(self._caster)
        return self._caster.array.copy()

    def scan_each(self, poses: Floats) -> Floats:
        """Return a row of `scan` for each row of x, y and yaw."""
        ranges = np.empty((len(poses), self._caster.count))
        rows: Any = ranges.data
        given: Any = poses.copy().data
        for row in range(len(poses)):
            self._scan_into(rows, row, given[row, 0], given[row, 1], given[row, 2])
            allow_interrupt()
        return ranges

    def _scan_into(self, rows: Any, row: int, x: float, y: float, yaw: float) -> None:
        caster = self._caster
        self._cast(caster, x, y, yaw)
        self._apply_limits(caster)
        for beam in range(caster.count):
            rows[row, beam] = caster.ranges[beam]

    def _cast(self, caster: RayCaster, x: float, y: float, yaw: float) -> None:
        """Cast all beams with the robot at this pose."""
        x, y, yaw = self._origin(x, y, yaw)
        caster.cast(self._tree, self._body, x, y, yaw + self._angle_min, self._reach)

    def _cast_while_moving(self, fan: RayCaster, ray: RayCaster) -> None:
        """Cast each beam of the fan by itself, from the lidar's pose at its own time."""
        for beam in range(fan.count):
            x, y, yaw = self._past_origin(self._sweep_steps * (fan.count - beam) / fan.count)
            angle = yaw + self._angle_min + beam * fan.spacing
            ray.cast(self._tree, self._body, x, y, angle, self._reach)
            fan.ranges[beam] = ray.ranges[0]

    def _origin(self, x: float, y: float, yaw: float) -> tuple[float, float, float]:
        """Return the lidar's pose with the robot at this one."""
        cos, sin = math.cos(yaw), math.sin(yaw)
        x = x + cos * self._mount_x - sin * self._mount_y
        return x, y + sin * self._mount_x + cos * self._mount_y, yaw + self._mount_yaw

    def _past_origin(self, steps: float) -> tuple[float, float, float]:
        """Return the lidar's pose this many physics steps ago, interpolated between two."""
        whole = int(steps)
        late, early, part = self.history.ago(whole), self.history.ago(whole + 1), steps - whole
        x, y = late.x + part * (early.x - late.x), late.y + part * (early.y - late.y)
        return self._origin(x, y, late.yaw + part * (early.yaw - late.yaw))

    def _apply_limits(self, caster: RayCaster) -> None:
        """Replace each range outside the lidar's limits with what scan_no_return asks for."""
        lowest, highest, near, far = self._range_min, self._range_max, self._too_near, self._too_far
        ranges = caster.ranges
        for beam in range(len(ranges)):
            found = ranges[beam]
            ranges[beam] = far if found > highest else found if found > lowest else near

    def _generator(self, stream: int) -> np.random.Generator:
        """Return a random stream, which is seeded on first use since that is slow."""
        if stream not in self._generators:
            self._generators[stream] = np.random.default_rng((self._seed, stream))
        return self._generators[stream]

    def _layout_of(self, count: int) -> ScanLayout:
        spacing = beam_spacing(self._parameters.scan_field_of_view, count)
        return ScanLayout(
            self._angle_min,
            self._angle_min + (count - 1) * spacing,
            spacing,
            self._parameters.scan_sweep_time / count,
            1.0 / (self._rate or math.inf),
            self._range_min,
            self._range_max,
        )
