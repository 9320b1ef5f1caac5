"""sim_node in lock-step: machine.py decides, and this publishes, receives and steps for it."""

import functools
import time
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64MultiArray, Int64MultiArray
from std_srvs.srv import Trigger

from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.timing import steps_per_period
from robo_sim.nodes.lockstep.machine import LockstepMachine, PeerCounts
from robo_sim.nodes.lockstep.protocol import (
    ANSWER_TOPIC,
    GYRO_NOTICE_TOPIC,
    ODOM_SENT_TOPIC,
    LockstepNode,
)
from robo_sim.nodes.sim_node import RobotTopics, SimNode
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Diagnostics
from robo_sim.nodes.support.topics import RELIABLE, PolledSubscription, Scope, best_effort
from robo_sim.physics.robot import SENSORS
from robo_sim.simulation.scenario import Scenario

_MAX_HOLD = 1.0  # s that a command waits for the answer that it may have overtaken

Commands = Mapping[str, list[Twist]]  # each robot's, oldest first


class PeriodSimNode(SimNode):
    """A simulator that steps by whole control periods, when it is told to."""

    can_rewind = False

    def __init__(self, scenario: Scenario, **options: Any) -> None:
        steps_per_period(scenario.parameters, "control_rate", whole=True)
        super().__init__(scenario, **options)
        for robot in self.robots.values():
            publisher = robot.scope.create_publisher(Int64MultiArray, GYRO_NOTICE_TOPIC)
            robot.before_ticks = functools.partial(_publish_gyro_notice, publisher, robot)

    def begin_period(self, commands: Commands, *, is_first: bool) -> int:
        """Apply the commands and return the period's last step. `is_first` reseeds the noise."""
        for robot in self.simulation.robots.values() if is_first else ():
            robot.restart_noise()  # the lead-in must leave no trace
            robot.sensors.read(self.stamp)
        self.apply_commands(commands)
        return self.simulation.clock.steps + self.simulation.control_periods.next_steps()

    def apply_commands(self, commands: Commands) -> None:
        for name, queue in commands.items():
            for command in queue:
                self.on_cmd_vel(name, command)

    def skip_period(self) -> None:
        """Move the stamps on by one period, but not the simulation."""
        self.stamp_offset += round(1e9 / self.params.control_rate)
        self.restart_lidars()

    def restart_lidars(self) -> None:
        """Have the next reading come with the seed's first scan, so that no node misses it."""
        for robot in self.simulation.robots.values():
            if robot.is_scanning:
                robot.lidar.restart(robot.parameters.seed)

    def reset_world(self) -> None:
        """Begin the scenario again, under a new stamp."""
        self.reset_simulation()
        self.skip_period()
        for name, start in self.simulation.scenario.robots.items():
            # A restarted odometry doesn't know that a loaded world has moved the start.
            if start.initial_pose != self.robots[name].scope.params.initial_pose:
                self.announce_teleport(name, Pose(*start.initial_pose))


def _publish_gyro_notice(publisher: Any, robot: RobotTopics, stamp: int) -> None:
    """Tell the odometry whether to wait for a gyro sample for the reading at this stamp."""
    if publisher.get_subscription_count():
        has_gyro = robot.onboard.is_synchronized
        publisher.publish(Int64MultiArray(data=[stamp, int(has_gyro)]))


class AnswerMatcher:
    """Matches the commands on one robot's cmd_vel with our controller's stamped answers.

    The robot uses cmd_vel alone, since a filter may stand before it. The answers only tell which
    commands are our controller's, and which are copies that it sent again for an earlier reading.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._answers = PolledSubscription(
            scope.node, Float64MultiArray, scope.topic(ANSWER_TOPIC), RELIABLE
        )
        self._commands: deque[tuple[float, Twist]] = deque()  # each with its time of arrival
        self._stamp, self._copies = -1, 0  # of the latest answer, and those of it still to come
        self._answer = Twist()
        self._stale: deque[Twist] = deque(maxlen=100)  # copies of earlier answers, still to come
        self._is_silent = False  # our controller is there, but doesn't answer

    def add(self, message: Any) -> None:
        """Queue a cmd_vel message, with its time of arrival."""
        self._commands.append((time.monotonic(), messages.read_twist(message)))

    def pop(self, stamp: int) -> tuple[Twist, bool] | None:
        """Return the next command for the reading at this stamp, and whether it is ours."""
        while self._commands:
            self._read_answers(stamp)
            (arrived, command), is_answered = self._commands[0], self._stamp == stamp
            is_ours = is_answered and command == self._answer
            if not is_ours and command in self._stale:
                self._stale.remove(self._commands.popleft()[1])
                continue
            if not (is_answered or self._is_silent) and self._count_publishers(ANSWER_TOPIC):
                if time.monotonic() < arrived + _MAX_HOLD:
                    break
                self._is_silent = True
            # From the only publisher, any other command is a filter's version of the answer.
            is_ours = is_ours or (is_answered and self._count_publishers("cmd_vel") == 1)
            self._copies -= is_ours
            return self._commands.popleft()[1], is_ours
        return None

    def _count_publishers(self, topic: str) -> int:
        return self._scope.node.count_publishers(self._scope.full_name(topic))

    def _read_answers(self, stamp: int) -> None:
        """Take the controller's stamped answers, and mark those for other stamps as stale."""
        if self._stamp != stamp:
            self._stale.extend([self._answer] * self._copies)
            self._copies = 0
        for message in self._answers:
            command, self._is_silent = Twist(*message.data[1:]), False
            if message.data[0] == float(stamp):
                self._stamp, self._answer, self._copies = stamp, command, self._copies + 1
            else:
                self._stale.append(command)


class LockstepSimNode(LockstepNode, PeriodSimNode):
    """Advances a period once each robot's reading has its answer. It is the machine's host."""

    def __init__(self, scenario: Scenario, **options: Any) -> None:
        super().__init__(scenario, **options)
        timeout = self.params.lockstep_timeout
        self.machine = LockstepMachine(self, self.robots, timeout, time.monotonic)
        self._replies: list[Any] = []
        self._restart_odometry: list[Any] = [
            self.create_client(Trigger, robot.scope.topic("restart_odometry"))
            for robot in self.robots.values()
        ]
        self._has_our_odometry: set[str] = set()
        self._matchers = {name: AnswerMatcher(robot.scope) for name, robot in self.robots.items()}

    def start_loop(self) -> None:
        """Subscribe to each robot's cmd_vel and, with lockstep_timeout, odom. No thread starts."""
        for name, robot in self.robots.items():
            topic, matcher = robot.scope.topic, self._matchers[name]
            self.add_input(messages.cmd_vel_type(robot.scope.params), topic("cmd_vel"), matcher.add)
            if self.params.lockstep_timeout:
                on_sent = functools.partial(self._on_odom_sent, name)
                self.add_input(Int64MultiArray, topic(ODOM_SENT_TOPIC), on_sent)
                odom = PolledSubscription(self, Odometry, topic("odom"), best_effort(), raw=True)
                self.inputs = [*self.inputs, (odom, functools.partial(self._on_odom, name))]

    def after_inputs(self) -> None:
        """Pass new commands to the machine, poll it, and take single steps that nobody answers."""
        for name, matcher in self._matchers.items():
            while answer := matcher.pop(self.stamp):
                self.machine.on_answer(name, answer[0], is_our_controller=answer[1])
        self.machine.poll()
        is_stepping = self.simulation.steps_left and not self.is_restarting
        if is_stepping and not any(map(self.cmd_vel_publishers, self.robots)):
            self.machine.advance()  # nobody is there to answer
        for hook in self.hooks.progress:
            hook()

    @property
    def is_restarting(self) -> bool:
        return self.machine.is_restarting

    def restart_peers(self) -> None:
        """Begin the machine's reset, which restarts the odometries and the controllers."""
        self.machine.restart()

    def update_status(self) -> None:
        """Update the status, and resend the readings that have no answer."""
        super().update_status()
        self.machine.resend_unanswered()

    def diagnostics(self) -> Diagnostics:
        for robot in self.robots.values():
            robot.check_cmd_vel_type()
        status = super().diagnostics()
        if self.params.lockstep_timeout:
            status.values["lockstep_timeouts"] = self.machine.timeouts
        return status

    def describe_drive(self, robot: RobotTopics) -> str:
        timeouts = f", {self.machine.timeouts} period(s) timed out"
        return super().describe_drive(robot) + (timeouts if self.params.lockstep_timeout else "")

    def _on_odom_sent(self, robot: str, message: Int64MultiArray) -> None:
        stamp, subscribers = message.data
        self._has_our_odometry.add(robot)
        self.machine.on_odom(robot, is_current=stamp == self.stamp, subscribers=subscribers)

    def _on_odom(self, robot: str, raw: bytes) -> None:
        if robot not in self._has_our_odometry:  # deserializing is slow
            stamp = messages.read_stamp(deserialize_message(raw, Odometry))
            self.machine.on_odom(robot, is_current=stamp == self.stamp)

    # LockstepHost

    def is_paused(self) -> bool:
        return self.simulation.is_paused

    def failed_sensors(self, robot: str) -> Collection[str]:
        failed = self.simulation.robots[robot].failed
        return failed.keys() & SENSORS if failed else ()

    def cmd_vel_publishers(self, robot: str) -> int:
        return self.count_publishers(self.robots[robot].scope.full_name("cmd_vel"))

    def peer_counts(self) -> PeerCounts | None:
        if not self.clock_publisher:
            return None
        scopes = [robot.scope for robot in self.robots.values()]
        odom = sum(self.count_subscribers(scope.full_name("odom")) for scope in scopes)
        scan = sum(self.count_subscribers(scope.full_name("scan")) for scope in scopes)
        cmd_vel = sum(map(self.cmd_vel_publishers, self.robots))
        return PeerCounts(self.clock_publisher.get_subscription_count(), cmd_vel, odom, scan)

    def run_period(self, commands: Commands, *, is_first: bool) -> None:
        """Update the verdict and, unless the run has stopped, simulate one control period."""
        self.reporter.estimates.score(self.stamp)
        self.reporter.update_verdict()  # a route may have ended with this answer
        if not self.simulation.has_stopped:
            self.simulation.advance_to(self.begin_period(commands, is_first=is_first))
            if self.simulation.steps_left:
                self.count_single_step()

    def request_restart(self) -> None:
        """Call each robot's restart_odometry and restart_route, without waiting."""
        routes = (robot.restart_route for robot in self.robots.values())
        self._replies = messages.call_triggers([*self._restart_odometry, *routes])
        for reply in self._replies:
            reply.add_done_callback(lambda _: self.machine.poll())

    def is_restart_done(self) -> bool:
        return all(reply.done() for reply in self._replies)

    def warn_of_missing_command(self, robot: str) -> None:
        topic = self.robots[robot].scope.full_name("cmd_vel")
        cause = "which the odometry has not passed on"
        if self.robots[robot].odometry_monitor.odom_stamp == self.stamp:
            cause = (
                "which the odometry has passed on. If the controller, or a filter before it, runs "
                "on a timer, it waits for a clock that waits for it: set lockstep_timeout"
            )
        self.warn(
            f"lock-step is waiting for a command on {topic} "
            f"({self.cmd_vel_publishers(robot)} publisher(s); it must be reliable) in answer to "
            f"the reading at {self.stamp * 1e-9:.3f} s, {cause}"
        )
