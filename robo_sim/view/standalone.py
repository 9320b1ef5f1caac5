"""`robo_sim sim` without ROS: a simulation on the wall clock, with only the page to drive it."""

import contextlib
import time
from collections.abc import Callable

from robo_sim.core.parameters import has_lidar
from robo_sim.core.timing import MAX_LAG, Deadlines, steps_per_period
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.view.live import Backend, LiveView


class Standalone:
    """A simulation and its live page."""

    def __init__(self, scenario: Scenario) -> None:
        steps_per_period(scenario.parameters, "control_rate")
        self.simulation = Simulation(scenario, Record.CLEARANCE, with_covariance=True)
        self.simulation.enable_lidars(scenario.robots if has_lidar(scenario.parameters) else ())
        self.simulation.read_sensors()
        self.view = LiveView(Backend(self.simulation))

    def run(self, should_stop: Callable[[], bool], announce: Callable[[str], None]) -> int:
        """Step in real time. Return the exit status: 1 if it ends by itself, and has failed."""
        simulation, parameters = self.simulation, self.simulation.scenario.parameters
        factor = parameters.real_time_factor if parameters.use_sim_time else 1.0
        deadlines = Deadlines(1.0 / (parameters.control_rate * factor), time.monotonic(), MAX_LAG)
        with contextlib.closing(self.view) as view:
            while not (should_stop() or simulation.has_stopped):
                time.sleep(min(max(deadlines.next - time.monotonic(), 0.0), MAX_LAG))
                periods = deadlines.steps_due(woke := time.monotonic())
                view.note_step(woke)
                view.process_orders()
                for _ in range(periods):
                    if simulation.is_paused:
                        break
                    view.on_reading()
                    simulation.step()
                    simulation.observe()
                    awaits_verdict = simulation.scenario.is_judged and not simulation.verdict
                    if awaits_verdict and simulation.update_verdict():
                        announce(str(simulation.verdict))
        return int(simulation.has_stopped and bool(simulation.judge.verdict().failures))
