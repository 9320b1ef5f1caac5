"""Builds a twin: one set of parameters from a robot's files and bags, each with its source."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS, NOMINAL_SIZES, WheelGeometry
from robo_sim.core.parameters import RULES, Parameters, override_parameters
from robo_sim.core.planar import wrap_angle
from robo_sim.files.bags.encoder_log import Topics, read_bag
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.encoder_log import EncoderLog
from robo_sim.files.robots.robot_values import SCALE_PARAMETERS
from robo_sim.physics.motors import top_speed
from robo_sim.studies.calibration.calibration import Calibration, calibrate
from robo_sim.studies.calibration.model import UnreliableError, is_gross_error, round_significant
from robo_sim.studies.calibration.references import REFERENCES, ProvenWiringError
from robo_sim.studies.log_replay import fit_recorded_odometry
from robo_sim.studies.twin import motors, odometry
from robo_sim.studies.twin.drive import BagData, Drive, read_bag_data, synchronize
from robo_sim.studies.twin.lidar import estimate_lidar
from robo_sim.studies.twin.sources import Estimate, Layers, ParameterSources, add_files
from robo_sim.studies.twin.validation import Validation, validate_twin

# The parameters that distinguish one robot from another. The report lists those left at defaults.
_ROBOT_PARAMETERS = (
    *NOMINAL_SIZES,
    *"ticks_per_revolution footprint publish_rate".split(),
    *SCALE_PARAMETERS,
    "slip_probability",
    *reversed(motors.MOTOR_PARAMETERS),
    *"gyro_noise_density gyro_bias_std scan_pose scan_rate scan_beams scan_field_of_view".split(),
    *"scan_range_max scan_noise_std scan_dropout".split(),
)
_GEOMETRY_TOLERANCE = 1e-3  # relative
_SCAN_POSE_TOLERANCE = (0.02, 0.02, math.radians(2.0))  # scans locate a lidar no better than this
_TOP_SPEED_WINDOW = 1.0  # s; long, so that no stamp's jitter looks like speed
_TOP_SPEED_MARGIN = 1.02  # for the jitter that remains


class Twin(NamedTuple):
    """A twin's parameter values and their sources. `failure` says why it is unreliable, if so."""

    failure: str
    values: dict[str, Any]
    sources: dict[str, str]
    defaults: list[str]  # the robot's parameters that no source gave
    validation: Validation | None
    warnings: list[str]


def make_twin(
    paths: Sequence[Path],
    base: Layers,
    overrides: Layers,
    topics: Topics,
    xacro_arguments: Sequence[str],
) -> Twin:
    """Combine `base`, the files, `overrides` and the estimates from bags, in rising precedence."""
    start, sources = ParameterSources(), ParameterSources()
    for source, values in base:
        start.add(source, values)
        sources.add(source, values)
    warnings, has_controller = add_files(sources, paths, topics, overrides, xacro_arguments)
    for source, values in overrides:
        start.add(source, values)
    estimator = _BagEstimator(list(filter(is_bag, paths)), sources, topics, has_controller)
    validation = estimator.estimate_all(start.parameters())
    warnings += estimator.warnings + sources.warnings
    sources.parameters()  # raises if the values contradict each other
    if len(sources) == len(start) and not estimator.failures:
        cause = f" ({'; '.join(warnings[:2])})" if warnings else ""
        raise InputError(f"{', '.join(map(str, paths))}: nothing here describes a robot{cause}")
    # ROS can't read an empty list, and it is the default anyway.
    values = {name: value for name, value in sources.values.items() if value != ()}
    known = {*values, *(["footprint"] if values.get("robot_radius") else [])}
    return Twin(
        failure="; ".join(estimator.failures),
        values=values,
        sources={name: _shorten_paths(sources.source_of(name), paths) for name in values},
        defaults=[name for name in _ROBOT_PARAMETERS if name not in known],
        validation=validation,
        warnings=[*dict.fromkeys(warnings), *sources.conflicts()],
    )


def _shorten_paths(text: str, paths: Sequence[Path]) -> str:
    """Replace each of `paths` in the text by its file name, where that name is unique."""
    names = [path.name for path in paths]
    for path in sorted(paths, key=lambda path: -len(str(path))):
        if path.name and names.count(path.name) == 1:
            text = text.replace(str(path), path.name)
    return text


class _BagEstimator:
    """Estimates parameters from bags into `sources`. `failures` make the twin unreliable."""

    def __init__(
        self, paths: Sequence[Path], sources: ParameterSources, topics: Topics, has_controller: bool
    ) -> None:
        self._sources, self._topics, self._has_controller = sources, topics, has_controller
        self._unknown_lengths = [name for name in NOMINAL_SIZES if name not in sources.values]
        self.warnings: list[str] = []
        self.failures: list[str] = []
        self._drives: dict[str, Drive] = {}
        self._distorted_bags = ""  # those in whose scans the calibration found motion distortion
        self._bags: list[BagData] = []  # the longest comes last, and so wins
        for bag in sorted(map(self._read, paths), key=lambda b: (b.duration, b.start_ns, b.name)):
            if same := [other for other in self._bags if other.is_same_recording(bag)]:
                self.warnings.append(f"{bag.name}: is ignored, as a duplicate of {same[0].name}")
            else:
                self._bags.append(bag)
                self.warnings += bag.warnings

    def estimate_all(self, before: Parameters) -> Validation | None:
        """Estimate wheels, motors and sensors; return any validation against `before`.

        The order matters: motors are fitted in nominal meters, and the gyro against the twin.
        """
        for bag in self._bags:
            self._adopt_odom_geometry(bag.name)
        self._synchronize_drives()
        self.failures += [bag.ambiguity for bag in self._bags if bag.ambiguity]
        true = self._calibrate_wheels() or WheelGeometry.from_parameters(self._sources.parameters())
        validation = None
        if self.failures:  # nothing is fitted to wheels that are unknown, or known to be wrong
            self._drives.clear()
        elif split := self._fit_motors():
            validation = validate_twin(split.held_out, true, before, self._sources.parameters())
            if not (self.failures or validation.passes()):
                self.failures.append(
                    "on commands that were left out, the twin follows the robot no better than "
                    "before; record many starts, stops and turns on open floor"
                )
        self._estimate_sensors(validation)
        self._complete_scan_timing()
        return validation

    def _read(self, path: Path) -> BagData:
        return read_bag_data(path, self._sources.parameters(), self._topics)

    def _synchronize_drives(self) -> None:
        """Rebuild the drives from the bags, with the wheel geometry known so far."""
        drives = (synchronize(bag, self._sources.parameters()) for bag in self._bags)
        self._drives = {drive.name: drive for drive in drives if drive}

    def _adopt_odom_geometry(self, bag_name: str) -> None:
        """Use the geometry behind a bag's odom over a URDF's; warn if aided or overruled."""
        sources, method = self._sources, "the sizes that odom used"
        if not (odom := fit_recorded_odometry(Path(bag_name), sources.parameters(), self._topics)):
            return
        estimates = {name: Estimate(value, method) for name, value in odom.values.items()}
        self._fill_unknown_geometry(bag_name, estimates)
        robot = override_parameters(
            sources.parameters(), dict.fromkeys(MULTIPLIERS, 1.0) | odom.values
        )
        used = np.abs(WheelGeometry.from_parameters(robot))
        stated = np.abs(WheelGeometry.from_parameters(sources.parameters()))
        if np.allclose(used, stated, rtol=_GEOMETRY_TOLERANCE):
            return
        if odom.is_aided:
            self.warnings.append(
                f"{bag_name}: its odom doesn't come from the wheels alone; if a gyro gives its "
                "heading, set use_gyro for the twin too"
            )
        elif self._has_controller:
            self.warnings.append(
                f"{bag_name}: its odom used radii of {used[0]:.4g} and {used[1]:.4g} with a "
                f"wheel_separation of {used[2]:.4g}, but the twin's takes the stated sizes"
            )
        else:  # until a reference shows otherwise, the odometry's geometry is the true one
            scales = (abs(getattr(robot, name)) for name in MULTIPLIERS)
            sources.add_estimates(bag_name, estimates)
            sources.add(f"{bag_name}: {method}", dict(zip(SCALE_PARAMETERS, scales, strict=True)))

    def _fill_unknown_geometry(self, bag_names: str, lengths: Mapping[str, Estimate]) -> None:
        """Add a radius or track that no file gave, and reread bags whose wheels come from odom."""
        if lengths := {name: lengths[name] for name in self._unknown_lengths if name in lengths}:
            self._sources.add_estimates(bag_names, lengths)
            self._bags = [self._read(Path(b.name)) if b.from_odometry else b for b in self._bags]

    def _calibrate_wheels(self) -> WheelGeometry | None:
        """Add wheel scales, slip and scan_pose to the sources. Return any true geometry."""
        sources, parameters = self._sources, self._sources.parameters()
        with_wheels = [bag for bag in self._bags if bag.name in self._drives]
        if not (bags := [bag for bag in with_wheels if not bag.from_odometry] or with_wheels):
            return None
        names, from_odometry = " and ".join(bag.name for bag in bags), bags[0].from_odometry
        if from_odometry and (unknown := " and ".join(self._unknown_lengths)):
            self.warnings.append(
                f"{names}: odom gives no wheel sizes, so the wheels' values assume the default "
                f"{unknown}; give the robot's URDF or controller file too"
            )
        calibration = _calibrate([Path(bag.name) for bag in bags], parameters, self._topics)
        if calibration.is_miswired:
            self.failures.append(calibration.reason)
            return None
        if calibration.verdict == "unreliable":
            self.warnings.append(f"wheel scales and slip are unchanged: {calibration.reason}")
            return None

        self.warnings += calibration.warnings
        self._distorted_bags = names if calibration.lidar and calibration.lidar.beam_order else ""
        true = odometry.true_geometry(calibration, parameters)
        if not from_odometry and not any(name in sources.values for name in self._unknown_lengths):
            self._fill_unknown_geometry(names, odometry.estimate_nominal_geometry(true, parameters))
            self._synchronize_drives()
        method = f"{'odom' if from_odometry else 'the wheels'} against {calibration.reference}"
        scales = odometry.estimate_scales_and_slip(calibration, true, sources.parameters(), method)
        sources.add_estimates(names, scales)
        if not from_odometry:
            self.warnings += odometry.geometry_warnings(true, sources.parameters(), names)
        scan_pose = _estimate_scan_pose(calibration.lidar, sources.values.get("scan_pose"))
        sources.add_estimates(names, scan_pose)
        return true

    def _fit_motors(self) -> motors.Split | None:
        """Add the motors' estimates to the sources. Return the drives' split, if there is one."""
        sources, drives = self._sources, list(self._drives.values())
        self.warnings += [warning for drive in drives for warning in drive.warnings]
        estimates: dict[str, Estimate] = {}
        if split := motors.split_drives(drives):
            try:
                estimates, warnings = motors.estimate_motors(split, sources.parameters())
                self.warnings += warnings
            except UnreliableError as error:
                self.failures.append(str(error))
            names = " and ".join(drive.name for drive, _ in split.training)
            sources.add_estimates(names, estimates)
            gain = sources.parameters().motor_gain
            if is_gross_error(gain) and "wheel_radius" not in sources.values:
                self.warnings.append(
                    f"no source gives wheel_radius, and motor_gain is {gain:g}: the wheels are "
                    "probably of another size; give the robot's URDF or controller file too"
                )
        elif self._bags:
            cause = "no bag has both commands and wheels"
            if any(len(drive.commands) for drive in drives):
                cause = "too little driving under commands"
            self.warnings.append(f"the motors are unchanged, and there is no proof: {cause}")
        if motors.SPEED not in estimates:
            self._raise_speed_limit()
        return split

    def _raise_speed_limit(self) -> None:
        """Raise max_wheel_speed so that the twin can drive as fast as the robot did."""
        method = "the fastest that a wheel drove; its limit may be higher"
        for drive in self._drives.values():
            parameters = self._sources.parameters()
            fastest = np.abs(drive.wheel_speeds(drive.windows(_TOP_SPEED_WINDOW))).max(initial=0.0)
            if fastest > _TOP_SPEED_MARGIN * top_speed(parameters):
                speed = round_significant(_TOP_SPEED_MARGIN * fastest / parameters.motor_gain)
                self._sources.add_estimates(drive.name, {motors.SPEED: Estimate(speed, method)})

    def _estimate_sensors(self, validation: Validation | None) -> None:
        """Estimate the lidar, the encoders, the gyro and the command type from each bag."""
        comparisons = validation.comparisons if validation else []
        headings = {item.drive.name: item.after[1] for item in comparisons}
        for bag in self._bags:
            estimates = {n: Estimate(v, "the scans") for n, v in estimate_lidar(bag.scans).items()}
            if drive := self._drives.get(bag.name):
                robot = self._sources.parameters()
                estimates |= odometry.estimate_encoders(bag, drive, robot)
                estimates |= odometry.estimate_gyro(drive, headings.get(drive.name), robot)
            if estimates and len(bag.commands):
                is_stamped = bag.has_stamped_commands
                estimates["enable_stamped_cmd_vel"] = Estimate(is_stamped, "the commands' type")
            self._sources.add_estimates(bag.name, estimates)

    def _complete_scan_timing(self) -> None:
        """Add a scan_sweep_time that the driver left out, and raise publish_rate to scan_rate."""
        sources, robot = self._sources, self._sources.parameters()
        # Many drivers of a spinning lidar leave time_increment at 0.
        if self._distorted_bags and robot.scan_rate and not robot.scan_sweep_time:
            seconds = round_significant(robot.scan_field_of_view / math.tau / robot.scan_rate)
            sweep = Estimate(seconds, "the scans' motion distortion")
            sources.add_estimates(self._distorted_bags, {"scan_sweep_time": sweep})
        # The simulator sends at most one scan for each encoder reading.
        if self._drives and robot.publish_rate < robot.scan_rate and "scan_rate" in sources.values:
            rate = min(robot.scan_rate, robot.physics_rate)
            sources.add("raised to scan_rate, which needs it", {"publish_rate": rate})


def _calibrate(paths: Sequence[Path], parameters: Parameters, topics: Topics) -> Calibration:
    """Calibrate the wheels from these bags. An InputError becomes an unreliable result."""

    def read_logs(references: list[str]) -> list[EncoderLog]:
        """Read the bags, leaving out those without a reference unless none has one."""
        logs = [read_bag(path, parameters, topics, references, with_scans=True) for path in paths]
        usable = [log for log in logs if any(REFERENCES[n].is_available(log) for n in references)]
        return usable or logs

    try:
        return calibrate(read_logs, parameters)
    except InputError as error:
        is_miswired = isinstance(error, ProvenWiringError)
        return Calibration("unreliable", "", str(error), is_miswired=is_miswired)


def _estimate_scan_pose(
    calibration: Calibration | None, stated: tuple[float, ...] | None
) -> dict[str, Estimate]:
    """Return scan_pose with the calibrated x, y and yaw, each where it clearly differs."""
    if not (calibration and calibration.mount):
        return {}
    pose = list(stated or RULES["scan_pose"].default)
    half_widths = calibration.mount_half_widths or (None,) * 3
    for axis, (value, half_width) in enumerate(zip(calibration.mount, half_widths, strict=True)):
        if value is None or half_width is None:
            continue
        difference = wrap_angle(value - pose[axis]) if axis == 2 else value - pose[axis]
        threshold = max(2.0 * half_width, _SCAN_POSE_TOLERANCE[axis]) if stated else half_width
        if abs(difference) > threshold:
            pose[axis] = round(value, 3)
    if tuple(pose) == stated:
        return {}
    return {"scan_pose": Estimate(tuple(pose), "how the scans move as the robot turns")}
