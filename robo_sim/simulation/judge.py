"""When a run is over, and whether it has failed. With and without ROS it is decided here."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from robo_sim.core.geometry import Pose, distance_between
from robo_sim.simulation.scenario import Expectation, Tracked
from robo_sim.simulation.simulation import Simulation

FRESH = 10**9  # ns for which a pose counts as that of its stamp


class Fix(NamedTuple):
    """A published position. Its stamp is in nanoseconds, and 0 if it has none."""

    stamp: int
    x: float
    y: float


class Tracking:
    """Each pose is held against the truth at its stamp.

    Once the latest is no longer fresh, it is held against the truth of the moment. So a node gains
    nothing by silence, and loses nothing by it while the robot stands.
    """

    def __init__(self) -> None:
        self.fixes = 0
        self.error, self.worst_at = 0.0, 0.0  # the largest, and its time
        self.was_stale = False  # at that time
        self._truths: deque[tuple[int, Pose]] = deque()
        self._latest: Fix | None = None

    def add(self, time: float, stamp: int, truth: Pose, fixes: Iterable[Fix]) -> None:
        """At each reading, with what has been published since the last."""
        self._latest = self._latest or Fix(stamp, truth.x, truth.y)
        self._truths.append((stamp, truth))
        while self._truths[0][0] < stamp - FRESH:
            self._truths.popleft()
        for fix in fixes:
            # Any other stamp is missing, on the wall clock, or an excuse for an old pose.
            is_usable = fix.stamp and self._truths[0][0] <= fix.stamp <= stamp
            self._latest = fix if is_usable else fix._replace(stamp=stamp)
            then = next(pose for at, pose in reversed(self._truths) if at <= self._latest.stamp)
            self.fixes += 1
            self._compare(time, fix, then, is_stale=False)
        if stamp - self._latest.stamp > FRESH:
            self._compare(time, self._latest, truth, is_stale=True)

    def _compare(self, time: float, fix: Fix, truth: Pose, *, is_stale: bool) -> None:
        error = math.hypot(fix.x - truth.x, fix.y - truth.y)
        if (error := math.inf if math.isnan(error) else error) > self.error:
            self.error, self.worst_at, self.was_stale = error, time, is_stale


_BLIND = "the encoders failed for good, so the route can't be finished"


class Failure(NamedTuple):
    """`key` is that of `expect`, if the reason is one. Without a `robot` it is everyone's."""

    reason: str
    robot: str = ""
    key: str = ""


class Judge:
    """It sees the truth itself, and is told of what only the robots' software knows."""

    def __init__(self, world: Simulation) -> None:
        self.ended_routes: dict[str, str] = {}  # by robot: what was missed, or nothing
        self.odometry_errors: dict[str, float] = {}  # the worst of each robot
        self.trackings: dict[Expectation, Tracking] = {}  # where someone listens for the poses
        self.world, self._expectations = world, world.scenario.expectations
        # These end the run by themselves, whether or not the routes have ended.
        self._goals = [item for item in self._expectations if item.reach or item.within]
        self._open, self._reached = list(self._goals), set[Expectation]()
        # A goal at the start is that of a round trip, so it counts only after leaving.
        self._not_yet_left = {goal for goal in self._goals if self._miss(goal) <= goal.tolerance}
        world.note_clearances()

    @property
    def has_goals(self) -> bool:
        """Whether `reach` or `within` is expected."""
        return bool(self._goals)

    def end_route(self, robot: str, first_missed: int) -> None:
        """Its controller has come to the end (0), or has been stopped short of this waypoint."""
        self.ended_routes[robot] = f"waypoint {first_missed} was missed" if first_missed else ""

    def is_over(self) -> bool:
        """Ask after each reading."""
        for name in self.world.without_encoders:  # whose controllers would wait for ever
            self.ended_routes.setdefault(name, "" if self._goals else _BLIND)
        if not self._goals:
            return len(self.ended_routes) == len(self.world.scenario.robots)
        self._open = [goal for goal in self._open if not self._is_decided(goal)]
        return not self._open

    def failures(self) -> list[Failure]:
        """All that has gone wrong or is unmet so far."""
        world = self.world
        found = [Failure(item.text) for item in world.happenings if item.was_refused]
        found += [failure for item in self._expectations for failure in self._unmet(item)]
        for name, error in self.odometry_errors.items():
            if self.is_lost(name):
                reason = f"the odometry was {error:.3g} m off, past max_odometry_error"
                found.append(Failure(reason, name))
        return found + [Failure(why, name) for name, why in self.ended_routes.items() if why]

    def announcement(self) -> str:
        """The verdict in a line, once the run is over."""
        why = in_words(self.failures(), with_names=len(self.world.scenario.robots) > 1)
        when = f"at {self.world.clock.time:g} s"
        return f"the scenario failed {when}: {why}" if why else f"the scenario passed {when}"

    def warnings(self) -> list[str]:
        """A test of a fault that never came proves little."""
        unfired = self.world.unfired_events()
        more = f", nor did {len(unfired) - 1} more" if len(unfired) > 1 else ""
        found = [f"{event.place}: this event never fired{more}" for event in unfired[:1]]
        if any(item.track and item not in self.trackings for item in self._expectations):
            found.append("track was not scored: only 'robo_sim check' does that")
        return found

    def is_lost(self, robot: str) -> bool:
        """Whether its odometry has been past max_odometry_error."""
        limit = self.world.robots[robot].parameters.max_odometry_error
        return 0.0 < limit < self.odometry_errors.get(robot, 0.0)

    def _is_decided(self, goal: Expectation) -> bool:
        time, miss = self.world.clock.time, self._miss(goal)
        is_last = time >= goal.within - 1e-9 if goal.within else goal.robot in self.ended_routes
        if goal in self._not_yet_left and not is_last:
            if miss > 2.0 * goal.tolerance:
                self._not_yet_left.remove(goal)
        elif miss <= goal.tolerance and time <= (goal.within or math.inf) + 1e-9:
            self._reached.add(goal)
            return True
        return is_last

    def _miss(self, goal: Expectation) -> float:
        truth = self.world.robots[goal.robot].body.pose
        return distance_between(truth, goal.reach) if goal.reach else math.inf

    def _unmet(self, expected: Expectation) -> Iterator[Failure]:
        name, bumper = expected.robot, self.world.robots[expected.robot].body.bumper
        if expected.reach and expected not in self._reached:
            goal = f"x {expected.reach.x:g}, y {expected.reach.y:g}"
            when = f" within {expected.within:g} s" if expected.within else ""
            reason = f"did not reach {goal}{when}, and ends {self._miss(expected):.2f} m from it"
            yield Failure(reason, name, "reach")
        if expected.collisions is not None and len(bumper.collisions) > expected.collisions:
            reason = f"had {len(bumper.collisions)} collision(s), over the {expected.collisions}"
            yield Failure(f"{reason} allowed", name, "collisions")
        if expected.clearance and bumper.least_clearance < expected.clearance - 1e-9:
            reason = f"had a clearance of {bumper.least_clearance:.3f} m, under the"
            yield Failure(f"{reason} {expected.clearance:g} m expected", name, "clearance")
        if expected.track and expected in self.trackings:
            for reason in _tracking_failures(expected.track, self.trackings[expected]):
                yield Failure(reason, name, "track")


def _tracking_failures(tracked: Tracked, tracking: Tracking) -> Iterator[str]:
    topic, when = tracked.topic, f"at {tracking.worst_at:g} s"
    if not tracking.fixes:
        yield f"had no pose on {topic}"
    elif math.isinf(tracking.error):
        yield f"had a pose on {topic} that is not finite, {when}"
    elif tracking.error > tracked.tolerance:
        latest = ", which had fallen silent," if tracking.was_stale else ""
        reason = f"was {tracking.error:.3f} m from the pose on {topic}{latest} {when}"
        yield f"{reason}, over the {tracked.tolerance:g} m allowed"


def in_words(failures: Sequence[Failure], *, with_names: bool) -> str:
    """On one line. `with_names` is for several robots."""
    lines = []
    for reason, robot, key in failures:
        who = f"{robot}: " if robot and with_names and not key else ""
        lines.append(f"unmet {key}: {robot} {reason}" if key else who + reason)
    return "; ".join(lines)
