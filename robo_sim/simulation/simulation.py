"""The Simulation: all the state of a run, and its step. Every command, node and API drives it."""

import enum
import math
from collections.abc import Iterable, Mapping

from robo_sim.core.clock import ControlPeriods, SimClock
from robo_sim.core.errors import InputError, allow_interrupt
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters, merge_layers, override_parameters
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.robot import SimulatedRobot
from robo_sim.physics.shapes import PosedShape
from robo_sim.physics.solids import REBUILD_STEPS
from robo_sim.physics.surroundings import MAX_OBSTACLES, Surroundings
from robo_sim.physics.walls import WALL
from robo_sim.simulation import events
from robo_sim.simulation.events import Event, EventQueue, LoggedEvent
from robo_sim.simulation.judge import Judge
from robo_sim.simulation.obstacles import ObstacleSet
from robo_sim.simulation.onboard import Onboard
from robo_sim.simulation.recording import Record, Recording, Snapshot, state_of
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.verdict import Verdict

MAX_STEPS = 20_000_000  # in one mission or one call: 27 hours at 200 Hz

_NO_MOVERS: dict[str, PosedShape] = {}  # shared by all snapshots


class RunState(enum.Enum):
    """Whether time passes by itself. The names are those of simulation_interfaces."""

    PLAYING = "playing"
    PAUSED = "paused"
    STOPPED = "stopped"  # paused, at the start
    NO_WORLD = "without a world"
    QUITTING = "quitting"


class Simulation:
    """A Scenario as it runs. It is plain data, so a copy or a pickle runs on alike.

    One control cycle is: `read_sensors`, a command for each robot, `observe`, and `advance_to`.
    """

    def __init__(
        self,
        scenario: Scenario,
        record: Record = Record.NOTHING,
        *,
        with_covariance: bool = False,
        allow_overlap: bool = False,
    ) -> None:
        self.scenario, self.clock = scenario, SimClock(scenario.parameters.physics_rate)
        self.surroundings = Surroundings(scenario.scene, self.clock)
        self.obstacles = ObstacleSet(self.surroundings)
        self.robots = {
            name: SimulatedRobot(name, parameters, self.surroundings)
            for name, parameters in scenario.robots.items()
        }
        self.onboard = {
            name: Onboard(robot, with_covariance=with_covariance)
            for name, robot in self.robots.items()
        }
        # Added while it runs, by a service. A reset keeps them.
        self.spawned_robots: dict[str, Parameters] = {}
        self.spawned_obstacles: dict[str, ObstacleSpec] = {}
        self.run_state, self.steps_left = RunState.PLAYING, 0  # to be taken although it is paused
        self._record = record
        self._shared_log: tuple[LoggedEvent, ...] = ()  # `event_log`, for snapshots to share
        self.verdict: Verdict | None = None  # once the run is over
        self._start(check_overlap=not allow_overlap)

    @property
    def first(self) -> Onboard:
        """The first robot's computer."""
        return next(iter(self.onboard.values()))

    # The control cycle

    def step(self) -> None:
        """Run the physics for one control period, and read the sensors."""
        self.advance_to(self.clock.steps + self.control_periods.next_steps())
        self.read_sensors()

    def run_until(self, last_step: int, steps_per_reading: int) -> None:
        """Run the physics up to `last_step`, and read the sensors regularly and at the end."""
        while self.clock.steps < last_step:
            self.advance_to(min(self.clock.steps + steps_per_reading, last_step))
            self.read_sensors()

    def advance_to(self, last_step: int) -> None:
        """Run physics steps up to `last_step`, firing events. Movers go first, then robots."""
        clock = self.clock
        while clock.steps < last_step:
            clock.set_steps(clock.steps + 1)
            if clock.steps >= self._rebuild_step:
                self._expire_trees()
            for mover in self._movers:
                mover.step()
            for onboard in self._onboards:
                onboard.robot.step()
            if self._limits_clearance:  # even between two readings
                for onboard in self._onboards:
                    bumper = onboard.robot.body.bumper
                    bumper.update_min_clearance(bumper.clearance_limit)
            if clock.steps >= clock.next_event_step:
                self._fire_due_events()

    def _expire_trees(self) -> None:
        """Have the trees of all that moves rebuilt, before anything can leave its circle."""
        self.surroundings.movers.is_stale = self.surroundings.bodies.is_stale = True
        # A slow physics_rate has long steps, and Ctrl-C can't wait for so many of them.
        self._rebuild_step = self.clock.steps + min(REBUILD_STEPS, self.clock.steps_in(1.0))
        allow_interrupt()

    def read_sensors(self) -> None:
        """Read each robot's sensors, and update its odometry."""
        for onboard in self._onboards:
            onboard.read_sensors(self.clock.stamp)

    def enable_lidars(self, robots: Iterable[str]) -> None:
        """Scan with these robots' readings from now on. Until then no rays are cast."""
        for name in robots:
            self.robots[name].is_scanning = True

    def observe(self) -> None:
        """Measure the clearances, and add the moment of the latest reading to the recording."""
        self._measure_clearances()
        if self.recording.add(self.clock.time, self.onboard):
            self.recording.add_frame(self.snapshot())

    def update_verdict(self) -> Verdict | None:
        """Ask the judge whether the run is over, and return the verdict once it is."""
        if self.verdict is None and self.judge.is_over():
            self.verdict = self.judge.verdict()
        return self.verdict

    def movers(self) -> dict[str, PosedShape]:
        """Return what moves beside the scenario's robots: obstacles with a path, spawned robots."""
        if not (self._movers or self.spawned_robots):
            return _NO_MOVERS
        movers = {}
        for mover in self._movers:
            movers[mover.name] = PosedShape(mover.shape, mover.pose)
        for name in self.spawned_robots:
            movers[name] = PosedShape(self.robots[name].body.shape, self.robots[name].body.pose)
        return movers

    def snapshot(self) -> Snapshot:
        """Copy the present state of the robots, the obstacles and the event log."""
        obstacles, moving, robots = self.obstacles, self.movers(), {}
        if len(self._shared_log) < len(self.recording.event_log):
            self._shared_log = tuple(self.event_log)
        for name in self.recording.robots:
            robots[name] = state_of(self.onboard[name])
        return Snapshot(
            self.clock.time, robots, obstacles.static, moving, obstacles.specs, self._shared_log
        )

    def finish_recording(self) -> Recording:
        """Return the recording, with a frame of the present moment at its end."""
        self.recording.add_frame(self.snapshot())
        return self.recording

    # Pause and reset

    @property
    def has_stopped(self) -> bool:
        """Whether the run is over for good: with exit_when_done, from the moment of the verdict."""
        return self.verdict is not None and self.scenario.parameters.exit_when_done

    @property
    def is_paused(self) -> bool:
        """Whether a loop on the wall clock must take no step now."""
        return (self.run_state is not RunState.PLAYING and not self.steps_left) or self.has_stopped

    def set_run_state(self, state: RunState) -> None:
        """Pause, resume or stop. Any single steps that are left are dropped."""
        self.run_state, self.steps_left = state, 0

    def reset(self) -> None:
        """Begin the scenario again, with a new recording. Stamps and encoder counts carry on."""
        self.clock.restart()
        self.surroundings.set_scene(self.scenario.scene)
        for name, parameters in self.initial_robots().items():
            self.robots[name].reset(parameters)
            self.onboard[name].restart(parameters)
        self._start(check_overlap=False)

    def initial_robots(self) -> dict[str, Parameters]:
        """Return each robot's parameters after a reset."""
        return {**self.scenario.robots, **self.spawned_robots}

    def initial_obstacles(self) -> dict[str, ObstacleSpec]:
        """Return the obstacles after a reset. What was spawned under a freed name keeps it."""
        specs = {**self.scenario.scene.models, **self.scenario.obstacles, **self.spawned_obstacles}
        return {name: spec for name, spec in specs.items() if name not in self.spawned_robots}

    def _start(self, *, check_overlap: bool) -> None:
        """Set up obstacles, events, recording and judge, and fire the events of time zero."""
        self.recording = Recording(self.scenario, self._record)
        self.event_log = self.recording.event_log
        self.control_periods = ControlPeriods(self.scenario.parameters)
        self._shared_log = ()
        self._overrides: list[Event] = []  # the Set events that hold now, oldest first
        bodies = {name: robot.body for name, robot in self.robots.items()}
        self._events = EventQueue(self.scenario.events, bodies, self.clock)
        self.obstacles.clear()
        self.obstacles.place(self.initial_obstacles())
        self.invalidate_caches()
        for name in self.robots if check_overlap else ():
            self._refuse_blocked_start(name)
        self._fire_due_events()
        for name, record in self.recording.robots.items():
            record.x, record.y, record.yaw = self.pose_of(name)  # an event may have moved it
        self.judge: Judge = Judge(self.recording)
        self.verdict = None

    def _refuse_blocked_start(self, name: str) -> None:
        overlap = self.describe_overlap(name, name_the_map=True)
        if overlap:
            location = self.scenario.start_locations.get(name)
            raise InputError(
                f"{location + ': ' if location else ''}{overlap}: choose another initial_pose"
            )

    # Events, and other changes while it runs

    def __contains__(self, name: str) -> bool:
        return name in self.robots or name in self.obstacles

    def pose_of(self, name: str) -> Pose:
        """Return the true pose of a robot or an obstacle."""
        return self.robots[name].body.pose if name in self.robots else self.obstacles[name].pose

    def describe_overlap(
        self, name: str, pose: Pose | None = None, *, name_the_map: bool = False
    ) -> str:
        """Say what the robot would be inside, at this pose or its own; empty if it is free."""
        robot, pose = self.robots[name], pose or self.pose_of(name)
        obstacle = robot.body.bumper.blocker_at(pose)
        if not obstacle:
            return ""
        if name_the_map and (obstacle == WALL or obstacle in self.scenario.scene.models):
            obstacle += f" of {robot.parameters.map}"
        who = name if len(self.robots) > 1 else "the robot"
        return f"at x {pose.x:g}, y {pose.y:g} {who} would be inside {obstacle}"

    def apply_event(self, event: Event) -> None:
        """Fire an event now, then any others due. If impossible, raise and change nothing."""
        self._start_event(event)
        self._fire_due_events()

    def set_scenario_parameters(self, scenario: Scenario) -> None:
        """Give the robots this scenario's parameters. Those that events have set stay on top."""
        self.scenario = scenario
        self._apply_overrides(scenario.robots, self._overrides)

    def place_obstacles(self, specs: Mapping[str, ObstacleSpec]) -> None:
        """Add or replace obstacles, unless one would be on a robot."""
        self.obstacles.place(specs, [robot.body for robot in self.robots.values()])
        self.invalidate_caches()

    def log(self, text: str, event: Event | None = None, *, was_refused: bool = False) -> None:
        self.event_log.append(LoggedEvent(self.clock.time, text, event, was_refused))

    def invalidate_caches(self) -> None:
        """Rebuild the collision caches, after something has come, gone, jumped or changed shape."""
        bodies = [robot.body for robot in self.robots.values()]
        expected = self.scenario.expectations
        self.obstacles.invalidate_caches(bodies, self.scenario.parameters.scan_height)
        self._movers, self._onboards = self.obstacles.movers, list(self.onboard.values())
        self._expire_trees()
        for robot in self.robots.values():
            robot.invalidate_cache()
        self._limits_clearance = any(item.clearance for item in expected)
        for item in expected:
            bumper = self.robots[item.robot].body.bumper
            bumper.clearance_limit = max(bumper.clearance_limit, item.clearance or 0.0)
        is_alone = not (self.surroundings.walls or self.obstacles or len(self.robots) > 1)
        is_wanted = self._limits_clearance or Record.CLEARANCE in self._record
        self._measures_clearance = is_wanted and not is_alone
        self._events.recheck_triggers()

    def _fire_due_events(self) -> None:
        """Start or end the events that are due, log any refusal, and measure the clearances."""
        for event, is_end in self._events.pop_due():
            try:
                self._end_event(event) if is_end else self._start_event(event)
            except InputError as error:
                text = f"{event.location}: the event at {self.clock.time:g} s can't happen: {error}"
                self.log(text.lstrip(": "), event, was_refused=True)
        self._measure_clearances()

    def _measure_clearances(self) -> None:
        if self._measures_clearance:
            for onboard in self._onboards:
                onboard.robot.body.bumper.update_min_clearance(math.inf)

    def _start_event(self, event: Event) -> None:
        action = event.action
        if isinstance(action, events.Fail):
            self._set_faults(event.robots, action.parts, is_over=False)
        elif isinstance(action, events.Set):
            earlier = [item for item in self._overrides if not event.supersedes(item)]
            self._apply_overrides(event.robots, [*earlier, event])
        elif isinstance(action, events.Add):
            for name in filter(self.__contains__, action.obstacles):
                raise InputError(f"{name} is there already")
            if len(self.obstacles) + len(action.obstacles) > MAX_OBSTACLES:
                limit = f"the limit of {MAX_OBSTACLES:,} obstacles"
                raise InputError(f"there would be more than {limit}")
            self.place_obstacles(action.obstacles)
        elif isinstance(action, events.Remove):
            del self.obstacles[self.obstacles[action.name].name]
            self.invalidate_caches()
        else:
            name, (x, y, yaw) = action
            self._teleport(name, Pose(x, y, self.pose_of(name).yaw if yaw is None else yaw))
        self._events.schedule_end(event)
        self.log(event.describe(), event)

    def _end_event(self, event: Event) -> None:
        if isinstance(event.action, events.Fail):
            self._set_faults(event.robots, event.action.parts, is_over=True)
        else:
            self._apply_overrides(event.robots, [e for e in self._overrides if e is not event])
        self.log(event.describe(has_ended=True))

    def _set_faults(self, robots: Iterable[str], parts: Iterable[str], *, is_over: bool) -> None:
        for name in robots:
            for part in parts:
                self.robots[name].fail(part, is_over=is_over)

    def _teleport(self, name: str, pose: Pose) -> None:
        if name not in self.robots:
            self.place_obstacles({name: ObstacleSpec(self.obstacles[name].spec.shape, pose)})
            return
        overlap = self.describe_overlap(name, pose)
        if overlap:
            raise InputError(overlap)
        self.robots[name].place(pose)
        self.invalidate_caches()

    def _apply_overrides(self, names: Iterable[str], overrides: list[Event]) -> None:
        """Lay these Set events over the robots' parameters; raise if a body would not fit."""
        before, after = {name: self.robots[name].parameters for name in names}, {}
        for name in before:
            actions = (event.action for event in overrides if name in event.robots)
            values = merge_layers(
                *(item.values for item in actions if isinstance(item, events.Set))
            )
            after[name] = override_parameters(self.scenario.robots[name], values)
        self._set_body_shapes(after)
        for overlap in filter(None, map(self.describe_overlap, before)):
            self._set_body_shapes(before)
            raise InputError(overlap)
        for name, parameters in after.items():
            self.robots[name].reconfigure(parameters)
        self._overrides = overrides

    def _set_body_shapes(self, robots: Mapping[str, Parameters]) -> None:
        for name, parameters in robots.items():
            self.robots[name].body.reconfigure(parameters)
        self.invalidate_caches()
