"""Two nodes as users test them with the fixture: one on a timer, and one on each scan."""

import math

from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan


class ToTheCorner(Node):
    def __init__(self):
        super().__init__("to_the_corner")
        self.pose = None
        self.create_subscription(Odometry, "odom", self.on_odometry, 10)
        self.commands = self.create_publisher(Twist, "cmd_vel", 10)
        self.create_timer(0.05, self.steer)

    def on_odometry(self, odometry):
        self.pose = odometry.pose.pose

    def steer(self):
        command = Twist()
        if self.pose:
            at, turn = self.pose.position, self.pose.orientation
            error = math.atan2(1 - at.y, 1 - at.x) - 2 * math.atan2(turn.z, turn.w)
            command.linear.x, command.angular.z = 0.2, 2.0 * error
        self.commands.publish(command)


class KeepOff(Node):
    def __init__(self):
        super().__init__("keep_off")
        self.commands = self.create_publisher(Twist, "cmd_vel", 10)
        self.create_subscription(LaserScan, "scan", self.on_scan, 10)

    def on_scan(self, scan):
        command = Twist()
        command.linear.x, command.angular.z = 0.2, min(scan.ranges) - 1.0
        self.commands.publish(command)
