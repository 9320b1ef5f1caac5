"""Lock-step's wires: the machine in the core decides, and this sends and receives for it."""

import functools
import time
from collections.abc import Collection, Iterable
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from std_msgs.msg import Int64MultiArray

from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.schedule import ControlPeriods, steps_per_reading
from robo_sim.nodes.lockstep.machine import Lockstep, Peers
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim.pacing import Pacing
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.marks import mark_for, mark_in
from robo_sim.nodes.support.messages import command_type, read_twist, stamp_of, twist_in
from robo_sim.nodes.support.topics import ODOMETRY_SENT, Mailbox, incoming
from robo_sim.physics.robot import SENSORS


class PeriodPacing(Pacing):
    """Steps by whole control periods, when it is told to."""

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        steps_per_reading(node.settings, "control_rate", whole=True)
        super().__init__(node, bridge)
        self._periods = ControlPeriods(node.settings)

    def begin_period(self, commands: dict[str, list[Twist]], *, is_first: bool) -> int:
        """Obey these, and return its last step. `is_first` if only the clock has moved before."""
        for robot in self._bridge.robots.values() if is_first else ():
            robot.restart_noise(self._bridge.stamp)
        self.obey(commands)
        return self._clock.steps + self._periods.next_steps()

    def obey(self, commands: dict[str, list[Twist]]) -> None:
        """Each robot's, oldest first."""
        for name, robot in self._bridge.robots.items():
            for command in commands[name]:
                robot.obey(command)

    def skip_period(self) -> None:
        """Move the stamps on, but not the world."""
        self._bridge.offset += round(1e9 / self._node.settings.control_rate)
        for robot in self._bridge.robots.values():
            robot.restart_scans()  # so that the first scan is the same, and is never missed

    def reset_world(self) -> None:
        """Begin the scenario again, under a new stamp."""
        self._bridge.reset()
        self._periods = ControlPeriods(self._bridge.world.scenario.parameters)
        self.skip_period()
        for name, start in self._bridge.world.scenario.robots.items():
            robot = self._bridge.robots[name]
            # A restarted odometry doesn't know that a loaded world has moved the start.
            if start.initial_pose != robot.scope.settings.initial_pose:
                robot.announce_move(self._bridge.stamp, Pose(*start.initial_pose))


class LockstepPacing(PeriodPacing):
    """It is the machine's `Link`."""

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        settings = node.settings
        super().__init__(node, bridge)
        self.machine = Lockstep(self, bridge.robots, settings.lockstep_timeout, time.monotonic)
        self._replies: list[Any] = []
        self._restart_odometry = [
            self._client(robot, "restart_odometry") for robot in bridge.robots.values()
        ]
        for name, robot in bridge.robots.items():
            topic = robot.scope.topic
            on_answer = functools.partial(self._on_answer, name)
            node.subscribe(command_type(robot.scope.settings), topic("cmd_vel"), on_answer)
            if settings.lockstep_timeout:
                on_sent = functools.partial(self._on_odometry_sent, name)
                node.subscribe(Int64MultiArray, topic(ODOMETRY_SENT), on_sent)
                others = Mailbox(node, Odometry, topic("odom"), incoming(), raw=True)
                node.lockstep_inputs.append((others, functools.partial(self._on_odometry, name)))
        self._told_by_odometry: set[str] = set()

    @property
    def timeouts(self) -> int | None:
        return self.machine.timeouts if self._node.settings.lockstep_timeout else None

    @property
    def is_restarting(self) -> bool:
        return self.machine.is_restarting

    def housekeep(self) -> None:
        self.machine.remind()

    def after_delivery(self) -> None:
        self.machine.poll()
        is_stepping = self._bridge.steps_left and not self.is_restarting
        if is_stepping and not any(map(self.commanders, self._bridge.robots)):
            self.machine.advance()  # nobody is there to answer

    def restart(self) -> None:
        self.machine.restart()

    def is_paused(self) -> bool:
        return self._bridge.is_standing

    def failed_sensors(self, robot: str) -> Collection[str]:
        failed = self._bridge.world.robots[robot].failed
        return failed.keys() & SENSORS if failed else ()

    def commanders(self, robot: str) -> int:
        return self._node.count_publishers(self._full_name(robot, "cmd_vel"))

    def peers(self) -> Peers | None:
        if not self._clock_out:
            return None
        robots = self._bridge.robots
        odometry, scan = (
            sum(self._node.count_subscribers(self._full_name(robot, topic)) for robot in robots)
            for topic in ("odom", "scan")
        )
        commanders = sum(map(self.commanders, robots))
        return Peers(self._clock_out.get_subscription_count(), commanders, odometry, scan)

    def send_readings(self, robots: Iterable[str]) -> None:
        self._bridge.publish(robots)

    def run_period(self, commands: dict[str, list[Twist]], *, is_first: bool) -> None:
        self._bridge.look_for_the_end()  # a route may have ended with this answer
        if not self._bridge.has_stopped:
            self._bridge.world.advance_to(self.begin_period(commands, is_first=is_first))
            self._bridge.count_step()

    def ask_to_restart(self) -> None:
        self._replies = self._call([*self._restart_odometry, *self._restart_route.values()])
        for reply in self._replies:
            reply.add_done_callback(lambda _: self.machine.poll())

    def have_restarted(self) -> bool:
        return all(reply.done() for reply in self._replies)

    def warn(self, message: str) -> None:
        self._node.warn(message)

    def say_why_it_waits(self, robot: str) -> None:
        bridge = self._bridge
        cause = "which the odometry has not passed on"
        if bridge.robots[robot].odometry_stamp == bridge.stamp:
            cause = (
                "which the odometry has passed on. If the controller, or a filter before it, runs "
                "on a timer, it waits for a clock that waits for it: set lockstep_timeout"
            )
        self.warn(
            f"lock-step is waiting for a command on {self._full_name(robot, 'cmd_vel')} "
            f"({self.commanders(robot)} publisher(s); it must be reliable) in answer to "
            f"the reading at {bridge.stamp * 1e-9:.3f} s, {cause}"
        )

    def _full_name(self, robot: str, topic: str) -> str:
        return self._node.resolve_topic_name(self._bridge.robots[robot].scope.topic(topic))

    def _on_answer(self, robot: str, message: Any) -> None:
        mark = mark_in(twist_in(message))
        # Any other mark is that of an earlier answer, sent again.
        if mark in (None, mark_for(self._bridge.stamp, self._node.settings.control_rate)):
            self.machine.on_answer(robot, read_twist(message), is_marked=mark is not None)

    def _on_odometry_sent(self, robot: str, message: Int64MultiArray) -> None:
        stamp, reaches = message.data
        self._told_by_odometry.add(robot)
        self.machine.on_odometry(robot, is_current=stamp == self._bridge.stamp, reaches=reaches)

    def _on_odometry(self, robot: str, raw: bytes) -> None:
        if robot not in self._told_by_odometry:  # unpacking is slow
            stamp = stamp_of(deserialize_message(raw, Odometry))
            self.machine.on_odometry(robot, is_current=stamp == self._bridge.stamp)
