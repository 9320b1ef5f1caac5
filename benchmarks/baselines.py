"""What the nodes are measured against:  baselines.py NAME SECONDS

Each prints its p99 jitter in seconds when the time is up.
"""

import itertools
import sys
import time
from collections.abc import Callable

import rclpy
from geometry_msgs.msg import TransformStamped, Twist
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState
from tf2_msgs.msg import TFMessage

from robo_sim import Parameters
from robo_sim.core.timing import LoopStatistics
from robo_sim.nodes.support.messages import fill_pose, fill_transform
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation


def bare_loop(seconds: float) -> list[float]:
    """Sleeps to 200 Hz deadlines, and does nothing."""
    start, wakes = time.monotonic(), []
    for step in range(1, round(seconds * 200)):
        time.sleep(max(start + step / 200 - time.monotonic(), 0.0))
        wakes.append(time.monotonic())
    return wakes


def on_timer(node: Node, rate: int, seconds: float, work: Callable) -> list[float]:
    wakes = []
    node.create_timer(1 / rate, lambda: (wakes.append(time.monotonic()), work()))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while len(wakes) < seconds * rate:
        executor.spin_once()
    return wakes


def empty_timer(seconds: float) -> list[float]:
    """A 50 Hz rclpy timer that does nothing."""
    rclpy.init()
    return on_timer(rclpy.create_node("empty"), 50, seconds, lambda: None)


def plain_node(seconds: float) -> list[float]:
    """sim_node as a tutorial would write it: the same physics at 200 Hz and messages at 50 Hz."""
    rclpy.init()
    node, world = rclpy.create_node("plain"), Simulation(Scenario.of(Parameters()))
    world.first.external_odometry = node  # the odometry is another node's job
    robot, clock = world.robots["robot"], world.clock
    kinds = {"encoder_ticks": JointState, "joint_states": JointState, "ground_truth": Odometry}
    kinds |= {"imu": Imu, "/tf": TFMessage}
    out = {topic: node.create_publisher(kind, topic, 10) for topic, kind in kinds.items()}
    node.create_subscription(
        Twist, "cmd_vel", lambda twist: robot.command(twist.linear.x, twist.angular.z), 10
    )
    beliefs = {}
    node.create_subscription(Odometry, "odom", lambda odom: beliefs.update(last=odom), 10)

    def step() -> None:
        world.advance_to(clock.steps + 1)
        if clock.steps % 4:
            return
        world.read_sensors()
        reading, pose, names = world.first.sensor_data().reading, robot.body.pose, ["left", "right"]
        names = [f"{side}_wheel_joint" for side in names]
        ticks = JointState(name=names, position=[reading.left, reading.right])
        joints = JointState(name=names, position=[count / 229.18 for count in ticks.position])
        truth, imu = Odometry(child_frame_id="base_link_truth"), Imu()
        fill_pose(truth.pose.pose, pose)
        imu.angular_velocity.z = reading.gyro_rate
        links = [TransformStamped(child_frame_id=name) for name in ("base_link_truth", *names)]
        fill_transform(links[0].transform, pose)
        stamp = node.get_clock().now().to_msg()
        for message in (ticks, joints, truth, imu, *links):
            message.header.stamp = stamp
        messages = (ticks, joints, truth, imu, TFMessage(transforms=links))
        for topic, message in zip(kinds, messages, strict=True):
            out[topic].publish(message)

    return on_timer(node, 200, seconds, step)


if __name__ == "__main__":
    name, duration = sys.argv[1:3]
    statistics = LoopStatistics(50 if name == "empty_timer" else 200)
    for before, after in itertools.pairwise(globals()[name](float(duration))):
        statistics.add(after - before)
    print(statistics.summary().p99_jitter)
