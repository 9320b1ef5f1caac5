"""Decides from the Recording when a run is over, and whether it has passed."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from robo_sim.core.geometry import Pose, distance_between
from robo_sim.simulation.events import Fail
from robo_sim.simulation.recording import Recording
from robo_sim.simulation.scenario import Expectation, TrackedTopic

MAX_POSE_AGE_NS = 10**9  # after this, a pose no longer counts as that of its stamp


class PublishedPosition(NamedTuple):
    """A published position. Its stamp is in nanoseconds, and 0 if it has none."""

    stamp: int
    x: float
    y: float


class TrackingError:
    """The largest error of a topic's poses, each compared with the truth at its stamp.

    Once the latest is no longer fresh, it is compared with the truth of the moment. So a node gains
    nothing by silence, and loses nothing by it while the robot is at rest.
    """

    def __init__(self) -> None:
        self.fixes = 0
        self.error, self.worst_at = 0.0, 0.0  # the largest, and its time
        self.was_stale = False  # at that time
        self._truths: deque[tuple[int, Pose]] = deque()
        self._latest: PublishedPosition | None = None

    def add(self, time: float, stamp: int, truth: Pose, fixes: Iterable[PublishedPosition]) -> None:
        """Update the largest error from the truth at a reading, and the newly published poses."""
        self._latest = self._latest or PublishedPosition(stamp, truth.x, truth.y)
        self._truths.append((stamp, truth))
        while self._truths[0][0] < stamp - MAX_POSE_AGE_NS:
            self._truths.popleft()
        for fix in fixes:
            # Any other stamp is missing, on the wall clock, or an excuse for an old pose.
            is_usable = fix.stamp and self._truths[0][0] <= fix.stamp <= stamp
            self._latest = fix if is_usable else fix._replace(stamp=stamp)
            then = next(pose for at, pose in reversed(self._truths) if at <= self._latest.stamp)
            self.fixes += 1
            self._compare(time, fix, then, is_stale=False)
        if stamp - self._latest.stamp > MAX_POSE_AGE_NS:
            self._compare(time, self._latest, truth, is_stale=True)

    def _compare(self, time: float, fix: PublishedPosition, truth: Pose, *, is_stale: bool) -> None:
        """Keep this pose's error if it is the largest so far."""
        error = math.hypot(fix.x - truth.x, fix.y - truth.y)
        if (error := math.inf if math.isnan(error) else error) > self.error:
            self.error, self.worst_at, self.was_stale = error, time, is_stale


class Failure(NamedTuple):
    """One reason to fail a run. Without a `robot` it concerns all of them."""

    reason: str
    robot: str = ""
    key: str = ""  # of `expect`, if that is unmet

    def describe(self, *, with_name: bool) -> str:
        """Put it into words. `with_name` is for runs with several robots."""
        if self.key:
            return f"unmet {self.key}: {self.robot} {self.reason}"
        return f"{self.robot}: {self.reason}" if self.robot and with_name else self.reason


class Verdict(NamedTuple):
    """The outcome of a run at `time`. It has passed if there are no failures."""

    time: float
    failures: list[Failure]
    warnings: list[str]
    has_several_robots: bool

    @property
    def unmet(self) -> list[str]:
        """The keys of `expect` that failed."""
        return list(dict.fromkeys(failure.key for failure in self.failures if failure.key))

    @property
    def reasons(self) -> list[str]:
        """Each failure in words."""
        return [failure.describe(with_name=self.has_several_robots) for failure in self.failures]

    def __str__(self) -> str:
        if self.failures:
            return f"the scenario failed at {self.time:g} s: {'; '.join(self.reasons)}"
        return f"the scenario passed at {self.time:g} s"


class Judge:
    """Follows a Recording as it grows, and checks it against the scenario's expectations."""

    def __init__(self, recording: Recording) -> None:
        self.trackings: dict[Expectation, TrackingError] = {}  # where the poses are subscribed to
        self._recording, self._expectations = recording, recording.scenario.expectations
        # These end the run by themselves, whether or not the routes have ended.
        self.goals = [item for item in self._expectations if item.reach or item.within]
        self._open, self._reached = list(self.goals), set[Expectation]()
        # A goal at the start is that of a round trip, so it counts only after leaving.
        self._not_yet_left = {goal for goal in self.goals if self.is_at(goal)}
        self._without_encoders: set[str] = set()
        self._events_seen = 0

    def distance_to(self, goal: Expectation) -> float:
        """Return the robot's true distance from the goal's `reach`."""
        truth = self._recording.robots[goal.robot].true_pose
        return distance_between(truth, goal.reach) if goal.reach else math.inf

    def is_at(self, goal: Expectation) -> bool:
        """Whether the robot truly is within the goal's tolerance now."""
        return self.distance_to(goal) <= goal.tolerance

    def is_out_of_time(self, goal: Expectation) -> bool:
        """Whether the goal's `within` is over."""
        return self._recording.time >= (goal.within or math.inf) - 1e-9

    def is_lost(self, robot: str) -> bool:
        """Whether the robot's odometry has been further off than max_odometry_error."""
        record = self._recording.robots[robot]
        return 0.0 < record.parameters.max_odometry_error < record.odometry_error

    def is_over(self) -> bool:
        """Update the goals; return whether all are decided or, without any, all routes ended."""
        if self._events_seen < len(self._recording.event_log):
            self._note_encoder_failures()
        if not self.goals:
            return all(map(self.has_route_ended, self._recording.robots))
        self._open = [goal for goal in self._open if not self._update_goal(goal)]
        return not self._open

    def has_route_ended(self, robot: str) -> bool:
        """Whether its controller has finished, or would wait for its encoders for ever."""
        return (
            self._recording.robots[robot].first_missed is not None
            or robot in self._without_encoders
        )

    def verdict(self) -> Verdict:
        """Collect all that has gone wrong or is unmet so far."""
        recording = self._recording
        failures = [Failure(entry.text) for entry in recording.event_log if entry.was_refused]
        failures += [failure for item in self._expectations for failure in self._check(item)]
        for name in filter(self.is_lost, recording.robots):
            error = recording.robots[name].odometry_error
            failures.append(
                Failure(f"the odometry was {error:.3g} m off, past max_odometry_error", name)
            )
        for name, record in recording.robots.items():
            if record.first_missed:
                failures.append(Failure(f"waypoint {record.first_missed} was missed", name))
            elif record.first_missed is None and name in self._without_encoders and not self.goals:
                reason = "the encoders failed for good, so the route can't be finished"
                failures.append(Failure(reason, name))
        return Verdict(recording.time, failures, list(self._warnings()), len(recording.robots) > 1)

    def _warnings(self) -> Iterator[str]:
        """Yield a warning if an event never fired, and one if a pose topic was not scored."""
        # A test of a fault that never came proves little.
        fired = {id(entry.event) for entry in self._recording.event_log}
        if unfired := [
            event for event in self._recording.scenario.events if id(event) not in fired
        ]:
            more = f", nor did {len(unfired) - 1} more" if len(unfired) > 1 else ""
            yield f"{unfired[0].location}: this event never fired{more}"
        if any(item.track and item not in self.trackings for item in self._expectations):
            yield "track was not scored: only 'robo_sim check' does that"

    def _note_encoder_failures(self) -> None:
        """Note the robots whose encoders have failed for good in newly logged events."""
        for _, _, event, _ in self._recording.event_log[self._events_seen :]:
            if event and isinstance(event.action, Fail) and event.duration == math.inf:
                self._without_encoders.update(
                    event.robots if "encoders" in event.action.parts else ()
                )
        self._events_seen = len(self._recording.event_log)

    def _update_goal(self, goal: Expectation) -> bool:
        """Note whether the goal is reached now. Return whether it is settled, reached or not."""
        is_last = self.is_out_of_time(goal) if goal.within else self.has_route_ended(goal.robot)
        if goal in self._not_yet_left and not is_last:
            if self.distance_to(goal) > 2.0 * goal.tolerance:
                self._not_yet_left.remove(goal)
        elif self.is_at(goal) and self._recording.time <= (goal.within or math.inf) + 1e-9:
            self._reached.add(goal)
            return True
        return is_last

    def _check(self, expected: Expectation) -> Iterator[Failure]:
        """Yield a failure for each key of one expectation that is unmet."""
        name, record = expected.robot, self._recording.robots[expected.robot]
        if expected.reach and expected not in self._reached:
            goal = f"x {expected.reach.x:g}, y {expected.reach.y:g}"
            when = f" within {expected.within:g} s" if expected.within else ""
            reason = (
                f"did not reach {goal}{when}, and ends {self.distance_to(expected):.2f} m from it"
            )
            yield Failure(reason, name, "reach")
        if expected.collisions is not None and len(record.collisions) > expected.collisions:
            reason = f"had {len(record.collisions)} collision(s), over the {expected.collisions}"
            yield Failure(f"{reason} allowed", name, "collisions")
        if expected.clearance and record.clearance < expected.clearance - 1e-9:
            reason = f"had a clearance of {record.clearance:.3f} m, under the"
            yield Failure(f"{reason} {expected.clearance:g} m expected", name, "clearance")
        if expected.track and expected in self.trackings:
            for reason in _tracking_failures(expected.track, self.trackings[expected]):
                yield Failure(reason, name, "track")


def _tracking_failures(tracked: TrackedTopic, tracking: TrackingError) -> Iterator[str]:
    """Yield the reason, if any, why a tracked topic fails its tolerance."""
    topic, when = tracked.topic, f"at {tracking.worst_at:g} s"
    if not tracking.fixes:
        yield f"had no pose on {topic}"
    elif math.isinf(tracking.error):
        yield f"had a pose on {topic} that is not finite, {when}"
    elif tracking.error > tracked.tolerance:
        latest = ", which had fallen silent," if tracking.was_stale else ""
        reason = f"was {tracking.error:.3f} m from the pose on {topic}{latest} {when}"
        yield f"{reason}, over the {tracked.tolerance:g} m allowed"
