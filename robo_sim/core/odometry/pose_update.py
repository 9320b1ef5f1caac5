"""The heart of odometry: where the robot is after its wheels have rolled on."""

from robo_sim.core.geometry import Pose, arc
from robo_sim.core.kinematics import body_motion


def next_pose(pose: Pose, left: float, right: float, track: float) -> Pose:
    """Each wheel rolled this many metres at a steady ratio, so the robot drove along a circle."""
    x, y, yaw = pose
    distance, turn = body_motion(left, right, track)
    dx, dy = arc(yaw, distance, turn)
    return Pose(x + dx, y + dy, yaw + turn)
