"""The sensors' output at one moment. Each step makes these, so they hold C numbers, not tuples."""

import math

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.kinematics import EncoderReading
from robo_sim.physics.readings import ImuReading, ScanLayout

_NO_MOTION = Pose()


class LidarScan:
    """One lidar scan. Each has its own layout, since events and scan_beams_spread change it."""

    def __init__(self, layout: ScanLayout, ranges: Floats, x: float, y: float, yaw: float) -> None:
        self.layout, self.ranges, self._x, self._y, self._yaw = layout, ranges, x, y, yaw
        self.moved = _NO_MOTION  # by how much the origin's x, y and yaw changed during the sweep

    @property
    def origin(self) -> Pose:
        """The lidar's pose in the map frame, at the end of the sweep."""
        return Pose(self._x, self._y, self._yaw)

    def stamp(self, end_stamp: int) -> int:
        """Return the first beam's stamp, given that of the sweep's end, in nanoseconds."""
        return max(end_stamp - round(1e9 * self.layout.time_increment * len(self.ranges)), 0)


class SensorData:
    """The output of all sensors at one moment. A failed sensor gives NaN, or None as an object."""

    def __init__(self) -> None:
        self.stamp, self.left, self.right, self.rate = 0, math.nan, math.nan, math.nan
        self.is_synchronized = False  # the gyro has covered the whole time since the last counts
        self.scan: LidarScan | None = None  # if one is due
        self.inertial: ImuReading | None = None  # with imu_orientation

    @property
    def gyro_rate(self) -> float | None:
        return None if math.isnan(self.rate) else self.rate

    @property
    def reading(self) -> EncoderReading | None:
        """What the odometry gets."""
        if math.isnan(self.left):
            return None
        rate = self.rate if self.is_synchronized else None
        return EncoderReading(self.stamp, self.left, self.right, rate)
