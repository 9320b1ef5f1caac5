"""The inner loop of a Simulation: physics steps, sensor readings and clearances."""

import math

from robo_sim.core.clock import ControlPeriods, SimClock
from robo_sim.core.parameters import Parameters
from robo_sim.physics.movers import Mover
from robo_sim.physics.solids import Group
from robo_sim.physics.surroundings import Surroundings
from robo_sim.simulation.onboard import Onboard


class Stepper:
    """Steps the movers and the robots. A subclass says what happens when an event is due."""

    def __init__(self, parameters: Parameters) -> None:
        self.clock = SimClock(parameters.physics_rate)
        self.control_periods = ControlPeriods(parameters)
        # Whether clearances are measured at readings; and those under a limit after every step.
        self.measures_clearance = self.limits_clearance = False

    def set_members(
        self, movers: list[Mover], onboards: list[Onboard], surroundings: Surroundings
    ) -> None:
        """Take all that moves."""
        self._movers, self._onboards = movers, onboards
        self._mover_tree: Group = surroundings.movers
        self._body_tree: Group = surroundings.bodies

    def step(self) -> None:
        """Run the physics for one control period, and read the sensors."""
        self.advance_to(self.clock.steps + self.control_periods.next_steps())
        self.read_sensors()

    def run_until(self, last_step: int, steps_per_reading: int) -> None:
        """Run the physics up to `last_step`, and read the sensors regularly and at the end."""
        while self.clock.steps < last_step:
            self.advance_to(min(self.clock.steps + steps_per_reading, last_step))
            self.read_sensors()

    def advance_to(self, last_step: int) -> None:
        """Run physics steps up to `last_step`, firing events. Movers go first, then robots."""
        clock = self.clock
        while clock.steps < last_step:
            clock.set_steps(clock.steps + 1)
            self._mover_tree.on_step()
            self._body_tree.on_step()
            for mover in self._movers:
                mover.step()
            for onboard in self._onboards:
                onboard.robot.step()
            if self.limits_clearance:
                for onboard in self._onboards:
                    bumper = onboard.robot.body.bumper
                    bumper.update_min_clearance(bumper.clearance_limit)
            if clock.steps >= clock.next_event_step:
                self.fire_due_events()

    def read_sensors(self) -> None:
        """Read each robot's sensors, and update its odometry."""
        for onboard in self._onboards:
            onboard.read_sensors(self.clock.stamp)

    def measure_clearances(self) -> None:
        if self.measures_clearance:
            for onboard in self._onboards:
                onboard.robot.body.bumper.update_min_clearance(math.inf)

    def fire_due_events(self) -> None:
        raise NotImplementedError
