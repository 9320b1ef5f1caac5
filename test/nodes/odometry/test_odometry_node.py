"""What real encoders and their drivers get up to, sent to the node over DDS."""

import math

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from pytest import approx
from sensor_msgs.msg import Imu, JointState
from tf2_msgs.msg import TFMessage

from graph import BEST_EFFORT, ODOMETRY, RELIABLE, pose_of, seconds_of, time_of
from helpers import FIELD_ROBOT, TICK

WHEELS = ["left_wheel_joint", "right_wheel_joint"]


class Bench:
    """An odometry node that has had its first reading."""

    def __init__(
        self, graph, first, *ros_arguments, topic="encoder_ticks", qos=BEST_EFFORT, **parameters
    ):
        self.graph = graph
        self.node = graph.start(ODOMETRY, *ros_arguments, **FIELD_ROBOT | parameters)
        self.heard = graph.listen(Odometry, "odom")
        self._ticks = graph.talker(JointState, topic, qos)
        graph.repeat_until(lambda: self.send(*first), lambda: self.heard)

    def send(self, seconds, *positions, names=WHEELS, field="position"):
        counts = [float(count) for count in (positions * 2)[: len(names)]]
        message = JointState(name=names, **{field: counts})
        message.header.stamp = time_of(seconds)
        self._ticks.publish(message)

    def answer_to(self, seconds, *positions, **names):
        self.send(seconds, *positions, **names)
        self.graph.until(lambda: self.heard[-1].header.stamp == time_of(seconds))
        return self.heard[-1]

    def x_after(self, *reading):
        return pose_of(self.answer_to(*reading)).x


def test_the_counter_wraps_either_way_signed_or_not(graph):
    bench = Bench(graph, (1.0, 5), encoder_modulus=65536)
    assert bench.x_after(1.02, 65531) == approx(-3.1416e-3, abs=1e-7)
    assert bench.x_after(1.04, 5) == approx(0, abs=1e-12)
    before = bench.x_after(9.0, 32760)
    assert bench.x_after(9.02, -32766) - before == approx(10 * TICK)
    assert bench.node.warnings == []


def test_the_counter_starts_anywhere(graph):
    odometry = Bench(graph, (1.0, 123456, 120000)).answer_to(1.02, 123456, 120000)
    twist = odometry.twist.twist
    assert (*pose_of(odometry), twist.linear.x, twist.angular.z) == (0, 0, 0, 0, 0)


def test_a_counter_reset_is_no_jump(graph):
    bench = Bench(graph, (1.0, 20000))
    assert (bench.x_after(1.02, 0), bench.x_after(1.04, 10)) == approx((0, 10 * TICK))
    assert len(bench.node.warnings) == 1
    assert "counter reset" in bench.node.warnings[0]


def test_lost_readings_and_repeated_stamps_lose_no_distance(graph):
    bench = Bench(graph, (1.0, 0))
    bench.send(1.0, 10)
    assert bench.x_after(1.02, 20) == approx(6.283e-3, abs=1e-6)
    assert bench.x_after(2.02, 520) - 20 * TICK == approx(157.08e-3, abs=1e-5)
    assert all(math.isfinite(message.twist.twist.linear.x) for message in bench.heard)


def test_wall_clock_stamps_lose_no_precision(graph):
    odometry = Bench(graph, (1700000000.99, 0)).answer_to(1700000001.01, 10)
    assert odometry.twist.twist.linear.x == approx(10 * TICK / 0.02, rel=1e-12)


def test_output_goes_on_when_the_clock_goes_back(graph):
    bench = Bench(graph, (50.0, 0))
    xs = [bench.x_after(*reading) for reading in ((50.02, 10), (0.0, 50), (0.02, 60))]
    assert xs == approx([10 * TICK, 10 * TICK, 20 * TICK])
    assert len(bench.node.warnings) == 1
    assert "time went back" in bench.node.warnings[0]


def test_joints_are_matched_by_name(graph):
    bench = Bench(graph, (1.0, 0))
    odometry = bench.answer_to(1.02, 30, 999, 10, names=[WHEELS[1], "caster", WHEELS[0]])
    assert pose_of(odometry).yaw == approx(20 * TICK / 0.3)
    for seconds in (1.04, 1.06):
        bench.send(seconds, 15, names=WHEELS[:1])
    assert pose_of(bench.answer_to(1.08, 10, 30)) == pose_of(odometry)
    assert len(bench.node.warnings) == 1
    assert "no position for right_wheel_joint" in bench.node.warnings[0]


def test_twist_is_in_the_body_frame_and_the_covariance_grows(graph):
    bench = Bench(graph, (1.0, 0), initial_pose=[0, 0, math.pi / 2])
    at_rest, forward = bench.answer_to(2.0, 0), bench.answer_to(17.0, 3 / TICK)
    backward = bench.answer_to(18.0, 2.8 / TICK)
    assert pose_of(forward) == approx((0, 3, math.pi / 2))
    for odometry, speed in ((at_rest, 0.0), (forward, 0.2), (backward, -0.2)):
        assert (odometry.twist.twist.linear.x, odometry.twist.twist.linear.y) == approx((speed, 0))
        for covariance in (odometry.pose.covariance, odometry.twist.covariance):
            assert np.array_equal(covariance.reshape(6, 6), covariance.reshape(6, 6).T)
            assert covariance[[0, 7, 35]].min() > 0
    assert all((forward.pose.covariance > 100 * at_rest.pose.covariance)[[0, 7, 35]])


def test_non_finite_ticks_and_poses_are_dropped(graph):
    bench = Bench(graph, (1.0, 0))
    bench.send(1.02, math.nan)
    bench.send(1.04, math.inf)
    message = PoseWithCovarianceStamped()
    message.pose.pose.position.x = math.nan
    talker = graph.talker(PoseWithCovarianceStamped, "set_pose")
    graph.repeat_until(lambda: talker.publish(message), lambda: "set_pose" in bench.node.log)
    assert pose_of(bench.answer_to(1.06, 10)) == approx((10 * TICK, 0, 0))
    assert "not finite" in bench.node.warnings[0]


def test_plain_joint_states_work_by_a_remap(graph):
    remap = ("-r", "encoder_ticks:=joint_states")
    bench = Bench(graph, (1.0, 0), *remap, topic="joint_states", ticks_per_revolution=math.tau)
    assert bench.x_after(1.02, 0.123) == approx(0.123 * 0.05)


def test_the_gyro_is_fused_until_it_goes_silent(graph):
    bench = Bench(graph, (1.0, 0), use_gyro=True, gyro_bias_std=0.0)
    assert "using the wheels alone" in bench.node.warnings[0]
    imu, rows = graph.talker(Imu, "imu"), iter(range(1, 10**6))

    def drive(with_gyro):
        row, message = next(rows), Imu()
        message.header.stamp, message.angular_velocity.z = time_of(1 + row * 0.02), 0.05
        if with_gyro:
            imu.publish(message)
        bench.send(1 + row * 0.02, 20 * row)

    def turn_rate_is(rate):
        return lambda: bench.heard[-1].twist.twist.angular.z == pytest.approx(rate, abs=0.005)

    graph.repeat_until(lambda: drive(True), turn_rate_is(0.05), 0.02)
    graph.repeat_until(lambda: drive(False), turn_rate_is(0.0), 0.02)
    stamps = [seconds_of(message) for message in bench.heard]
    assert stamps == sorted(stamps)


def test_wheels_one_a_message_or_by_velocity(graph):
    bench = Bench(graph, (1.0, 0), left_wheel_radius_multiplier=-1)
    for seconds in (1.1, 1.2):
        bench.send(seconds, -500, names=WHEELS[:1], field="velocity")
        odometry = bench.answer_to(seconds, 500, names=WHEELS[1:], field="velocity")
    assert pose_of(odometry) == approx((50 * TICK, 0, 0))
    assert bench.node.warnings == []


def test_a_second_publishers_zeros_are_dropped_with_a_warning(graph):
    bench = Bench(graph, (1.0, 5000))
    for row in range(1, 20):
        x = bench.x_after(1 + 0.02 * row, 0 if row % 3 == 0 else 5000 + 10 * row)
    assert x == approx(190 * TICK)
    graph.until_logged(bench.node, "second publisher")


def test_readings_without_stamps_are_timed_by_their_arrival(graph):
    bench, counts = Bench(graph, (0.0, 0)), iter(range(1, 10**6))
    graph.repeat_until(
        lambda: bench.send(0.0, next(counts)), lambda: bench.heard[-1].twist.twist.linear.x > 0
    )
    assert seconds_of(bench.heard[-1]) > 1e9
    assert "without a stamp" in bench.node.warnings[0]


@pytest.mark.parametrize(
    ("variance", "yaw", "said"), [(0.0, 1.0, "turned by hand"), (-1.0, 0.0, "has no gyro")]
)
def test_a_turn_by_hand_is_followed_if_the_imu_has_a_gyro(graph, variance, yaw, said):
    bench = Bench(graph, (1.0, 0), use_gyro=True, lockstep=True, qos=RELIABLE)
    imu, message = graph.talker(Imu, "imu", RELIABLE), Imu()
    message.header.stamp, message.angular_velocity_covariance[0] = time_of(1.0), variance
    graph.deliver(imu, message)
    for row in range(1, 121):
        seconds = 1 + 0.05 * row
        message.header.stamp, message.angular_velocity.z = (
            time_of(seconds),
            0.5 if 60 < row <= 100 else 0.0,
        )
        imu.publish(message)
        odometry = bench.answer_to(seconds, 0)
        if row == 100:
            graph.until_logged(bench.node, said)
    assert pose_of(odometry).yaw == approx(yaw, abs=0.01)


def test_a_pose_set_in_the_map_is_converted(graph):
    bench, message = Bench(graph, (1.0, 0)), PoseWithCovarianceStamped()
    message.header.frame_id, message.pose.pose.position.y = "map", 2.0
    link = TransformStamped(child_frame_id="odom")
    link.header.frame_id = "map"
    link.transform.rotation.z = link.transform.rotation.w = math.sqrt(0.5)
    transforms, poses = (
        graph.talker(TFMessage, "/tf"),
        graph.talker(PoseWithCovarianceStamped, "set_pose"),
    )
    graph.repeat_until(
        lambda: (transforms.publish(TFMessage(transforms=[link])), poses.publish(message)),
        lambda: pose_of(bench.heard[-1]) == approx((2, 0, -math.pi / 2)),
    )
