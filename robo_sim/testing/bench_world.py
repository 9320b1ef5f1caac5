"""`sim.world`: the Python interface's World, over the simulator that the fixture runs."""

from collections.abc import Callable, Mapping

from robo_sim.core.geometry import Pose
from robo_sim.core.sim.robot import Sensed
from robo_sim.core.world.world import TrueWorld
from robo_sim.nodes.odometry.node import OdometryNode
from robo_sim.nodes.sim.node import SimNode
from robo_sim.studies.mission.film import Film
from robo_sim.studies.mission.world import World


class BenchWorld(World):
    """Its time passes in lock-step with the user's nodes. `nodes` gives ours, new for each seed."""

    def __init__(
        self,
        nodes: Callable[[], tuple[SimNode, Mapping[str, OdometryNode], object]],
        film: Callable[[], Film],
        wait: Callable[[float], None],
        reset: Callable[[int | None], None],
    ) -> None:
        self._nodes, self._wait, self._reset = nodes, wait, reset
        self._film_now, self._has_had_obstacles = film, False
        self._film = None  # the bench keeps its own
        self._meet_robots()

    def step(self, seconds: float) -> None:
        __tracebackhide__ = True
        self._check_seconds(seconds)
        self._wait(seconds)

    def reset(self, seed: int | None = None) -> None:
        self._reset(seed)

    def _film_so_far(self) -> Film:
        return self._film_now()

    @property
    def _true(self) -> TrueWorld:
        return self._nodes()[0].bridge.world

    def _on_board(self, robot: str) -> tuple[Pose, tuple[float, float], Sensed]:
        simulator, odometries, _ = self._nodes()
        outputs = simulator.bridge.robots[robot].outputs
        sensed, _ = outputs.sent[simulator.bridge.stamp]
        return odometries[robot].odometry.pose, outputs.ticks, sensed
