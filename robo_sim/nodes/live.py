"""The three nodes in one process, for a machine without launch."""

import dataclasses

from robo_sim.core.geometry import Pose, Twist, wrap
from robo_sim.core.parameters import Parameters
from robo_sim.core.timing.statistics import TimingSummary
from robo_sim.nodes.controller.node import WaypointControllerNode
from robo_sim.nodes.odometry.node import OdometryNode
from robo_sim.nodes.sim.node import SimNode
from robo_sim.nodes.support.runtime import ros_session, spin
from robo_sim.nodes.support.stop import StopRequest
from robo_sim.studies.mission.result import MissionResult, Recording


@dataclasses.dataclass(frozen=True)
class LiveRun:
    """What happened, as far as it got."""

    result: MissionResult
    timing: TimingSummary
    clock: str


def run_live(parameters: Parameters, stop: StopRequest) -> LiveRun:
    """Drive the route over real DDS, until it ends or a signal comes."""
    overrides = {**vars(parameters), "exit_when_done": True}
    with ros_session([]) as nodes:
        nodes.append(simulator := SimNode(overrides))
        nodes.append(OdometryNode(overrides))
        nodes.append(controller := WaypointControllerNode(overrides))
        recording = Recording(controller.follower, parameters)
        stamps: list[int] = []  # the first, and the latest

        def record(stamp: int, belief: Pose, command: Twist) -> None:
            sent = simulator.bridge.outputs.sent.get(stamp)
            if sent and stamp not in stamps[-1:]:
                stamps[1:] = [stamp]
                reading, truth = sent
                # A quaternion has lost count of the whole turns; the truth still has it.
                belief = belief._replace(yaw=truth.yaw + wrap(belief.yaw - truth.yaw))
                recording.add(reading._replace(stamp=stamp - stamps[0]), truth, belief, command)

        controller.on_pass = record
        spin(nodes, stop)
    return LiveRun(
        recording.result(simulator.bridge.simulator.body.collisions),
        controller.monitor.statistics.summary(),
        controller.monitor.clock,
    )
