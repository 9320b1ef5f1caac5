"""Decides from the Recording when a run is over, and whether it has passed."""

import math
from collections.abc import Iterator

from robo_sim.core.parameters import has_lidar
from robo_sim.simulation.events import Fail
from robo_sim.simulation.goals import GoalProgress
from robo_sim.simulation.recording import Recording, RobotRecord
from robo_sim.simulation.scenario import Expectation, TrackedTopic
from robo_sim.simulation.verdict import Finding, Verdict

_EPSILON = 1e-9


class Judge:
    """Follows a Recording as it grows, and checks it against the scenario's expectations."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._scenario = recording, recording.scenario
        # For robots that a user's code drives, which never says that it is done: when to stop.
        # It is infinite in a test, which stops by itself.
        self.deadlines: dict[str, float] = {}
        # These end the run by themselves, whether or not the routes have ended.
        self.goals = [
            GoalProgress(item, recording.robots[item.robot])
            for item in self._scenario.expectations
            if item.reach or item.within
        ]
        self._open = list(self.goals)
        self._without_encoders: set[str] = set()
        self._events_seen = 0

    def next_goal(self, robot: str) -> Expectation | None:
        """Return the robot's first `reach` that is still undecided."""
        expectations = (goal.expected for goal in self._open)
        return next((item for item in expectations if item.robot == robot and item.reach), None)

    def is_over(self) -> bool:
        """Update the goals; return whether all are decided or, without any, all routes ended."""
        if self._events_seen < len(self._recording.event_log):
            self._note_encoder_failures()
        if not self.goals:
            return all(map(self.has_route_ended, self._recording.robots))
        time = self._recording.time
        for goal in self._open:
            robot, _, _, within, *_ = goal.expected
            is_last = time >= within - _EPSILON if within else self.has_route_ended(robot)
            goal.update(time, is_last)
        self._open = [goal for goal in self._open if goal.decided_at == math.inf]
        if self._open:
            return False
        without_goal = self._timed_robots() - {goal.expected.robot for goal in self.goals}
        return all(map(self.has_route_ended, without_goal))

    def has_route_ended(self, robot: str) -> bool:
        """Whether its controller has finished, is past its deadline, or has lost its encoders."""
        if self._recording.robots[robot].first_missed is not None:
            return True
        if robot in self.deadlines:
            return self._recording.time >= self.deadlines[robot] - _EPSILON
        return robot in self._without_encoders

    def verdict(self) -> Verdict:
        """Judge the run so far."""
        recording, is_over = self._recording, self.is_over()
        problems = [(0.0, self._scenario.missing_models)] * bool(self._scenario.missing_models)
        problems += [(entry.time, entry.text) for entry in recording.event_log if entry.was_refused]
        problems += recording.interventions[:1]
        findings = [Finding("", "", False, time, text) for time, text in problems]
        for name in recording.robots:
            findings += [*self._expectations(name), *self._route_failures(name)]
        warnings = [*self._scenario.warnings, *self._warnings(findings)]
        return Verdict(recording.time, findings, warnings, is_over, len(recording.robots) > 1)

    def _expectations(self, name: str) -> Iterator[Finding]:
        """Yield the outcome of each key of `expect` for one robot."""
        expected, record = self._scenario.expected_of(name), self._recording.robots[name]
        now = self._recording.time
        goals = (goal for goal in self.goals if goal.expected.robot == name)
        for item in expected:
            if item.reach or item.within:
                yield from next(goals).findings(now)
            if item.collisions is not None:
                yield _judge_collisions(name, record, item.collisions, now)
            if item.clearance:
                yield _judge_clearance(name, record, item.clearance)
            if item.track:
                yield _judge_tracking(name, record, item.track, now)
        can_collide = record.collisions or has_lidar(record.parameters)
        if can_collide and all(item.collisions is None for item in expected):
            yield _judge_collisions(name, record, 0, now)

    def _route_failures(self, name: str) -> Iterator[Finding]:
        """Yield a failure for a lost odometry, and one for a route that can't be finished."""
        record, now = self._recording.robots[name], self._recording.time
        if record.lost_at < math.inf:
            text = f"the odometry was {record.odometry_error:.3g} m off, past max_odometry_error"
            yield Finding("", name, False, record.lost_at, text)
        if record.first_missed:
            yield Finding("", name, False, now, f"waypoint {record.first_missed} was missed")
        elif record.first_missed is None and name in self._without_encoders and not self.goals:
            text = "the encoders failed for good, so the route can't be finished"
            yield from [Finding("", name, False, now, text)] * (name not in self.deadlines)

    def _warnings(self, findings: list[Finding]) -> Iterator[str]:
        """Yield a warning for each reason why the run may prove less than it seems to."""
        fired = {id(entry.event) for entry in self._recording.event_log}
        if unfired := [event for event in self._scenario.events if id(event) not in fired]:
            more = f", nor did {len(unfired) - 1} more" if len(unfired) > 1 else ""
            yield f"{unfired[0].location}: this event never fired{more}"
        for item in (item for item in findings if item.key == "track" and item.met):
            if self._recording.robots[item.robot].odometry_error <= (item.limit or 0.0):
                yield "the odometry itself is within track's tolerance, so a copy of odom passes"
        for name in sorted(self._timed_robots()) if all(item.met for item in findings) else ():
            record = self._recording.robots[name]
            if record.parameters.autostart and record.true_pose == record.parameters.initial_pose:
                yield f"{name} never moved, and no reach asks it to"

    def _timed_robots(self) -> set[str]:
        return {name for name, deadline in self.deadlines.items() if deadline < math.inf}

    def _note_encoder_failures(self) -> None:
        """Note the robots whose encoders have failed for good in newly logged events."""
        for _, _, event, _ in self._recording.event_log[self._events_seen :]:
            if event and isinstance(event.action, Fail) and event.duration == math.inf:
                self._without_encoders.update(
                    event.robots if "encoders" in event.action.parts else ()
                )
        self._events_seen = len(self._recording.event_log)


def _judge_collisions(name: str, record: RobotRecord, limit: int, now: float) -> Finding:
    """Judge the number of collisions, and describe the first too many, or else the last."""
    count = len(record.collisions)
    text = f"had {count} collision(s), {'of' if count <= limit else 'over'} the {limit} allowed"
    if not count:
        return Finding("collisions", name, True, now, text, 0, limit)
    time, _, other, speed, is_touch = record.collisions[min(limit, count - 1)]
    text += f": it {'hit' if is_touch else 'cut off'} {other} at {time:g} s, at {speed:.2f} m/s"
    return Finding("collisions", name, count <= limit, time, text, count, limit, other, speed)


def _judge_clearance(name: str, record: RobotRecord, limit: float) -> Finding:
    gap, time, other = record.clearance
    is_met = gap >= limit - _EPSILON
    text = f"had a clearance of {gap:.3f} m from {other} at {time:g} s"
    text = text if other else "drove near nothing"
    text += f", {'with' if is_met else 'under the'} {limit:g} m expected"
    text += "; movers don't count while it stands" if record.min_gap < gap else ""
    return Finding("clearance", name, is_met, time, text, _finite(gap), limit, other)


def _judge_tracking(name: str, record: RobotRecord, tracked: TrackedTopic, now: float) -> Finding:
    """Judge the largest error of a topic's poses. Until the first, the start stands in for one."""
    (topic, limit), tracking = tracked, record.trackings[tracked.topic]
    error, time, is_met = tracking.error, tracking.worst_at, tracking.error <= limit
    if tracking.problem or not tracking.fixes:
        text, is_pending = f"had no pose on {topic}", is_met and not tracking.problem
        text += f": {tracking.problem}" if tracking.problem else ""
        return Finding("track", name, False, now, text, None, limit, topic, None, is_pending)
    if math.isinf(error):
        text = f"had a pose on {topic} that is not finite, at {time:g} s"
        return Finding("track", name, False, time, text, None, limit, topic)
    if error and not tracking.had_published:
        text = f"was {error:.3f} m from its start at {time:g} s, before the first pose on {topic}"
    else:
        silent = ", which had fallen silent," if tracking.was_stale else ""
        text = f"was {error:.3f} m from the pose on {topic}{silent} at {time:g} s"
    text += f", {'within' if is_met else 'over'} the {limit:g} m allowed"
    return Finding("track", name, is_met, time, text, error, limit, topic)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
