"""A scenario's events, and the queue that says when each fires."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from robo_sim.core.clock import NEVER, SimClock
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameters import Values
from robo_sim.physics.body import Body
from robo_sim.physics.models import ObstacleSpec


class Fail(NamedTuple):
    """Parts of a robot stop working."""

    parts: tuple[str, ...]


class Set(NamedTuple):
    """A robot's physical parameters change."""

    values: Values


class Add(NamedTuple):
    """Obstacles appear."""

    obstacles: Mapping[str, ObstacleSpec]


class Remove(NamedTuple):
    """An obstacle disappears."""

    name: str


class Move(NamedTuple):
    """A robot or an obstacle is teleported. Without a yaw it keeps its heading."""

    name: str
    to: Waypoint


Action = Fail | Set | Add | Remove | Move


class Event(NamedTuple):
    """An action that fires once: `at` a time, or when a robot comes within `radius` of `near`."""

    action: Action
    robots: tuple[str, ...] = ()  # that can trigger it, and that a Fail or a Set acts on
    duration: float = math.inf
    at: float = 0.0
    near: Waypoint | None = None
    radius: float = 0.5
    location: str = ""  # its file and line

    def describe(self, *, has_ended: bool = False) -> str:
        """Say in a few words what it did, or that this is undone."""
        action, robots = self.action, ", ".join(self.robots)
        if isinstance(action, Fail):
            return f"{robots}: {', '.join(action.parts)} {'restored' if has_ended else 'failed'}"
        if isinstance(action, Set):
            return f"{robots}: {', '.join(action.values)} {'set back' if has_ended else 'set'}"
        if isinstance(action, Add):
            return f"{', '.join(action.obstacles)} added"
        return f"{action.name} {'moved' if isinstance(action, Move) else 'removed'}"

    def supersedes(self, earlier: "Event") -> bool:
        """Whether this Set overrides all of an earlier one for good, which can then be dropped."""
        assert isinstance(self.action, Set)
        assert isinstance(earlier.action, Set)
        covers = earlier.action.values.keys() <= self.action.values.keys()
        return covers and earlier.robots == self.robots and self.duration == math.inf


class LoggedEvent(NamedTuple):
    """A line of the event log: something fired, ended, or was impossible."""

    time: float
    text: str
    event: Event | None = None
    was_refused: bool = False


class EventQueue:
    """The pending starts and ends of events. It tells the clock when the next is due."""

    def __init__(
        self, events: Sequence[Event], bodies: Mapping[str, Body], clock: SimClock
    ) -> None:
        self._bodies, self._clock, self._count = bodies, clock, 0
        self._heap: list[tuple[int, int, Event, bool]] = []  # step, number, event, is its end
        self._update_due()
        for event in events:
            self._schedule(event.at, event, is_end=False)

    def schedule_end(self, event: Event) -> None:
        """Queue the end of an event that has just fired, if it has a duration."""
        if event.duration < math.inf:
            self._schedule(event.duration, event, is_end=True)

    def recheck_triggers(self) -> None:
        """Make each `near` event due for a check now, since a robot has jumped or become faster."""
        self._heap = sorted(
            (self._clock.steps if event.near and not is_end else step, number, event, is_end)
            for step, number, event, is_end in self._heap
        )
        self._update_due()

    def pop_due(self) -> Iterator[tuple[Event, bool]]:
        """Yield each event that fires or ends now, and whether it ends."""
        while self._clock.next_event_step <= self._clock.steps:
            _, number, event, is_end = heapq.heappop(self._heap)
            steps = 0 if is_end else self._min_steps_to_trigger(event)
            if steps:
                heapq.heappush(self._heap, (self._clock.steps + steps, number, event, False))
            self._update_due()
            if not steps:
                yield event, is_end

    def _schedule(self, delay: float, event: Event, *, is_end: bool) -> None:
        self._count += 1
        step = self._clock.steps + self._clock.steps_in(delay)
        heapq.heappush(self._heap, (step, self._count, event, is_end))
        self._update_due()

    def _update_due(self) -> None:
        self._clock.next_event_step = min(self._heap[0][0], NEVER) if self._heap else NEVER

    def _min_steps_to_trigger(self, event: Event) -> int:
        """Return the fewest physics steps in which a robot could enter the radius; 0 if it has."""
        if event.near is None:
            return 0
        x, y, _ = event.near
        bodies = (self._bodies[name] for name in event.robots)
        steps = min((math.hypot(b.x - x, b.y - y) - event.radius) / b.max_step for b in bodies)
        return max(math.floor(steps), 1) if steps > 0.0 else 0
