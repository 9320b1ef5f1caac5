"""What can happen in a world, and when it does."""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from robo_sim.core.geometry import Waypoint
from robo_sim.core.schedule import Clock
from robo_sim.physics.body import Body
from robo_sim.physics.models.model import Plan

_NEVER = 2**62  # steps


class Fail(NamedTuple):
    """Parts of a robot stop working."""

    parts: tuple[str, ...]


class Set(NamedTuple):
    """A robot's physical parameters change."""

    values: Mapping[str, Any]


class Add(NamedTuple):
    """Obstacles appear."""

    plans: Mapping[str, Plan]


class Remove(NamedTuple):
    """An obstacle goes."""

    name: str


class Move(NamedTuple):
    """A robot or an obstacle is put down elsewhere. Without a yaw it keeps its heading."""

    name: str
    to: Waypoint


Action = Fail | Set | Add | Remove | Move


class Event(NamedTuple):
    """It fires once: `at` a time, or when one of `robots` comes within `radius` of `near`."""

    action: Action
    robots: tuple[str, ...]  # also those that fail or are set
    duration: float = math.inf
    at: float = 0.0
    near: Waypoint | None = None
    radius: float = 0.5
    place: str = ""  # in its file


class Happening(NamedTuple):
    """An event that fired or ended, or that could not."""

    time: float
    text: str
    was_refused: bool = False


def not_replaced(settings: Iterable[Event], new: Event) -> Iterator[Event]:
    """The earlier `Set` events that still matter, so that a program can set values without end."""
    assert isinstance(new.action, Set)
    for old in settings:
        assert isinstance(old.action, Set)
        is_covered = (
            old.robots == new.robots and old.action.values.keys() <= new.action.values.keys()
        )
        if not (is_covered and new.duration == math.inf):
            yield old


def describe(event: Event, *, is_over: bool = False) -> str:
    """In a few words."""
    action, robots = event.action, ", ".join(event.robots)
    if isinstance(action, Fail):
        return f"{robots}: {', '.join(action.parts)} {'restored' if is_over else 'failed'}"
    if isinstance(action, Set):
        return f"{robots}: {', '.join(action.values)} {'set back' if is_over else 'set'}"
    if isinstance(action, Add):
        return f"{', '.join(action.plans)} added"
    return f"{action.name} {'moved' if isinstance(action, Move) else 'removed'}"


class Agenda:
    """`due` is the first step after which anything can fire."""

    def __init__(self, events: Sequence[Event], bodies: Mapping[str, Body], clock: Clock) -> None:
        self._bodies, self._clock, self._entered = bodies, clock, 0
        self._entries: list[tuple[int, int, Event, bool]] = []
        self.due = _NEVER
        for event in events:
            self._enter(event.at, event, is_end=False)

    def end_later(self, event: Event) -> None:
        """This has just fired: come up with it again when its duration is over."""
        if event.duration < math.inf:
            self._enter(event.duration, event, is_end=True)

    def look_anew(self) -> None:
        """A robot has jumped or got faster, so it may be near a place sooner than was thought."""
        self._entries = sorted(
            (self._clock.steps if event.near and not is_end else step, number, event, is_end)
            for step, number, event, is_end in self._entries
        )
        self._note_due()

    def unfired(self) -> list[Event]:
        """In the order of the scenario."""
        entries = sorted(self._entries, key=lambda entry: entry[1])
        return [event for _, _, event, is_end in entries if not is_end]

    def take_due(self) -> Iterator[tuple[Event, bool]]:
        """Each event that fires or ends now, and whether it ends."""
        while self.due <= self._clock.steps:
            _, number, event, is_end = heapq.heappop(self._entries)
            steps = 0 if is_end else self._fewest_steps_to(event)
            if steps:
                heapq.heappush(self._entries, (self._clock.steps + steps, number, event, False))
            self._note_due()
            if not steps:
                yield event, is_end

    def _enter(self, seconds: float, event: Event, *, is_end: bool) -> None:
        self._entered += 1
        step = self._clock.steps + self._clock.steps_in(seconds)
        heapq.heappush(self._entries, (step, self._entered, event, is_end))
        self._note_due()

    def _note_due(self) -> None:
        self.due = self._entries[0][0] if self._entries else _NEVER

    def _fewest_steps_to(self, event: Event) -> int:
        if event.near is None:
            return 0
        x, y, _ = event.near
        bodies = (self._bodies[name] for name in event.robots)
        steps = min((math.hypot(b.x - x, b.y - y) - event.radius) / b.fastest for b in bodies)
        return max(math.floor(steps), 1) if steps > 0.0 else 0
