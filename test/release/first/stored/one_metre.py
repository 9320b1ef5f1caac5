# one_metre.py
import rclpy
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node


class OneMetre(Node):
    def __init__(self):
        super().__init__("one_metre")
        self.answered = None
        self.commands = self.create_publisher(Twist, "cmd_vel", 10)
        self.create_subscription(Odometry, "odom", self.on_odometry, 10)

    def on_odometry(self, odometry):
        if odometry.header.stamp == self.answered or not self.commands.get_subscription_count():
            return
        self.answered = odometry.header.stamp
        command = Twist()
        command.linear.x = min(0.2, 1.0 - odometry.pose.pose.position.x)
        self.commands.publish(command)


rclpy.init()
rclpy.spin(OneMetre())
