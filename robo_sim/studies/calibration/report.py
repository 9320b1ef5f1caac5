"""A calibration as JSON, as text, as a parameter file and as a figure."""

import math
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.kinematics import MULTIPLIERS, NOMINAL_SIZES, WheelGeometry
from robo_sim.core.planar import wrap_angle
from robo_sim.studies.calibration.calibration import Calibration, mean_end_errors
from robo_sim.studies.calibration.model import is_gross_error, round_significant
from robo_sim.studies.calibration.references import REFERENCES
from robo_sim.studies.log_replay import LoggedRobot
from robo_sim.view.terminal import WIDTH, format_cm, print_table

_FITTED_GEOMETRY = ("left_wheel_radius", "right_wheel_radius", "wheel_separation")  # as in Factors
_MOUNT_UNITS = {"x (mm)": 1e3, "y (mm)": 1e3, "yaw (deg)": math.degrees(1.0)}
_MOUNT_TOLERANCES = (0.003, 0.003, math.radians(0.3))  # a lidar that is less off is as stated
_BACKWARDS = 0.75 * math.pi
_NOTABLE_YAW_STD = math.radians(0.1)  # after one metre
_VERDICTS = {
    "use": "the new values do better than yours on data that was left out of the fit",
    "keep": "your values are as good as this drive and this reference can tell",
}


class CalibrationReport:
    """What `calibrate` tells the user. `summary` is the JSON output."""

    def __init__(
        self, result: Calibration, robot: LoggedRobot, method: str, *, is_requested: bool
    ) -> None:
        self._result, self._robot, nominal = result, robot, robot.parameters
        self._recommended = result.recommended_parameters(nominal, has_radius=robot.has_radius)
        self._knows_geometry = robot.has_radius or result.has_absolute_geometry
        lengths = result.sizes(nominal)
        fitted = zip(lengths, result.factors, result.half_widths, strict=True)
        intervals = [
            half and [length * (1.0 - half / factor), length * (1.0 + half / factor)]
            for length, factor, half in fitted
        ]
        held_out = None
        if result.is_cross_validated:
            segments = result.segments
            before, after = mean_end_errors(segments)
            mean = np.mean([segment.travel[-1] for segment in segments])
            held_out = {"count": len(segments), "distance": mean, "before": before, "after": after}
        noise = {
            "wheel_variance": round_significant(result.wheel_variance),
            "amcl": result.amcl_alphas(nominal),
            "twist_covariance_diagonal": result.twist_covariance_diagonal(self._recommended),
        }
        self.summary: dict[str, Any] = {
            "method": method,
            "verdict": result.verdict,
            "reason": result.reason or None,
            "reference": result.reference,
            **dict(zip(_FITTED_GEOMETRY, lengths, strict=True)),
            "intervals": dict(zip(_FITTED_GEOMETRY, intervals, strict=True)),
            "multipliers": {name: getattr(self._recommended, name) for name in MULTIPLIERS},
            **(dict.fromkeys(noise) if result.reason else noise),
            "held_out": held_out,
            "reference_pose": result.mount,
            "reference_pose_margins": result.mount_half_widths,
            "reference_lag": result.lag,
            "scan_pose": result.lidar and result.lidar.mount,
            "scan_pose_margins": result.lidar and result.lidar.mount_half_widths,
            "notes": list(self._notes(is_requested)),
            "warnings": [*robot.warnings, *result.warnings, *self._plausibility_warnings()],
        }

    def output_parameters(self) -> dict[str, float]:
        """Return the values for --output, with a nominal radius or track that the options lack."""
        recommended, from_options = vars(self._recommended), vars(self._robot.from_options)
        sizes = [name for name in NOMINAL_SIZES if recommended[name] != from_options[name]]
        return {name: recommended[name] for name in (*sizes, *MULTIPLIERS, "wheel_variance")}

    def print_text(self) -> None:
        """Print the verdict and, if it is reliable, the values, errors and settings to paste."""
        result = self._result
        meaning = result.reason or "these runs are too few to test the values on data left out"
        if result.is_cross_validated:
            meaning = _VERDICTS[result.verdict]
        print(f"{result.verdict}: {meaning}.", *self.summary["notes"], sep="\n")
        if not result.reason:
            print()
            print_table(list(self._table_rows()), numbers_right=True)
            print("", *self._describe_errors(), "", *self._format_node_settings(), sep="\n")

    def _notes(self, is_requested: bool) -> Iterator[str]:
        """Say which reference, nominal radius and track were used, and what the scale rests on."""
        result, robot = self._result, self._robot
        why = "as asked" if is_requested else f"since {REFERENCES[result.reference].rationale}"
        mount = " Scans give the lidar's mount." if result.scan_calibration else ""
        yield f"Reference: {result.reference}, {why}.{mount}"
        sources = {name: robot.sources.get(name, "the defaults") for name in NOMINAL_SIZES}
        if self._recommended.wheel_radius != robot.parameters.wheel_radius:
            sources = dict.fromkeys(NOMINAL_SIZES, "this fit")
        radius, track = (
            f"{getattr(self._recommended, name) * 1e3:g} mm from {sources[name]}"
            for name in sources
        )
        lead = "Nominal sizes:" if self._knows_geometry else "The sizes are unknown, and taken as"
        yield f"{lead} a radius of {radius}, a track of {track}."
        if result.scale_tolerance:
            yield (
                f"The scale is the {'gyro' if result.reference == 'gyro' else 'lidar'}'s own, "
                f"which no drive can check: the intervals allow {result.scale_tolerance:.0%}."
            )

    def _plausibility_warnings(self) -> Iterator[str]:
        """Warn where the result is far from what the user or the bag stated."""
        result, robot = self._result, self._robot
        if (robot.has_radius or result.from_odometry) and any(map(is_gross_error, result.factors)):
            yield "a correction is over 25%: check wheel_radius, wheel_separation and the logs"
        left, right, _ = result.factors
        has_track = "wheel_separation" in robot.sources
        if result.from_odometry and not has_track and result.verdict == "use":
            yield (
                f"the radii's ratio of {right / left:.4f} holds only for the default track: give "
                "the robot's own with --set wheel_separation=METRES"
            )
        if not result.first_scan and result.mount and abs(result.mount[2] or 0.0) > _BACKWARDS:
            yield "the reference faces the wrong way, or the wheels are swapped and reversed"
        if (lidar := result.lidar) and (source := robot.sources.get("scan_pose")):
            yield from _mount_warnings(lidar, robot.parameters.scan_pose, source)

    def _table_rows(self) -> Iterator[tuple[str, ...]]:
        """Yield the table of wheel geometry and mounts: before, after and the 95% interval."""
        result, nominal = self._result, self._robot.parameters
        yield "", "before", "after", "95% interval"
        if self._knows_geometry:
            names = [f"{name} (mm)" for name in _FITTED_GEOMETRY]
            units = 1e3 * np.abs(WheelGeometry.from_parameters(nominal))
        else:
            names = list(MULTIPLIERS)
            units = np.abs([getattr(nominal, name) for name in names])
        rows = zip(names, units, result.factors, result.half_widths, strict=True)
        for name, unit, *fitted in rows:
            yield _format_row(name, unit, 1.0, *fitted)
        for name, calibration, stated in (
            ("truth", None if result.first_scan else result, (0.0, 0.0, 0.0)),
            ("lidar", result.lidar, nominal.scan_pose),
        ):
            if calibration and calibration.mount and calibration.mount_half_widths:
                mounts = zip(stated, calibration.mount, calibration.mount_half_widths, strict=True)
                for (axis, unit), values in zip(_MOUNT_UNITS.items(), mounts, strict=True):
                    if values[1] is not None:
                        yield _format_row(f"{name} {axis}", unit, *values)

    def _describe_errors(self) -> Iterator[str]:
        """Yield sentences on the reference's lag, the held-out errors and the random error."""
        result, held_out = self._result, self.summary["held_out"]
        if lag := round(1e3 * (result.lag or 0.0)):
            yield f"The reference is {abs(lag)} ms {'late' if lag > 0 else 'early'}."
        if held_out:
            before, after = (self._format_error(held_out[when]) for when in ("before", "after"))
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
                f"{self._format_error(result.wheels_only_error)} off.",
                WIDTH,
            )
        yaw_std = math.sqrt(2.0 * result.wheel_variance) / self.summary["wheel_separation"]
        remark, written = "Hardly any scatter is left.", self._recommended.wheel_variance
        if written > 2.0 * result.wheel_variance:
            remark = f"The reference's noise could hide more, so --output writes {written:.3g}."
        elif yaw_std > _NOTABLE_YAW_STD:
            remark = (
                "Calibration removes the mean error, but this scatter stays:\n"
                f"{math.degrees(yaw_std):.2f} deg of heading after 1 m, growing with the root of "
                "the distance. A gyro reduces it."
            )
        yield f"wheel_variance: {result.wheel_variance:.3g} m^2/m. {remark}"

    def _format_error(self, error: float) -> str:
        """Format an end error in centimetres, or in degrees if the reference is a gyro."""
        is_angle = self._result.reference == "gyro"
        return f"{math.degrees(error):.1f} deg" if is_angle else format_cm(error)

    def _format_node_settings(self) -> Iterator[str]:
        """Yield settings to paste for the odometry, robot_localization, AMCL and the lidar's TF."""
        lidar, summary, recommended = self._result.lidar, self.summary, self._recommended
        yield "For odometry_node, and by the same names for ros2_control's diff_drive_controller:"
        for name in (*(NOMINAL_SIZES if self._knows_geometry else ()), *MULTIPLIERS):
            yield f"  {name}: {_format_double(round(getattr(recommended, name), 6))}"
        if self._knows_geometry:
            left, right, track = np.abs(WheelGeometry.from_parameters(recommended))
            yield "For a TurtleBot3, whose own node of that name has no multipliers:"
            yield f"  wheels.radius: {0.5 * (left + right):.5f}\n  wheels.separation: {track:.5f}"
        yield "For robot_localization, which takes its variances from diff_drive_controller's odom:"
        variances = ", ".join(map(_format_double, summary["twist_covariance_diagonal"]))
        yield f"  twist_covariance_diagonal: [{variances}]"
        yield "For AMCL, once the odometry has these multipliers:"
        yield from (f"  {name}: {_format_double(value)}" for name, value in summary["amcl"].items())
        if lidar and lidar.first_scan and lidar.mount and lidar.half_widths[2] is not None:
            x, y, yaw = (f"{round(value or 0.0, 4) + 0.0:.4f}" for value in lidar.mount)
            roll = " --roll 3.1416" if lidar.first_scan.upside_down else ""
            parent = shlex.quote(recommended.frame_prefix + recommended.base_frame_id)
            child = shlex.quote(lidar.first_scan.frame or recommended.scan_frame_id)
            yield (
                "The lidar's transform from a base frame on the axle; add its height as --z:\n"
                f"  ros2 run tf2_ros static_transform_publisher --x {x} --y {y} --yaw {yaw}{roll}"
                f" \\\n    --frame-id {parent} --child-frame-id {child}"
            )


def _mount_warnings(lidar: Calibration, stated: Sequence[float], source: str) -> Iterator[str]:
    """Warn if the scans put the lidar clearly elsewhere than its stated mount."""
    differences, advice = [], "check the URDF or TF"
    axes = zip(_MOUNT_UNITS.items(), stated, _MOUNT_TOLERANCES, strict=True)
    fitted = zip(lidar.mount or (), lidar.mount_half_widths or (), strict=True)
    for ((axis, unit), expected, tolerance), (value, half_width) in zip(axes, fitted, strict=False):
        error = 0.0 if value is None else abs(wrap_angle(value - expected))
        if value is not None and half_width and error > max(half_width, tolerance):
            differences.append(f"{axis} is {unit * value:.1f}, not {unit * expected:.1f}")
            if error > _BACKWARDS:
                advice = "it faces the wrong way, or the wheels are swapped and reversed"
    if differences:
        cause = f"the scans contradict the lidar's mount from {source}"
        yield f"{cause}: {' and '.join(differences)}; {advice}"


def _format_row(name: str, unit: float, *values: float | None) -> tuple[str, ...]:
    """Format a value before, after and its half-width, each times `unit`, as a table row."""
    decimals = 4 if name.endswith("multiplier") else 2
    before, after, half_width = (
        "-" if value is None else f"{round(unit * value, decimals) + 0.0:.{decimals}f}"
        for value in values
    )
    return name, before, after, half_width if half_width == "-" else f"+/- {half_width}"


def _format_double(value: float) -> str:
    """Format a number so that ROS reads a double: it takes 1e-05 for text, and 0 for an integer."""
    return np.format_float_positional(value, trim="0")


def plot_calibration(result: Calibration, path: Path) -> None:
    """Save a figure of the segments before and after, their end errors, and any overlaid scans."""
    from robo_sim.view.figures import style  # Matplotlib is slow to load

    overlays = result.lidar.overlays if result.lidar else ()
    rows, is_gyro = 2 if overlays else 1, result.reference == "gyro"
    title = f"Calibration by {result.reference}: {result.verdict}"
    figure = style.new_figure(13, 5.2 * rows, title)
    grid = figure.add_gridspec(rows, 6)
    segments = result.segments[:: len(result.segments) // 12 + 1]  # more would hide each other
    for column, name in enumerate(("Before", "After")):
        axes = figure.add_subplot(grid[0, 2 * column : 2 * column + 2])
        for index, (travel, reference, *odometries) in enumerate(segments):
            paths = [reference, odometries[column]]
            if is_gyro:
                paths = [np.column_stack((travel, np.degrees(poses[:, 2]))) for poses in paths]
            labels = (None, None) if index else ("reference", "odometry")
            line = "-" if len(reference) > 2 else ""
            style.draw_path(axes, paths[0], style.TRUTH, labels[0], markersize=4, linestyle=line)
            style.draw_path(
                axes, paths[1], style.BELIEF, labels[1], linewidth=0.8, markersize=3, linestyle=line
            )
        if is_gyro:
            style.label(axes, "distance (m)", "heading (°)", f"{name}: stretches from one start")
        else:
            style.set_top_view(axes, f"{name}: stretches from one start")
        style.legend_below(axes)
        if overlays:
            axes = figure.add_subplot(grid[1, 3 * column : 3 * column + 3])
            axes.plot(*overlays[column].T, ".", color="black", markersize=1, alpha=0.4)
            style.set_top_view(axes, f"{name}: scans, each placed by the odometry")
            low, high = np.percentile(overlays[1], (2, 98), axis=0)
            axes.set_adjustable("box")
            axes.set(xlim=(low[0] - 0.5, high[0] + 0.5), ylim=(low[1] - 0.5, high[1] + 0.5))

    axes = figure.add_subplot(grid[0, 4:])
    errors = np.array([segment.end_errors() for segment in segments])
    before, after = (math.degrees(1.0) if is_gyro else 100.0) * errors.T
    numbers = np.arange(1, len(before) + 1)
    axes.bar(numbers - 0.2, before, 0.4, color=style.GRAY, alpha=0.6, label="before")
    axes.bar(numbers + 0.2, after, 0.4, color=style.BELIEF, label="after, left out of the fit")
    axes.set_xticks(numbers[:: len(numbers) // 13 + 1])
    style.label(axes, "stretch", f"end error ({'°' if is_gyro else 'cm'})", "End errors")
    style.legend_below(axes)
    style.save(figure, path)
