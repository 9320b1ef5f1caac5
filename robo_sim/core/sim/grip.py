"""The second part of a physics step: how much of each wheel's rolling reaches the ground."""

from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.slip import Slips, slips_by_step


class Grip:
    """Knows what the encoders don't: the wheels' true size, and which of them slips."""

    def __init__(self, parameters: Parameters) -> None:
        self.slips: Slips = slips_by_step(parameters.seed, parameters.slip_probability)
        self._parameters = parameters
        self._started = False  # slips are drawn from the first move on, so waiting changes nothing

    def retune(self, parameters: Parameters, steps_done: int) -> None:
        """Take new slip parameters while running."""
        if parameters.slip_probability != self._parameters.slip_probability:
            unused_slip = 2 * steps_done if self._started else 0
            self.slips = slips_by_step(parameters.seed, parameters.slip_probability, unused_slip)
        self._parameters = parameters

    def ground(self, left: float, right: float) -> tuple[float, float]:
        """The ground that the wheels cover when they roll this far."""
        if not self._started:
            if not (left or right):
                return 0.0, 0.0
            self._started = True
        parameters = self._parameters
        left *= parameters.left_wheel_scale
        right *= parameters.right_wheel_scale
        left_slips, right_slips = next(self.slips)
        if left_slips:
            left *= 1.0 - parameters.slip_loss
        if right_slips:
            right *= 1.0 - parameters.slip_loss
        return left, right
