"""The simulator and the odometry, joined without ROS. Missions, drift and `Robot` all drive it."""

import math

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.simulator import Simulator
from robo_sim.core.timing.schedule import control_periods
from robo_sim.files.maps import scene_of

MAX_STEPS = 20_000_000  # 27 hours at 200 Hz


class HeadlessRobot:
    """`believed` is for an odometry whose parameters are not the simulator's."""

    def __init__(self, parameters: Parameters, believed: Parameters | None = None) -> None:
        self.simulator = Simulator(parameters, scene_of(parameters))
        self.odometry = Odometry(believed or parameters, _refuse)
        self.trace: list[tuple[Pose, Pose]] | None = None  # truth and belief, if it is a list
        self._periods = control_periods(parameters)
        tick = math.tau * parameters.wheel_radius / parameters.ticks_per_revolution
        self._wrap_distance, self._rolled = parameters.encoder_modulus * tick, (0.0, 0.0)
        self.run_to(0)

    def run_to(self, step: int) -> None:
        """Run the physics up to this step, and give the odometry a reading."""
        self.simulator.advance_to(step)
        if self._wrap_distance:
            self._refuse_aliasing()
        self.reading = self.simulator.read()
        self.odometry.update(self.reading)
        if self.trace is not None:
            self.trace.append((self.simulator.body.pose, self.odometry.pose))

    def next_period(self) -> float:
        """Run for one control period. Returns the time that passed."""
        before = self.reading.stamp
        self.run_to(self.simulator.steps + next(self._periods))
        return (self.reading.stamp - before) * 1e-9

    def _refuse_aliasing(self) -> None:
        motors = self.simulator.motors
        (left, right), self._rolled = self._rolled, (motors.left_rolled, motors.right_rolled)
        if (
            max(abs(motors.left_rolled - left), abs(motors.right_rolled - right))
            > self._wrap_distance / 2
        ):
            _refuse(
                "the counts change by over half of encoder_modulus in one reading, so they wrap "
                "too fast to tell; raise it or control_rate"
            )


def _refuse(warning: str) -> None:
    raise InputError(f"the odometry can't follow this robot: {warning}")
