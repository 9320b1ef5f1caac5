"""Writes the bags that the tests read."""

import numpy as np
import pytest

WHEELS = ["left_wheel_joint", "right_wheel_joint"]
START = 1_700_000_000 * 10**9


class BagWriter:
    """Writes a bag. Each topic's method records one message at a time given in seconds."""

    def __init__(self, path, storage="MCAP"):
        pytest.importorskip("rosbags", reason="the optional rosbags is not installed")
        from rosbags import rosbag1, rosbag2, typesys

        self._is_ros_1 = storage == "ROS1"
        stores = typesys.Stores
        self._store = typesys.get_typestore(
            stores.ROS1_NOETIC if self._is_ros_1 else stores.ROS2_HUMBLE
        )
        if self._is_ros_1:
            self._writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin[storage]
            self._writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        self._connections = {}
        self.stamped = True
        self.clock = lambda seconds: seconds  # the robot's, which makes the stamps
        self.arrival = lambda seconds: seconds  # when the recorder gets what was sent then

    def __enter__(self):
        self._writer.open()
        return self

    def __exit__(self, *_):
        self._writer.close()

    def make(self, name, *fields):
        return self._store.types[name.replace("/", "/msg/")](*fields)

    def header(self, seconds, frame=""):
        time = self.make(
            "builtin_interfaces/Time",
            *divmod(START + round(self.clock(seconds) * 1e9) if self.stamped else 0, 10**9),
        )
        return self.make("std_msgs/Header", *((0,) if self._is_ros_1 else ()), time, frame)

    def add(self, topic, seconds, message, *, from_robot=True):
        msgtype = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, msgtype, typestore=self._store
            )
        serialize = self._store.serialize_ros1 if self._is_ros_1 else self._store.serialize_cdr
        recorded = START + round((self.arrival(seconds) if from_robot else seconds) * 1e9)
        self._writer.write(self._connections[topic], recorded, serialize(message, msgtype))

    def add_custom(self, topic, seconds, msgtype, definition):
        """Record a message of a custom type, which only its definition describes."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, msgtype, msgdef=definition, rihs01="RIHS01_" + "0" * 64
            )
        self._writer.write(self._connections[topic], START + round(seconds * 1e9), b"\0\1\0\0a")

    def joints(self, seconds, positions=(), velocities=(), names=WHEELS, topic="/joint_states"):
        arrays = (np.array(values, dtype=float) for values in (positions, velocities, ()))
        self.add(
            topic,
            seconds,
            self.make("sensor_msgs/JointState", self.header(seconds), names, *arrays),
        )

    def scan(self, seconds, ranges, sweep, *, has_time_increment=True):
        beams, none = np.array(ranges, dtype=np.float32), np.empty(0, dtype=np.float32)
        angles = (0.0, 2 * np.pi * (1 - 1 / len(beams)), 2 * np.pi / len(beams))
        fields = (*angles, has_time_increment * sweep / len(beams), sweep, 0.1, 12.0, beams, none)
        message = self.make("sensor_msgs/LaserScan", self.header(seconds, "laser"), *fields)
        self.add("/scan", seconds, message)

    def vector(self, x=0.0, y=0.0, z=0.0):
        return self.make("geometry_msgs/Vector3", x, y, z)

    def quaternion(self, yaw):
        """Return the quaternion for a yaw; all zeros for None."""
        z, w = (0.0, 0.0) if yaw is None else (np.sin(yaw / 2), np.cos(yaw / 2))
        return self.make("geometry_msgs/Quaternion", 0.0, 0.0, z, w)

    def imu(self, seconds, rate, topic="/imu", variance=0.0):
        none, covariance = np.zeros(9), np.full(9, variance)
        parts = (self.quaternion(0), none, self.vector(z=rate), covariance, self.vector(), none)
        self.add(topic, seconds, self.make("sensor_msgs/Imu", self.header(seconds), *parts))

    def command(self, seconds, speed, turn_rate, topic="/cmd_vel", *, stamped=False):
        """Record a velocity command, sent from the recorder's machine and so without delay."""
        twist = self.make("geometry_msgs/Twist", self.vector(speed), self.vector(z=turn_rate))
        if stamped:
            twist = self.make("geometry_msgs/TwistStamped", self.header(seconds), twist)
        self.add(topic, seconds, twist, from_robot=False)

    def pose_message(self, x, y, yaw):
        return self.make(
            "geometry_msgs/Pose", self.make("geometry_msgs/Point", x, y, 0.0), self.quaternion(yaw)
        )

    def pose(self, seconds, x, y, yaw, topic="/ground_truth"):
        pose = self.pose_message(x, y, yaw)
        self.add(topic, seconds, self.make("geometry_msgs/PoseStamped", self.header(seconds), pose))

    def odom(self, seconds, x, y, yaw, topic="/odom"):
        covariance, still = np.zeros(36), self.make("geometry_msgs/Twist", *[self.vector()] * 2)
        pose = self.make(
            "geometry_msgs/PoseWithCovariance", self.pose_message(x, y, yaw), covariance
        )
        twist = self.make("geometry_msgs/TwistWithCovariance", still, covariance)
        header = self.header(seconds, "odom")
        self.add(topic, seconds, self.make("nav_msgs/Odometry", header, "base_link", pose, twist))

    def count(self, seconds, topic, value):
        self.add(topic, seconds, self.make("std_msgs/Int16", (int(value) + 2**15) % 2**16 - 2**15))

    def upside_down_tf(self, parent, child):
        half_roll = self.make("geometry_msgs/Quaternion", 1.0, 0.0, 0.0, 0.0)
        self.transform("/tf_static", 0, parent, child, self.vector(), half_roll)

    def tf(self, seconds, parent, child, x, y, yaw):
        self.transform("/tf", seconds, parent, child, self.vector(x, y), self.quaternion(yaw))

    def transform(self, topic, seconds, parent, child, *parts):
        transform = self.make("geometry_msgs/Transform", *parts)
        link = self.make(
            "geometry_msgs/TransformStamped", self.header(seconds, parent), child, transform
        )
        self.add(topic, seconds, self.make("tf2_msgs/TFMessage", [link]))
