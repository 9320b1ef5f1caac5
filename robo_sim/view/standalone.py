"""`robo_sim sim` without ROS: a world on the wall clock, with no one but the page to drive it."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from robo_sim.core.geometry import Twist, Waypoint
from robo_sim.core.loop_timing import MAX_LAG, Deadlines
from robo_sim.physics.lidar import has_lidar
from robo_sim.simulation.events import Event
from robo_sim.simulation.headless import HeadlessWorld
from robo_sim.simulation.judge import Judge
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.live import LiveView


class Standalone:
    """It is its view's `Simulator`."""

    is_in_lockstep = False

    def __init__(self, scenario: Scenario) -> None:
        self.paused, self._scenario = False, scenario
        self._begin()
        self.view = LiveView(self._world.true, self)

    def run(self, should_stop: Callable[[], bool], tell: Callable[[str], None]) -> int:
        """Returns the exit status: 1 if the run ends by itself, and has failed."""
        settings = self._scenario.parameters
        factor = settings.real_time_factor if settings.use_sim_time else 1.0
        deadlines = Deadlines(1.0 / (settings.control_rate * factor), time.monotonic(), MAX_LAG)
        with contextlib.closing(self.view) as view:
            while not should_stop():
                time.sleep(min(max(deadlines.next - time.monotonic(), 0.0), MAX_LAG))
                periods = deadlines.due(woke := time.monotonic())
                view.note_step(woke)
                view.obey()
                for _ in range(0 if self.paused else periods):
                    view.follow(self._world.clock.time)
                    self._world.next_period()
                    if self._scenario.is_judged and not view.verdict and self._judge.is_over():
                        view.verdict = self._judge.announcement()
                        tell(view.verdict)
                        if settings.exit_when_done:
                            return int(bool(self._judge.failures()))
        return 0

    def set_paused(self, paused: bool) -> None:
        self.paused = paused

    def reset(self) -> None:
        self._begin()
        self.view.restart()

    def make_happen(self, event: Event) -> None:
        self._world.true.make_happen(event)

    def command(self, robot: str, twist: Twist) -> None:
        self._world.robots[robot].true.command(*twist)

    def send_goal(self, robot: str, goal: Waypoint) -> bool:
        return False

    def has_driver(self, robot: str) -> bool:
        return False

    def snapshot(self) -> Snapshot:
        snapshot = self._world.snapshot(in_full=True)
        for name, state in snapshot.robots.items():
            state.sensed = replace(state.sensed, scan=self._world.robots[name].scan)
        return snapshot

    def _begin(self) -> None:
        self._world = HeadlessWorld(self._scenario)
        self._world.scan_for(self._scenario.robots if has_lidar(self._scenario.parameters) else ())
        self._judge = Judge(self._world.true)
