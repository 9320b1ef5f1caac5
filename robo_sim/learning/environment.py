"""The Gymnasium environment: actions in; observations, rewards and the truth out."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Twist, Waypoint, clamp, wrap_angle
from robo_sim.core.parameter_rules import shown
from robo_sim.files.routes import to_waypoint
from robo_sim.learning.observation import Observation, lowest_observation, observe
from robo_sim.learning.task import STEP_RATE, Task
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation


class Episode:
    """A run of the task. `collided` and `progress` are those of the latest step."""

    def __init__(self, task: Task, scenario: Scenario) -> None:
        self.simulation = simulation = Simulation(scenario, Record.SAMPLES | Record.FRAMES)
        self.onboard, (self.expected,) = simulation.first, scenario.expectations
        assert self.expected.reach
        self.goal = self.expected.reach
        self.onboard.course = ActiveRoute((), self.goal)
        self._others = [simulation.onboard[name] for name in task.routes]
        for name, route in task.routes.items():
            simulation.onboard[name].follower = RouteFollower(route, scenario.robots[name])
        simulation.enable_lidars([self.expected.robot])
        simulation.read_sensors()
        simulation.observe()
        self.collided, self.progress = False, 0.0
        self.distance = simulation.judge.distance_to(self.expected)

    @property
    def is_success(self) -> bool:
        """Whether the robot is truly at its goal, and has run into nothing."""
        return self.simulation.judge.is_at(self.expected) and not self.onboard.robot.body.collisions

    def step(self, command: Twist) -> None:
        """Hold this command for a control period."""
        simulation, body = self.simulation, self.onboard.robot.body
        self.onboard.send_command(command)
        for other in self._others:
            other.run_controller()
        collisions, travelled, distance = len(body.collisions), body.travelled, self.distance
        simulation.step()
        simulation.observe()
        self.collided = len(body.collisions) > collisions
        self.distance = simulation.judge.distance_to(self.expected)
        # Being teleported by an event is no progress.
        driven = body.travelled - travelled
        self.progress = clamp(distance - self.distance, -driven, driven)


Info = dict[str, Any]

# The reward is the metres by which the robot truly came nearer to its goal, and these.
SUCCESS_REWARD, COLLISION_REWARD, REWARD_PER_SECOND = 5.0, -5.0, -0.05


class Navigate(gymnasium.Env[Observation, NDArray[np.float32]]):
    """Reach a goal by lidar and odometry. `values` override the scenario's parameters."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": STEP_RATE}  # noqa: RUF012

    def __init__(
        self,
        scenario: str | Path | None = None,
        randomize: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        **values: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode is {shown(render_mode)}, but must be rgb_array or human")
        self._task = Task(scenario, {} if randomize is None else randomize, values)
        parameters = self._task.parameters
        for warning in self._task.scenario.warnings:
            warnings.warn(warning, stacklevel=2)
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": parameters.control_rate}
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = gymnasium.spaces.Box(lowest_observation(parameters), 1.0)
        self._first_seed = parameters.seed if "seed" in values else None
        self._latest: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Begin an episode. The options `start` and `goal` take the place of those drawn."""
        start, goal = _start_and_goal(options or {})
        super().reset(seed=self._first_seed if seed is None else seed)
        self._first_seed = None
        scenario, drawn = self._task.draw(self.np_random, start, goal)
        self._latest = episode = Episode(self._task, scenario)
        return self._observation(episode, (0.0, 0.0)), {**_truth(episode), "parameters": drawn}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Drive for a control period, at these shares of the top speed and turn rate."""
        episode, (forward, turning) = self._episode, _shares_of(action)
        limits, clock = episode.simulation.scenario.parameters, episode.simulation.clock
        steps = clock.steps
        episode.step(Twist(forward * limits.max_linear_speed, turning * limits.max_angular_speed))
        info = _truth(episode)
        reward = episode.progress + REWARD_PER_SECOND * (clock.steps - steps) / clock.rate
        if terminated := info["is_success"] or episode.collided:
            reward += COLLISION_REWARD if episode.collided else SUCCESS_REWARD
        truncated = episode.simulation.judge.is_out_of_time(episode.expected) and not terminated
        return self._observation(episode, (forward, turning)), reward, terminated, truncated, info

    def render(self) -> Any:
        """The present moment from above, as rows of red, green and blue."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() needs make(..., render_mode='rgb_array')")
            return None
        from robo_sim.view.figures.maps import picture_of  # Matplotlib is slow to load

        simulation = self._episode.simulation
        return picture_of(simulation.snapshot(), simulation.scenario)

    def show(self) -> Any:
        """A replay of the episode since the last reset, as `MissionResult.show` gives."""
        from robo_sim.view.replay import ReplayPage

        episode = self._episode
        verdict = f"{episode.distance:.2f} m from its goal"
        if episode.is_success:
            verdict = "reached its goal"
        elif episode.onboard.robot.body.collisions:
            verdict = f"collided, and is {verdict}"
        return ReplayPage(episode.simulation.finish_recording(), verdict=verdict)

    @property
    def _episode(self) -> Episode:
        if not self._latest:
            raise gymnasium.error.ResetNeeded("there is no episode yet: call reset() first")
        return self._latest

    def _observation(self, episode: Episode, action: tuple[float, float]) -> Observation:
        scan, belief = episode.onboard.scan, episode.onboard.odometry.pose
        ranges = scan.ranges if scan else None
        return observe(self._task.parameters, ranges, belief, episode.goal[:2], action)


def _start_and_goal(options: Any) -> tuple[Waypoint | None, Waypoint | None]:
    if not isinstance(options, Mapping) or options.keys() - {"start", "goal"}:
        raise InputError(f"options are {shown(options)}, but the only ones are start and goal")
    given = {name: to_waypoint(place, name) for name, place in options.items()}
    if "goal" in given and given["goal"].yaw is not None:
        raise InputError(f"goal is {shown(options['goal'])}, but must be (x, y), with no yaw")
    return given.get("start"), given.get("goal")


def _shares_of(action: Any) -> tuple[float, float]:
    """Exploration overshoots the limits, so that is no error."""
    try:
        forward, turning = np.asarray(action, float).tolist()
        if math.isfinite(forward + turning):
            return clamp(forward, -1.0, 1.0), clamp(turning, -1.0, 1.0)
    except (TypeError, ValueError):
        pass
    raise InputError(f"the action is {shown(action)}, but must be two finite numbers")


def _truth(episode: Episode) -> Info:
    """Poses are arrays, which Gymnasium's vector wrappers stack."""
    body, belief = episode.onboard.robot.body, episode.onboard.odometry.pose
    return {
        "time": episode.simulation.clock.time,
        "true_pose": np.array((body.x, body.y, wrap_angle(body.yaw))),
        "odom_pose": np.array((belief.x, belief.y, wrap_angle(belief.yaw))),
        "goal": np.array(episode.goal[:2]),
        "distance": episode.distance,
        "collided": episode.collided,
        "is_success": episode.is_success,
    }
