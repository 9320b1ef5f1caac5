"""World and Robot: the public way to step a Simulation from Python, with no controller."""

import contextlib
import math
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, wrapped_pose
from robo_sim.core.parameters import MAX_COORDINATE, Parameters, has_lidar
from robo_sim.core.timing import steps_per_period
from robo_sim.files.routes import to_waypoint
from robo_sim.files.yaml_entry import YamlEntry
from robo_sim.physics.robot import SimulatedRobot
from robo_sim.simulation import events
from robo_sim.simulation.events import Event
from robo_sim.simulation.onboard import Onboard
from robo_sim.simulation.recording import Record
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.scenario_file import SECONDS, parse_fail, parse_obstacle, parse_set
from robo_sim.simulation.simulation import MAX_STEPS, Simulation
from robo_sim.simulation.verdict import Verdict

MAX_RANGES = 250_000_000  # from one call of `scan`: 2 GB


class Runner(Protocol):
    """Advances a World's simulation: in this call, or in lock-step with the fixture's nodes."""

    @property
    def simulation(self) -> Simulation:
        """The simulation, which may be a new one after a reset."""

    @property
    def lock(self) -> contextlib.AbstractContextManager[Any]:
        """Guards the simulation, if another thread steps it."""

    def wait(self, seconds: float) -> None:
        """Let this much simulated time pass."""

    def reset(self, seed: int | None) -> None:
        """Begin anew, with this seed or the last one."""


class World:
    """Robots and obstacles on one clock. A deep copy or a pickle of it runs on alike.

    `scenario` is a file or a shipped name, and `parameters` override its values. With `record`,
    `show` has a replay.
    """

    def __init__(
        self,
        scenario: str | Path | None = None,
        parameters: Parameters | Mapping[str, Any] | None = None,
        *,
        record: bool = False,
        _runner: Runner | None = None,
    ) -> None:
        if isinstance(scenario, Parameters | Mapping):
            raise InputError("the first argument is the scenario: write World(parameters=...)")
        self._runner = _runner or _LocalRunner(resolve_arguments(parameters, scenario), record)
        self._longest_step = MAX_STEPS / self._runner.simulation.clock.rate
        self._has_had_obstacles = False
        self.robots = {
            name: Robot(_part_of=(self, name)) for name in self._runner.simulation.robots
        }

    @property
    def time(self) -> float:
        """Simulated seconds since the start or the last reset."""
        return round(self._runner.simulation.clock.time * 1e9) / 1e9

    def step(self, seconds: float) -> None:
        """Let this much time pass. An event that can't happen is an InputError afterwards."""
        __tracebackhide__ = True
        self._check_seconds(seconds)
        self._runner.wait(seconds)

    def add(self, name: str, **obstacle: Any) -> None:
        """Add an obstacle, with the keys that it would have in a scenario."""
        if not isinstance(name, str):
            raise InputError(f"an obstacle's name is {name!r}, but must be text")
        self._apply(Event(events.Add({name: parse_obstacle(YamlEntry(obstacle, name))})))
        self._has_had_obstacles = True

    def remove(self, name: str) -> None:
        """Take an obstacle away."""
        self._apply(Event(events.Remove(name)))

    def move(self, name: str, pose: Sequence[float]) -> None:
        """Teleport a robot or an obstacle to x, y and maybe yaw. No odometry is told."""
        self._apply(Event(events.Move(name, to_waypoint(pose, "pose"))))

    def pose_of(self, name: str) -> Pose:
        """Return the true pose of a robot or an obstacle."""
        return wrapped_pose(self._runner.simulation.pose_of(name))

    def reset(self, seed: int | None = None) -> None:
        """Begin anew, with this seed or the last one."""
        self._runner.reset(seed)

    def verdict(self) -> Verdict:
        """Judge the run since the start or the last reset. A `reach` still to come is unmet."""
        with self._runner.lock:
            simulation = self._runner.simulation
            for name, record in simulation.recording.robots.items():  # if none was observed
                record.update_summary(simulation.clock.time, simulation.onboard[name])
            simulation.recording.time = simulation.clock.time
            return simulation.judge.verdict()

    def show(self) -> Any:
        """Return a replay of all since the start or the last reset."""
        # Imported from a layer above, since users expect a world to show itself.
        from robo_sim.view.replay import ReplayPage

        with self._runner.lock:
            if not self._runner.simulation.recording.frames:
                raise InputError(
                    "nothing was recorded: make the World or the Robot with record=True"
                )
            recording = self._runner.simulation.finish_recording()
        verdict = self.verdict().if_decided if recording.scenario.is_judged else None
        return ReplayPage(recording, verdict=verdict, exact_scans=True)

    def _check_seconds(self, seconds: float) -> None:
        if not 0.0 <= seconds <= self._longest_step:
            raise InputError(f"seconds is {seconds}, but must be from 0 to {self._longest_step:g}")

    def _apply(self, event: Event) -> None:
        """Fire an event under the lock, and add a frame if the run is being recorded."""
        with self._runner.lock:
            self._runner.simulation.apply_event(event)
            if self._runner.simulation.recording.frames:
                self._runner.simulation.finish_recording()


class Robot:
    """A slipping robot and its odometry. Made by itself, it is the only one in its `world`."""

    def __init__(
        self,
        parameters: Parameters | None = None,
        *,
        record: bool = False,
        _part_of: tuple[World, str] | None = None,
    ) -> None:
        if _part_of:
            self.world, self._name = _part_of
            return
        self.world = World(parameters=parameters, record=record)
        self._name, *others = self.world.robots
        if others:
            raise InputError("the scenario has several robots: use World, and its robots")
        self.world.robots[self._name] = self

    @property
    def time(self) -> float:
        """Simulated seconds so far."""
        return self.world.time

    @property
    def true_pose(self) -> Pose:
        """Where the robot is."""
        return self.world.pose_of(self._name)

    @property
    def odom_pose(self) -> Pose:
        """Where its odometry says it is."""
        return wrapped_pose(self._onboard.belief)

    @property
    def ticks(self) -> tuple[int, int]:
        """The left and right encoder counts; while the encoders have failed, the last ones."""
        return int(self._onboard.left_count), int(self._onboard.right_count)

    @property
    def gyro(self) -> float | None:
        """The turn rate that the gyro read last; None while it has failed."""
        return None if "imu" in self._robot.failed else self._onboard.sensor_data().gyro_rate

    @property
    def collisions(self) -> int:
        """How often it has run into something."""
        return len(self._robot.body.collisions)

    @property
    def clearance(self) -> float:
        """The gap now from its body to the nearest thing; inf if that is over 10 m."""
        with self.world._runner.lock:
            return self._robot.body.bumper.clearance()

    def drive(self, left_duty: float, right_duty: float, seconds: float) -> None:
        """Hold these duties, each from -1 to 1, and let the world run for this long."""
        if not (abs(left_duty) <= 1.0 and abs(right_duty) <= 1.0):
            raise InputError(f"duties are {left_duty} and {right_duty}, but must be from -1 to 1")
        self.world._check_seconds(seconds)
        self._robot.set_duty(float(left_duty), float(right_duty))
        self.world.step(seconds)

    def command(self, speed: float, turn_rate: float) -> None:
        """Ask for a twist, as on cmd_vel: it holds until the next one or cmd_vel_timeout."""
        if not (math.isfinite(speed) and math.isfinite(turn_rate)):
            raise InputError(f"speed is {speed} and turn rate {turn_rate}, but both must be finite")
        self._onboard.send_command(float(speed), float(turn_rate))

    def fail(self, part: str, seconds: float | None = None) -> None:
        """Let a part fail, for this long or for good."""
        duration = math.inf if seconds is None else SECONDS.check("seconds", seconds)
        self.world._apply(
            Event(parse_fail(YamlEntry({"fail": part}, "fail")), (self._name,), duration)
        )

    def set(self, **values: Any) -> None:
        """Change physical parameters of the true robot. Its odometry isn't told."""
        self.world._apply(Event(parse_set(YamlEntry(values, "set")), (self._name,)))

    def scan(self, pose: Any = None) -> Floats | None:
        """Return the ranges of a scan that ends now, or None during a lidar fault.

        By default a beam that hits nothing reads inf. With `pose`, return a noise-free scan from
        that pose, even during a fault. With an N x 3 array of poses, return a row for each.
        """
        runner = self.world._runner
        robot = runner.simulation.robots[self._name]
        if not (has_lidar(robot.parameters) or self.world._has_had_obstacles):
            raise InputError("there is nothing to scan: set the parameter map, or add an obstacle")
        with runner.lock:  # the lidar has one buffer, which its own scans use too
            if pose is None:
                return robot.lidar.measure() if robot.has_scan else None
            if _has_rows(pose):
                return robot.lidar.scan_each(_to_poses(pose, robot.parameters.scan_beams))
            x, y, yaw = to_waypoint(pose, "pose")
            return robot.lidar.scan(x, y, yaw or 0.0)

    def show(self) -> Any:
        """Return its world's replay."""
        return self.world.show()

    @property
    def _robot(self) -> SimulatedRobot:
        return self.world._runner.simulation.robots[self._name]

    @property
    def _onboard(self) -> Onboard:
        """The robot's computer, with its latest readings, odometry and command."""
        return self.world._runner.simulation.onboard[self._name]


def _has_rows(pose: Any) -> bool:
    """Whether this is meant as several poses, and not as one."""
    if isinstance(pose, (list, tuple)):
        return bool(pose) and isinstance(pose[0], (list, tuple, np.ndarray))
    return np.ndim(pose) > 1


def _to_poses(rows: Any, beams: int) -> Floats:
    """Return an N x 3 array, or raise InputError."""
    try:
        poses = np.asarray(rows, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError("poses must be rows of three numbers: x, y and yaw") from None
    if poses.shape[1:] != (3,):
        raise InputError(f"poses have the shape {poses.shape}, but must be N x 3: x, y and yaw")
    if len(poses) * beams > MAX_RANGES:
        raise InputError(
            f"{len(poses):,} scans are past the limit of {MAX_RANGES:,} ranges at once"
        )
    for row in np.flatnonzero(~(np.abs(poses) <= MAX_COORDINATE).all(axis=1)).tolist():
        to_waypoint(poses[row].tolist(), f"pose {row}")  # which says what is wrong
    return poses


class _LocalRunner:
    """Steps a simulation in the caller's thread, as fast as it can."""

    lock = threading.RLock()  # one for all, since worlds share maps, and a lock has no copy

    def __init__(self, scenario: Scenario, record: bool) -> None:
        self._records = record
        is_limited = any(robot.max_odometry_error for robot in scenario.robots.values())
        self._observes = record or is_limited or bool(scenario.expectations)
        self._steps_per_reading = round(steps_per_period(scenario.parameters, "control_rate"))
        self._start(scenario)

    def wait(self, seconds: float) -> None:
        """Simulate this long, reading the sensors each period; then raise for any refused event."""
        simulation = self.simulation
        clock, log = simulation.clock, simulation.event_log
        logged = len(log) if self._time_asked else 0
        # Rounding the total keeps many short steps from losing or gaining time.
        self._time_asked += seconds
        last_step = round(self._time_asked * clock.rate)
        while self._observes and clock.steps < last_step:
            simulation.advance_to(min(clock.steps + self._steps_per_reading, last_step))
            simulation.read_sensors()
            simulation.observe()
            simulation.judge.is_over()  # which notes the goals that are reached
        simulation.run_until(last_step, self._steps_per_reading)
        for entry in log[logged:]:
            if entry.was_refused:
                raise InputError(entry.text)

    def reset(self, seed: int | None) -> None:
        # A new simulation, so that the encoders' counts begin at zero too.
        scenario = self.simulation.scenario
        self._start(scenario if seed is None else scenario.with_seed(seed))

    def _start(self, scenario: Scenario) -> None:
        record = Record.FRAMES if self._records else Record.NOTHING
        self.simulation = Simulation(scenario, record, with_covariance=self._records)
        self.simulation.read_sensors()
        self.simulation.observe()
        self._time_asked = 0.0
