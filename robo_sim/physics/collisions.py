"""Continuous collision detection against walls, obstacles and other robots.

It uses conservative advancement: no point of the body can reach a shape by moving less than the gap
between the two. So a move is taken in parts no longer than the gap, and never tunnels.
"""

import cmath
import math

from robo_sim.core.errors import allow_interrupt
from robo_sim.core.geometry import Pose
from robo_sim.core.planar import arc_displacement
from robo_sim.physics.distance import DistanceQuery
from robo_sim.physics.motors import Motors
from robo_sim.physics.readings import Collision
from robo_sim.physics.solids import Node, Solid
from robo_sim.physics.surroundings import Surroundings

_SKIN = 2e-4  # m; the gap at which the body counts as touching
_MIN_PLACEMENT_GAP = 0.6 * _SKIN  # m; nothing can be placed nearer to a body
_MAX_CLEARANCE = 10.0  # m; with nothing nearer, the clearance is infinite
_RELEASE_GAP = 2e-3  # m; beyond this gap, the next contact is a new collision
_LOOK_AHEAD = 0.5  # m
_STANDING_SPEED = 0.01  # m/s; a body stands if no point of its outline is faster
_STANDING_TIME = 0.02  # s for which it must, so that a step in which both wheels slip isn't enough


class Bumper:
    """Stops a body at obstacles, and records its collisions and its minimum clearance."""

    def __init__(self, body: Solid, motors: Motors, surroundings: Surroundings) -> None:
        self._body, self._motors, self._clock = body, motors, surroundings.clock
        self._standing_steps = self._clock.steps_in(_STANDING_TIME)
        self.touching = False
        self.reset()

    def reset(self) -> None:
        """Forget the collisions and the minimum clearance."""
        self.collisions: list[Collision] = []
        self.touches, self.min_gap = 0, math.inf
        self.clearance_limit = 0.0  # the least gap that a scenario expects
        # As `min_gap`, but without movers while the body stands.
        self.min_clearance, self.min_clearance_time, self.min_clearance_other = math.inf, 0.0, ""
        self.cut_off: set[Node] = set()  # waiting movers whose collision is counted already
        self._moved_at, self._last_distance, self._last_turn = -math.inf, 0.0, 0.0

    def invalidate_cache(self, surroundings: Surroundings, height: float) -> None:
        """Rebuild the distance queries, after anything was added, removed, moved or changed."""
        body = self._body
        self.cut_off.intersection_update(surroundings.movers.members)
        self._query = DistanceQuery(body.shape, surroundings.collidable(height), body)
        self._query_without_movers: DistanceQuery | None = None
        if surroundings.movers.members:
            others = surroundings.collidable(height, with_movers=False)
            self._query_without_movers = DistanceQuery(body.shape, others, body)
        self._corner_radius = body.shape.max_corner_distance
        self._others_step = surroundings.max_step
        # What may be driven without another query; and a lower bound on the gap.
        self._free_distance, self._gap_bound = 0.0 if self._query.others.children else math.inf, 0.0
        self._step, self._known_gap = self._clock.steps, math.nan

    def time_of_impact(self, distance: float, turn: float) -> float:
        """Return the collision-free fraction of a step's arc; record any contact and collision."""
        sweep = abs(distance) + self._corner_radius * abs(turn)
        self._step = self._clock.steps
        self._gap_bound -= sweep + self._others_step
        self._free_distance -= sweep + self._others_step
        known_gap, self._known_gap = self._known_gap, math.nan
        fraction = 1.0
        if self._free_distance < 0.0:
            fraction = self._advance(distance, turn, sweep, known_gap)
        if fraction * sweep * self._clock.rate > _STANDING_SPEED:
            self._moved_at, self._last_distance, self._last_turn = self._step, distance, turn
        return fraction

    def _advance(self, distance: float, turn: float, sweep: float, gap: float) -> float:
        """Follow the arc in safe parts, and return the fraction. A `gap` of NaN is measured."""
        body, query, fraction, parts = self._body, self._query, 0.0, 0
        if math.isnan(gap):
            gap = query.gap(body.x, body.y, body.yaw, _LOOK_AHEAD)
        while sweep and fraction < 1.0:
            further = min(fraction + max(gap - _SKIN, 0.5 * _SKIN) / sweep, 1.0)
            dx, dy = arc_displacement(body.yaw, further * distance, further * turn)
            next_gap = query.gap(body.x + dx, body.y + dy, body.yaw + further * turn, _LOOK_AHEAD)
            if next_gap < min(0.9 * _SKIN, gap - 1e-12):
                if not self.touching:
                    self._begin_contact(distance, turn, fraction)
                break
            fraction, gap, parts = further, next_gap, parts + 1
            if parts % 1000 == 0:  # at an absurd speed, one step can take hours
                _allow_interrupt()
        self.touching = self.touching and gap < _RELEASE_GAP
        self._free_distance = max(gap - _SKIN - self._others_step, 0.0)
        # While it pushes, it tries the smallest move next, and that is safe whatever else moves.
        if not self._others_step or (sweep and gap <= 1.5 * _SKIN):
            self._known_gap = gap
        return fraction if sweep else 1.0

    def _begin_contact(self, distance: float, turn: float, fraction: float) -> None:
        """Record a touch, which is a new collision unless it is with a mover that was cut off."""
        body, other, time = self._body, self._query.nearest, self._clock.time
        self.touching, self.touches = True, self.touches + 1
        waiting = {mover for mover in self.cut_off if mover.name == other}
        if not waiting:
            dx, dy = arc_displacement(body.yaw, fraction * distance, fraction * turn)
            pose = Pose(body.x + dx, body.y + dy, body.yaw + fraction * turn)
            self.collisions.append(Collision(time, pose, other, self._speed(distance, turn)))
        self.cut_off -= waiting
        if self.min_clearance:
            self.min_gap = self.min_clearance = 0.0
            self.min_clearance_time, self.min_clearance_other = time, other

    def on_mover_stopped(self, mover: Solid, velocity: complex) -> None:
        """Count a collision for a mover that must stop for this body, if that is the body's fault.

        It isn't if the body stands, or if the mover has caught up with it from behind.
        """
        if self.is_standing() or (self.touching and self.collisions[-1].other == mover.name):
            return
        body, distance = self._body, self._last_distance
        # From here on, x points the way that the body travels, which may be backwards.
        heading = cmath.rect(math.copysign(1.0, distance), body.yaw)
        offset, velocity = complex(mover.x - body.x, mover.y - body.y) / heading, velocity / heading
        is_faster = velocity.real > max(abs(velocity.imag), abs(distance) * self._clock.rate)
        if not (offset.real < 0.0 and is_faster):
            speed = self._speed(distance, self._last_turn)
            self.collisions.append(Collision(self._clock.time, body.pose, mover.name, speed, False))
            self.cut_off.add(mover)

    def is_standing(self) -> bool:
        """Whether it is at rest; or is round and turns on the spot, which only slip shifts."""
        left, right = self._motors.left_speed, self._motors.right_speed
        is_spinning = 0.5 * abs(left + right) <= _STANDING_SPEED < abs(left)
        is_at_rest = self._step - self._moved_at >= self._standing_steps
        return is_at_rest or (is_spinning and not self._corner_radius)

    def _speed(self, distance: float, turn: float) -> float:
        return max(abs(distance), self._corner_radius * abs(turn)) * self._clock.rate

    def blocker_at(self, pose: Pose, others: Node | None = None) -> str:
        """Name what the body would overlap at `pose`, of `others` or of all; or return ""."""
        query = self._query if others is None else DistanceQuery(self._body.shape, others)
        return query.find_overlap(*pose, _MIN_PLACEMENT_GAP)

    def clearance(self) -> float:
        """Return the gap to the nearest wall, obstacle or robot; inf beyond 10 m."""
        gap = self._query.gap(self._body.x, self._body.y, self._body.yaw, _MAX_CLEARANCE)
        return gap if gap < _MAX_CLEARANCE else math.inf

    def update_min_clearance(self, below: float) -> None:
        """Measure the gap, if it may be the least so far and under `below`."""
        body, query = self._body, self._query
        threshold = min(self.min_clearance, below, _MAX_CLEARANCE)
        if threshold <= max(self._gap_bound, 0.0):
            return
        gap = self._gap_bound = query.gap(body.x, body.y, body.yaw, threshold + _LOOK_AHEAD)
        if gap < min(threshold, self.min_gap):
            self.min_gap = gap
        if gap < threshold and self._query_without_movers is not None and self.is_standing():
            query = self._query_without_movers
            gap = query.gap(body.x, body.y, body.yaw, threshold)
        if gap < threshold:
            self.min_clearance, self.min_clearance_time = gap, self._clock.time
            self.min_clearance_other = query.nearest


def _allow_interrupt() -> None:
    """Call `allow_interrupt` for a hot function, which must itself look up no Python name."""
    allow_interrupt()
