"""One run of a drift study, step by step: a straight by odometry, or a route."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import standstill
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, Waypoint
from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.slip import NO_SLIP
from robo_sim.studies.drift.slip_ensemble import WheelSteps
from robo_sim.studies.mission.mission import Rig, check_length, follow

MAX_STEPS = 2_000_000  # in one run: nearly three hours at 200 Hz
COASTING = 1.0  # s


@dataclass(frozen=True)
class Experiment:
    """Drive `waypoints`; without any, hold `duty` until the odometry says `distance`."""

    parameters: Parameters
    waypoints: list[Waypoint] | None = None
    distance: float = 3.0
    duty: float = 0.5

    def __post_init__(self) -> None:
        parameters = self.parameters
        if parameters.slip_probability * parameters.slip_loss == 1.0:
            raise InputError("slip_probability and slip_loss are both 1, so the robot can't move")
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

    def rig(self, seed: int) -> Rig:
        """A robot for one run."""
        return Rig(replace(self.parameters, seed=seed))

    def drive(self, rig: Rig) -> bool:
        """Do the run. Returns whether it got to its end."""
        if self.waypoints is not None:
            follower = RouteFollower(self.waypoints, self.parameters)
            follow(rig, follower, max_steps=MAX_STEPS)
            return not follower.progress.missed
        _wait(rig, standstill(self.parameters))
        rig.simulator.set_duty(self.duty, self.duty)
        while rig.odometry.travelled < self.distance:
            rig.next_period()
            if rig.simulator.steps > MAX_STEPS:
                raise InputError(f"the run is past the limit of {MAX_STEPS:,} physics steps")
        rig.simulator.set_duty(0.0, 0.0)
        _wait(rig, COASTING)
        return True

    def paths(self, seed: int) -> tuple[Floats, Floats]:
        """One run's true and believed paths."""
        rig = self.rig(seed)
        rig.trace = [(Pose(*self.parameters.initial_pose),) * 2]
        self.drive(rig)
        both = np.array(rig.trace)
        return both[:, 0], both[:, 1]

    def without_slip(self) -> tuple[Rig, WheelSteps, bool]:
        """The run with no slip at all, and its steps from the first that could have slipped."""
        rig = Rig(self.parameters)
        drivetrain, rolled = rig.simulator.drivetrain, array("d")

        def watch() -> Iterator[tuple[bool, bool]]:
            while True:
                rolled.extend((drivetrain.left_rolled, drivetrain.right_rolled))
                yield NO_SLIP

        rig.simulator.slips = watch()
        finished = self.drive(rig)
        next(rig.simulator.slips)
        left, right = np.diff(np.frombuffer(rolled).reshape(-1, 2), axis=0).T
        parameters = self.parameters
        track = parameters.wheel_separation * parameters.separation_scale
        ground = (left * parameters.left_wheel_scale, right * parameters.right_wheel_scale)
        return rig, WheelSteps(*ground, track), finished

    def on_average(self) -> tuple[Rig, bool]:
        """The run with slip's mean and nothing random, seen by the odometry that expects noise."""
        parameters = self.parameters
        average = replace(
            parameters,
            slip_probability=1.0,
            slip_loss=parameters.slip_probability * parameters.slip_loss,
            gyro_noise_density=0.0,
            gyro_bias_std=0.0,
        )
        rig = Rig(average, believed=parameters)
        return rig, self.drive(rig)


def _wait(rig: Rig, seconds: float) -> None:
    end = rig.reading.stamp + round(seconds * 1e9)
    while rig.reading.stamp < end:
        rig.next_period()
