"""The Gymnasium environment: actions in; observations, rewards and ground truth out."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.files.routes import to_waypoint
from robo_sim.learning.episode import Episode, Info
from robo_sim.learning.observation import Observation, observation_lower_bound
from robo_sim.learning.task import STEP_RATE, Task
from robo_sim.simulation.verdict import Verdict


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
        return episode.observe(0.0, 0.0), {**episode.info(False, False), "parameters": sampled}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Drive a control period at these fractions of top speed and turn rate, and reward it."""
        return (self._episode or self._current_episode()).step(action)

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

    def _current_episode(self) -> Episode:
        if not self._episode:
            raise gymnasium.error.ResetNeeded("there is no episode yet: call reset() first")
        return self._episode
