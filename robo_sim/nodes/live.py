"""The nodes in one process, for a machine without launch."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.planar import wrap_angle
from robo_sim.core.timing import TimingSummary
from robo_sim.nodes import main
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.waypoint_controller_node import WaypointControllerNode
from robo_sim.simulation.mission import conclude_mission
from robo_sim.simulation.recording import Record, RobotState
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.scenario import Scenario


class LiveRun(NamedTuple):
    """The result so far, and the first controller's loop timing with the name of its clock."""

    result: MissionResult
    timing: TimingSummary
    clock: str


def run_simulator(
    scenario: Scenario, should_stop: Callable[[], bool], announce: Callable[[str], None]
) -> int:
    """Run the simulator and the odometries until `should_stop`. Return the exit status."""
    with main.ros_session([]) as nodes:
        nodes.append(main.create_sim_node(scenario, announce))
        for name, params in scenario.robots.items():
            nodes.append(main.create_odometry_node(params, namespace=scenario.namespace_of(name)))
        return main.spin(nodes, should_stop)


def run_live(
    scenario: Scenario,
    should_stop: Callable[[], bool],
    announce: Callable[[str], None] | None = None,
) -> LiveRun:
    """Drive the routes over real DDS, until the run is over or `should_stop`.

    With `announce` the page shows how it goes, so the nodes log only warnings and errors.
    """
    # Without a verdict the controller ends the run, so that a collision doesn't cut it short.
    simulated = scenario.with_values({"exit_when_done": scenario.is_judged})
    scenario, controllers = scenario.with_values({"exit_when_done": True}), {}
    with main.ros_session(["--ros-args", "--log-level", "warn"] if announce else []) as nodes:
        recorded = Record.CLEARANCE | Record.FRAMES
        simulator = main.create_sim_node(simulated, announce, record=recorded)
        nodes.append(simulator)
        for name, params in scenario.robots.items():
            namespace = scenario.namespace_of(name)
            nodes.append(main.create_odometry_node(params, namespace=namespace))
            node = main.create_controller_node(params, scenario.is_judged, namespace=namespace)
            nodes.append(node)
            controllers[name], simulator.simulation.onboard[name].follower = node, node.follower
        sampler = _PassSampler(simulator, controllers)
        main.spin(nodes, should_stop)
        with simulator.lock:
            has_ended = simulator.simulation.verdict is not None
            if has_ended and sampler.stamp < 0:  # no controller had a reading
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
            onboard = simulation.onboard[name]
            history = self._simulator.robots[name].odometry_monitor.history
            at, belief, command = self._passes.get(name) or (stamp, onboard.belief, onboard.command)
            latest = next(reversed(history.values()))
            has_encoders = "encoders" not in onboard.robot.failed
            _, sensor_data, truth = history.get(at, latest) if has_encoders else latest
            # A quaternion has lost count of the whole turns; the truth still has it.
            belief = belief._replace(yaw=truth.yaw + wrap_angle(belief.yaw - truth.yaw))
            time = history.get(stamp, latest).time
            state = RobotState(onboard.robot.parameters, sensor_data)
            record.add_sample(time, state.set_motion(truth, belief, command), onboard.follower)

    def _on_pass(self, name: str, stamp: int, belief: Pose, command: Twist) -> None:
        """Keep a controller's latest pass, and add samples once all have made a new one."""
        with self._simulator.lock:
            simulation, reset_at = self._simulator.simulation, self._simulator.reporter.reset_at
            self._passes[name] = (stamp, belief, command)
            # A pass on a reading from before a reset doesn't belong in the new recording.
            self._passes = {key: item for key, item in self._passes.items() if item[0] > reset_at}
            names, robots = simulation.scenario.robots, simulation.robots
            working = [other for other in names if "encoders" not in robots[other].failed]
            if all(other in self._passes for other in working):
                stamp = min((self._passes[other][0] for other in working), default=stamp)
                if stamp > max(self.stamp, reset_at):
                    self.add_samples(stamp)
