"""Replays the recorded commands in the simulator, and holds its motion against the real one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robo_sim.core.frames import ONLY_ROBOT
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.parameters import Parameters
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.studies.twin.drive import Drive, Windows
from robo_sim.studies.twin.parts import Sample

_CLOSE, _BETTER = 0.2, 0.8  # the twin's error: as a share of the motion, and of the error before
_HALF_TRACK = 0.1  # m
_LONGEST_WAIT = 30.0  # s; a pause in the recording is cut to this, since nothing is compared in it


class Match(NamedTuple):
    """A simulated robot's errors where its commands were held out of the fit."""

    speed_rms: float
    turn_rate_rms: float
    worst_heading: float  # as the errors add up through those parts


class Comparison(NamedTuple):
    """One drive. A motion has two rows: the distance and the heading at each of its readings."""

    drive: Drive
    held_out: Windows
    real: Floats
    before: Floats
    after: Floats

    def heading_errors(self, motion: Floats) -> Floats:
        """At each reading. They grow only in the parts that are held out."""
        time, (starts, ends) = self.drive.time, self.held_out
        begun, ended = (np.searchsorted(edges, time[:-1], "right") for edges in (starts, ends))
        errors = np.diff(motion[1] - self.real[1])
        return np.append(0.0, np.cumsum(np.where(begun > ended, errors, 0.0)))


class Proof(NamedTuple):
    """The starting values' match, and the twin's."""

    before: Match
    after: Match
    comparisons: list[Comparison]

    def is_convincing(self) -> bool:
        """Whether the twin follows the real robot closely, or at least better than before."""
        standing = _match(self.comparisons, [0.0 * item.real for item in self.comparisons])
        # Turn rates count by the speeds that they give the wheels of a small robot.
        before, after, motion = (
            math.hypot(match.speed_rms, _HALF_TRACK * match.turn_rate_rms)
            for match in (self.before, self.after, standing)
        )
        return after < max(_CLOSE * motion, _BETTER * before)


def prove(
    held_out: Sequence[Sample], real: Sequence[Floats], before: Parameters, after: Parameters
) -> Proof:
    """`real` is the motion of each sample's drive."""
    comparisons = [
        Comparison(drive, windows, motion, *(replayed(drive, p) for p in (before, after)))
        for (drive, windows), motion in zip(held_out, real, strict=True)
    ]
    return Proof(
        _match(comparisons, [item.before for item in comparisons]),
        _match(comparisons, [item.after for item in comparisons]),
        comparisons,
    )


def _match(comparisons: Sequence[Comparison], motions: Sequence[Floats]) -> Match:
    pairs = list(zip(comparisons, motions, strict=True))
    misses = np.hstack([c.held_out.rates(c.drive.time, motion - c.real) for c, motion in pairs])
    speed, turn_rate = np.sqrt(np.mean(misses**2, axis=1)).tolist()
    return Match(speed, turn_rate, max(np.abs(c.heading_errors(m)).max() for c, m in pairs))


def real_motion(drive: Drive, geometry: WheelGeometry, nominal_radius: float) -> Floats:
    """By the wheels, if these are their true sizes."""
    left, right = drive.wheels * np.abs(geometry[:2])[:, None] / nominal_radius
    return np.array(body_motion(left, right, geometry.track))


def replayed(drive: Drive, parameters: Parameters) -> Floats:
    """The simulator's motion on an empty plane, as sensed at the drive's readings."""
    world = Simulation(Scenario.of(_without_luck(parameters)))
    robot, rate, start = world.robots[ONLY_ROBOT], parameters.physics_rate, drive.commands[0, 0]
    sensed = (drive.time - parameters.encoder_latency - start) * rate
    steps = np.rint((drive.commands[:, 0] - start) * rate).astype(int).tolist()
    commands = dict(zip(steps, drive.commands[:, 1:].tolist(), strict=True))
    stops = np.unique([*steps, *np.floor(sensed), *np.ceil(sensed)]).astype(int)
    stops, poses = stops[stops >= 0], []
    waits = np.diff(stops, prepend=0).clip(max=round(_LONGEST_WAIT * rate))
    for step, until in zip(stops.tolist(), np.cumsum(waits).tolist(), strict=True):
        world.advance_to(until)
        poses.append(robot.body.pose)
        if step in commands:
            robot.command(*commands[step])
    x, y, yaw = np.array(poses).T
    chords = np.diff(x + 1j * y) * np.exp(-0.5j * (yaw[1:] + yaw[:-1]))
    distance = np.append(0.0, np.cumsum(chords.real / np.sinc(np.diff(yaw) / math.tau)))
    return np.array([np.interp(sensed, stops, distance), np.interp(sensed, stops, yaw)])


def _without_luck(parameters: Parameters) -> Parameters:
    """Slip is replaced by its mean loss, so that no seed decides the comparison."""
    kept = 1.0 - parameters.slip_probability * parameters.slip_loss
    return replace(
        parameters,
        slip_probability=0.0,
        left_wheel_scale=max(parameters.left_wheel_scale * kept, 0.1),
        right_wheel_scale=max(parameters.right_wheel_scale * kept, 0.1),
    )
