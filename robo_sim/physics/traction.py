"""The second part of a physics step: how much of each wheel's rolling reaches the ground."""

import math

from robo_sim.core.geometry import clamp
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.grid import Grid
from robo_sim.physics.slip import SlipSequence, UniformStream


class Grip:
    """Models what the encoders can't see: the wheels' true size, limited traction, and slip."""

    def __init__(self, parameters: Parameters, body: Body, floor: Grid | None = None) -> None:
        self.slips = SlipSequence(parameters.seed, parameters.slip_probability)
        self._upcoming_slips: list[tuple[bool, bool]] = []
        self._parameters, self._body, self._floor = parameters, body, floor
        self._started = False  # slips are drawn from the first move on, so waiting changes nothing
        self._max_change = parameters.max_traction / parameters.physics_rate**2
        self._wheels = [_WheelSlip(parameters.seed, side) for side in (0, 1)]
        self.stop()

    def stop(self) -> None:
        """Bring the wheels to rest over the ground, as after a teleport."""
        self._last_ground = (0.0, 0.0)

    def retune(self, parameters: Parameters, steps_done: int) -> None:
        """Apply new parameters, `steps_done` physics steps into the run."""
        if parameters.slip_probability != self._parameters.slip_probability:
            unused_slip = 2 * steps_done if self._started else 0
            self.slips = SlipSequence(parameters.seed, parameters.slip_probability, unused_slip)
            self._upcoming_slips = []
        if not self._max_change:
            self._last_ground = self._body.ground
        self._max_change = parameters.max_traction / parameters.physics_rate**2
        self._parameters = parameters

    def ground(self, left: float, right: float) -> tuple[float, float]:
        """Return the distances that the wheels cover over the ground when they roll this far."""
        if not self._started:
            if not (left or right):
                return 0.0, 0.0
            self._started = True
        parameters = self._parameters
        left *= parameters.left_wheel_scale
        right *= parameters.right_wheel_scale
        if max_change := self._max_change:  # a hard start spins the wheels, and a hard stop skids
            last_left, last_right = self._last_ground
            left = clamp(left, last_left - max_change, last_left + max_change)
            right = clamp(right, last_right - max_change, last_right + max_change)
            self._last_ground = (left, right)

        left_slips: float
        right_slips: float
        if segment := parameters.slip_length:
            left_probability = right_probability = parameters.slip_probability
            if self._floor:
                left_probability = self._slip_probability(1.0)
                right_probability = self._slip_probability(-1.0)
            left_slips = self._wheels[0].slip_fraction(left, left_probability, segment)
            right_slips = self._wheels[1].slip_fraction(right, right_probability, segment)
        else:
            if not self._upcoming_slips:
                self._upcoming_slips = self.slips.next_steps()
            left_slips, right_slips = self._upcoming_slips.pop()
            if self._floor:
                left_slips = left_slips or self._slips_on_floor(self._wheels[0], 1.0)
                right_slips = right_slips or self._slips_on_floor(self._wheels[1], -1.0)
        if left_slips:
            left *= 1.0 - left_slips * parameters.slip_loss
        if right_slips:
            right *= 1.0 - right_slips * parameters.slip_loss
        return left, right

    def _slip_probability(self, side: float) -> float:
        """Return the slip probability under the left (1) or the right (-1) wheel."""
        base, body = self._parameters.slip_probability, self._body
        assert self._floor
        offset = 0.5 * side * true_track(self._parameters)
        x, y = body.x - offset * math.sin(body.yaw), body.y + offset * math.cos(body.yaw)
        return max(base, self._floor.darkness_at(x, y))

    def _slips_on_floor(self, wheel: "_WheelSlip", side: float) -> bool:
        """Draw the floor's extra slip. It is a separate draw, so a white floor changes no run."""
        base = self._parameters.slip_probability
        return wheel.samples.draw() * (1.0 - base) < self._slip_probability(side) - base


class _WheelSlip:
    """One wheel's slip by distance: its path is cut into equal segments that slip or don't."""

    def __init__(self, seed: int, side: int) -> None:
        self.samples = UniformStream(seed, side)
        self._segment_left, self._slipping = 0.0, False

    def slip_fraction(self, ground: float, probability: float, segment: float) -> float:
        """Advance by the distance `ground`, and return the fraction of it that slips."""
        remaining, slipped = abs(ground), 0.0
        while remaining > self._segment_left:
            remaining -= self._segment_left
            slipped += self._segment_left if self._slipping else 0.0
            self._segment_left, self._slipping = segment, self.samples.draw() < probability
        self._segment_left -= remaining
        slipped += remaining if self._slipping else 0.0
        return slipped / abs(ground) if slipped else 0.0
