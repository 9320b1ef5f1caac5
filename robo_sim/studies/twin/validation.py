"""Validates a twin: replays the recorded commands in the simulator, and compares the motions.

A motion is an array of two rows: the distance driven and the heading at each of a drive's readings.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_sim.core.frames import DEFAULT_ROBOT_NAME
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics
from robo_sim.core.parameters import Parameters
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.studies.twin.drive import Drive, Windows
from robo_sim.studies.twin.motors import SEGMENT, Sample
from robo_sim.studies.twin.odometry import gyro_heading

# A twin passes if its error is below either fraction: of the motion, or of the error before.
_MAX_RELATIVE_ERROR, _MAX_ERROR_RATIO = 0.2, 0.8
_DEGREES = math.degrees(1.0)
_HALF_TRACK = 0.1  # m; turn rates count by the wheel speeds that they give a small robot
_MAX_PAUSE = 30.0  # s; a pause in the recording is cut to this, since nothing is compared in it


class MotionErrors(NamedTuple):
    """A simulated robot's errors in the held-out segments."""

    speed_rms: float
    turn_rate_rms: float
    worst_heading: float  # accumulated across those segments

    def formatted(self) -> list[str]:
        """Return the errors as text, in mm/s, deg/s and degrees."""
        return [f"{value:.1f}" for value in np.multiply(self, (1e3, _DEGREES, _DEGREES))]


class DriveComparison(NamedTuple):
    """A drive's real motion, and those simulated with the starting values and with the twin."""

    drive: Drive
    held_out: Windows
    real: Floats
    before: Floats
    after: Floats

    def heading_errors(self, motion: Floats) -> Floats:
        """Return a motion's heading error at each reading, accumulated in held-out windows only."""
        time, (starts, ends) = self.drive.time, self.held_out
        begun, ended = (np.searchsorted(edges, time[:-1], "right") for edges in (starts, ends))
        errors = np.diff(motion[1] - self.real[1])
        return np.append(0.0, np.cumsum(np.where(begun > ended, errors, 0.0)))


class Validation(NamedTuple):
    """The errors with the starting values and with the twin, and the motions behind them."""

    before: MotionErrors
    after: MotionErrors
    comparisons: list[DriveComparison]

    def passes(self) -> bool:
        """Whether the twin follows the real robot closely, or at least better than before."""
        at_rest = _motion_errors(self.comparisons, [0.0 * item.real for item in self.comparisons])
        before, after, motion = (
            math.hypot(errors.speed_rms, _HALF_TRACK * errors.turn_rate_rms)
            for errors in (self.before, self.after, at_rest)
        )
        return after < max(_MAX_RELATIVE_ERROR * motion, _MAX_ERROR_RATIO * before)


def validate_twin(
    held_out: Sequence[Sample], true: WheelGeometry, before: Parameters, after: Parameters
) -> Validation:
    """Compare both parameter sets with the real motion, taken from the `true` wheels and gyro."""
    comparisons = []
    for drive, windows in held_out:
        left, right = drive.wheels * np.abs(true[:2])[:, None] / after.wheel_radius
        real = np.array(forward_kinematics(left, right, true.track))
        if (heading := gyro_heading(drive, real[1])) is not None:
            real[1] = heading
        simulated = replay_commands(drive, before), replay_commands(drive, after)
        comparisons.append(DriveComparison(drive, windows, real, *simulated))
    return Validation(
        _motion_errors(comparisons, [item.before for item in comparisons]),
        _motion_errors(comparisons, [item.after for item in comparisons]),
        comparisons,
    )


def _motion_errors(comparisons: list[DriveComparison], motions: list[Floats]) -> MotionErrors:
    """Return the held-out errors of one motion for each drive, over all drives."""
    pairs = list(zip(comparisons, motions, strict=True))
    errors = np.hstack([c.held_out.rates(c.drive.time, motion - c.real) for c, motion in pairs])
    speed, turn_rate = np.sqrt(np.mean(errors**2, axis=1)).tolist()
    return MotionErrors(speed, turn_rate, max(np.abs(c.heading_errors(m)).max() for c, m in pairs))


def replay_commands(drive: Drive, parameters: Parameters) -> Floats:
    """Simulate a drive's commands on an empty plane, and return the motion at its readings."""
    # Random slip is replaced by its mean loss, so that no seed decides the comparison.
    traction = 1.0 - parameters.slip_probability * parameters.slip_loss
    left = max(parameters.left_wheel_scale * traction, 0.1)
    right = max(parameters.right_wheel_scale * traction, 0.1)
    mean = replace(parameters, slip_probability=0.0, left_wheel_scale=left, right_wheel_scale=right)
    world = Simulation(Scenario.of(mean))
    robot = world.robots[DEFAULT_ROBOT_NAME]
    rate, start = parameters.physics_rate, drive.commands[0, 0]
    reading_steps = (drive.time - parameters.encoder_latency - start) * rate
    steps = np.rint((drive.commands[:, 0] - start) * rate).astype(int).tolist()
    commands = dict(zip(steps, drive.commands[:, 1:].tolist(), strict=True))
    stops = np.unique([*steps, *np.floor(reading_steps), *np.ceil(reading_steps)]).astype(int)
    stops, poses = stops[stops >= 0], []
    waits = np.diff(stops, prepend=0).clip(max=round(_MAX_PAUSE * rate))
    for step, until in zip(stops.tolist(), np.cumsum(waits).tolist(), strict=True):
        world.advance_to(until)
        poses.append(robot.body.pose)
        if step in commands:
            robot.command(*commands[step])
    x, y, yaw = np.array(poses).T
    chords = np.diff(x + 1j * y) * np.exp(-0.5j * (yaw[1:] + yaw[:-1]))
    distance = np.append(0.0, np.cumsum(chords.real / np.sinc(np.diff(yaw) / math.tau)))
    return np.array(
        [np.interp(reading_steps, stops, distance), np.interp(reading_steps, stops, yaw)]
    )


def plot_validation(validation: Validation, path: Path) -> None:
    """Plot speed, turn rate and heading error over time, with several bags one after another."""
    from robo_sim.view.figures import style  # Matplotlib is slow to load

    lines = {
        "real": {"color": style.TRUTH, "linewidth": 2.2, "alpha": 0.7},
        "before": {"color": style.GRAY, "linewidth": 1.0, "linestyle": "--"},
        "the twin": {"color": style.BELIEF, "linewidth": 1.2},
    }
    shade = {"color": style.GRAY, "alpha": 0.12, "linewidth": 0, "label": "held out of the fit"}
    names = ", then ".join(item.drive.name for item in validation.comparisons)
    figure = style.new_figure(12, 8.5, f"The commands of {names}, replayed")
    rows, offset = figure.subplots(3, sharex=True), 0.0
    for item in validation.comparisons:
        time, windows = item.drive.time, item.drive.windows()
        centers = offset + 0.5 * (windows.starts + windows.ends)
        for name, motion in zip(lines, (item.real, item.before, item.after), strict=True):
            speed, turn_rate = windows.rates(time, motion)
            rows[0].plot(centers, speed, label=name, **lines[name])
            rows[1].plot(centers, _DEGREES * turn_rate, **lines[name])
            rows[2].plot(offset + time, _DEGREES * item.heading_errors(motion), **lines[name])
        starts = offset + SEGMENT * np.unique(item.held_out.starts // SEGMENT)
        spans = [(start, SEGMENT) for start in starts]
        for axes in rows:
            axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **shade)
        offset += time[-1]

    before, after = validation.before.formatted(), validation.after.formatted()

    def title(row: int, what: str, unit: str) -> str:
        return f"{what}, where held out: {before[row]} {unit} before, {after[row]} with the twin"

    style.label(rows[0], "", "speed (m/s)", title(0, "Rms error", "mm/s"))
    style.label(rows[1], "", "turn rate (°/s)", title(1, "Rms error", "°/s"))
    style.label(rows[2], "time (s)", "heading error (°)", title(2, "Worst sum", "°"))
    handles, labels = rows[0].get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22)}
    rows[2].legend(unique.values(), unique, ncol=4, frameon=False, **below)
    style.save(figure, path)
