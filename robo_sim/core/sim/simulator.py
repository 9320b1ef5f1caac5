"""The simulated robot as the outside sees it: commands in, readings out, time in whole steps."""

import math
from collections import deque

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.drivetrain import Drivetrain, duty_for
from robo_sim.core.sim.sensors import Reading, Sensors
from robo_sim.core.sim.slip import NO_SLIP, Slips, slips_by_step


class Simulator:
    """A drivetrain with its slips, its sensors, command latency and the command timeout."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.drivetrain = Drivetrain(parameters)
        self.slips: Slips = slips_by_step(parameters.seed, parameters.slip_probability)
        self.steps = 0
        self._sensors = Sensors(self.drivetrain, parameters)
        self._command_delay = round(parameters.command_latency * parameters.physics_rate)
        timeout = parameters.cmd_vel_timeout * parameters.physics_rate
        self._command_life = max(round(timeout), 1) if timeout else math.inf
        self._on_the_way: deque[tuple[int, float, float, float]] = deque()
        self._expiry = math.inf
        # Slips are drawn from the first non-zero duty on, so that waiting changes nothing.
        self._started = False

    @property
    def stamp(self) -> int:
        """Simulated time, in nanoseconds."""
        return round(self.steps * 1e9 / self.parameters.physics_rate)

    def command(self, speed: float, turn_rate: float) -> None:
        """Ask for a twist. It holds until the next one or until cmd_vel_timeout."""
        left, right = duty_for(speed, turn_rate, self.parameters)
        self._on_the_way.append((self.steps + self._command_delay, left, right, self._command_life))

    def set_duty(self, left: float, right: float) -> None:
        """Set the motors directly, each from -1 to 1. This never times out."""
        self._on_the_way.append((self.steps + self._command_delay, left, right, math.inf))

    def advance_to(self, last_step: int) -> None:
        """Run physics steps until `last_step` of them are done."""
        drivetrain, on_the_way, slips = self.drivetrain, self._on_the_way, self.slips
        for step in range(self.steps, last_step):
            while on_the_way and on_the_way[0][0] <= step:
                _, drivetrain.left_duty, drivetrain.right_duty, life = on_the_way.popleft()
                self._expiry = step + life
            if step >= self._expiry:
                drivetrain.left_duty = drivetrain.right_duty = 0.0
            if not self._started:
                self._started = bool(drivetrain.left_duty or drivetrain.right_duty)
            left_slips, right_slips = next(slips) if self._started else NO_SLIP
            drivetrain.step(left_slips, right_slips)
            if self._sensors.delay_steps:
                self._sensors.remember()
        self.steps = max(self.steps, last_step)

    def read(self, stamp: int | None = None) -> Reading:
        """What the sensors report now. Give `stamp` if that clock also runs during pauses."""
        return self._sensors.read(self.stamp if stamp is None else stamp)

    def retune(self, parameters: Parameters) -> None:
        """Take new slip parameters while running."""
        if parameters.slip_probability != self.parameters.slip_probability:
            unused_slip = 2 * self.steps if self._started else 0
            self.slips = slips_by_step(parameters.seed, parameters.slip_probability, unused_slip)
        self.drivetrain.slip_loss = parameters.slip_loss
        self.parameters = parameters

    def place(self, pose: Pose) -> None:
        """Put the robot down at rest at `pose`. The encoders keep their counts."""
        self.drivetrain.place(pose)
        self._on_the_way.clear()
        self._sensors.catch_up()

    def reset(self) -> None:
        """Go back to the initial pose and to the seed's first slip. Time goes on."""
        self.place(Pose(*self.parameters.initial_pose))
        self.slips = slips_by_step(self.parameters.seed, self.parameters.slip_probability)
        self._started = False


def steps_per_reading(parameters: Parameters, rate_name: str, *, whole: bool = False) -> float:
    """Physics steps in one period of the rate parameter `rate_name`."""
    rate: float = getattr(parameters, rate_name)
    steps = parameters.physics_rate / rate
    if steps < 1.0 or (whole and not math.isclose(steps, round(steps))):
        need = "in lock-step it must divide" if whole else "must be at most"
        raise InputError(
            f"{rate_name} is {rate:g}, but {need} physics_rate ({parameters.physics_rate:g})"
        )
    return steps
