"""The second part of a physics step: how much of each wheel's rolling reaches the ground."""

import math
from array import array

from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import clamp
from robo_sim.physics.body import Body
from robo_sim.physics.grid import Grid
from robo_sim.physics.random_streams import UniformStream

MIN_PROBABILITY = 1e-12  # rarer slips than this are left out


class Traction:
    """Models what the encoders can't see: the wheels' true size, limited traction, and slip."""

    def __init__(self, parameters: Parameters, body: Body, floor: Grid | None = None) -> None:
        self.slips = SlipSequence(parameters.seed, parameters.slip_probability)
        self.log: array[float] | None = None  # if given, it gets each step's ground distances
        self._body, self._floor = body, floor
        self._left, self._right = _Wheel(parameters.seed, 1), _Wheel(parameters.seed, 2)
        self._started = False  # slips are drawn from the first move on, so waiting changes nothing
        self._probability, self._max_change = parameters.slip_probability, math.inf
        self.reconfigure(parameters, 0)

    def reconfigure(self, parameters: Parameters, steps_done: int) -> None:
        """Apply new parameters, `steps_done` physics steps into the run."""
        if parameters.slip_probability != self._probability:
            unused_slip = 2 * steps_done if self._started else 0
            self.slips = SlipSequence(parameters.seed, parameters.slip_probability, unused_slip)
        if not self._max_change:
            self._left.ground, self._right.ground = self._body.ground_distances
        self._max_change = parameters.max_traction / parameters.physics_rate**2
        self._probability, self._loss = parameters.slip_probability, parameters.slip_loss
        self._slip_length, half_track = parameters.slip_length, 0.5 * true_track(parameters)
        self._left.scale, self._left.offset = parameters.left_wheel_scale, half_track
        self._right.scale, self._right.offset = parameters.right_wheel_scale, -half_track

    def stop(self) -> None:
        """Bring the wheels to rest over the ground, as after a teleport."""
        self._left.ground = self._right.ground = 0.0

    def ground_distances(self, left: float, right: float) -> tuple[float, float]:
        """Convert the distances that the wheels roll in a step to those over the ground."""
        if not (self._started or left or right):
            return 0.0, 0.0
        self._started = True
        left = self._ground_distance(self._left, left)
        right = self._ground_distance(self._right, right)
        if self.log is not None:
            self._add_to_log(left, right)
        return left, right

    def _ground_distance(self, wheel: "_Wheel", rolled: float) -> float:
        """The slip model: return the ground that one wheel covers when it rolls this far."""
        ground = rolled * wheel.scale
        if self._max_change:  # a hard start spins the wheel, and a hard stop skids
            last, most = wheel.ground, self._max_change
            ground = wheel.ground = clamp(ground, last - most, last + most)
        slipping = self._slipping_fraction(wheel, abs(ground))
        return ground * (1.0 - slipping * self._loss)

    def _slipping_fraction(self, wheel: "_Wheel", distance: float) -> float:
        """Draw the fraction of this step in which a wheel slips."""
        probability = self._probability
        if self._floor is not None:
            body = self._body
            x = body.x - wheel.offset * math.sin(body.yaw)
            y = body.y + wheel.offset * math.cos(body.yaw)
            probability = max(probability, self._floor.darkness_at(x, y))
        if self._slip_length:
            return wheel.slip_by_length(distance, probability, self._slip_length)
        if self.slips.next_trial():
            return 1.0
        if self._floor is None:
            return 0.0
        # The floor's extra slip is a separate draw, so a white floor changes no run.
        extra = probability - self._probability
        return 1.0 if wheel.random.draw() * (1.0 - self._probability) < extra else 0.0

    def _add_to_log(self, left: float, right: float) -> None:
        assert self.log is not None
        self.log.extend((left, right))


class SlipSequence:
    """Tells which trials slip: the left wheel in step 0, the right, the left in step 1, and so on.

    Each slips with probability p, so the gap between two slips is geometric. Only that is drawn.
    """

    def __init__(self, seed: int, probability: float, first_slip: int = 0) -> None:
        self._random = UniformStream(seed, 0, first_slip)
        self._log_of_grip = math.log1p(-probability) if probability < 1.0 else -math.inf
        self._gap = self._draw_gap() if probability > MIN_PROBABILITY else math.inf

    def next_trial(self) -> bool:
        """Return whether the next trial slips."""
        if self._gap:
            self._gap -= 1
            return False
        self._gap = self._draw_gap()
        return True

    def _draw_gap(self) -> float:
        return math.floor(math.log(1.0 - self._random.draw()) / self._log_of_grip)


class _Wheel:
    """One wheel's contact with the ground."""

    def __init__(self, seed: int, stream: int) -> None:
        self.random = UniformStream(seed, stream)
        self.scale, self.offset = 1.0, 0.0  # its true size; and m to the left of the axle's middle
        self.ground = 0.0  # m in the last step, before slip
        self._segment_left, self._slipping = 0.0, False

    def slip_by_length(self, distance: float, probability: float, segment: float) -> float:
        """Roll on over equal segments that each slip or don't. Return the fraction that slips."""
        remaining, slipped = distance, 0.0
        while remaining > self._segment_left:
            remaining -= self._segment_left
            slipped += self._segment_left if self._slipping else 0.0
            self._segment_left, self._slipping = segment, self.random.draw() < probability
        self._segment_left -= remaining
        slipped += remaining if self._slipping else 0.0
        return slipped / distance if slipped else 0.0
