"""Control laws, as a student hands them in."""

import math


def steer(pose, goal, dt):
    bearing = math.atan2(goal.y - pose.y, goal.x - pose.x)
    return 0.2, 2.0 * math.remainder(bearing - pose.yaw, math.tau)
