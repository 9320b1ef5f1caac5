"""The nodes in one process, for a machine without launch."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from robo_sim.core.geometry import Pose, Twist, wrap_angle
from robo_sim.core.timing import TimingSummary
from robo_sim.nodes.main import create_controller_node, create_odometry_node, create_sim_node
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.runtime import ros_session, spin
from robo_sim.nodes.waypoint_controller_node import WaypointControllerNode
from robo_sim.simulation.mission import conclude_mission
from robo_sim.simulation.recording import Record
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.scenario import Scenario


class LiveRun(NamedTuple):
    """What happened, as far as it got. The timing is the first controller's, on this clock."""

    result: MissionResult
    timing: TimingSummary
    clock: str


def run_simulator(
    scenario: Scenario, should_stop: Callable[[], bool], announce: Callable[[str], None]
) -> int:
    """Run the simulator and the odometries until `should_stop`. Return the exit status."""
    with ros_session([]) as nodes:
        nodes.append(create_sim_node(scenario, announce))
        for name, params in scenario.robots.items():
            nodes.append(create_odometry_node(params, namespace=scenario.namespace_of(name)))
        return spin(nodes, should_stop)


def run_live(
    scenario: Scenario,
    should_stop: Callable[[], bool],
    announce: Callable[[str], None] | None = None,
) -> LiveRun:
    """Drive the routes over real DDS, until the run is over or `should_stop`.

    With `announce` the page shows how it goes, so the nodes log only what is amiss.
    """
    scenario, controllers = scenario.with_values({"exit_when_done": True}), {}
    with ros_session(["--ros-args", "--log-level", "warn"] if announce else []) as nodes:
        simulator = create_sim_node(scenario, announce, record=Record.CLEARANCE | Record.FRAMES)
        nodes.append(simulator)
        for name, params in scenario.robots.items():
            namespace = scenario.namespace_of(name)
            nodes.append(create_odometry_node(params, namespace=namespace))
            controllers[name] = create_controller_node(
                params, scenario.is_judged, namespace=namespace
            )
            nodes.append(controllers[name])
            simulator.simulation.onboard[name].follower = controllers[name].follower
        sampler = _PassSampler(simulator, controllers)
        spin(nodes, should_stop)
        with simulator.lock:
            if (
                simulator.simulation.verdict and sampler.stamp < 0
            ):  # no controller ever had a reading
                sampler.add_samples(simulator.stamp)
            simulator.reporter.update()
            for name, record in simulator.simulation.recording.robots.items():
                record.progress = controllers[name].follower.progress
            result = conclude_mission(simulator.simulation)
    monitor = next(iter(controllers.values())).loop_monitor
    return LiveRun(result, monitor.statistics.summary(), monitor.clock)


class _PassSampler:
    """Adds samples to the recording whenever all controllers with readings have made a new pass."""

    def __init__(self, simulator: SimNode, controllers: dict[str, WaypointControllerNode]) -> None:
        self._simulator = simulator
        self._passes: dict[str, tuple[int, Pose, Twist]] = {}  # each one's latest
        self.stamp = -1  # of the latest samples
        for name, controller in controllers.items():
            controller.on_pass = functools.partial(self._on_pass, name)

    def add_samples(self, stamp: int) -> None:
        """Add a sample for each robot: its controller's latest pass, or else its present state."""
        simulation, self.stamp = self._simulator.simulation, stamp
        for name, record in simulation.recording.robots.items():
            onboard, history = (
                simulation.onboard[name],
                self._simulator.robots[name].odometry_monitor.history,
            )
            at, belief, command = self._passes.get(name) or (stamp, onboard.belief, onboard.command)
            latest = next(reversed(history.values()))
            _, sensed, truth = (
                latest if "encoders" in onboard.robot.failed else history.get(at, latest)
            )
            # A quaternion has lost count of the whole turns; the truth still has it.
            belief = belief._replace(yaw=truth.yaw + wrap_angle(belief.yaw - truth.yaw))
            time = history.get(stamp, latest).time
            record.add_sample(time, sensed, truth, belief, command, onboard.follower)

    def _on_pass(self, name: str, stamp: int, belief: Pose, command: Twist) -> None:
        with self._simulator.lock:
            self._passes[name], robots = (stamp, belief, command), self._simulator.simulation.robots
            working = [
                other
                for other in self._simulator.simulation.scenario.robots
                if "encoders" not in robots[other].failed
            ]
            if all(other in self._passes for other in working):
                stamp = min((self._passes[other][0] for other in working), default=stamp)
                if stamp > self.stamp:
                    self.add_samples(stamp)
