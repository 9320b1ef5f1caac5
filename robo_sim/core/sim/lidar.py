"""The scanner: when it scans, what it sees from where it is mounted, and its noise."""

import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose, compose
from robo_sim.core.parameters import Parameters
from robo_sim.core.world.shape_rays import ShapeRays
from robo_sim.core.world.solids import Solid
from robo_sim.core.world.surroundings import Surroundings
from robo_sim.core.world.wall_rays import Beams

_STREAM = 1  # the noise's own, beside the seed


def has_lidar(parameters: Parameters) -> bool:
    """On an empty plane there is nothing to see."""
    return bool(parameters.map or parameters.scenario_file)


def beam_spacing(parameters: Parameters) -> float:
    """The angle between beams. Round a full turn, the last beam stops short of the first."""
    beams = parameters.scan_beams
    return min(parameters.scan_field_of_view / max(beams - 1, 1), math.tau / beams)


class Layout(NamedTuple):
    """The fields of a LaserScan that come before its ranges."""

    angle_min: float
    angle_max: float
    angle_increment: float
    time_increment: float  # 0, since all beams are of one moment
    scan_time: float
    range_min: float
    range_max: float


class Scan(NamedTuple):
    """The layout comes with each, since an event may change it."""

    layout: Layout
    ranges: Floats
    origin: Pose  # the lidar's, in the map


class Lidar:
    """Too far reads inf and too near -inf, as REP 117 asks. It doesn't see its own `body`."""

    def __init__(self, parameters: Parameters, body: Solid, surroundings: Surroundings) -> None:
        self._body, self._surroundings = body, surroundings
        self.retune(parameters)
        self.restart(parameters.seed)

    def retune(self, parameters: Parameters) -> None:
        """Take new values while running."""
        self._parameters, self._mount = parameters, Pose(*parameters.scan_pose)
        reach = parameters.scan_range_max + 6.0 * parameters.scan_noise_std
        beams = Beams(parameters.scan_beams, beam_spacing(parameters), reach)
        first, period = parameters.scan_angle_min, 1.0 / (parameters.scan_rate or math.inf)
        last = first + (beams.count - 1) * beams.spacing
        limits = (parameters.scan_range_min, parameters.scan_range_max)
        self.layout = Layout(first, last, beams.spacing, 0.0, period, *limits)
        self._wall_rays, self._shape_rays = self._surroundings.wall_rays(beams), ShapeRays(beams)

    def restart(self, seed: int) -> None:
        """The next scan is due at once, and has the noise of the seed's first."""
        self._random = np.random.default_rng((seed, _STREAM))
        self._last_due = -math.inf

    def is_due(self) -> bool:
        """Whether a turn of the scanner has begun since this last said so."""
        rate, time = self._parameters.scan_rate, self._surroundings.clock.time
        if not rate or self._last_due * rate + 1e-6 >= math.floor(time * rate + 1e-6):
            return False
        self._last_due = time
        return True

    def sweep(self, *, noisy: bool = True) -> Scan:
        """The whole scan, from where its body is."""
        pose = self._body.pose
        return Scan(self.layout, self.scan(pose, noisy=noisy), compose(pose, self._mount))

    def scan(self, robot: Pose, *, noisy: bool = True) -> Floats:
        """The ranges with the robot at this pose."""
        parameters = self._parameters
        x, y, yaw = compose(robot, self._mount)
        first_beam = yaw + parameters.scan_angle_min
        if self._wall_rays:
            ranges = self._wall_rays.cast(x, y, first_beam)
        else:
            ranges = np.full(parameters.scan_beams, math.inf)
        for solids in self._surroundings.solids:
            self._shape_rays.shorten(ranges, solids, self._body, complex(x, y), first_beam)
        if noisy and parameters.scan_noise_std:
            ranges += self._random.normal(0.0, parameters.scan_noise_std, len(ranges))
        ranges[ranges > parameters.scan_range_max] = math.inf
        ranges[ranges <= parameters.scan_range_min] = -math.inf
        return ranges
