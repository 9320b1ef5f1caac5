"""The judge's view of one `reach` or `within`."""

import math
from collections.abc import Iterator

from robo_sim.core.planar import norm
from robo_sim.simulation.recording import RobotRecord
from robo_sim.simulation.scenario import Expectation
from robo_sim.simulation.verdict import Finding

_EPSILON = 1e-9


class GoalProgress:
    """The progress of one `reach`, one `within`, or both."""

    def __init__(self, expected: Expectation, record: RobotRecord) -> None:
        self.expected, self._record = expected, record
        self._x, self._y, *_ = expected.reach or (math.inf, math.inf)
        self._tolerance, self._deadline = expected.tolerance, expected.within or math.inf
        self._is_parked = not record.parameters.autostart
        self.nearest = self.decided_at = math.inf  # the least distance that counts; a time
        # A goal at the start is that of a round trip, so it counts only after leaving.
        self._farthest = self.distance() if self.distance() <= self._tolerance else math.inf

    def distance(self) -> float:
        return norm(self._x - self._record.x, self._y - self._record.y)

    def is_reached(self) -> bool:
        return self.nearest <= self._tolerance

    def update(self, time: float, is_last: bool) -> float:
        """Note the robot's `distance`, and return it. `is_last` decides the goal either way."""
        distance = self.distance()
        self._farthest = max(self._farthest, distance)
        has_left = self._farthest > (self._tolerance if is_last else 2.0 * self._tolerance)
        is_holding_station = is_last and self._is_parked
        if (has_left or is_holding_station) and time <= self._deadline + _EPSILON:
            self.nearest = min(self.nearest, distance)
        if is_last or self.is_reached():
            self.decided_at = min(self.decided_at, time)
        return distance

    def findings(self, now: float) -> Iterator[Finding]:
        """Yield the outcome of `reach`, and of `within` unless `reach` fails with it."""
        robot, reach, tolerance, within, *_ = self.expected
        is_pending = self.decided_at == math.inf
        time = now if is_pending else self.decided_at
        if not reach:
            text = f"ran for {time:g} of {within:g} s"
            yield Finding(
                "within", robot, not is_pending, time, text, time, within, is_pending=is_pending
            )
            return
        goal, is_met = f"x {reach.x:g}, y {reach.y:g}", self.is_reached()
        when = f"within {within:g} s" if within and not is_pending else f"by {time:g} s"
        if is_met:
            text = f"came {self.nearest:.3f} m from {goal} at {time:g} s"
        elif math.isinf(self.nearest) and self._farthest < math.inf:
            text = f"did not leave {goal} and return {when}"
        else:
            text = f"did not reach {goal} {when}, and ends {self.distance():.2f} m from it"
        value = self.nearest if self.nearest < math.inf else None
        nearest = "" if is_met or value is None else f"nearest {value:.3f} m, "
        text += f" ({nearest}tolerance {tolerance:g} m)"
        yield Finding("reach", robot, is_met, time, text, value, tolerance, goal, None, is_pending)
        if is_met and within:
            text = f"took {time:g} of the {within:g} s allowed"
            yield Finding("within", robot, True, time, text, time, within, goal)
