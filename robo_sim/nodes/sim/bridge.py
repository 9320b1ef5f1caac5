"""The world's link to ROS: its stamps, its robots' links, and the verdict on the run."""

import enum
import math
import threading
from collections.abc import Callable, Iterable
from typing import Protocol

from robo_sim.files.maps import scene_of, scene_warnings
from robo_sim.nodes.sim.robot_link import RobotLink
from robo_sim.nodes.sim.world_outputs import WorldOutputs
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.scope import Scope
from robo_sim.simulation.changing_world import ChangingWorld
from robo_sim.simulation.judge import Judge
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.live import LiveView


class State(enum.Enum):
    """Time passes by itself only while PLAYING. The names are those of simulation_interfaces."""

    PLAYING = "playing"
    PAUSED = "paused"
    STOPPED = "stopped"  # paused, at the start
    NO_WORLD = "without a world"
    QUITTING = "quitting"


class Watcher(Protocol):
    """Something that films the run."""

    def follow(self, now: float) -> None:
        """Called before each reading, with the world's time at the one before."""

    def restart(self) -> None:
        """The world is back at its start."""


class SimBridge:
    """`lock` guards the world, which on the wall clock steps in a thread of its own."""

    def __init__(self, node: RoboNode) -> None:
        scenario, settings = node.scenario, node.settings
        self.world = ChangingWorld(scenario, scene_of(settings))
        for warning in scene_warnings(settings):
            node.get_logger().warning(warning)
        self.lock = threading.RLock()
        self.view: LiveView | None = None
        self.watchers: list[Watcher] = []
        self.state, self.steps_left = State.PLAYING, 0  # to be taken although it is paused
        self.on_step: Callable[[], None] = lambda: None  # after each of those
        self._read_at = 0.0  # the world's time at the latest reading
        # Simulated time begins whole periods late, so that no first sweep starts before zero.
        sweep = max(robot.scan_sweep_time for robot in scenario.robots.values())
        lead = math.ceil(sweep * settings.control_rate) / settings.control_rate
        self._first_stamp = round(1e9 * lead)
        self.offset = self._first_stamp  # ns from the world's own time to the stamps
        self._node, self._reset_at = node, -1
        self.robots: dict[str, RobotLink] = {}
        for name in scenario.robots:
            self.link(name, scenario.namespace_of(name))
        self.outputs = WorldOutputs(node, self.world)
        self._start_judging()

    def link(self, name: str, namespace: str) -> RobotLink:
        """Give one of the world's robots its topics."""
        scope = Scope(self._node, self.world.starting_robots()[name], namespace)
        link = RobotLink(self._node, scope, self.world.robots[name], lambda: self.stamp)
        self.robots[name] = link
        return link

    def _start_judging(self) -> None:
        self.judge, self.is_over, self._logged = Judge(self.world), False, 0
        self._is_judged, self._has_lingered = self.world.scenario.is_judged, False

    @property
    def stamp(self) -> int:
        """The time that the world's state belongs to, in nanoseconds."""
        return self.world.clock.stamp + self.offset

    @property
    def has_stopped(self) -> bool:
        """With exit_when_done, the world stands from the moment of the verdict."""
        return self.is_over and self._node.settings.exit_when_done

    @property
    def is_standing(self) -> bool:
        """Whether no step may be taken now."""
        return (self.state is not State.PLAYING and not self.steps_left) or self.has_stopped

    def count_step(self) -> None:
        """One was taken."""
        if self.steps_left:
            self.steps_left -= 1
            self.on_step()

    def rewind(self) -> None:
        """The stamps begin again, while the world stays as it is."""
        self.look_for_the_end()  # routes may have ended under the old stamps
        self.offset, self._reset_at = self._first_stamp - self.world.clock.stamp, -1
        for robot in self.robots.values():
            robot.rewind()

    def reset(self) -> None:
        """Begin the scenario again, with each seed's first slip and first scan."""
        self.world.reset()
        for robot in self.robots.values():
            robot.outputs.restart()
        self._start_judging()
        self._reset_at, self._read_at = self.stamp, 0.0
        for watcher in self.watchers:
            watcher.restart()

    def publish(self, robots: Iterable[str] | None = None) -> None:
        """Send one reading of these robots, or of all."""
        # First, while the odometries' latest answers are to the latest readings.
        for watcher in self.watchers:
            watcher.follow(self._read_at)
        self._read_at = self.world.clock.time
        stamp = self.stamp
        for name in self.robots if robots is None else robots:
            robot = self.robots[name]
            robot.publish(stamp)
            if robot.scope.settings.max_odometry_error:
                self._judge_odometry(name, robot)
        if self._is_judged:
            self._follow_scenario()

    def look_for_the_end(self) -> None:
        """Give the verdict, if the run is over."""
        if self.is_over or not self._is_judged:
            return
        for name, robot in self.robots.items():
            for stamp, missed in (message.data for message in robot.route_ends):
                if stamp > self._reset_at and name not in self.world.spawned_robots:
                    self.judge.end_route(name, missed)
        if self.judge.is_over():
            self.is_over, logger = True, self._node.get_logger()
            for warning in self.judge.warnings():
                logger.warning(warning)
            verdict = self.judge.announcement()
            if self.judge.failures():
                logger.error(verdict)
            else:
                logger.info(verdict)
            if self.view:
                self.view.verdict = verdict

    def housekeep(self) -> None:
        """Catch up with what the other nodes have said."""
        self._hear_odometries()
        for robot in self.robots.values():
            if robot.localiser:
                robot.localiser.housekeep(self.stamp)
        self.outputs.show_obstacles(self.snapshot())
        if self._has_lingered and self._node.exit_status is None:
            self._node.exit_status = int(bool(self.judge.failures()))
        self._has_lingered = self.has_stopped  # so that the last reading reaches the other nodes

    def snapshot(self) -> Snapshot:
        """The present moment, with the latest of what has been sent and heard."""
        robots = self.world.scenario.robots
        states = {name: state for name in robots if (state := self.robots[name].state())}
        return self.world.snapshot(states)

    def latest_reading(self) -> Snapshot:
        """For a film: truth and belief are of one moment, which is its time."""
        self._hear_odometries()
        snapshot = self.snapshot()
        snapshot.time = self._read_at
        for name, state in snapshot.robots.items():
            state.belief = self.robots[name].belief_at_latest_reading()
        return snapshot

    def _hear_odometries(self) -> None:
        for name, robot in self.robots.items():
            self._judge_odometry(name, robot)

    def _judge_odometry(self, name: str, robot: RobotLink) -> None:
        worst = max(robot.compare_odometry(), self.judge.odometry_errors.get(name, 0.0))
        if name in self.world.spawned_robots:
            return
        self.judge.odometry_errors[name] = worst
        if self.judge.is_lost(name) and not self._node.exit_status:
            self._node.get_logger().error(
                f"{robot.label}the odometry is {worst:.3g} m off, past max_odometry_error"
            )
            self._node.exit_status = 1

    def _follow_scenario(self) -> None:
        logger = self._node.get_logger()
        for time, text, was_refused in self.world.happenings[self._logged :]:
            if was_refused:
                logger.error(text)
            else:
                logger.info(f"at {time:g} s: {text}")
        self._logged = len(self.world.happenings)
        self.outputs.follow_obstacles(self.snapshot)
        self.look_for_the_end()
