"""A Monte Carlo study of drift: many seeded runs, and the small-angle theory to compare with."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import (
    CHI2_95,
    Z_95,
    Floats,
    Pose,
    distance_between,
    integrate_arcs,
    rotate_into_frame,
    wrap_angles,
)
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.physics.robot import Command
from robo_sim.simulation.onboard import Onboard
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.studies.drift.slip_ensemble import BATCH, SlipEnsemble, WheelSteps, only_slip_varies
from robo_sim.studies.workers import available_cores, parallel_map

SMALL_ANGLE = math.radians(10)  # the theory holds while the heading's deviation is below this

MAX_RUNS = 10_000_000
_STEPWISE_BATCH, _REPLAY_BATCH = 8, 64  # runs

# A batch's true and believed ends (x, y, yaw, distance), and five counts of its runs: those inside
# each of the three 95% bounds, those that collided, and those that failed.
Outcome = tuple[Floats, Floats, Floats]


class PoseDistribution(NamedTuple):
    """The distribution of the true end pose: its mean, and the covariance of x, y and yaw."""

    mean: Pose
    covariance: Floats
    length: float  # the mean length of the true path


@dataclass(frozen=True)
class Theory:
    """The predicted end of a run: the odometry's `belief`, and the truth's `distribution`."""

    method: str
    belief: Pose
    distribution: PoseDistribution
    distance_ratio: float
    heading_mean: float
    heading_std: float
    lateral_rms: float


@dataclass(frozen=True)
class DriftStudy:
    """The runs' ends. Row i of `truth` and `belief` is the run with seed `parameters.seed + i`."""

    experiment: Experiment
    truth: Floats  # x, y, yaw, distance
    belief: Floats
    coverage: Floats  # heading, lateral, position
    theory: Theory | None
    finished: bool
    rolled: float  # by both wheels together, in a run
    collided: int  # runs
    failed: int

    def errors(self) -> tuple[Floats, Floats, Floats]:
        """Return truth minus odometry: ahead and to the left of the believed pose, and in yaw."""
        dx, dy = (self.truth[:, axis] - self.belief[:, axis] for axis in (0, 1))
        ahead, lateral = rotate_into_frame(self.belief[:, 2], dx, dy)
        # Wrapping about the expected error keeps a large systematic one in one piece.
        expected = self.theory.heading_mean if self.theory else 0.0
        heading = expected + wrap_angles(self.truth[:, 2] - self.belief[:, 2] - expected)
        return ahead, lateral, heading


def study_drift(
    experiment: Experiment,
    runs: int,
    workers: int | None = None,
    on_progress: Callable[[int], object] = lambda _: None,
) -> DriftStudy:
    """Simulate seeded runs in parallel, and compute the theory. No run depends on the others."""
    parameters = experiment.parameters
    job: Callable[[int, int], Outcome] = functools.partial(stepwise_runs, experiment)
    distribution: PoseDistribution | None = None
    size = _STEPWISE_BATCH
    if experiment.wheels_turn_alike:
        job, size = _replayer(experiment), _REPLAY_BATCH
    if only_slip_varies(parameters):
        onboard, steps, finished = experiment.run_without_slip()
        distribution = propagate_slip(steps, parameters)
        if experiment.wheels_turn_alike and not parameters.slip_length:
            ensemble = SlipEnsemble(steps, parameters, with_length=experiment.routes is not None)
            # Neither the ensemble nor the theory would know of a change to physics/slip.py.
            stepped = job(parameters.seed, 1)[0]
            if np.allclose(ensemble.ends(parameters.seed, 1)[:, :2], stepped[:, :2], 1e-9, 1e-6):
                job = functools.partial(_ensemble_runs, experiment, ensemble, *_belief_of(onboard))
                size = BATCH
            else:
                distribution = None
    else:
        onboard, finished = experiment.run_with_mean_slip()
        body, fusion = onboard.robot.body, onboard.odometry.fusion
        if fusion and only_slip_varies(replace(parameters, use_gyro=False)):
            distribution = PoseDistribution(body.pose, fusion.random_covariance(), body.travelled)
    if not onboard.odometry.travelled:
        raise InputError("the robot doesn't move on this route, so there is no drift to study")
    theory = _predict(experiment, onboard, distribution) if distribution else None

    batches = [(parameters.seed + first, min(size, runs - first)) for first in range(0, runs, size)]
    truth, beliefs, totals, done = np.empty((runs, 4)), [], np.zeros(5), 0
    with contextlib.closing(parallel_map(job, batches, workers or available_cores())) as outcomes:
        for true_ends, believed_ends, counts in outcomes:
            truth[done : done + len(true_ends)] = true_ends
            beliefs.append(believed_ends)
            totals += counts
            done += len(true_ends)
            on_progress(len(true_ends))
    alike = experiment.wheels_turn_alike
    belief = np.broadcast_to(beliefs[0], truth.shape) if alike else np.vstack(beliefs)
    coverage, failures, rolled = totals[:3] / runs, map(int, totals[3:]), onboard.odometry.rolled
    return DriftStudy(experiment, truth, belief, coverage, theory, finished, rolled, *failures)


def stepwise_runs(experiment: Experiment, first_seed: int, runs: int) -> Outcome:
    """Drive each run with the real simulator, odometry and controller."""
    truth, belief, covariances, collided, failed = [], [], [], 0, 0
    for seed in range(first_seed, first_seed + runs):
        simulation = experiment.simulation(seed)
        onboard = simulation.first
        failed += not experiment.drive(simulation)
        truth.append((*onboard.robot.body.pose, onboard.robot.body.travelled))
        belief.append((*onboard.odometry.pose, onboard.odometry.travelled))
        covariances.append(onboard.odometry.pose_covariance())
        collided += bool(onboard.robot.body.collisions)
    ends = np.array(truth), np.array(belief)
    return _score_batch(experiment, *ends, np.array(covariances), (collided, failed))


def _replayer(experiment: Experiment) -> Callable[[int, int], Outcome]:
    """Drive one run, and return a job that gives its commands to the physics of any other."""
    simulation = experiment.simulation(experiment.parameters.seed)
    commands = simulation.first.robot.command_log = list[Command]()
    has_failed = not experiment.drive(simulation)
    ending = simulation.clock.steps, has_failed, *_belief_of(simulation.first)
    return functools.partial(_replayed_runs, experiment, commands, *ending)


def _belief_of(onboard: Onboard) -> tuple[Floats, Floats]:
    """Return the odometry's end as a row of x, y, yaw and distance, and its covariance."""
    odometry = onboard.odometry
    return np.array([[*odometry.pose, odometry.travelled]]), odometry.pose_covariance()


def _replayed_runs(
    experiment: Experiment,
    commands: list[Command],
    steps: int,
    has_failed: bool,
    belief: Floats,
    covariance: Floats,
    first_seed: int,
    runs: int,
) -> Outcome:
    """Step each run's physics alone, without its sensors, odometry and controller."""
    truth, collided = [], 0
    for seed in range(first_seed, first_seed + runs):
        simulation = experiment.simulation(seed)
        robot = simulation.first.robot
        for command in commands:
            robot.queue(command)
        simulation.advance_to(steps)
        truth.append((*robot.body.pose, robot.body.travelled))
        collided += bool(robot.body.collisions)
    failures = collided, has_failed * runs
    return _score_batch(experiment, np.array(truth), belief.copy(), covariance, failures)


def _ensemble_runs(
    experiment: Experiment,
    ensemble: SlipEnsemble,
    belief: Floats,
    covariance: Floats,
    first_seed: int,
    runs: int,
) -> Outcome:
    """Compute and score a batch of runs from a slip ensemble, without stepping the simulator."""
    return _score_batch(experiment, ensemble.ends(first_seed, runs), belief.copy(), covariance)


def _score_batch(
    experiment: Experiment,
    truth: Floats,
    belief: Floats,
    covariance: Floats,
    failures: tuple[int, int] = (0, 0),
) -> Outcome:
    """Return the ends, with counts of coverage and failures. A straight's distance is its chord."""
    if experiment.routes is None:  # on a straight, distance is from start to end
        x, y, _ = experiment.parameters.initial_pose
        for ends in (truth, belief):
            ends[:, 3] = np.hypot(ends[:, 0] - x, ends[:, 1] - y)
    errors = truth[:, :3] - belief[:, :3]
    errors[:, 2] = wrap_angles(errors[:, 2])
    return truth, belief, np.append(count_covered(errors, belief[:, 2], covariance), failures)


def _predict(experiment: Experiment, onboard: Onboard, distribution: PoseDistribution) -> Theory:
    """Return the theory's drift: in closed form if that applies, and else from `distribution`."""
    parameters, belief = experiment.parameters, onboard.odometry.pose
    start = Pose(*parameters.initial_pose)
    straight = experiment.routes is None
    believed = distance_between(start, belief) if straight else onboard.odometry.travelled
    true = distance_between(start, distribution.mean) if straight else distribution.length
    ratio = true / believed

    method = "from the odometry's filter" if parameters.use_gyro else "propagated along the path"
    heading_std = math.sqrt(max(distribution.covariance[2, 2], 0.0))
    lateral_variance = float(lateral_variance_at(belief.yaw, distribution.covariance))
    lateral_std = math.sqrt(max(lateral_variance, 0.0))
    if _has_closed_form(experiment):
        scale = parameters.left_wheel_scale
        rolled = scale * onboard.robot.motors.left_rolled
        heading_std, lateral_std = straight_line_stds(rolled, scale * experiment.speed, parameters)
        grip = 1.0 - parameters.slip_probability * parameters.slip_loss
        ratio = grip * scale / parameters.left_wheel_radius_multiplier
        method = "closed form"
    dx, dy = np.subtract(distribution.mean[:2], belief[:2])
    lateral_rms = math.hypot(rotate_into_frame(belief.yaw, dx, dy)[1], lateral_std)
    heading_mean = distribution.mean.yaw - belief.yaw
    return Theory(method, belief, distribution, ratio, heading_mean, heading_std, lateral_rms)


def _has_closed_form(experiment: Experiment) -> bool:
    """Whether the drift formula applies: a long straight run to rest, on matched wheels."""
    parameters, lag = experiment.parameters, experiment.parameters.motor_time_constant
    return (
        experiment.routes is None
        and not (parameters.use_gyro or parameters.max_traction)
        and experiment.ramp_time <= lag  # so the limit never holds the motors back
        and parameters.left_motor_gain == parameters.right_motor_gain
        and parameters.left_wheel_scale == parameters.right_wheel_scale
        and parameters.left_wheel_radius_multiplier == parameters.right_wheel_radius_multiplier
        and experiment.comes_to_rest
        and experiment.distance >= 20.0 * lag * experiment.speed
    )


def propagate_slip(steps: WheelSteps, parameters: Parameters) -> PoseDistribution:
    """Propagate each step's slip variance along the mean path, to first order."""
    p, loss = parameters.slip_probability, parameters.slip_loss
    grip = 1.0 - p * loss
    path = integrate_arcs(Pose(*parameters.initial_pose), *steps.motion(grip, grip))
    middle = 0.5 * (path[1:] + path[:-1])
    lever_x, lever_y = path[-1, 0] - middle[:, 0], path[-1, 1] - middle[:, 1]

    covariance = np.zeros((3, 3))
    for ground, turn in ((steps.left, -1.0 / steps.track), (steps.right, 1.0 / steps.track)):
        # A metre more on this wheel: half a metre ahead, and a turn that swings the rest round.
        dx = 0.5 * np.cos(middle[:, 2]) - turn * lever_y
        dy = 0.5 * np.sin(middle[:, 2]) + turn * lever_x
        effect = np.column_stack((dx, dy, np.full(len(ground), turn)))
        piece = parameters.slip_length
        scale = np.sqrt(piece * np.abs(ground)) if piece else ground
        effect *= (loss * math.sqrt(p * (1.0 - p)) * scale)[:, None]
        covariance += np.einsum("ki,kj->ij", effect, effect)

    outcomes = ((1.0, 1.0 - p), (1.0 - loss, p))  # a wheel's grip, and its probability
    length = sum(
        left_chance * right_chance * np.abs(steps.motion(left, right)[0]).sum()
        for left, left_chance in outcomes
        for right, right_chance in outcomes
    )
    return PoseDistribution(Pose(*path[-1].tolist()), covariance, float(length))


def straight_line_stds(
    distance: float, speed: float, parameters: Parameters
) -> tuple[float, float]:
    """Return the standard deviations of heading and lateral position after a straight.

    `distance` and `speed` are what the wheels roll. Speeding up and coasting take short steps,
    which vary less: each costs the variance of half a `ramp`, unless slip is drawn by length.
    """
    p, loss = parameters.slip_probability, parameters.slip_loss
    track = true_track(parameters)
    step = parameters.slip_length or speed / parameters.physics_rate
    per_meter = step * (loss / track) ** 2 * 2.0 * p * (1.0 - p)
    ramp = 0.0 if parameters.slip_length else speed * parameters.motor_time_constant
    heading = math.sqrt(per_meter * (distance - ramp))
    sideways = (1.0 - p * loss) * distance * math.sqrt(per_meter * (distance / 3.0 - ramp / 2.0))
    return heading, sideways


def lateral_variance_at(yaw: Floats | float, covariance: Floats) -> Floats:
    """Return the variance across a heading, from one covariance or a stack of them."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    xx, xy, yy = covariance[..., 0, 0], covariance[..., 0, 1], covariance[..., 1, 1]
    variance: Floats = sin * sin * xx - 2.0 * sin * cos * xy + cos * cos * yy
    return variance


def count_covered(errors: Floats, yaw: Floats, covariance: Floats) -> Floats:
    """Count the errors within the 95% bounds of heading, lateral position and the ellipse."""
    dx, dy, heading = errors.T
    xx, xy, yy = covariance[..., 0, 0], covariance[..., 0, 1], covariance[..., 1, 1]
    inside = (
        heading**2 <= Z_95**2 * covariance[..., 2, 2],
        rotate_into_frame(yaw, dx, dy)[1] ** 2 <= Z_95**2 * lateral_variance_at(yaw, covariance),
        yy * dx * dx - 2.0 * xy * dx * dy + xx * dy * dy <= CHI2_95 * (xx * yy - xy * xy),
    )
    return np.array([np.count_nonzero(flags) for flags in inside], dtype=float)
