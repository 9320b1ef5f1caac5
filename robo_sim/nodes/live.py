"""The nodes in one process, for a machine without launch."""

import dataclasses
import functools
from collections.abc import Callable

from robo_sim.core.geometry import Pose, Twist, wrap
from robo_sim.core.loop_timing import TimingSummary
from robo_sim.nodes.odometry_node import OdometryNode
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.runtime import ros_session, spin
from robo_sim.nodes.support.stop import StopRequest
from robo_sim.nodes.waypoint_controller_node import WaypointControllerNode
from robo_sim.simulation.recording import Recording
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import RobotState
from robo_sim.view.timeline import Film


@dataclasses.dataclass(frozen=True)
class LiveRun:
    """What happened, as far as it got. The timing is the first controller's."""

    result: MissionResult
    timing: TimingSummary
    clock: str
    film: Film | None


def run_simulator(scenario: Scenario, stop: StopRequest, announce: Callable[[str], None]) -> int:
    """The simulator and the odometries, until a signal comes. Returns the exit status."""
    with ros_session([]) as nodes:
        nodes.append(SimNode(scenario, announce=announce))
        for name in scenario.robots:
            nodes.append(OdometryNode(scenario, robot=name))
        return spin(nodes, stop)


def run_live(
    scenario: Scenario,
    stop: StopRequest,
    announce: Callable[[str], None] | None = None,
    *,
    with_film: bool = False,
) -> LiveRun:
    """Drive the routes over real DDS, until the run is over or a signal comes.

    With `announce` the page shows how it goes, so the nodes log only what is amiss.
    """
    scenario = scenario.with_values({"exit_when_done": True})
    with ros_session(["--ros-args", "--log-level", "warn"] if announce else []) as nodes:
        nodes.append(simulator := SimNode(scenario, announce=announce))
        controllers = {}
        for name in scenario.robots:
            nodes.append(OdometryNode(scenario, robot=name))
            controllers[name] = WaypointControllerNode(scenario, robot=name)
            nodes.append(controllers[name])
        recorder = _Recorder(simulator, controllers)
        filmer = _Filmer(simulator.bridge, controllers) if with_film else None
        spin(nodes, stop)
        if filmer:
            filmer.add_frame()
    monitor = next(iter(controllers.values())).monitor
    if simulator.bridge.is_over and not recorder.stamps:  # no controller ever had a reading
        recorder.recording.add(simulator.bridge.snapshot())
    result = recorder.recording.result(simulator.bridge.judge)
    return LiveRun(
        result, monitor.statistics.summary(), monitor.clock, filmer.film if filmer else None
    )


class _Filmer:
    """It goes by the readings, which come also when no controller answers them."""

    def __init__(self, bridge: SimBridge, controllers: dict[str, WaypointControllerNode]) -> None:
        self._bridge, self._controllers = bridge, controllers
        self.restart()
        bridge.watchers.append(self)

    def restart(self) -> None:
        self.film = Film(self._bridge.world.scenario)

    def follow(self, now: float) -> None:
        if self.film.is_due(now):
            self.add_frame()

    def add_frame(self) -> None:
        with self._bridge.lock:
            snapshot = self._bridge.latest_reading()
            for name, state in snapshot.robots.items():
                state.course = self._controllers[name].follower.progress.course
            self.film.add(snapshot)


class _Recorder:
    """A snapshot whenever all controllers that have readings have made a new pass."""

    def __init__(self, simulator: SimNode, controllers: dict[str, WaypointControllerNode]) -> None:
        self.recording = Recording({name: node.follower for name, node in controllers.items()})
        self._bridge = simulator.bridge
        self._passed: dict[str, int] = {}  # the stamp of each one's latest pass
        self._states: dict[str, RobotState] = {}
        self.stamps: list[int] = []  # the first, and the latest
        for name, controller in controllers.items():
            controller.on_pass = functools.partial(self._on_pass, name)

    def _on_pass(self, name: str, stamp: int, belief: Pose, command: Twist) -> None:
        bridge = self._bridge
        if not (sent := bridge.robots[name].outputs.sent.get(stamp)):
            return
        sensed, truth = sent
        # A quaternion has lost count of the whole turns; the truth still has it.
        belief = belief._replace(yaw=truth.yaw + wrap(belief.yaw - truth.yaw))
        self._states[name] = RobotState(truth, belief, sensed, command)
        self._passed[name], robots = stamp, bridge.world.robots
        stamps = (
            at for other, at in self._passed.items() if "encoders" not in robots[other].failed
        )
        stamp = min(stamps, default=stamp)
        unheard = bridge.world.scenario.robots.keys() - self._passed.keys()
        if all("encoders" in robots[other].failed for other in unheard) and stamp > max(
            self.stamps, default=-1
        ):
            self.stamps[1:] = [stamp]
            with bridge.lock:
                snapshot = bridge.snapshot()
            snapshot.robots = {**snapshot.robots, **self._states}
            snapshot.time = (stamp - self.stamps[0]) / 1e9
            self.recording.add(snapshot)
