"""A running simulator's side of the page: frames out, and the viewers' orders in."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Protocol

from robo_sim.core.control.progress import Course
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Twist, Waypoint
from robo_sim.core.loop_timing import RecentJitter
from robo_sim.physics.walls import Scene
from robo_sim.simulation.events import Event, Move
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.document import setting_of
from robo_sim.view.orders import Order
from robo_sim.view.server import Server
from robo_sim.view.teleop import Pilot
from robo_sim.view.timeline import Film, as_json

MAX_WAITING = 100  # orders
_SIZE = 3_000_000  # characters of film, for a page to catch up with
_HEARTBEAT = 0.5  # s


class Simulator(Protocol):
    """What the page needs of one, with or without ROS."""

    is_in_lockstep: bool

    @property
    def paused(self) -> bool:
        """Whether its time stands."""

    def set_paused(self, paused: bool) -> None:
        """Stop the time, or let it go on."""

    def reset(self) -> None:
        """Begin the scenario again, and call the view's `restart`."""

    def make_happen(self, event: Event) -> None:
        """At once; an InputError if it can't."""

    def command(self, robot: str, twist: Twist) -> None:
        """As on cmd_vel."""

    def send_goal(self, robot: str, goal: Waypoint) -> bool:
        """Whether a node was there to take it."""

    def has_driver(self, robot: str) -> bool:
        """Whether a node publishes this robot's cmd_vel."""

    def snapshot(self) -> Snapshot:
        """In full."""


class LiveView:
    """The simulator calls it from one thread at a time. `on_order` is called from any other."""

    def __init__(
        self, world: Simulation, simulator: Simulator, on_order: Callable[[], None] = lambda: None
    ) -> None:
        self.verdict = ""
        self._loops: dict[str, RecentJitter] = defaultdict(RecentJitter)  # by the page's names
        self._world, self._simulator, self._on_order = world, simulator, on_order
        self._scene: Scene | None = None  # that the setting is of
        self._orders: deque[Order] = deque()
        self._notice, self._has_ended = (0, ""), False
        self._news, self._edition = threading.Condition(), 0
        self.restart()
        self._server = Server(world.scenario.parameters.web_port, self._stream, self._take)
        self.address = self._server.address

    def restart(self) -> None:
        """The world is back at its start, perhaps with another scene."""
        scenario, scene = self._world.scenario, self._world.scene
        if scene is not self._scene:
            self._scene, self._setting = scene, as_json(setting_of(scenario, scene))
        self._pilots = {name: Pilot(own) for name, own in scenario.robots.items()}
        self._film, self._steered_at, self.verdict = Film(scenario, _SIZE), 0.0, ""
        self._sent_goals: dict[str, Course] = {}

    def close(self) -> None:
        """Tell the pages that this is the end."""
        self.show(self._simulator.snapshot())
        self._has_ended = True
        self._tell_viewers()
        self._server.close()

    def note_step(self, woke: float) -> None:
        """The simulator's loop made a pass."""
        self._loops["simulator"].note(woke)

    def admits(self, robot: str, sent_at: float) -> bool:
        """Whether to obey a command from cmd_vel: not while a viewer drives that robot."""
        if self._pilots[robot].is_driving:
            return False
        self._loops[f"cmd_vel {robot}"].note(sent_at)
        return True

    def follow(self, now: float) -> None:
        """With each reading, at the world's time `now`: steer for the viewers, and film."""
        dt, self._steered_at = now - self._steered_at, now
        driving = {name: pilot for name, pilot in self._pilots.items() if pilot.is_driving}
        is_due = self._film.is_due(now)
        if not (driving or is_due):
            return
        snapshot = self._simulator.snapshot()
        for name in driving.keys() & snapshot.robots.keys():
            state = snapshot.robots[name]
            if is_due and driving[name].course and self._simulator.has_driver(name):
                driving[name].stop()
                self._notify(f"A node has taken over {name}")
            belief = state.belief if state.sensed.reading else None
            self._simulator.command(name, driving[name].command(belief, dt, time.monotonic()))
        if is_due:
            jitter = {name: loop.take() for name, loop in self._loops.items()}
            worst = {name: round(value, 6) for name, value in jitter.items() if value is not None}
            self._film.note("jitter", snapshot.time, worst)
            self.show(snapshot)

    def show(self, snapshot: Snapshot) -> None:
        """Send a frame, due or not."""
        for name, state in snapshot.robots.items():
            state.course = self._pilots[name].course or state.course or self._sent_goals.get(name)
        self._film.add(snapshot)
        self._film.catch_up()
        self._tell_viewers()

    def obey(self) -> None:
        """Carry out the orders that have come. The page is told why one can't be."""
        while self._orders:
            order = self._orders.popleft()
            try:
                self._carry_out(order)
            except InputError as error:
                self._notify(str(error))
            if self._simulator.paused:
                self.show(self._simulator.snapshot())

    def _carry_out(self, order: Order) -> None:
        kind, name, x, y = order
        if kind in ("pause", "resume"):
            self._simulator.set_paused(kind == "pause")
        elif kind == "reset":
            self._simulator.reset()
        elif kind == "move" and name not in self._pilots:
            self._simulator.make_happen(Event(Move(name, Waypoint(x, y)), ()))
        elif kind == "move":
            raise InputError("only obstacles can be moved")
        elif name not in self._pilots:
            raise InputError(f"there is no robot {name}")
        elif kind == "drive":
            self._pilot_for(name).press(x, y, time.monotonic())
        else:
            self._set_goal(name, Waypoint(x, y))

    def _set_goal(self, robot: str, goal: Waypoint) -> None:
        """A node comes first. The pilot drives only a robot that no one else does."""
        self._sent_goals.pop(robot, None)
        if self._simulator.send_goal(robot, goal):
            self._sent_goals[robot] = Course([goal], goal)
            self._pilots[robot].stop()
        elif self._simulator.has_driver(robot):
            raise InputError(f"A node drives {robot} on cmd_vel, and none listens to goal_pose")
        else:
            self._pilot_for(robot).go_to(goal)

    def _pilot_for(self, robot: str) -> Pilot:
        if self._simulator.is_in_lockstep:
            raise InputError("In lock-step only a node can drive")
        return self._pilots[robot]

    def _notify(self, text: str) -> None:
        self._notice = (self._notice[0] + 1, text)  # counted, so that the same one shows again

    def _take(self, order: Order) -> bool:
        if len(self._orders) >= MAX_WAITING or self._has_ended:
            return False
        self._orders.append(order)
        self._on_order()
        return True

    def _tell_viewers(self) -> None:
        with self._news:
            self._edition += 1
            self._news.notify_all()

    def _stream(self) -> Iterator[str]:
        """One viewer's. It only reads, so the simulator never knows of a slow one."""
        film, edition, has_ended = None, -1, False
        seen: dict[str, int] = {}
        while not has_ended:
            with self._news:
                if edition == self._edition:
                    self._news.wait(_HEARTBEAT)
                edition = self._edition
            has_ended, setting = self._has_ended, "null"
            if film is not self._film:
                film, seen, setting = self._film, {}, self._setting
            status = {
                "paused": self._simulator.paused,
                "verdict": self.verdict,
                "notice": self._notice,
                "ended": has_ended,
            }
            yield f'{{"setting":{setting},"tracks":{film.news(seen)},"status":{as_json(status)}}}\n'
