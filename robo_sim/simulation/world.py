"""A world and its robots for experiments of your own, with no controller."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, wrapped_pose
from robo_sim.core.parameters import Parameters
from robo_sim.core.schedule import steps_per_reading
from robo_sim.files.routes.route import waypoint_from
from robo_sim.physics.lidar import has_lidar
from robo_sim.physics.robot import Sensed, TrueRobot
from robo_sim.simulation import events
from robo_sim.simulation.events import Action, Event
from robo_sim.simulation.headless import MAX_STEPS, HeadlessWorld
from robo_sim.simulation.resolve import scenario_of
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.scenario_file import SECONDS, Entry, failure_of, plan_of, setting_of
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.timeline import Film


class World:
    """Robots and obstacles on one clock. A deep copy or a pickle of it runs on alike.

    `scenario` is a file or a shipped name. `parameters` lie over it: all of a dict's values, or
    those of a `Parameters` that are not at their defaults. With `record`, `show` has a replay.
    """

    def __init__(
        self,
        scenario: str | Path | None = None,
        parameters: Parameters | Mapping[str, Any] | None = None,
        *,
        record: bool = False,
    ) -> None:
        if isinstance(scenario, Parameters | Mapping):
            raise InputError("the first argument is the scenario: write World(parameters=...)")
        self._has_had_obstacles = False
        self._begin(scenario_of(parameters or {}, scenario), record=record)
        self._meet_robots()

    @property
    def time(self) -> float:
        """Simulated seconds since the start or the last reset."""
        return round(self._true.clock.time * 1e9) / 1e9

    def step(self, seconds: float) -> None:
        """Let this much time pass. An event that can't happen is an InputError afterwards."""
        self._check_seconds(seconds)
        headless, rate = self._headless, self._true.clock.rate
        earlier = len(self._true.happenings) if self._time_asked else 0
        # Rounding the total keeps many short steps from losing or gaining time.
        self._time_asked += seconds
        last_step = round(self._time_asked * rate)
        period = round(steps_per_reading(self._true.scenario.parameters, "control_rate"))
        while headless.clock.steps < last_step:
            headless.run_to(min(headless.clock.steps + period, last_step))
            if self._film and self._film.is_due(headless.clock.time, len(self._true.happenings)):
                self._film.add(self._snapshot())
        for happening in self._true.happenings[earlier:]:
            if happening.was_refused:
                raise InputError(happening.text)

    def add(self, name: str, **obstacle: Any) -> None:
        """Takes the keys that an obstacle has in a scenario."""
        if not isinstance(name, str):
            raise InputError(f"an obstacle's name is {name!r}, but must be text")
        self._make_happen(events.Add({name: plan_of(Entry(obstacle, name))}))
        self._has_had_obstacles = True

    def remove(self, name: str) -> None:
        """Take an obstacle away."""
        self._make_happen(events.Remove(name))

    def move(self, name: str, pose: Sequence[float]) -> None:
        """Put a robot or an obstacle down at rest at x, y and maybe yaw. No odometry is told."""
        self._make_happen(events.Move(name, waypoint_from(pose, "pose")))

    def pose_of(self, name: str) -> Pose:
        """Where a robot or an obstacle truly is."""
        return wrapped_pose(self._true.pose_of(name))

    def reset(self, seed: int | None = None) -> None:
        """Begin anew, with this seed or the last one."""
        scenario = self._true.scenario
        self._begin(scenario if seed is None else scenario.with_seed(seed), record=bool(self._film))

    def show(self) -> Any:
        """A replay of all since the start or the last reset, as `MissionResult.show` gives."""
        # Imported from a layer above, since users expect a world to show itself.
        from robo_sim.view.replay import ReplayPage

        return ReplayPage(self._film_so_far())

    def _begin(self, scenario: Scenario, *, record: bool) -> None:
        self._headless = HeadlessWorld(scenario, with_covariance=record)
        self._time_asked = 0.0
        self._film = Film(scenario) if record else None
        if self._film:
            self._film.add(self._snapshot())

    def _film_so_far(self) -> Film:
        if not self._film:
            raise InputError("nothing was recorded: make the World or the Robot with record=True")
        self._film.add(self._snapshot())
        return self._film

    def _snapshot(self) -> Snapshot:
        """Its scans are exact, since a draw of noise would change those that the user takes."""
        snapshot = self._headless.snapshot(in_full=True)
        for name, state in snapshot.robots.items():
            robot = self._true.robots[name]
            state.sensed = Sensed(None, None, None)
            if self._has_something_to_scan and "scan" not in robot.failed:
                state.sensed.scan = robot.lidar.sweep(noisy=False)
        return snapshot

    @property
    def _has_something_to_scan(self) -> bool:
        return has_lidar(self._true.scenario.parameters) or self._has_had_obstacles

    @property
    def _true(self) -> Simulation:
        return self._headless.true

    def _check_seconds(self, seconds: float) -> None:
        longest = MAX_STEPS / self._true.clock.rate
        if not 0.0 <= seconds <= longest:
            raise InputError(f"seconds is {seconds}, but must be from 0 to {longest:g}")

    def _meet_robots(self) -> None:
        self.robots = {name: Robot.__new__(Robot) for name in self._true.robots}
        for name, robot in self.robots.items():
            robot.world, robot._name = self, name

    def _on_board(self, robot: str) -> tuple[Pose, tuple[float, float], Sensed]:
        """Its odometry's pose, the last counts that came, and the latest of its sensors."""
        found = self._headless.robots[robot]
        return found.odometry.pose, found.reading[1:3], found.sensed

    def _make_happen(self, action: Action, *robots: str, duration: float = math.inf) -> None:
        self._true.make_happen(Event(action, robots, duration))
        if self._film:
            self._film.add(self._snapshot())


class Robot:
    """A slipping robot and its odometry. Made by itself, it is the only one in its `world`."""

    def __init__(self, parameters: Parameters | None = None, *, record: bool = False) -> None:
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
        return wrapped_pose(self.world._on_board(self._name)[0])

    @property
    def ticks(self) -> tuple[int, int]:
        """The left and right encoder counts; while the encoders have failed, the last ones."""
        left, right = self.world._on_board(self._name)[1]
        return int(left), int(right)

    @property
    def gyro(self) -> float | None:
        """The turn rate that the gyro read last; None while it has failed."""
        return None if "imu" in self._true.failed else self.world._on_board(self._name)[2].gyro_rate

    @property
    def collisions(self) -> int:
        """How often it has run into something."""
        return len(self._true.body.collisions)

    @property
    def clearance(self) -> float:
        """The gap now from its body to the nearest thing; inf if that is over 10 m."""
        return self._true.body.bumper.clearance()

    def drive(self, left_duty: float, right_duty: float, seconds: float) -> None:
        """Hold these duties, each from -1 to 1, and let the world run for this long."""
        if not (abs(left_duty) <= 1.0 and abs(right_duty) <= 1.0):
            raise InputError(f"duties are {left_duty} and {right_duty}, but must be from -1 to 1")
        self.world._check_seconds(seconds)
        self._true.set_duty(left_duty, right_duty)
        self.world.step(seconds)

    def command(self, speed: float, turn_rate: float) -> None:
        """Ask for a twist, as on cmd_vel: it holds until the next one or cmd_vel_timeout."""
        if not (math.isfinite(speed) and math.isfinite(turn_rate)):
            raise InputError(f"speed is {speed} and turn rate {turn_rate}, but both must be finite")
        self._true.command(float(speed), float(turn_rate))

    def fail(self, part: str, seconds: float | None = None) -> None:
        """Let a part fail, for this long or for good."""
        duration = math.inf if seconds is None else SECONDS.check("seconds", seconds)
        failure = failure_of(Entry({"fail": part}, "fail"))
        self.world._make_happen(failure, self._name, duration=duration)

    def set(self, **values: Any) -> None:
        """Change physical parameters of the true robot. Its odometry isn't told."""
        self.world._make_happen(setting_of(Entry(values, "set")), self._name)

    def scan(self, pose: Sequence[float] | None = None) -> Floats | None:
        """The ranges of a sweep that ends now. By default no return is inf, and too near -inf.

        While it has failed there are none. From another `pose` they are exact, and always there.
        """
        robot = self._true
        if not self.world._has_something_to_scan:
            raise InputError("there is nothing to scan: set the parameter map, or add an obstacle")
        if pose is not None:
            x, y, yaw = waypoint_from(pose, "pose")
            return robot.lidar.scan(Pose(x, y, yaw or 0.0), noisy=False)
        return None if "scan" in robot.failed else robot.lidar.sweep().ranges

    def show(self) -> Any:
        """Its world's replay."""
        return self.world.show()

    @property
    def _true(self) -> TrueRobot:
        return self.world._true.robots[self._name]
