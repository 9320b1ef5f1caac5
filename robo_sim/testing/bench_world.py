"""`sim.world`: the Python interface's World, over the simulator that the fixture runs."""

import math
from collections.abc import Callable

from robo_sim.core.geometry import Pose
from robo_sim.physics.robot import Sensed
from robo_sim.simulation.events import Action
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.world import World
from robo_sim.testing.bench.bench import Bench
from robo_sim.view.timeline import Film


class BenchWorld(World):
    """Its time passes in lock-step with the user's nodes. `bench` is new for each seed."""

    def __init__(
        self,
        bench: Callable[[], Bench],
        wait: Callable[[float], None],
        reset: Callable[[int | None], None],
    ) -> None:
        self._bench, self._wait, self._reset = bench, wait, reset
        self._has_had_obstacles = False
        self._film = None  # the bench keeps its own
        self._meet_robots()

    def step(self, seconds: float) -> None:
        __tracebackhide__ = True
        self._check_seconds(seconds)
        self._wait(seconds)

    def reset(self, seed: int | None = None) -> None:
        self._reset(seed)

    def _film_so_far(self) -> Film:
        return self._bench().film

    @property
    def _true(self) -> Simulation:
        return self._bench().world

    def _on_board(self, robot: str) -> tuple[Pose, tuple[float, float], Sensed]:
        rig = self._bench().rig
        with rig.bridge.lock:
            outputs = rig.bridge.robots[robot].outputs
            sensed, _ = outputs.sent[rig.bridge.stamp]
            return rig.odometries[robot].odometry.pose, outputs.ticks, sensed

    def _make_happen(self, action: Action, *robots: str, duration: float = math.inf) -> None:
        with self._bench().lock:  # in real time the world steps in another thread
            super()._make_happen(action, *robots, duration=duration)
