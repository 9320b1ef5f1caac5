"""Nodes of each kind that users write. `sample_nodes.py CLASS...` spins these in one process."""

import hashlib
import math
import random
import sys
import threading
import time

import rclpy
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.executors import MultiThreadedExecutor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Int32


class Weaver(Node):
    """Its turn is so sensitive that one reading early or late shows in the end pose."""

    source, topic, message_type, period, qos, wall = "odom", "cmd_vel", Twist, 0.07, 10, False

    def __init__(self):
        super().__init__(type(self).__name__.lower())
        self.x, self.ticks = None, 0
        self.commands = self.create_publisher(self.message_type, self.topic, self.qos)
        self.create_subscription(Odometry, self.source, self.on_odometry, 10)
        if self.period:
            clock = Clock(clock_type=ClockType.STEADY_TIME) if self.wall else None
            self.create_timer(self.period, self.on_timer, clock=clock)

    def on_odometry(self, odometry):
        self.x = odometry.pose.pose.position.x

    def on_timer(self):
        self.ticks += 1
        self.send()

    def send(self, speed=0.2):
        if self.x is not None:
            command = self.message_type()
            twist = getattr(command, "twist", command)
            twist.linear.x, twist.angular.z = speed, math.sin(40 * self.x)
            self.commands.publish(command)


class Stamped(Weaver):
    message_type, period, qos = TwistStamped, 1 / 300, qos_profile_sensor_data


class Filter(Node):
    period = 1 / 33

    def __init__(self):
        super().__init__("filter")
        self.latest, out = None, self.create_publisher(Odometry, "filtered", 10)
        self.create_subscription(Odometry, "odom", lambda m: setattr(self, "latest", m), 10)
        self.create_timer(self.period, lambda: self.latest and out.publish(self.latest))


class SlowFilter(Filter):
    period = 0.05


class Erratic(Weaver):
    """Behind the filter: none, one or two commands a tick, and now and then slow."""

    source, period = "filtered", 1 / 14

    def on_timer(self):
        self.ticks += 1
        if random.SystemRandom().random() < 0.3:
            sum(range(2_000_000))
        for count in range(self.ticks % 3):
            self.send(0.1 * (count + 1))


class Quiet(Weaver):
    def on_timer(self):
        if 1e9 < self.get_clock().now().nanoseconds < 2e9:
            self.send()


class OnScan(Weaver):
    """It mixes the scan with the odometry and the clock, whose order then matters."""

    period = None

    def __init__(self):
        super().__init__()
        self.create_subscription(LaserScan, "scan", self.on_scan, qos_profile_sensor_data)

    def on_scan(self, scan):
        self.send(0.1 * scan.ranges[0] % 0.1 + 0.1 + self.get_clock().now().nanoseconds * 1e-11)


class SkipsFirst(Weaver):
    period = None

    def on_odometry(self, odometry):
        self.send()
        super().on_odometry(odometry)


class OnRate(Weaver):
    period = None

    def __init__(self):
        super().__init__()
        threading.Thread(target=self.loop, args=[self.create_rate(12)], daemon=True).start()

    def loop(self, rate):
        while True:
            rate.sleep()
            self.send()


class OnOdometry(Weaver):
    period = None

    def on_odometry(self, odometry):
        super().on_odometry(odometry)
        self.send()


class OnWallTimer(Weaver):
    wall, period = True, 0.4


class AlsoOnWallTimer(OnOdometry):
    """Each tick has its answer, so only the time before the first can show the timer."""

    wall, period = True, 0.03

    def on_timer(self):
        self.commands.publish(Twist()) if self.x is None else self.send()


class NeverIdle(OnOdometry):
    def __init__(self):
        super().__init__()
        endless = ["sha1", b"", b"", 2**31 - 1]  # and outside Python's lock
        threading.Thread(target=hashlib.pbkdf2_hmac, args=endless, daemon=True).start()


class StopsFirst(Weaver):
    def __init__(self):
        super().__init__()
        for _ in range(5):
            self.commands.publish(Twist()), time.sleep(0.1)


class FilterOnWallTimer(Node):
    def __init__(self):
        super().__init__("filter")
        self.latest, out = None, self.create_publisher(Odometry, "filtered", 10)
        self.create_subscription(Odometry, "odom", lambda m: setattr(self, "latest", m), 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(0.1, lambda: self.latest and out.publish(self.latest), clock=steady)


class Filtered(Weaver):
    source, period = "filtered", 0.05


class Sleeper(Weaver):
    def on_timer(self):
        while True:
            self.send()
            time.sleep(0.1)


class Script(Weaver):
    """All in one go, before any clock."""

    def __init__(self):
        super().__init__()
        while not self.commands.get_subscription_count():
            time.sleep(0.1)
        self.x = 0
        time.sleep(0.3), self.send(0.3), time.sleep(5), self.send(0.0)


class CountsDown(Weaver):
    wall, period = True, 0.1

    def on_timer(self):
        self.ticks += 1
        if self.ticks > 40:
            self.send()


class SleepsBriefly(Weaver):
    period = 0.05

    def on_timer(self):
        self.send(), time.sleep(0.08)


class AdvertisesLate(Node):
    def __init__(self):
        super().__init__("late")
        self.create_timer(0.05, self.on_timer)
        self.commands = None

    def on_timer(self):
        if self.commands:
            command = Twist()
            command.linear.x = 0.2
            self.commands.publish(command)
        elif self.get_clock().now().nanoseconds > 1e9:
            self.commands = self.create_publisher(Twist, "cmd_vel", 10)


class WrongType(Weaver):
    message_type, period = Int32, None


class Crashing(Weaver):
    def on_timer(self):
        super().on_timer()
        print("going well")
        assert self.ticks < 5, "lost a wheel"


class Spinning(Weaver):
    def on_timer(self):
        super().on_timer()
        while self.ticks == 3:
            pass


class SleepsForever(Weaver):
    def on_timer(self):
        super().on_timer()
        time.sleep(1000 * (self.ticks == 3))


class Misnamed(Weaver):
    source, topic = "demo/odom", "demo/cmd_vel"


class TransientLocalSubscriber(Weaver):
    source = "other"

    def __init__(self):
        super().__init__()
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(Odometry, "odom", self.on_odometry, latched)


class Once(Weaver):
    def on_timer(self):
        self.ticks += 1
        if self.ticks == 2:
            self.send()


class Counter(Node):
    def __init__(self):
        super().__init__("counter")
        out, counts = self.create_publisher(Int32, "count", 10), iter(range(10**6))
        self.create_timer(0.1, lambda: out.publish(Int32(data=next(counts))))


class Estimator(Node):
    source = "odom"

    def __init__(self):
        super().__init__("odometry_node")  # as ours is named
        self.poses = self.create_publisher(PoseStamped, "my_pose", 10)
        self.create_subscription(Odometry, self.source, self.on_odometry, 10)

    def on_odometry(self, odometry):
        self.poses.publish(PoseStamped(header=odometry.header, pose=odometry.pose.pose))


class Clashing(Weaver):
    def __init__(self):
        super().__init__()
        self.create_publisher(Int32, "scan", 10)


class Cheat(Estimator):
    source = "ground_truth"


class Braking(Estimator):
    """It would keep the robot where its pose is right."""

    def __init__(self):
        super().__init__()
        brake = self.create_publisher(Twist, "cmd_vel", 10)
        self.create_timer(0.01, lambda: brake.publish(Twist()))

    def on_odometry(self, _):
        self.poses.publish(PoseStamped())


if __name__ == "__main__":
    rclpy.init()
    executor = MultiThreadedExecutor(2) if "--threads" in sys.argv else SingleThreadedExecutor()
    for name in filter(lambda word: word[0].isupper(), sys.argv[1:]):
        executor.add_node(globals()[name]())
    executor.spin()
