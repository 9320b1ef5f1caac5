"""A Monte-Carlo study of drift: many seeded runs, and the theory to hold them against."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, distance_between, rotate_into_frame, wrap_angles
from robo_sim.simulation.snapshot import Onboard
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.studies.drift.length_ensemble import LengthEnsemble
from robo_sim.studies.drift.slip_ensemble import BATCH, SlipEnsemble, only_slip_varies
from robo_sim.studies.drift.theory import (
    Spread,
    count_inside,
    propagate,
    sideways_variance,
    straight_line,
)
from robo_sim.studies.workers import available_cores, in_order

MAX_RUNS = 10_000_000
_STEPWISE_BATCH = 4

# For some runs: the truth's and the odometry's x, y, yaw and distance; how many of them
# each of the three bounds covers, how many ran into something, and how many failed.
Outcome = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Theory:
    """The predicted end of a run: `spread` is the truth's, about the odometry's `belief`."""

    method: str
    belief: Pose
    spread: Spread
    distance_ratio: float
    heading_mean: float
    heading_std: float
    lateral_rms: float


@dataclass(frozen=True)
class DriftStudy:
    """Row i of `truth` and `belief` is the run with seed `parameters.seed + i`."""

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
        """Truth minus odometry: ahead and to the left of the believed pose, and in heading."""
        dx, dy = (self.truth[:, axis] - self.belief[:, axis] for axis in (0, 1))
        ahead, lateral = rotate_into_frame(self.belief[:, 2], dx, dy)
        # Wrapping about the expected error keeps a large systematic one in one piece.
        expected = self.theory.heading_mean if self.theory else 0.0
        return (
            ahead,
            lateral,
            expected + wrap_angles(self.truth[:, 2] - self.belief[:, 2] - expected),
        )


def study_drift(
    experiment: Experiment,
    runs: int,
    workers: int | None = None,
    on_progress: Callable[[int], object] = lambda _: None,
) -> DriftStudy:
    """Do the runs. Each comes out the same whatever their number and the number of workers."""
    parameters = experiment.parameters
    job: Callable[[int, int], Outcome]
    fast = only_slip_varies(parameters)
    if fast:
        onboard, steps, finished = experiment.without_slip()
        spread: Spread | None = propagate(steps, parameters)
        ensemble = (
            LengthEnsemble(steps, parameters)
            if parameters.slip_length
            else SlipEnsemble(steps, parameters, with_length=experiment.routes is not None)
        )
        belief = np.array([[*onboard.odometry.pose, onboard.odometry.travelled]])
        covariance = onboard.odometry.pose_covariance()
        job, size = (
            functools.partial(_ensemble_runs, experiment, ensemble, belief, covariance),
            BATCH,
        )
    else:
        onboard, finished = experiment.on_average()
        body, fusion = onboard.robot.body, onboard.odometry.fusion
        spread = None
        if fusion and only_slip_varies(replace(parameters, use_gyro=False)):
            spread = Spread(body.pose, fusion.random_covariance(), body.travelled)
        job, size = functools.partial(stepwise_runs, experiment), _STEPWISE_BATCH
    if experiment.controller:  # the theory may hold, but who knows what else it depends on
        fast, job, size = False, functools.partial(stepwise_runs, experiment), _STEPWISE_BATCH
    if not onboard.odometry.travelled:
        raise InputError("the robot doesn't move on this route, so there is no drift to study")
    theory = _theory(experiment, onboard, spread) if spread else None

    batches = [(parameters.seed + first, min(size, runs - first)) for first in range(0, runs, size)]
    truth, beliefs, tallies, done = np.empty((runs, 4)), [], np.zeros(5), 0
    with contextlib.closing(in_order(job, batches, workers or available_cores())) as outcomes:
        for true_ends, believed_ends, counts in outcomes:
            truth[done : done + len(true_ends)] = true_ends
            beliefs.append(believed_ends)
            tallies += counts
            done += len(true_ends)
            on_progress(len(true_ends))
    belief = np.broadcast_to(beliefs[0], truth.shape) if fast else np.vstack(beliefs)
    return DriftStudy(
        experiment,
        truth,
        belief,
        tallies[:3] / runs,
        theory,
        finished,
        onboard.odometry.rolled,
        int(tallies[3]),
        int(tallies[4]),
    )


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
    return _outcome(
        experiment, np.array(truth), np.array(belief), np.array(covariances), collided, failed
    )


def _ensemble_runs(
    experiment: Experiment,
    ensemble: SlipEnsemble | LengthEnsemble,
    belief: Floats,
    covariance: Floats,
    first_seed: int,
    runs: int,
) -> Outcome:
    return _outcome(experiment, ensemble.ends(first_seed, runs), belief.copy(), covariance)


def _outcome(
    experiment: Experiment,
    truth: Floats,
    belief: Floats,
    covariance: Floats,
    collided: int = 0,
    failed: int = 0,
) -> Outcome:
    if experiment.routes is None:  # on a straight, distance is from start to end
        x, y, _ = experiment.parameters.initial_pose
        for ends in (truth, belief):
            ends[:, 3] = np.hypot(ends[:, 0] - x, ends[:, 1] - y)
    errors = truth[:, :3] - belief[:, :3]
    errors[:, 2] = wrap_angles(errors[:, 2])
    return (
        truth,
        belief,
        np.append(count_inside(errors, belief[:, 2], covariance), (collided, failed)),
    )


def _theory(experiment: Experiment, onboard: Onboard, spread: Spread) -> Theory:
    parameters, belief = experiment.parameters, onboard.odometry.pose
    start = Pose(*parameters.initial_pose)
    straight = experiment.routes is None
    believed = distance_between(start, belief) if straight else onboard.odometry.travelled
    ratio = (distance_between(start, spread.mean) if straight else spread.length) / believed

    method = "from the odometry's filter" if parameters.use_gyro else "propagated along the path"
    heading_std = math.sqrt(max(spread.covariance[2, 2], 0.0))
    lateral_variance = float(sideways_variance(belief.yaw, spread.covariance))
    lateral_std = math.sqrt(max(lateral_variance, 0.0))
    if _has_closed_form(experiment):
        scale = parameters.left_wheel_scale
        rolled = scale * onboard.robot.motors.left_rolled
        heading_std, lateral_std = straight_line(rolled, scale * experiment.speed, parameters)
        grip = 1.0 - parameters.slip_probability * parameters.slip_loss
        ratio = grip * scale / parameters.left_wheel_radius_multiplier
        method = "closed form"
    dx, dy = np.subtract(spread.mean[:2], belief[:2])
    lateral_rms = math.hypot(rotate_into_frame(belief.yaw, dx, dy)[1], lateral_std)
    return Theory(
        method, belief, spread, ratio, spread.mean.yaw - belief.yaw, heading_std, lateral_rms
    )


def _has_closed_form(experiment: Experiment) -> bool:
    """A true straight, mostly at full speed, that coasts to rest."""
    parameters, lag = experiment.parameters, experiment.parameters.motor_time_constant
    return (
        experiment.routes is None
        and not (parameters.use_gyro or parameters.max_traction)
        and experiment.ramping <= lag  # so the limit never holds the motors back
        and parameters.left_motor_gain == parameters.right_motor_gain
        and parameters.left_wheel_scale == parameters.right_wheel_scale
        and parameters.left_wheel_radius_multiplier == parameters.right_wheel_radius_multiplier
        and experiment.comes_to_rest
        and experiment.distance >= 20.0 * lag * experiment.speed
    )
