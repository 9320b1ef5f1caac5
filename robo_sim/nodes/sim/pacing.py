"""When the simulator steps: by the wall, or by /clock. lockstep.py has the third way."""

import sys
import threading
import time
from collections.abc import Iterable
from typing import Any

from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from robo_sim.core.loop_timing import MAX_LAG, Deadlines, LoopStatistics
from robo_sim.core.schedule import steps_per_reading
from robo_sim.nodes.lockstep.machine import COMPLAIN_AFTER
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim.robot_link import RobotLink
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.messages import command_type, read_twist, time_message
from robo_sim.nodes.support.topics import RELIABLE, Mailbox, incoming

SWITCH_INTERVAL = 1e-4  # s that a step waits for the interpreter; the default is a whole step


class Pacing:
    """What the three have in common."""

    can_rewind = False  # whether the stamps may go back

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        self.statistics: LoopStatistics | None = None
        self._node, self._bridge, self._clock = node, bridge, bridge.world.clock
        owns_clock = node.sim_time and node.settings.publish_clock
        self._clock_out = node.create_publisher(Clock, "/clock", RELIABLE) if owns_clock else None
        self._restart_route: dict[RobotLink, Any] = {}
        for robot in bridge.robots.values():
            self.add_robot(robot)
        node.ignore_clock_topic()

    @property
    def timeouts(self) -> int | None:
        """The control periods that went on without their answer, if any can."""
        return None

    @property
    def is_restarting(self) -> bool:
        """Whether a reset is still under way."""
        return False

    def start(self) -> None:
        """Begin to step."""

    def stop(self) -> None:
        """Step no more."""

    def housekeep(self) -> None:
        """Called a few times a second."""

    def after_delivery(self) -> None:
        """In lock-step, called whenever the node has looked for messages."""

    def drop_commands(self, robot: RobotLink) -> None:
        """Forget the commands that have not been obeyed yet, as during a pause."""

    def add_robot(self, robot: RobotLink) -> None:
        """Hear its commands, and restart its route with the others."""
        self._restart_route[robot] = self._client(robot, "restart_route")

    def remove_robot(self, robot: RobotLink) -> None:
        """It has been deleted."""
        del self._restart_route[robot]

    def restart(self) -> None:
        """The robots are back at their starts: have the routes driven again."""
        self._call(self._restart_route.values())

    def _client(self, robot: RobotLink, service: str) -> Any:
        return self._node.create_client(Trigger, robot.scope.topic(service))

    def _call(self, clients: Iterable[Any]) -> list[Any]:
        return [item.call_async(Trigger.Request()) for item in clients if item.service_is_ready()]

    def send_clock(self) -> None:
        """Publish the time, if it is ours to tell."""
        if self._clock_out and self._clock_out.get_subscription_count():
            self._clock_out.publish(Clock(clock=time_message(self._bridge.stamp)))


class _FreeRunning(Pacing):
    """Time passes whether or not commands come."""

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        settings = node.settings
        self._steps_per_reading = steps_per_reading(settings, "publish_rate")
        self._commands: dict[RobotLink, Mailbox] = {}
        super().__init__(node, bridge)
        self._readings = 0
        # Far above real time, a tick for every step would swamp the other nodes.
        per_control = settings.physics_rate / settings.control_rate
        sparse = settings.real_time_factor > 2.0 and per_control.is_integer()
        self._steps_per_tick = int(per_control) if sparse else 1

    def drop_commands(self, robot: RobotLink) -> None:
        list(self._commands[robot])

    def add_robot(self, robot: RobotLink) -> None:
        super().add_robot(robot)
        kind, topic = command_type(robot.scope.settings), robot.scope.topic("cmd_vel")
        self._commands[robot] = Mailbox(self._node, kind, topic, incoming())

    def remove_robot(self, robot: RobotLink) -> None:
        super().remove_robot(robot)
        del self._commands[robot]

    def _run(self, steps: int) -> None:
        bridge, clock = self._bridge, self._clock
        for robot, mailbox in self._commands.items():
            name = robot.robot.name
            view = None if name in bridge.world.spawned_robots else bridge.view
            for message in mailbox:
                if not view or view.admits(name, mailbox.sent_at):
                    robot.obey(read_twist(message))
        for _ in range(steps):
            if bridge.is_standing:
                return
            bridge.world.advance_to(clock.steps + 1)
            if self._clock_out and (clock.steps % self._steps_per_tick == 0 or bridge.steps_left):
                self.send_clock()
            if clock.steps >= int(self._readings * self._steps_per_reading + 1e-6):
                self._readings += 1
                bridge.publish()
            bridge.count_step()


class WallPacing(_FreeRunning):
    """A thread that sleeps to absolute deadlines: cheaper and more punctual than a timer."""

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        super().__init__(node, bridge)
        settings = node.settings
        self._rate = settings.physics_rate * (settings.real_time_factor if node.sim_time else 1.0)
        if settings.real_time_factor != 1.0 and not node.sim_time:
            node.warn("real_time_factor has no effect without use_sim_time")
        self.statistics, self.can_rewind = LoopStatistics(self._rate), bool(self._clock_out)
        self._stopping = False
        self._thread = threading.Thread(target=self._guarded_loop, name="physics", daemon=True)

    def start(self) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        if self._thread.is_alive():
            self._thread.join()

    def _guarded_loop(self) -> None:
        try:
            self._loop()
        finally:
            if not self._stopping:
                self._node.exit_status = 1  # a simulator without physics must not look alive

    def _loop(self) -> None:
        assert self.statistics
        node = self._node
        deadlines = Deadlines(1.0 / self._rate, time.monotonic(), MAX_LAG)
        woke_before = None
        while not self._stopping:
            time.sleep(min(max(deadlines.next - time.monotonic(), 0.0), MAX_LAG))
            woke = time.monotonic()
            steps = deadlines.due(woke)
            if not steps:
                continue
            with self._bridge.lock:
                if not self._bridge.is_standing:
                    if self._bridge.view:
                        self._bridge.view.note_step(woke)
                    if not node.sim_time:
                        self._stay_on_wall(deadlines.next - (steps + 1) / self._rate)
                    self._run(steps)
            if woke_before is not None:
                self.statistics.add(woke - woke_before, time.monotonic() - woke)
            woke_before = woke

    def _stay_on_wall(self, last_deadline: float) -> None:
        """After a pause, a skipped stall or a change of the system's clock, move the stamps."""
        due = time.time_ns() - round((time.monotonic() - last_deadline) * 1e9)
        error = due - self._bridge.stamp
        # Going back would upset every listener, so only a real change of the clock does that.
        if error > 0.5e9 / self._rate or error < -MAX_LAG * 1e9:
            self._bridge.offset += error


class ClockPacing(_FreeRunning):
    """Follows a /clock that someone else owns, such as another robot's simulator."""

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        super().__init__(node, bridge)
        self._joined, self._born = False, time.monotonic()
        node.create_subscription(Clock, "/clock", self._on_clock, incoming(depth=1))

    def housekeep(self) -> None:
        if not self._joined and time.monotonic() - self._born > COMPLAIN_AFTER:
            self._node.warn("publish_clock is false: waiting for another node's /clock")

    def _on_clock(self, message: Any) -> None:
        ahead = message.clock.sec * 10**9 + message.clock.nanosec - self._bridge.stamp
        longest = MAX_LAG * max(self._node.settings.real_time_factor, 1.0) * 1e9
        if self._bridge.is_standing or not self._joined or not -1e6 < ahead < longest:
            self._bridge.offset += ahead
            self._joined = True
        else:
            self._run(int(ahead * 1e-9 * self._node.settings.physics_rate + 1e-3))
