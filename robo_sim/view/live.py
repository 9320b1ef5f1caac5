"""A running simulator's side of the page: frames out, and the viewers' orders in."""

import contextlib
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Twist, Waypoint
from robo_sim.core.parameters import Parameters, has_lidar
from robo_sim.core.timing import MAX_LAG, Deadlines, RecentJitter, steps_per_period
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.events import Event, Move
from robo_sim.simulation.recording import Record, frame_index
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import RunState, Simulation
from robo_sim.view.server import Order, Server
from robo_sim.view.timeline import Timeline, as_json, setting_of

KEYS_HOLD = 0.5  # s; unless they are pressed again, as they aren't if the page is gone
_AHEAD_DUTY, _TURN_DUTY = 0.7, 0.3  # together they don't ask too much of a wheel
_FASTEST = Twist(1.0, 1.5)


class Pilot:
    """It is silent unless it has been asked for something. `now` is on the watcher's clock."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = replace(parameters, use_gyro=False)  # so that it sets off at once
        wheel_speed = parameters.max_wheel_speed
        self._full = Twist(
            min(_AHEAD_DUTY * wheel_speed, _FASTEST.speed),
            min(2.0 * _TURN_DUTY * wheel_speed / parameters.wheel_separation, _FASTEST.turn_rate),
        )
        self._keys: tuple[Twist, float] | None = None  # and until when they hold
        self._follower: RouteFollower | None = None

    @property
    def is_driving(self) -> bool:
        """Whether `command` has anything to say."""
        return bool(self._keys or self._follower)

    @property
    def course(self) -> ActiveRoute | None:
        """While it is on its way to a goal."""
        return self._follower.progress.active_route if self._follower else None

    def press(self, ahead: float, left: float, now: float) -> None:
        """Each is from -1 to 1. With both at 0 it stops, and lets go."""
        twist = Twist(ahead * self._full.speed, left * self._full.turn_rate)
        self._keys, self._follower = (twist, now + KEYS_HOLD if ahead or left else now), None

    def go_to(self, goal: Waypoint) -> None:
        """By the robot's belief, as the waypoint controller does."""
        self._follower = self._follower or RouteFollower([], self._parameters)
        self._follower.replace([goal])
        self._keys = None

    def stop(self) -> None:
        """If it is driving, its next command is its last."""
        if self.is_driving:
            self.press(0.0, 0.0, -math.inf)

    def command(self, belief: Pose | None, dt: float, now: float) -> Twist:
        """The last one before it falls silent is zero. Without a belief, a goal has to wait."""
        if self._keys and now < self._keys[1]:
            return self._keys[0]
        if self._follower:
            if belief is None:
                self._follower.halt()
                return Twist()
            command = self._follower.update(belief, dt)
            if self._follower.progress.driving or command != Twist():
                return command
        self._keys = self._follower = None
        return Twist()


MAX_WAITING = 100  # orders
_SIZE = 3_000_000  # characters of timeline, for a page to catch up with
_HEARTBEAT = 0.5  # s


class Backend:
    """Carries out the page's orders on a simulation without ROS. sim_node's overrides it."""

    is_in_lockstep = False

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation

    def set_paused(self, paused: bool) -> None:
        """Stop the time, or let it go on."""
        self.simulation.set_run_state(RunState.PAUSED if paused else RunState.PLAYING)

    def reset(self) -> None:
        """Begin the scenario again."""
        self.simulation.reset()
        self.simulation.read_sensors()

    def command(self, robot: str, twist: Twist) -> None:
        """Drive the robot, as a message on cmd_vel does."""
        self.simulation.onboard[robot].send_command(twist)

    def send_goal(self, robot: str, goal: Waypoint) -> bool:
        """Offer a goal to the robot's nodes, and return whether one was there to take it."""
        return False

    def has_driver(self, robot: str) -> bool:
        """Whether a node publishes this robot's cmd_vel."""
        return False


class LiveView:
    """Streams a running simulation to its pages. The simulator calls it from one thread at a time.

    `on_order` is called from a thread of the server, and should get `process_orders` called.
    """

    def __init__(self, backend: Backend, on_order: Callable[[], None] = lambda: None) -> None:
        self._backend, self._simulation, self._on_order = backend, backend.simulation, on_order
        self._loops: dict[str, RecentJitter] = defaultdict(RecentJitter)  # by the page's names
        self._scene: Scene | None = None  # that the setting is of
        self._orders: deque[Order] = deque()
        self._notice, self._has_ended = (0, ""), False
        self._news, self._edition = threading.Condition(), 0
        self._restart()
        self._server = Server(
            self._simulation.scenario.parameters.web_port, self._stream, self._take
        )
        self.address = self._server.address

    def _restart(self) -> None:
        """Begin a new timeline, perhaps in another scene."""
        scenario, self._recording = self._simulation.scenario, self._simulation.recording
        if scenario.scene is not self._scene:
            self._scene, self._setting = scenario.scene, as_json(setting_of(scenario))
        self._pilots = {name: Pilot(robot) for name, robot in scenario.robots.items()}
        self._timeline, self._steered_at, self._frame = Timeline(scenario, _SIZE), 0.0, -1
        self._sent_goals: dict[str, ActiveRoute] = {}

    def close(self) -> None:
        """Tell the pages that this is the end."""
        self.send_frame()
        self._has_ended = True
        self._tell_viewers()
        self._server.close()

    def note_step(self, woke: float) -> None:
        """The simulator's loop made a pass."""
        self._loops["simulator"].add(woke)

    def admits(self, robot: str, sent_at: float) -> bool:
        """Whether to obey a command from cmd_vel: not while a viewer drives that robot."""
        if self._pilots[robot].is_driving:
            return False
        self._loops[f"cmd_vel {robot}"].add(sent_at)
        return True

    def on_reading(self) -> None:
        """Steer for the viewers, and send a frame if one is due."""
        if self._simulation.recording is not self._recording:  # it has been reset
            self._restart()
        now = self._simulation.clock.time
        dt, self._steered_at = now - self._steered_at, now
        is_due = frame_index(now) > self._frame
        for name, pilot in self._pilots.items():
            if pilot.is_driving:
                if is_due and pilot.course and self._backend.has_driver(name):
                    pilot.stop()
                    self._notify(f"A node has taken over {name}")
                onboard = self._simulation.onboard[name]
                belief = onboard.belief if onboard.sensed.reading else None
                self._backend.command(name, pilot.command(belief, dt, time.monotonic()))
        if is_due:
            jitter = {name: loop.pop_max() for name, loop in self._loops.items()}
            worst = {name: round(value, 6) for name, value in jitter.items() if value is not None}
            self._timeline.note("jitter", now, worst)
            self.send_frame()

    def send_frame(self) -> None:
        """Send the present moment to the pages."""
        if self._simulation.recording is not self._recording:
            self._restart()
        snapshot = self._simulation.snapshot()
        for name, state in snapshot.robots.items():
            state.course = self._pilots[name].course or state.course or self._sent_goals.get(name)
        self._frame = frame_index(snapshot.time)
        self._timeline.add(snapshot)
        self._tell_viewers()

    def process_orders(self) -> None:
        """Carry out the orders that have come. The page is told why one can't be."""
        while self._orders:
            order = self._orders.popleft()
            try:
                self._carry_out(order)
            except InputError as error:
                self._notify(str(error))
            if self._simulation.is_paused or order.order == "reset":
                self.send_frame()

    def _carry_out(self, order: Order) -> None:
        kind, name, x, y = order
        if kind in ("pause", "resume"):
            self._backend.set_paused(kind == "pause")
        elif kind == "reset":
            self._backend.reset()
        elif kind == "move" and name not in self._pilots:
            self._simulation.apply_event(Event(Move(name, Waypoint(x, y))))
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
        if self._backend.send_goal(robot, goal):
            self._sent_goals[robot] = ActiveRoute([goal], goal)
            self._pilots[robot].stop()
        elif self._backend.has_driver(robot):
            raise InputError(f"A node drives {robot} on cmd_vel, and none listens to goal_pose")
        else:
            self._pilot_for(robot).go_to(goal)

    def _pilot_for(self, robot: str) -> Pilot:
        if self._backend.is_in_lockstep:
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
        timeline, edition, has_ended = None, -1, False
        seen: dict[str, int] = {}
        while not has_ended:
            with self._news:
                if edition == self._edition:
                    self._news.wait(_HEARTBEAT)
                edition = self._edition
            has_ended, setting = self._has_ended, "null"
            if timeline is not self._timeline:
                timeline, seen, setting = self._timeline, {}, self._setting
            simulation = self._simulation
            status = {
                "paused": simulation.run_state is not RunState.PLAYING,
                "verdict": str(simulation.verdict or "") if simulation.scenario.is_judged else "",
                "notice": self._notice,
                "ended": has_ended,
            }
            tracks = timeline.frames_since(seen)
            yield f'{{"setting":{setting},"tracks":{tracks},"status":{as_json(status)}}}\n'


class Standalone:
    """A simulation and its live page."""

    def __init__(self, scenario: Scenario) -> None:
        steps_per_period(scenario.parameters, "control_rate")
        self.simulation = Simulation(scenario, Record.CLEARANCE, with_covariance=True)
        self.simulation.enable_lidars(scenario.robots if has_lidar(scenario.parameters) else ())
        self.simulation.read_sensors()
        self.view = LiveView(Backend(self.simulation))

    def run(self, should_stop: Callable[[], bool], announce: Callable[[str], None]) -> int:
        """Step in real time. Return the exit status: 1 if it ends by itself, and has failed."""
        simulation, parameters = self.simulation, self.simulation.scenario.parameters
        factor = parameters.real_time_factor if parameters.use_sim_time else 1.0
        deadlines = Deadlines(1.0 / (parameters.control_rate * factor), time.monotonic(), MAX_LAG)
        with contextlib.closing(self.view) as view:
            while not (should_stop() or simulation.has_stopped):
                time.sleep(min(max(deadlines.next - time.monotonic(), 0.0), MAX_LAG))
                periods = deadlines.steps_due(woke := time.monotonic())
                view.note_step(woke)
                view.process_orders()
                for _ in range(periods):
                    if simulation.is_paused:
                        break
                    view.on_reading()
                    simulation.step()
                    simulation.observe()
                    awaits_verdict = simulation.scenario.is_judged and not simulation.verdict
                    if awaits_verdict and simulation.update_verdict():
                        announce(str(simulation.verdict))
        return int(simulation.has_stopped and bool(simulation.judge.verdict().failures))
