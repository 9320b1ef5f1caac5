"""One run of a drift study, step by step: a straight by odometry, or a route."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from robo_sim.core.control.progress import startup_delay
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.core.timing import steps_per_period
from robo_sim.physics.motors import top_speed
from robo_sim.physics.slip import Traction
from robo_sim.simulation.controller_file import load_controller
from robo_sim.simulation.mission import Mission, Routes
from robo_sim.simulation.onboard import Onboard
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.studies.drift.slip_ensemble import WheelSteps, only_slip_varies

MAX_STEPS = 2_000_000  # in one run: nearly three hours at 200 Hz
COAST_TIME = 1.0  # s


@dataclass(frozen=True)
class Experiment:
    """Drive `routes`; without any, hold `duty` until the odometry says `distance`.

    Of several robots, the first is studied.
    """

    scenario: Scenario
    routes: Routes | None = None
    distance: float = 3.0
    duty: float = 0.5
    controller: str | None = None  # FILE:FUNCTION

    def __post_init__(self) -> None:
        """Raise InputError if the robot can't move, or the run would be too long."""
        parameters = self.parameters
        steps_per_period(parameters, "control_rate")
        if parameters.slip_probability * parameters.slip_loss == 1.0:
            raise InputError("slip_probability and slip_loss are both 1, so the robot can't move")
        if self.routes is None and self.duty < parameters.motor_deadband:
            raise InputError(
                f"duty {self.duty:g} is inside motor_deadband, so the robot can't move"
            )
        if self.routes is not None:
            Mission(self.scenario, self.routes, MAX_STEPS)  # refuses what is too long
        elif self.distance / self.speed * parameters.physics_rate > MAX_STEPS:
            raise InputError(
                f"at {self.speed:g} m/s (duty times max_wheel_speed) the robot can't move "
                f"{self.distance:g} m within the limit of {MAX_STEPS:,} physics steps"
            )

    @property
    def parameters(self) -> Parameters:
        return self.scenario.parameters

    @property
    def speed(self) -> float:
        """The wheels' speed on the straight, in m/s."""
        return self.duty * top_speed(self.parameters)

    @property
    def skid_time(self) -> float:
        """The seconds that traction needs to stop the robot from `speed`."""
        return self.speed / self.parameters.max_traction if self.parameters.max_traction else 0.0

    @property
    def ramp_time(self) -> float:
        """The seconds that the acceleration limits need to reach `speed`."""
        limits = self.parameters.max_wheel_acceleration, self.parameters.cmd_vel_max_acceleration[0]
        limit = min(filter(None, limits), default=0.0)
        return self.speed / limit if limit else 0.0

    @property
    def braking(self) -> tuple[float, str]:
        """The seconds from `speed` to rest, and their formula for a warning."""
        ramp = " + speed / max_wheel_acceleration" if self.ramp_time else ""
        motors = f"4 motor_time_constant{ramp}"
        seconds = 4.0 * self.parameters.motor_time_constant + self.ramp_time
        return max((seconds, motors), (self.skid_time, "speed / max_traction"), key=itemgetter(0))

    @property
    def spins(self) -> bool:
        """Whether the motors start and stop harder than the ground allows."""
        return self.skid_time > max(self.parameters.motor_time_constant, self.ramp_time)

    @property
    def comes_to_rest(self) -> bool:
        """Whether the robot stops while it coasts, and its last reading arrives in time."""
        parameters = self.parameters
        latency = parameters.command_latency + parameters.encoder_latency
        return self.braking[0] + latency <= COAST_TIME

    def simulation(self, seed: int) -> Simulation:
        """Create the simulation of the run with this seed."""
        return self._new_simulation(self.scenario.with_seed(seed))

    def drive(self, simulation: Simulation, on_period: Callable[[], None] | None = None) -> bool:
        """Drive the route or the straight. Return whether it met the scenario's expectations."""
        if self.routes is not None:
            mission = Mission(simulation.scenario, self.routes, MAX_STEPS)
            mission.drive(simulation, lambda: load_controller(self.controller), on_period)
            # The odometry's error is what a study measures, and so no failure.
            for record in simulation.recording.robots.values():
                record.lost_at = math.inf
            ignored = ("track",) if self.scenario.files else ("track", "collisions")
            return all(item.key in ignored for item in simulation.judge.verdict().failures)

        onboard, clock = simulation.first, simulation.clock

        def run(seconds: float = math.inf, distance: float = math.inf) -> None:
            end, odometry = clock.stamp + seconds * 1e9, onboard.odometry
            while clock.stamp < end and odometry.travelled < distance:
                simulation.step()
                if on_period:
                    on_period()
                if clock.steps > MAX_STEPS:
                    raise InputError(f"the run is past the limit of {MAX_STEPS:,} physics steps")

        simulation.read_sensors()
        if on_period:
            on_period()
        run(seconds=startup_delay(self.parameters))
        onboard.robot.set_duty(self.duty, self.duty)
        run(distance=self.distance)
        onboard.robot.set_duty(0.0, 0.0)
        run(seconds=COAST_TIME)
        return True

    @property
    def wheels_turn_alike(self) -> bool:
        """Whether all runs get the same commands, since nothing on board sees slip or walls."""
        # A user's controller may be random, or have state.
        is_blind = only_slip_varies(replace(self.parameters, map="", floor=""))
        return is_blind and not (self.controller or self.scenario.expectations)

    def paths(self, seed: int) -> tuple[Floats, Floats]:
        """Simulate the run with this seed, and return its true and its odometry's path."""
        simulation, poses = self.simulation(seed), []
        onboard = simulation.first
        self.drive(simulation, lambda: poses.append((onboard.robot.body.pose, onboard.belief)))
        return np.array(poses)[:, 0], np.array(poses)[:, 1]

    def run_without_slip(self) -> tuple[Onboard, WheelSteps, bool]:
        """Run without slip. Return the end state, the steps once moving, and whether it passed."""
        simulation = self._new_simulation(self.scenario)
        onboard, ground = simulation.first, array("d")

        no_slip = replace(self.parameters, slip_probability=0.0)
        onboard.robot.traction = Traction(no_slip, onboard.robot.body)
        onboard.robot.traction.log = ground
        finished = self.drive(simulation)
        left, right = np.frombuffer(ground).reshape(-1, 2).T
        return onboard, WheelSteps(left, right, true_track(self.parameters)), finished

    def run_with_mean_slip(self) -> tuple[Onboard, bool]:
        """Run with mean slip and no noise. Return the end state, and whether it passed."""
        robots = {
            name: replace(
                parameters,
                slip_probability=1.0,
                slip_loss=parameters.slip_probability * parameters.slip_loss,
                gyro_noise_density=0.0,
                gyro_bias_std=0.0,
            )
            for name, parameters in self.scenario.robots.items()
        }
        simulation = self._new_simulation(replace(self.scenario, robots=robots))
        for name, believed in self.scenario.robots.items():
            simulation.onboard[name].restart(believed)
        return simulation.first, self.drive(simulation)

    def _new_simulation(self, scenario: Scenario) -> Simulation:
        return Simulation(scenario, with_covariance=True)
