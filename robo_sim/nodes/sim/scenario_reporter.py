"""Feeds the judge with what other nodes say, logs events and the verdict, and ends the node."""

from collections.abc import Mapping

from std_msgs.msg import Int64MultiArray

from robo_sim.nodes.sim.robot_topics import RobotTopics
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import LATCHED, ROUTE_ENDED, PolledSubscription
from robo_sim.simulation.simulation import Simulation


class ScenarioReporter:
    """sim_node calls it under its lock."""

    def __init__(
        self, node: BaseNode, simulation: Simulation, robots: Mapping[str, RobotTopics]
    ) -> None:
        self._node, self._simulation, self._robots = node, simulation, robots
        self._route_ends = {
            name: PolledSubscription(node, Int64MultiArray, robot.scope.topic(ROUTE_ENDED), LATCHED)
            for name, robot in robots.items()
            if simulation.scenario.is_judged
        }
        self.on_reset(-1)

    def on_reset(self, stamp: int) -> None:
        """Ignore all that belongs to the run up to this stamp."""
        self._reset_at, self._events_logged, self._is_exit_due = stamp, 0, False
        for robot in self._robots.values():
            robot.odometry_monitor.max_error = 0.0

    def before_rewind(self) -> None:
        """Hear of any route that has ended under the old stamps."""
        self.update_verdict()
        self._reset_at = -1

    def on_reading(self) -> None:
        """Check the odometries' errors, log new events, and give the verdict if the run is over."""
        for name, record in self._simulation.recording.robots.items():
            if record.parameters.max_odometry_error:
                self._check_odometry(name)
        if self._simulation.scenario.is_judged:
            for time, text, _, was_refused in self._simulation.event_log[self._events_logged :]:
                if was_refused:
                    self._node.get_logger().error(text)
                else:
                    self._node.get_logger().info(f"at {time:g} s: {text}")
            self._events_logged = len(self._simulation.event_log)
            self.update_verdict()

    def update_verdict(self) -> None:
        """Note the routes that have ended, and log the verdict if the run is over with that."""
        simulation, logger = self._simulation, self._node.get_logger()
        if simulation.verdict or not simulation.scenario.is_judged:
            return
        for name, subscription in self._route_ends.items():
            for stamp, first_missed in (message.data for message in subscription):
                if stamp > self._reset_at:
                    simulation.recording.robots[name].first_missed = first_missed
        if verdict := simulation.update_verdict():
            for warning in verdict.warnings:
                logger.warning(warning)
            if verdict.failures:
                logger.error(str(verdict))
            else:
                logger.info(str(verdict))

    def update(self) -> None:
        """Catch up with the odometries and the localisers, and set any exit status."""
        for name, robot in self._robots.items():
            self._check_odometry(name)
            if localization := robot.odometry_monitor.localization:
                localization.update()
        if self._is_exit_due and self._node.exit_status is None:
            self._node.exit_status = int(bool(self._simulation.judge.verdict().failures))
        # One call later, so that the last reading reaches the other nodes.
        self._is_exit_due = self._simulation.has_stopped

    def _check_odometry(self, name: str) -> None:
        """Record the odometry's largest error, and fail the node if it is past the limit."""
        robot = self._robots[name]
        robot.odometry_monitor.poll()
        if record := self._simulation.recording.robots.get(name):  # a spawned robot has none
            error = record.odometry_error = robot.odometry_monitor.max_error
            if self._simulation.judge.is_lost(name) and not self._node.exit_status:
                self._node.get_logger().error(
                    f"{robot.label}the odometry is {error:.3g} m off, past max_odometry_error"
                )
                self._node.exit_status = 1
