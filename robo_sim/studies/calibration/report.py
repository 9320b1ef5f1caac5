"""A calibration as JSON, as text and as a parameter file."""

import math
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robo_sim.cli.log_options import LoggedRobot
from robo_sim.core.geometry import wrap
from robo_sim.core.kinematics import MULTIPLIERS, WheelGeometry
from robo_sim.studies.calibration import advice
from robo_sim.studies.calibration.kinds import REFERENCES
from robo_sim.studies.calibration.model import is_far_off
from robo_sim.studies.calibration.result import Calibration, mean_errors
from robo_sim.view.terminal import WIDTH, centimetres, print_table

_NOMINAL = ("wheel_radius", "wheel_separation")
_AXES = {"x (mm)": 1e3, "y (mm)": 1e3, "yaw (deg)": math.degrees(1.0)}
_ELSEWHERE = (0.003, 0.003, math.radians(0.3))  # a lidar that is less off is as stated
_NOTICEABLE = math.radians(0.1)  # scatter in heading after one metre
_VERDICTS = {
    "use": "the new values do better than yours on data that was left out of the fit",
    "keep": "your values are as good as this drive and this reference can tell",
}


class Report:
    """`figures` are the JSON's."""

    def __init__(
        self, result: Calibration, robot: LoggedRobot, method: str, *, was_asked: bool
    ) -> None:
        self._result, self._robot, given = result, robot, robot.parameters
        self._advised = advice.advised(result, given, has_sizes=robot.has_sizes)
        self._knows_sizes = robot.has_sizes or result.shows_sizes
        sizes = dict(zip(advice.VALUES, advice.sizes_of(result, given), strict=True))
        intervals = [
            margin and [size * (1.0 - margin / factor), size * (1.0 + margin / factor)]
            for size, factor, margin in zip(
                sizes.values(), result.factors, result.margins, strict=True
            )
        ]
        held_out = None
        if result.is_tested:
            stretches = result.stretches
            before, after = mean_errors(stretches)
            way = np.mean([stretch.rolled[-1] for stretch in stretches])
            held_out = {"count": len(stretches), "distance": way, "before": before, "after": after}
        noises = {
            "wheel_variance": float(f"{result.wheel_variance:.3g}"),
            "amcl": advice.amcl_alphas(result, given),
            "twist_covariance_diagonal": advice.twist_variances(result, self._advised),
        }
        self.figures: dict[str, Any] = {
            "method": method,
            "verdict": result.verdict,
            "reason": result.reason or None,
            "reference": result.reference,
            **sizes,
            "intervals": dict(zip(sizes, intervals, strict=True)),
            "multipliers": {name: getattr(self._advised, name) for name in MULTIPLIERS},
            **(dict.fromkeys(noises) if result.reason else noises),
            "held_out": held_out,
            "reference_pose": result.mount,
            "reference_pose_margins": result.mount_margins,
            "reference_lag": result.lag,
            "scan_pose": result.lidar and result.lidar.mount,
            "scan_pose_margins": result.lidar and result.lidar.mount_margins,
            "notes": list(self._notes(was_asked)),
            "warnings": [*robot.warnings, *result.warnings, *self._doubts()],
        }

    def stored(self) -> dict[str, float]:
        """The nominal sizes are among them if the options alone wouldn't give those."""
        advised, by_options = vars(self._advised), vars(self._robot.by_options)
        sizes = [name for name in _NOMINAL if advised[name] != by_options[name]]
        return {name: advised[name] for name in (*sizes, *MULTIPLIERS, "wheel_variance")}

    def show(self) -> None:
        """The verdict comes first."""
        result = self._result
        untested = "these runs are too few to test the values on data left out"
        meaning = result.reason or (_VERDICTS[result.verdict] if result.is_tested else untested)
        print(f"{result.verdict}: {meaning}.")
        print(*self.figures["notes"], sep="\n")
        if not result.reason:
            print()
            print_table(list(self._rows()), numbers_right=True)
            print("", *self._errors(), "", *self._settings(), sep="\n")

    def _notes(self, was_asked: bool) -> Iterator[str]:
        """What it chose, and what it can't know."""
        result, robot = self._result, self._robot
        why = "as asked" if was_asked else f"since {REFERENCES[result.reference].merit}"
        yield f"Reference: {result.reference}, {why}." + " Scans give the lidar's mount." * bool(
            result.by_scans
        )
        sources = {name: robot.sources.get(name, "the defaults") for name in _NOMINAL}
        if self._advised.wheel_radius != robot.parameters.wheel_radius:
            sources = dict.fromkeys(_NOMINAL, "this fit")
        radius, track = (
            f"{getattr(self._advised, n) * 1e3:g} mm from {sources[n]}" for n in sources
        )
        if self._knows_sizes:
            yield f"Nominal sizes: a radius of {radius}, a track of {track}."
        else:
            yield f"The sizes are unknown, and taken as a radius of {radius}, a track of {track}."
        if result.scale_tolerance:
            yield (
                f"The scale is the {'gyro' if result.reference == 'gyro' else 'lidar'}'s own, "
                f"which no drive can check: the intervals allow {result.scale_tolerance:.0%}."
            )

    def _doubts(self) -> Iterator[str]:
        """Where the result is far from what the user or the bag told."""
        result, robot = self._result, self._robot
        if (robot.has_sizes or result.from_odometry) and any(map(is_far_off, result.factors)):
            yield "a correction is over 25%: check wheel_radius, wheel_separation and the logs"
        left, right, _ = result.factors
        if (
            result.from_odometry
            and "wheel_separation" not in robot.sources
            and result.verdict == "use"
        ):
            yield (
                f"the radii's ratio of {right / left:.4f} holds only for the default track: give "
                "the robot's own with --set wheel_separation=METRES"
            )
        if not result.scan and result.mount and abs(result.mount[2] or 0.0) > 0.75 * math.pi:
            yield "the reference faces the wrong way, or the wheels are swapped and reversed"
        if (lidar := result.lidar) and (source := robot.sources.get("scan_pose")):
            yield from _contradictions(lidar, robot.parameters.scan_pose, source)

    def _rows(self) -> Iterator[tuple[str, ...]]:
        result, given = self._result, self._robot.parameters
        yield "", "before", "after", "95% interval"
        names, units = (
            [f"{name} (mm)" for name in advice.VALUES],
            1e3 * np.abs(WheelGeometry.of(given)),
        )
        if not self._knows_sizes:
            names = list(MULTIPLIERS)
            units = np.abs([getattr(given, name) for name in names])
        for name, unit, *found in zip(names, units, result.factors, result.margins, strict=True):
            yield _row(name, unit, 1.0, *found)
        for name, each in (("truth", None if result.scan else result), ("lidar", result.lidar)):
            if each and each.mount and each.mount_margins:
                stated = given.scan_pose if each.scan else (0.0, 0.0, 0.0)
                mounts = zip(stated, each.mount, each.mount_margins, strict=True)
                for (axis, unit), values in zip(_AXES.items(), mounts, strict=True):
                    if values[1] is not None:
                        yield _row(f"{name} {axis}", unit, *values)

    def _errors(self) -> Iterator[str]:
        result, held_out = self._result, self.figures["held_out"]
        if lag := round(1e3 * (result.lag or 0.0)):
            yield f"The reference is {abs(lag)} ms {'late' if lag > 0 else 'early'}."
        if held_out:
            before, after = (self._error_text(held_out[when]) for when in ("before", "after"))
            yield (
                f"Over {held_out['distance']:.1f} m that the fit didn't see, your odometry ends "
                f"{before} off, and the new one {after}."
            )
            if result.verdict == "keep" and held_out["after"] < 0.5 * held_out["before"]:
                yield "That is no proof, since the reference itself may be off by as much."
        if result.wheels_only_error is not None:
            left, right, track = result.factors
            radius = 0.5 * (left + right)
            yield textwrap.fill(
                "Your odometry is the bag's odom, which has a gyro or another aid. The "
                f"new values would change only its distances, by {radius - 1.0:+.1%}, and the "
                f"wheels' speeds in a commanded turn, by {track / radius - 1.0:+.1%}. The new "
                "odometry is of the wheels alone, which with your values end "
                f"{self._error_text(result.wheels_only_error)} off.",
                WIDTH,
            )
        scatter = math.sqrt(2.0 * result.wheel_variance) / self.figures["wheel_separation"]
        remark, stored = "Hardly any scatter is left.", self._advised.wheel_variance
        if stored > 2.0 * result.wheel_variance:
            remark = f"The reference's noise could hide more, so --output writes {stored:.3g}."
        elif scatter > _NOTICEABLE:
            remark = (
                "Calibration removes the mean error, but this scatter stays:\n"
                f"{math.degrees(scatter):.2f} deg of heading after 1 m, growing with the root of "
                "the distance. A gyro reduces it."
            )
        yield f"wheel_variance: {result.wheel_variance:.3g} m^2/m. {remark}"

    def _error_text(self, error: float) -> str:
        is_angle = self._result.reference == "gyro"
        return f"{math.degrees(error):.1f} deg" if is_angle else centimetres(error)

    def _settings(self) -> Iterator[str]:
        result, figures, advised = self._result, self.figures, self._advised
        yield "For odometry_node, and by the same names for ros2_control's diff_drive_controller:"
        for name in (*(_NOMINAL if self._knows_sizes else ()), *MULTIPLIERS):
            yield f"  {name}: {_as_double(round(getattr(advised, name), 6))}"
        if self._knows_sizes:
            left, right, track = np.abs(WheelGeometry.of(advised))
            yield "For a TurtleBot3, whose own node of that name has no multipliers:"
            yield f"  wheels.radius: {0.5 * (left + right):.5f}\n  wheels.separation: {track:.5f}"
        yield "For robot_localization, which takes its variances from diff_drive_controller's odom:"
        variances = ", ".join(map(_as_double, figures["twist_covariance_diagonal"]))
        yield f"  twist_covariance_diagonal: [{variances}]"
        yield "For AMCL, once the odometry has these multipliers:"
        yield from (f"  {name}: {_as_double(value)}" for name, value in figures["amcl"].items())
        if (lidar := result.lidar) and lidar.scan and lidar.mount and lidar.margins[2] is not None:
            x, y, yaw = (f"{round(value or 0.0, 4) + 0.0:.4f}" for value in lidar.mount)
            roll = " --roll 3.1416" if lidar.scan.upside_down else ""
            parent = shlex.quote(advised.frame_prefix + advised.base_frame_id)
            child = shlex.quote(lidar.scan.frame or advised.scan_frame_id)
            yield (
                "The lidar's transform from a base frame on the axle; add its height as --z:\n"
                f"  ros2 run tf2_ros static_transform_publisher --x {x} --y {y} --yaw {yaw}{roll}"
                f" \\\n    --frame-id {parent} --child-frame-id {child}"
            )


def _contradictions(lidar: Calibration, stated: Sequence[float], source: str) -> Iterator[str]:
    """A warning, if the scans put the lidar clearly elsewhere than it is stated to be."""
    differences, advice = [], "check the URDF or TF"
    found = zip(lidar.mount or (), lidar.mount_margins or (), stated, _ELSEWHERE, strict=False)
    for (axis, unit), (value, margin, own, least) in zip(_AXES.items(), found, strict=False):
        if value is not None and margin and (gap := abs(wrap(value - own))) > max(margin, least):
            differences.append(f"{axis} is {unit * value:.1f}, not {unit * own:.1f}")
            if gap > 0.75 * math.pi:
                advice = "it faces the wrong way, or the wheels are swapped and reversed"
    if differences:
        cause = f"the scans contradict the lidar's mount from {source}"
        yield f"{cause}: {' and '.join(differences)}; {advice}"


def _row(name: str, unit: float, *values: float | None) -> tuple[str, ...]:
    """Before, after and the margin."""
    decimals = 4 if name.endswith("multiplier") else 2
    before, after, margin = (
        "-" if value is None else f"{round(unit * value, decimals) + 0.0:.{decimals}f}"
        for value in values
    )
    return name, before, after, margin if margin == "-" else f"+/- {margin}"


def _as_double(value: float) -> str:
    """ROS and YAML take 1e-05 for text, and 0 for an integer."""
    return np.format_float_positional(value, trim="0")
