"""The scanner: when it scans, what it sees from where it is mounted, and its flaws."""

import functools
import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose, compose
from robo_sim.core.parameters import Parameters
from robo_sim.physics.raycast import Beams, ShapeRays, WallRays
from robo_sim.physics.scan_distortion import Rays, RecentPoses
from robo_sim.physics.solids import Solid
from robo_sim.physics.surroundings import Surroundings
from robo_sim.physics.walls import Walls

# Beside the seed. With two streams, drop-outs leave the other beams' noise as it was.
_NOISE_STREAM, _FLAW_STREAM = 1, 2
_STOOD = Pose()


def has_lidar(parameters: Parameters) -> bool:
    """On an empty plane there is nothing to see."""
    return bool(parameters.map or parameters.scenario_file)


def beam_spacing(field_of_view: float, beams: int) -> float:
    """The angle between beams. Round a full turn, the last beam stops short of the first."""
    return min(field_of_view / max(beams - 1, 1), math.tau / beams)


class Layout(NamedTuple):
    """The fields of a LaserScan that come before its ranges."""

    angle_min: float
    angle_max: float
    angle_increment: float
    time_increment: float  # 0 if all beams are of one moment
    scan_time: float
    range_min: float
    range_max: float


class Scan(NamedTuple):
    """The layout comes with each, since events and scan_beams_spread change it."""

    layout: Layout
    ranges: Floats
    origin: Pose  # the lidar's in the map, when the sweep is over
    moved: Pose = _STOOD  # by how much its x, y and yaw changed during the sweep

    def stamp(self, sent: int) -> int:
        """The first beam's time, from that at which the sweep was over; both in nanoseconds."""
        return max(sent - round(1e9 * self.layout.time_increment * len(self.ranges)), 0)


class Lidar:
    """By default too far reads inf and too near -inf (REP 117). It doesn't see its own `body`."""

    def __init__(
        self, parameters: Parameters, body: Solid, surroundings: Surroundings, poses: RecentPoses
    ) -> None:
        self._body, self._surroundings, self._recent_poses = body, surroundings, poses
        self.retune(parameters)
        self.restart(parameters.seed)

    def retune(self, parameters: Parameters) -> None:
        """Take new values while running."""
        self._parameters, self._mount = parameters, Pose(*parameters.scan_pose)
        # Rounded up, so that lidars which differ only a little can share their rays.
        reach = parameters.scan_range_max + 6.0 * parameters.scan_noise_std
        self._reach = math.ceil(4.0 * reach) / 4.0
        self.layout = _layout(parameters, parameters.scan_beams)
        beams = Beams(parameters.scan_beams, self.layout.angle_increment, self._reach)
        self._wall_rays, self._shape_rays = _rays_of(self._surroundings.walls, beams)

    def restart(self, seed: int) -> None:
        """The next scan is due at once, and has the noise of the seed's first."""
        self._noise = np.random.default_rng((seed, _NOISE_STREAM))
        self._flaws = np.random.default_rng((seed, _FLAW_STREAM))
        self._last_due = -math.inf

    def is_due(self) -> bool:
        """Whether a turn of the scanner has ended since this last said so."""
        rate, time = self._parameters.scan_rate, self._surroundings.clock.time
        if not rate or self._last_due * rate + 1e-6 >= math.floor(time * rate + 1e-6):
            return False
        self._last_due = time
        return True

    def sweep(self, *, noisy: bool = True) -> Scan:
        """The scan that ends now. Unless `noisy`, it is of one instant and draws nothing."""
        parameters, pose = self._parameters, self._body.pose
        origin, count = compose(pose, self._mount), parameters.scan_beams
        if not (noisy and (parameters.scan_beams_spread or parameters.scan_sweep_time)):
            return Scan(self.layout, self.scan(pose, noisy=noisy), origin)
        if spread := parameters.scan_beams_spread:
            count += int(self._flaws.integers(-spread, spread + 1))
        layout = _layout(parameters, count)
        ranges, moved = self._cast_on_the_move(layout, count)
        if self._cast(pose)[0] == -math.inf:  # the lidar is inside something
            ranges.fill(-math.inf)
        return Scan(layout, self._as_reported(ranges, noisy=True), origin, moved)

    def scan(self, robot: Pose, *, noisy: bool = True) -> Floats:
        """scan_beams ranges at one instant, with the robot at this pose."""
        return self._as_reported(self._cast(robot), noisy=noisy)

    def _cast(self, robot: Pose) -> Floats:
        x, y, yaw = compose(robot, self._mount)
        first_beam = yaw + self._parameters.scan_angle_min
        if self._wall_rays:
            ranges = self._wall_rays.cast(x, y, first_beam)
        else:
            ranges = np.full(self._parameters.scan_beams, math.inf)
        for solids in self._surroundings.seen(self._parameters.scan_height):
            self._shape_rays.shorten(ranges, solids, self._body, complex(x, y), first_beam)
        return ranges

    def _cast_on_the_move(self, layout: Layout, count: int) -> tuple[Floats, Pose]:
        """Each beam's range from where the lidar was at its time, and how the lidar moved."""
        x, y, yaw = self._recent_poses.over_sweep(count)
        places = x + 1j * y + complex(*self._mount[:2]) * np.exp(1j * yaw)
        angles = layout.angle_min + layout.angle_increment * np.arange(count)
        rays = Rays(places[:-1], yaw[:-1] + self._mount.yaw + angles)
        way = complex(places[-1] - places[0])
        moved = Pose(way.real, way.imag, float(yaw[-1] - yaw[0]))
        height = self._parameters.scan_height
        return rays.cast(self._surroundings, self._body, height, self._reach), moved

    def _as_reported(self, ranges: Floats, *, noisy: bool) -> Floats:
        parameters = self._parameters
        if noisy and parameters.scan_noise_std:
            ranges += self._noise.normal(0.0, parameters.scan_noise_std, len(ranges))
        if noisy and parameters.scan_dropout:
            ranges[self._flaws.random(len(ranges)) < parameters.scan_dropout] = math.inf
        ranges[ranges > parameters.scan_range_max] = math.inf
        ranges[ranges <= parameters.scan_range_min] = -math.inf
        if parameters.scan_no_return != "inf":
            ranges[np.isinf(ranges)] = math.nan if parameters.scan_no_return == "nan" else 0.0
        return ranges


@functools.lru_cache(maxsize=4)
def _rays_of(walls: Walls | None, beams: Beams) -> tuple[WallRays | None, ShapeRays]:
    """Alike lidars share them, also from run to run, and so what they remember of the map."""
    return WallRays(walls, beams) if walls else None, ShapeRays(beams)


def _layout(parameters: Parameters, count: int) -> Layout:
    spacing = beam_spacing(parameters.scan_field_of_view, count)
    return Layout(
        parameters.scan_angle_min,
        parameters.scan_angle_min + (count - 1) * spacing,
        spacing,
        parameters.scan_sweep_time / count,
        1.0 / (parameters.scan_rate or math.inf),
        parameters.scan_range_min,
        parameters.scan_range_max,
    )
