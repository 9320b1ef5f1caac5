"""One episode of the Gymnasium environment: a Simulation whose first robot drives to a goal."""

import math
from typing import Any, TypeAlias

import numpy as np

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.planar import clamp, wrap_angle
from robo_sim.learning.observation import Observation, Observer
from robo_sim.learning.task import Task
from robo_sim.simulation.recording import FRAME_PERIOD, Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.verdict import Verdict

Info: TypeAlias = "dict[str, Any]"
_ARRAY = np.ndarray

# The reward is the meters by which the robot truly came nearer to its goal, plus these.
_SUCCESS_REWARD, _COLLISION_REWARD, _REWARD_PER_SECOND = 5.0, -5.0, -0.05


class Episode:
    """Turns actions into commands, and the simulation's state into observations and rewards."""

    def __init__(self, task: Task, scenario: Scenario) -> None:
        parameters, record = scenario.parameters, Record.FRAMES
        if parameters.control_rate * FRAME_PERIOD > 1.0 or parameters.control_jitter:
            record |= Record.SAMPLES  # the frames alone would miss readings
        self.simulation = simulation = Simulation(scenario, record)
        self._onboard, expected = simulation.first, scenario.expectations[0]
        assert expected.reach
        self._progress = simulation.judge.goals[0]
        self._observer = Observer(task.scenario.parameters)
        self._max_speed, self._max_turn = parameters.max_linear_speed, parameters.max_angular_speed
        self._time_limit = (expected.within or math.inf) - 1e-9
        self._goal_x, self._goal_y, _ = expected.reach
        self._goal, self._pose = np.array(expected.reach[:2]), _PoseBuffer()
        self._onboard.active_route = ActiveRoute((), expected.reach)
        self._others = [simulation.onboard[name] for name in task.routes]
        for name, route in task.routes.items():
            simulation.onboard[name].follower = RouteFollower(route, scenario.robots[name])
        simulation.enable_lidars([expected.robot])
        simulation.read_sensors()
        simulation.observe()
        self.distance = self._progress.distance()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Drive a control period at these fractions of top speed and turn rate, and reward it."""
        forward, turning = _clip_action(action)
        self._onboard.send_command(forward * self._max_speed, turning * self._max_turn)
        for other in self._others:
            other.run_controller()
        body, clock = self._onboard.robot.body, self.simulation.clock
        collisions, travelled, steps = len(body.bumper.collisions), body.travelled, clock.steps
        self.simulation.step()
        self.simulation.observe()

        before, self.distance = self.distance, self._progress.update(clock.time, False)
        driven = body.travelled - travelled  # being teleported by an event is no progress
        reward = clamp(before - self.distance, -driven, driven)
        reward += _REWARD_PER_SECOND * (clock.steps - steps) / clock.rate
        collided = len(body.bumper.collisions) > collisions
        has_arrived = self._progress.is_reached()
        is_success = has_arrived and self.verdict().passed
        reward += _COLLISION_REWARD if collided else _SUCCESS_REWARD if is_success else 0.0
        terminated = collided or has_arrived
        truncated = clock.time >= self._time_limit and not terminated
        info = self.info(collided, is_success)
        return self.observe(forward, turning), reward, terminated, truncated, info

    def observe(self, forward: float, turning: float) -> Observation:
        """Return the observation after this action."""
        scan, odom = self._onboard.scan, self._onboard.odometry.estimator
        self._observer.set_ranges(None if scan is None else scan.ranges)
        x, y = self._goal_x - odom.x, self._goal_y - odom.y
        return self._observer.observe(x, y, odom.yaw, forward, turning)

    def info(self, collided: bool, is_success: bool) -> Info:
        """Return the ground truth. Poses are arrays, which Gymnasium's vector wrappers stack."""
        body, odom = self._onboard.robot.body, self._onboard.odometry.estimator
        return {
            "time": self.simulation.clock.time,
            "true_pose": self._pose.new_array(body.x, body.y, body.yaw),
            "odom_pose": self._pose.new_array(odom.x, odom.y, odom.yaw),
            "goal": self._goal.copy(),
            "distance": self.distance,
            "collided": collided,
            "is_success": is_success,
        }

    def verdict(self) -> Verdict:
        return self.simulation.judge.verdict().for_robot(self._progress.expected.robot)


class _PoseBuffer:
    """Makes arrays of x, y and yaw by copying one, which is several times as fast as np.array."""

    def __init__(self) -> None:
        self._array = np.empty(3)
        self._values: Any = self._array.data

    def __reduce__(self) -> tuple[Any, ...]:
        return _PoseBuffer, ()

    def new_array(self, x: float, y: float, yaw: float) -> Floats:
        self._values[0], self._values[1], self._values[2] = x, y, wrap_angle(yaw)
        return self._array.copy()


def _clip_action(action: Any) -> tuple[float, float]:
    try:
        first, second = (action if isinstance(action, _ARRAY) else np.array(action, float)).tolist()
        forward, turning = float(first), float(second)
        if math.isfinite(forward) and math.isfinite(turning):  # exploration overshoots
            return clamp(forward, -1.0, 1.0), clamp(turning, -1.0, 1.0)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the action is {abbreviate(action)}, but must be two finite numbers")
