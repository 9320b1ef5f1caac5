"""The second part of a physics step: how much of each wheel's rolling reaches the ground."""

import math

from robo_sim.core.geometry import clamp
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.grid import Grid
from robo_sim.physics.slip import Chances, Slips


class Grip:
    """Knows what the encoders don't: the wheels' true size, their traction, and which one slips."""

    def __init__(self, parameters: Parameters, body: Body, floor: Grid | None = None) -> None:
        self.slips = Slips(parameters.seed, parameters.slip_probability)
        self._slips_ahead: list[tuple[bool, bool]] = []
        self._parameters, self._body, self._floor = parameters, body, floor
        self._started = False  # slips are drawn from the first move on, so waiting changes nothing
        self._most_change = parameters.max_traction / parameters.physics_rate**2
        self._wheels = [_Wheel(parameters.seed, side) for side in (0, 1)]
        self.stop()

    def stop(self) -> None:
        """The robot was put down at rest."""
        self._last_ground = (0.0, 0.0)

    def retune(self, parameters: Parameters, steps_done: int) -> None:
        """Take new values while running."""
        if parameters.slip_probability != self._parameters.slip_probability:
            unused_slip = 2 * steps_done if self._started else 0
            self.slips = Slips(parameters.seed, parameters.slip_probability, unused_slip)
            self._slips_ahead = []
        if not self._most_change:
            self._last_ground = self._body.ground
        self._most_change = parameters.max_traction / parameters.physics_rate**2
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
        if most := self._most_change:  # a hard start spins the wheels, and a hard stop skids
            last_left, last_right = self._last_ground
            left = clamp(left, last_left - most, last_left + most)
            right = clamp(right, last_right - most, last_right + most)
            self._last_ground = (left, right)

        left_slips: float
        right_slips: float
        if piece := parameters.slip_length:
            left_chance = right_chance = parameters.slip_probability
            if self._floor:
                left_chance, right_chance = self._chance(1.0), self._chance(-1.0)
            left_slips = self._wheels[0].slipping_share(left, left_chance, piece)
            right_slips = self._wheels[1].slipping_share(right, right_chance, piece)
        else:
            if not self._slips_ahead:
                self._slips_ahead = self.slips.next_steps()
            left_slips, right_slips = self._slips_ahead.pop()
            if self._floor:
                left_slips = left_slips or self._slips_on_floor(self._wheels[0], 1.0)
                right_slips = right_slips or self._slips_on_floor(self._wheels[1], -1.0)
        if left_slips:
            left *= 1.0 - left_slips * parameters.slip_loss
        if right_slips:
            right *= 1.0 - right_slips * parameters.slip_loss
        return left, right

    def _chance(self, side: float) -> float:
        """The slip probability under the wheel on the left (1) or on the right (-1)."""
        usual, body = self._parameters.slip_probability, self._body
        assert self._floor
        out = 0.5 * side * true_track(self._parameters)
        x, y = body.x - out * math.sin(body.yaw), body.y + out * math.cos(body.yaw)
        return max(usual, self._floor.darkness_at(x, y))

    def _slips_on_floor(self, wheel: "_Wheel", side: float) -> bool:
        """A second chance on top of the usual one, so that a white floor changes no run."""
        usual = self._parameters.slip_probability
        return wheel.chances.draw() * (1.0 - usual) < self._chance(side) - usual


class _Wheel:
    """Its way is cut into equal pieces, each of which slips or doesn't."""

    def __init__(self, seed: int, side: int) -> None:
        self.chances = Chances(seed, side)
        self._left_of_piece, self._slipping = 0.0, False

    def slipping_share(self, ground: float, chance: float, piece: float) -> float:
        way, slipped = abs(ground), 0.0
        while way > self._left_of_piece:
            way -= self._left_of_piece
            slipped += self._left_of_piece if self._slipping else 0.0
            self._left_of_piece, self._slipping = piece, self.chances.draw() < chance
        self._left_of_piece -= way
        slipped += way if self._slipping else 0.0
        return slipped / abs(ground) if slipped else 0.0
