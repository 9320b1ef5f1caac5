"""The live page's side of a running simulator: frames out, commands in, and teleoperation."""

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
from robo_sim.simulation.entities import Editor
from robo_sim.simulation.events import Event, Move
from robo_sim.simulation.recording import Record, frame_index
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import RunState, Simulation
from robo_sim.view.server import PageCommand, Server
from robo_sim.view.terminal import print_warnings
from robo_sim.view.timeline import Timeline, describe_scene, to_json

MAX_QUEUED_COMMANDS = 100
KEY_TIMEOUT = 0.5  # s; the page repeats a held key, so the robot stops if the page is gone
_HISTORY_SIZE = 3_000_000  # characters of timeline, for a page that is opened late
_HEARTBEAT_PERIOD = 0.5  # s


class Backend:
    """Applies the page's commands to a simulation without ROS. sim_node has a subclass."""

    is_in_lockstep = False

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation

    def set_paused(self, paused: bool) -> None:
        self.simulation.set_run_state(RunState.PAUSED if paused else RunState.PLAYING)

    def reset(self) -> None:
        self.simulation.reset()
        self.simulation.read_sensors()

    def send_twist(self, robot: str, twist: Twist) -> None:
        self.simulation.onboard[robot].send_command(*twist)

    def send_goal(self, robot: str, goal: Waypoint) -> bool:
        """Return False. sim_node's override publishes the goal if subscribed to, and says so."""
        return False

    def has_cmd_vel_publisher(self, robot: str) -> bool:
        """Return False. sim_node's override says whether another node publishes the cmd_vel."""
        return False


class LiveView:
    """Streams a running simulation to its pages. The simulator calls it from one thread at a time.

    `on_command` is called from a thread of the server, and should get `process_commands` called.
    """

    _last_reading_time: float

    def __init__(self, backend: Backend, on_command: Callable[[], None] = lambda: None) -> None:
        self._backend, self._simulation, self._on_command = backend, backend.simulation, on_command
        self._jitter: dict[str, RecentJitter] = defaultdict(RecentJitter)  # by the chart's line
        self._scene: Scene | None = None
        self._commands: deque[PageCommand] = deque()
        self._notice, self._has_ended = (0, ""), False
        self._updated, self._revision = threading.Condition(), 0
        self._start_timeline()
        port = self._simulation.scenario.parameters.web_port
        self._server = Server(port, self._stream_lines, self._enqueue)
        self.address = self._server.address

    def close(self) -> None:
        """Send the pages a last frame, tell them that the simulator has ended, and stop serving."""
        self.send_frame()
        self._has_ended = True
        self._wake_streams()
        self._server.close()

    def on_loop_pass(self, woke: float) -> None:
        """Record when the simulator's loop woke, for the jitter chart."""
        self._jitter["simulator"].add(woke)

    def accepts_cmd_vel(self, robot: str, sent_at: float) -> bool:
        """Whether to apply a cmd_vel (not while the page drives); if so, record it for jitter."""
        if self._teleops[robot].is_active:
            return False
        self._jitter[f"cmd_vel {robot}"].add(sent_at)
        return True

    def on_reading(self) -> None:
        """Command the page's robots, unless a node takes over a goal; send a frame if due."""
        if self._simulation.recording is not self._recording:  # it has been reset
            self._start_timeline()
        now = self._simulation.clock.time
        dt = now - self._last_reading_time
        self._last_reading_time = now
        is_frame_due = frame_index(now) > self._last_frame
        for name, teleop in self._teleops.items():
            if teleop.is_active:
                if is_frame_due and teleop.route and self._backend.has_cmd_vel_publisher(name):
                    teleop.stop()
                    self._show_notice(f"A node has taken over {name}")
                onboard = self._simulation.onboard[name]
                pose = onboard.belief if onboard.has_reading else None
                self._backend.send_twist(name, teleop.update(pose, dt, time.monotonic()))
        if is_frame_due:
            jitter = {name: loop.pop_max() for name, loop in self._jitter.items()}
            worst = {name: round(value, 6) for name, value in jitter.items() if value is not None}
            self._timeline.add_entry("jitter", now, worst)
            self.send_frame()

    def send_frame(self) -> None:
        """Add a snapshot to the timeline, restarted after a reset, and wake the pages' streams."""
        if self._simulation.recording is not self._recording:
            self._start_timeline()
        snapshot = self._simulation.snapshot()
        for name, state in snapshot.robots.items():
            state.active_route = (
                self._teleops[name].route or state.active_route or self._sent_goals.get(name)
            )
        self._last_frame = frame_index(snapshot.time)
        self._timeline.add_frame(snapshot)
        self._wake_streams()

    def process_commands(self) -> None:
        """Execute the queued commands. The page shows why one was refused."""
        while self._commands:
            command = self._commands.popleft()
            try:
                self._execute(*command)
            except InputError as error:
                self._show_notice(str(error))
            if self._simulation.is_paused or command.kind == "reset":
                self.send_frame()

    def _start_timeline(self) -> None:
        """Begin an empty timeline, encode the scene if it is new, and reset teleop and goals."""
        scenario, self._recording = self._simulation.scenario, self._simulation.recording
        if scenario.scene is not self._scene:
            self._scene, self._scene_json = scenario.scene, to_json(describe_scene(scenario))
        self._teleops = {name: Teleop(robot) for name, robot in scenario.robots.items()}
        self._timeline = Timeline(scenario, _HISTORY_SIZE)
        self._last_reading_time, self._last_frame = 0.0, -1
        self._sent_goals: dict[str, ActiveRoute] = {}

    def _execute(self, kind: str, name: str, x: float, y: float) -> None:
        """Apply a page's pause, resume, reset, move, goal or drive; InputError if it is refused."""
        backend, goal = self._backend, Waypoint(x, y)
        if kind == "goal":
            self._sent_goals.pop(name, None)
        if kind in ("pause", "resume"):
            backend.set_paused(kind == "pause")
        elif kind == "reset":
            backend.reset()
        elif kind == "move" and name in self._teleops:
            raise InputError("only obstacles can be moved")
        elif kind == "move":
            self._simulation.apply_event(Event(Move(name, goal)))
            Editor(self._simulation).note_intervention(name, "moved")
        elif name not in self._teleops:
            raise InputError(f"there is no robot {name}")
        elif kind == "goal" and backend.send_goal(name, goal):  # a node has precedence
            self._sent_goals[name] = ActiveRoute([goal], goal)
            self._teleops[name].stop()
        elif kind == "goal" and backend.has_cmd_vel_publisher(name):
            raise InputError(f"A node drives {name} on cmd_vel, and none listens to goal_pose")
        elif backend.is_in_lockstep:
            raise InputError("In lock-step only a node can drive")
        elif kind == "goal":
            self._teleops[name].set_goal(goal)
        else:
            self._teleops[name].set_keys(x, y, time.monotonic())

    def _show_notice(self, text: str) -> None:
        self._notice = (self._notice[0] + 1, text)  # counted, so that the same one shows again

    def _enqueue(self, command: PageCommand) -> bool:
        """Queue a page's command and call `on_command`. False if full, or after the end."""
        if len(self._commands) >= MAX_QUEUED_COMMANDS or self._has_ended:
            return False
        self._commands.append(command)
        self._on_command()
        return True

    def _wake_streams(self) -> None:
        with self._updated:
            self._revision += 1
            self._updated.notify_all()

    def _stream_lines(self) -> Iterator[str]:
        """Yield one page's JSON lines. This only reads, so a slow page delays nothing."""
        simulation, timeline, revision, has_ended = self._simulation, None, -1, False
        cursor: dict[str, int] = {}
        while not has_ended:
            with self._updated:
                if revision == self._revision:
                    self._updated.wait(_HEARTBEAT_PERIOD)
                revision = self._revision
            has_ended, scene = self._has_ended, "null"
            if timeline is not self._timeline:
                timeline, cursor, scene = self._timeline, {}, self._scene_json
            status = {
                "paused": simulation.run_state is not RunState.PLAYING,
                "verdict": "" if simulation.verdict is None else str(simulation.verdict),
                "notice": self._notice,
                "ended": has_ended,
            }
            tracks = timeline.frames_since(cursor)
            yield f'{{"scene":{scene},"tracks":{tracks},"status":{to_json(status)}}}\n'


class Teleop:
    """Drives a robot by the keys held on the page, or to a clicked goal. `now` is wall time."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = replace(parameters, use_gyro=False)  # so that it starts at once
        # Duties of 0.7 ahead and 0.3 for turning never saturate a wheel together.
        wheel_speed, track = parameters.max_wheel_speed, parameters.wheel_separation
        self._max_twist = Twist(min(0.7 * wheel_speed, 1.0), min(0.6 * wheel_speed / track, 1.5))
        self._keys: tuple[Twist, float] | None = None  # with the time at which they expire
        self._follower: RouteFollower | None = None

    @property
    def is_active(self) -> bool:
        return bool(self._keys or self._follower)

    @property
    def route(self) -> ActiveRoute | None:
        return self._follower.progress.active_route if self._follower else None

    def set_keys(self, ahead: float, left: float, now: float) -> None:
        """Drive at these fractions of full speed, from -1 to 1. Two zeros release the robot."""
        twist = Twist(ahead * self._max_twist.speed, left * self._max_twist.turn_rate)
        self._keys, self._follower = (twist, now + KEY_TIMEOUT if ahead or left else now), None

    def set_goal(self, goal: Waypoint) -> None:
        """Drive to this goal, in place of any earlier goal or held keys."""
        self._follower = self._follower or RouteFollower([], self._parameters)
        self._follower.replace([goal])
        self._keys = None

    def stop(self) -> None:
        """Cancel keys and goal, so that the next update returns a last, zero command."""
        if self.is_active:
            self.set_keys(0.0, 0.0, -math.inf)

    def update(self, odom_pose: Pose | None, dt: float, now: float) -> Twist:
        """Return the next command; the last is always zero. Without a pose, a goal has to wait."""
        if self._keys and now < self._keys[1]:
            return self._keys[0]
        if self._follower:
            if odom_pose is None:
                self._follower.halt()
                return Twist()
            command = self._follower.update(odom_pose, dt)
            if self._follower.progress.driving or command != Twist():
                return command
        self._keys = self._follower = None
        return Twist()


class Standalone:
    """`robo_sim sim` without ROS: a simulation on the wall clock, driven only from its page."""

    def __init__(self, scenario: Scenario) -> None:
        steps_per_period(scenario.parameters, "control_rate")
        if scenario.is_judged:
            scenario.require_judgeable(has_ros=False)
        self.simulation = Simulation(scenario, Record.CLEARANCE, with_covariance=True)
        self.simulation.enable_lidars(scenario.robots if has_lidar(scenario.parameters) else ())
        self.simulation.read_sensors()
        self.view = LiveView(Backend(self.simulation))

    def run(self, should_stop: Callable[[], bool]) -> int:
        """Step in real time, serve the page, and print any verdict. Status 1 if it ends failed."""
        simulation, parameters = self.simulation, self.simulation.scenario.parameters
        factor = parameters.real_time_factor if parameters.use_sim_time else 1.0
        deadlines = Deadlines(1.0 / (parameters.control_rate * factor), time.monotonic(), MAX_LAG)
        with contextlib.closing(self.view) as view:
            while not (should_stop() or simulation.has_stopped):
                time.sleep(min(max(deadlines.next - time.monotonic(), 0.0), MAX_LAG))
                periods = deadlines.steps_due(woke := time.monotonic())
                view.on_loop_pass(woke)
                view.process_commands()
                for _ in range(periods):
                    if simulation.is_paused:
                        break
                    view.on_reading()
                    simulation.step()
                    simulation.observe()
                    awaits_verdict = simulation.scenario.is_judged and simulation.verdict is None
                    if awaits_verdict and (verdict := simulation.update_verdict()) is not None:
                        print(*verdict.met_lines, verdict, sep="\n")
                        print_warnings(verdict.warnings)
        return int(simulation.has_stopped and not simulation.judge.verdict().passed)
