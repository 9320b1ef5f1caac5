"""One run of a drift study, step by step: a straight by odometry, or a route."""

from array import array
from dataclasses import dataclass, replace

import numpy as np

from robo_sim.core.control.progress import standstill
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, Waypoint
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.grip import Grip
from robo_sim.studies.drift.slip_ensemble import WheelSteps
from robo_sim.studies.mission.controller_file import load_controller
from robo_sim.studies.mission.headless import HeadlessRobot
from robo_sim.studies.mission.mission import check_length, follow, follower_for

MAX_STEPS = 2_000_000  # in one run: nearly three hours at 200 Hz
COASTING = 1.0  # s


@dataclass(frozen=True)
class Experiment:
    """Drive `waypoints`; without any, hold `duty` until the odometry says `distance`."""

    parameters: Parameters
    waypoints: list[Waypoint] | None = None
    distance: float = 3.0
    duty: float = 0.5
    controller: str | None = None  # FILE:FUNCTION

    def __post_init__(self) -> None:
        parameters = self.parameters
        if parameters.slip_probability * parameters.slip_loss == 1.0:
            raise InputError("slip_probability and slip_loss are both 1, so the robot can't move")
        if self.waypoints is None and self.duty < parameters.motor_deadband:
            raise InputError(
                f"duty {self.duty:g} is inside motor_deadband, so the robot can't move"
            )
        if self.waypoints is not None:
            check_length(self.waypoints, parameters, MAX_STEPS)
        elif self.distance / self.speed * parameters.physics_rate > MAX_STEPS:
            raise InputError(
                f"at {self.speed:g} m/s (duty times max_wheel_speed) the robot can't move "
                f"{self.distance:g} m within the limit of {MAX_STEPS:,} physics steps"
            )

    @property
    def speed(self) -> float:
        """The wheels' speed on the straight."""
        return self.duty * self.parameters.max_wheel_speed

    @property
    def skidding(self) -> float:
        """The seconds that the ground needs to stop the robot from that speed."""
        return self.speed / self.parameters.max_traction if self.parameters.max_traction else 0.0

    @property
    def spins(self) -> bool:
        """Whether the motors start and stop harder than the ground allows."""
        return self.skidding > self.parameters.motor_time_constant

    @property
    def comes_to_rest(self) -> bool:
        """Whether the robot stops while it coasts, and the odometry hears of it."""
        parameters = self.parameters
        latency = parameters.command_latency + parameters.encoder_latency
        return max(4.0 * parameters.motor_time_constant, self.skidding) + latency <= COASTING

    def robot(self, seed: int) -> HeadlessRobot:
        """A robot for one run."""
        return HeadlessRobot(replace(self.parameters, seed=seed))

    def drive(self, robot: HeadlessRobot) -> bool:
        """Do the run. Returns whether it got to its end."""
        if self.waypoints is not None:
            follower = follower_for(
                self.waypoints, self.parameters, load_controller(self.controller)
            )
            follow(robot, follower, max_steps=MAX_STEPS)
            return not follower.progress.missed
        _wait(robot, standstill(self.parameters))
        robot.simulator.set_duty(self.duty, self.duty)
        while robot.odometry.travelled < self.distance:
            robot.next_period()
            if robot.simulator.steps > MAX_STEPS:
                raise InputError(f"the run is past the limit of {MAX_STEPS:,} physics steps")
        robot.simulator.set_duty(0.0, 0.0)
        _wait(robot, COASTING)
        return True

    def paths(self, seed: int) -> tuple[Floats, Floats]:
        """One run's true and believed paths."""
        robot = self.robot(seed)
        robot.trace = [(Pose(*self.parameters.initial_pose),) * 2]
        self.drive(robot)
        both = np.array(robot.trace)
        return both[:, 0], both[:, 1]

    def without_slip(self) -> tuple[HeadlessRobot, WheelSteps, bool]:
        """The run with no slip at all, and its steps from the first that could have slipped."""
        robot = HeadlessRobot(self.parameters)
        ground = array("d")

        class Noting(Grip):
            def ground(self, left: float, right: float) -> tuple[float, float]:
                covered = super().ground(left, right)
                if ground or any(covered):
                    ground.extend(covered)
                return covered

        robot.simulator.grip = Noting(
            replace(self.parameters, slip_probability=0.0), robot.simulator.body
        )
        finished = self.drive(robot)
        left, right = np.frombuffer(ground).reshape(-1, 2).T
        return robot, WheelSteps(left, right, true_track(self.parameters)), finished

    def on_average(self) -> tuple[HeadlessRobot, bool]:
        """The run with slip's mean and nothing random, seen by the odometry that expects noise."""
        parameters = self.parameters
        average = replace(
            parameters,
            slip_probability=1.0,
            slip_loss=parameters.slip_probability * parameters.slip_loss,
            gyro_noise_density=0.0,
            gyro_bias_std=0.0,
        )
        robot = HeadlessRobot(average, believed=parameters)
        return robot, self.drive(robot)


def _wait(robot: HeadlessRobot, seconds: float) -> None:
    end = robot.reading.stamp + round(seconds * 1e9)
    while robot.reading.stamp < end:
        robot.next_period()
