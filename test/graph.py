"""Real node processes, and a node of the tests' own that talks to them over DDS."""

import contextlib
import itertools
import os
import re
import signal
import sys
import time
from collections import defaultdict

import rclpy
import yaml
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger

from robo_sim.core.geometry import Pose, yaw_from_quaternion
from robo_sim.testing.processes import NodeProcess

from helpers import ROOT

SIM, ODOMETRY, CONTROLLER = "sim_node", "odometry_node", "waypoint_controller_node"
PATIENCE = 90.0  # s; only a failing test waits this long
RELIABLE = QoSProfile(depth=5000)
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)

_numbers = itertools.count()


def time_of(seconds):
    return Time(sec=int(seconds), nanosec=round(seconds % 1 * 1e6) * 1000)


def seconds_of(message):
    return message.header.stamp.sec + message.header.stamp.nanosec * 1e-9


def pose_of(odometry):
    position, turn = odometry.pose.pose.position, odometry.pose.pose.orientation
    return Pose(position.x, position.y, yaw_from_quaternion(turn.x, turn.y, turn.z, turn.w))


class Process(NodeProcess):
    """A child in a process group of its own, with its output in a file. It ends with pytest."""

    def __init__(self, command, log_path):
        self._log_path, self.words = log_path, [str(word) for word in command]
        there = 'cd "$0" && export ROS_LOG_DIR="$0" && exec "$@"'
        super().__init__(["sh", "-c", there, str(log_path.parent), *self.words], "", log_path)

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def warnings(self):
        return re.findall(r"\[WARN].*?]: (.*)", self.log)

    def signal_group(self, number):
        os.killpg(self.pid, number)

    def kill(self):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                self.signal_group(signal.SIGKILL)
        self.stop()


class Graph:
    """One test's namespace. Relative topic names are in it."""

    def __init__(self, folder):
        self.namespace = f"/test{next(_numbers)}"
        self.node = rclpy.create_node("probe", namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._folder, self._processes = folder, []

    def close(self):
        # Ours goes first: Fast DDS can crash in closing a port whose lock a killed peer held.
        self._executor.shutdown()
        for client in list(self.node.waitables):
            if isinstance(client, ActionClient):  # it would keep DDS open for all later tests
                client.destroy()
        self.node.destroy_node()
        for process in self._processes:
            process.kill()
            print(*process.words, process.log, sep="\n")
        assert not any("Traceback" in process.log for process in self._processes)

    def run(self, *command):
        self._processes.append(Process(command, self._folder / f"{next(_numbers)}.log"))
        return self._processes[-1]

    def start(self, name, *ros_arguments, namespace="", **parameters):
        """Start one of robo_sim's nodes."""
        words = ["--ros-args", "-r", f"__ns:={self.namespace}{namespace}", *ros_arguments]
        if parameters:
            file = self._folder / f"{next(_numbers)}.yaml"
            file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
            words += ["--params-file", file]
        program = (
            f"import sys; sys.path.insert(0, {str(ROOT)!r}); "
            f"from robo_sim.nodes.main import {name}; sys.exit({name}())"
        )
        script = self._folder / f"{name}.py"
        if not script.exists():
            script.write_text(program)
        return self.run(sys.executable, script, *words)

    def start_all(self, **parameters):
        return [self.start(name, **parameters) for name in (SIM, ODOMETRY, CONTROLLER)]

    def until(self, condition):
        """Take messages until the condition holds, and return its value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            self._executor.spin_once(timeout_sec=0.02)
        return value

    def until_logged(self, process, text):
        self.until(lambda: text in process.log)

    def until_more(self, messages, count):
        wanted = len(messages) + count
        self.until(lambda: len(messages) >= wanted)

    def exit_status(self, process):
        self.until(lambda: process.poll() is not None)
        return process.poll()

    def listen(self, kind, topic, qos=RELIABLE):
        """Subscribe, and return a list that fills with the topic's messages."""
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def pose_now(self, topic):
        """Return the next pose on a topic, by a new subscription: an old one may lag."""
        messages = []
        subscription = self.node.create_subscription(Odometry, topic, messages.append, RELIABLE)
        self.until(lambda: messages)
        self.node.destroy_subscription(subscription)
        return pose_of(messages[0])

    def diagnostics(self):
        """Return each node's reports as they come: dicts, with the summary under 'message'."""
        reports = defaultdict(list)

        def note(message):
            for status in message.status:
                figures = {item.key: item.value for item in status.values}
                name = f"/{status.name}".removeprefix(f"{self.namespace}/")
                reports[name].append({"message": status.message, **figures})

        self.node.create_subscription(DiagnosticArray, "/diagnostics", note, RELIABLE)
        return reports

    def talker(self, kind, topic, qos=BEST_EFFORT):
        """Create a publisher, and wait until it has a subscriber."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.until(publisher.get_subscription_count)
        return publisher

    def deliver(self, publisher, message):
        """Publish reliably, and wait until it has arrived: a subscriber may find us late."""
        publisher.publish(message)
        self.until(lambda: publisher.wait_for_all_acked(Duration(seconds=1)))

    def repeat_until(self, action, condition, period=0.05):
        """Repeat an action until the condition holds: best effort loses the first messages."""
        timer = self.node.create_timer(period, action)
        try:
            action()
            return self.until(condition)
        finally:
            self.node.destroy_timer(timer)

    def call(self, service, kind=Trigger, **request):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        answer = client.call_async(kind.Request(**request))
        self.until(answer.done)
        return answer.result()

    def set_parameter(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(f"{node}/set_parameters", SetParameters, parameters=parameters).results[0]
