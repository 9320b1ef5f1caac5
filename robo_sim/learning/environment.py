"""The Gymnasium environment: actions in; observations, rewards and ground truth out."""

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
from robo_sim.core.geometry import Twist
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.planar import clamp, wrap_angle
from robo_sim.files.routes import to_waypoint
from robo_sim.learning.observation import Observation, observation_lower_bound, observe
from robo_sim.learning.task import STEP_RATE, Task
from robo_sim.simulation.recording import FRAME_PERIOD, Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.verdict import Verdict

Info = dict[str, Any]

# The reward is the meters by which the robot truly came nearer to its goal, plus these.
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
            raise InputError(
                f"render_mode is {abbreviate(render_mode)}, but must be rgb_array or human"
            )
        self._task = Task(scenario, {} if randomize is None else randomize, values)
        parameters = self._task.scenario.parameters
        for warning in self._task.scenario.warnings:
            warnings.warn(warning, stacklevel=2)
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": parameters.control_rate}
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = gymnasium.spaces.Box(observation_lower_bound(parameters), 1.0)
        self._parameters = parameters
        self._first_seed = parameters.seed if "seed" in values else None
        self._episode: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Begin an episode. The options `start` and `goal` replace the random ones."""
        options = options or {}
        if not isinstance(options, Mapping) or options.keys() - {"start", "goal"}:
            raise InputError(
                f"options are {abbreviate(options)}, but the only ones are start and goal"
            )
        given = {name: to_waypoint(point, name) for name, point in options.items()}
        if "goal" in given and given["goal"].yaw is not None:
            raise InputError(
                f"goal is {abbreviate(options['goal'])}, but must be (x, y), with no yaw"
            )
        super().reset(seed=self._first_seed if seed is None else seed)
        self._first_seed = None
        scenario, sampled = self._task.sample(self.np_random, given.get("start"), given.get("goal"))
        self._episode = episode = Episode(self._task, scenario)
        return self._observe(episode, (0.0, 0.0)), {**episode.info(), "parameters": sampled}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Drive a control period at these fractions of top speed and turn rate, and reward it."""
        episode, (forward, turning) = self._current_episode(), _clip_action(action)
        limits, clock = episode.parameters, episode.simulation.clock
        steps = clock.steps
        command = Twist(forward * limits.max_linear_speed, turning * limits.max_angular_speed)
        reward = episode.step(command) + REWARD_PER_SECOND * (clock.steps - steps) / clock.rate
        info = episode.info()
        if terminated := episode.has_arrived or episode.collided:
            reward += COLLISION_REWARD if episode.collided else SUCCESS_REWARD * info["is_success"]
        truncated = clock.time >= episode.time_limit and not terminated
        return self._observe(episode, (forward, turning)), reward, terminated, truncated, info

    def render(self) -> Any:
        """Return a top view of the present moment as an RGB array."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() needs make(..., render_mode='rgb_array')")
            return None
        from robo_sim.view.figures.maps import render_frame  # Matplotlib is slow to load

        simulation = self._current_episode().simulation
        return render_frame(simulation.snapshot(), simulation.scenario)

    def show(self) -> Any:
        """Return a replay of the episode since the last reset, as `MissionResult.show` does."""
        from robo_sim.view.replay import ReplayPage

        episode = self._current_episode()
        note = f"{episode.distance:.2f} m from its goal"
        return ReplayPage(
            episode.simulation.finish_recording(), "", note, episode.verdict().if_decided
        )

    def verdict(self) -> Verdict:
        """Judge the episode so far, as `World.verdict` does."""
        return self._current_episode().verdict()

    def _current_episode(self) -> "Episode":
        if not self._episode:
            raise gymnasium.error.ResetNeeded("there is no episode yet: call reset() first")
        return self._episode

    def _observe(self, episode: "Episode", action: tuple[float, float]) -> Observation:
        scan, pose = episode.onboard.scan, episode.onboard.odometry.pose
        ranges = scan.ranges if scan else None
        return observe(self._parameters, ranges, pose, episode.goal[:2], action)


class Episode:
    """A Simulation whose first robot is driven towards a goal. `collided` is of the latest step."""

    def __init__(self, task: Task, scenario: Scenario) -> None:
        parameters, record = scenario.parameters, Record.FRAMES
        if parameters.control_rate * FRAME_PERIOD > 1.0 or parameters.control_jitter:
            record |= Record.SAMPLES  # the frames alone would miss readings
        self.simulation = simulation = Simulation(scenario, record)
        self.onboard, self.parameters = simulation.first, parameters
        self.expected, (self._progress,) = scenario.expectations[0], simulation.judge.goals
        assert self.expected.reach
        self.time_limit = (self.expected.within or math.inf) - 1e-9
        self.goal, self._goal_array = self.expected.reach, np.array(self.expected.reach[:2])
        self.onboard.active_route = ActiveRoute((), self.goal)
        self._others = [simulation.onboard[name] for name in task.routes]
        for name, route in task.routes.items():
            simulation.onboard[name].follower = RouteFollower(route, scenario.robots[name])
        simulation.enable_lidars([self.expected.robot])
        simulation.read_sensors()
        simulation.observe()
        self.collided, self.has_arrived, self.distance = False, False, self._progress.distance

    def step(self, command: Twist) -> float:
        """Hold a command for a control period, and return the meters of progress to the goal."""
        self.onboard.send_command(*command)
        for other in self._others:
            other.run_controller()
        body = self.onboard.robot.body
        collisions, travelled, distance = len(body.collisions), body.travelled, self.distance
        self.simulation.step()
        self.simulation.observe()
        self.collided = len(body.collisions) > collisions
        self.distance = self._progress.update(self.simulation.clock.time, is_last=False)
        self.has_arrived = self._progress.is_reached
        driven = body.travelled - travelled  # being teleported by an event is no progress
        return clamp(distance - self.distance, -driven, driven)

    def verdict(self) -> Verdict:
        return self.simulation.judge.verdict().for_robot(self.expected.robot)

    def info(self) -> Info:
        """Return the ground truth. Poses are arrays, which Gymnasium's vector wrappers stack."""
        body, odom = self.onboard.robot.body, self.onboard.odometry.pose
        return {
            "time": self.simulation.clock.time,
            "true_pose": np.array((body.x, body.y, wrap_angle(body.yaw))),
            "odom_pose": np.array((odom.x, odom.y, wrap_angle(odom.yaw))),
            "goal": self._goal_array.copy(),
            "distance": self.distance,
            "collided": self.collided,
            "is_success": self.has_arrived and self.verdict().passed,
        }


def _clip_action(action: Any) -> tuple[float, float]:
    try:
        forward, turning = np.asarray(action, float).tolist()
        if math.isfinite(forward + turning):  # exploration overshoots, so large is no error
            return clamp(forward, -1.0, 1.0), clamp(turning, -1.0, 1.0)
    except (TypeError, ValueError):
        pass
    raise InputError(f"the action is {abbreviate(action)}, but must be two finite numbers")
