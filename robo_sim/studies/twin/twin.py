"""From a robot's files and bags to one set of parameters, each with its source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS, WheelGeometry
from robo_sim.core.parameters import Parameters, changed
from robo_sim.files.bags.commands import Traffic, read_traffic
from robo_sim.files.bags.encoder_log import Topics, read_bag
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.logs.encoder_log import Log
from robo_sim.files.robots.robot_values import SCALES
from robo_sim.physics.motors import top_speed
from robo_sim.studies.calibration.calibration import calibrate
from robo_sim.studies.calibration.kinds import REFERENCES
from robo_sim.studies.calibration.model import is_far_off
from robo_sim.studies.calibration.result import Calibration
from robo_sim.studies.calibration.start import WiringError
from robo_sim.studies.recorded_odometry import recorded_odometry
from robo_sim.studies.twin import wheels
from robo_sim.studies.twin.drive import Drive, drive_of
from robo_sim.studies.twin.encoders import encoder_findings
from robo_sim.studies.twin.gyro import gyro_findings, heading_by_gyro
from robo_sim.studies.twin.lidar import lidar_values
from robo_sim.studies.twin.motors import MOTOR_VALUES, SPEED, UnexplainedError, motor_findings
from robo_sim.studies.twin.parts import split
from robo_sim.studies.twin.proof import Proof, prove, real_motion
from robo_sim.studies.twin.sources import Finding, Sources, rounded
from robo_sim.studies.twin.stated import Layers, state_files

_SIZES = ("wheel_radius", "wheel_separation")
# What makes one robot unlike another. A user is told which of these nothing has set.
_OF_THE_ROBOT = (
    *_SIZES, "ticks_per_revolution", "footprint", "publish_rate", "left_wheel_scale",
    "right_wheel_scale", "separation_scale", "slip_probability", *reversed(MOTOR_VALUES),
    "gyro_noise_density", "gyro_bias_std", "scan_pose", "scan_rate", "scan_beams",
    "scan_field_of_view", "scan_range_max", "scan_noise_std", "scan_dropout",
)  # fmt: skip
_SAME_SIZE = 1e-3  # relative
_TOP_SPEED_WINDOW = 1.0  # s; long, so that no stamp's jitter looks like speed
_TOP_SPEED_DOUBT = 1.02  # what jitter still adds


@dataclass(frozen=True)
class Twin:
    """`values` go into the parameter file, unless there is a `reason` not to rely on them."""

    reason: str
    values: dict[str, Any]
    sources: dict[str, str]
    defaults: list[str]
    proof: Proof | None
    warnings: list[str]


def make_twin(
    paths: Sequence[Path],
    below: Layers,
    above: Layers,
    topics: Topics,
    xacro_arguments: Sequence[str] = (),
) -> Twin:
    """`below` and `above` are the starting values under and over what the files state."""
    start, sources = Sources(), Sources()
    for source, values in below:
        start.state(source, values)
        sources.state(source, values)
    warnings, has_controller = state_files(sources, paths, topics, above, xacro_arguments)
    for source, values in above:
        start.state(source, values)
    bags = _Bags([path for path in paths if is_bag(path)], sources, topics, has_controller)
    proof = bags.measure(start.parameters())
    warnings += bags.warnings + sources.left_out
    sources.parameters()
    if len(sources) == len(start) and not bags.faults:
        cause = f" ({'; '.join(warnings[:2])})" if warnings else ""
        raise InputError(f"{', '.join(map(str, paths))}: nothing here describes a robot{cause}")
    # ROS can't read an empty list, and it is the default anyway.
    values = {name: value for name, value in sources.values.items() if value != ()}
    is_set = {*values, *(["footprint"] if values.get("robot_radius") else [])}
    return Twin(
        "; ".join(bags.faults),
        values,
        {name: _with_short_paths(sources.source_of(name), paths) for name in values},
        [name for name in _OF_THE_ROBOT if name not in is_set],
        proof,
        [*dict.fromkeys(warnings), *sources.disagreements()],
    )


def _with_short_paths(source: str, paths: Sequence[Path]) -> str:
    """Each file by its name alone, unless another has that name too."""
    names = [path.name for path in paths]
    for path in sorted(paths, key=lambda path: -len(str(path))):
        if path.name and names.count(path.name) == 1:
            source = source.replace(str(path), path.name)
    return source


class _Bags:
    """Each step adds what the bags show of one part to `sources`, or why no twin comes of them."""

    def __init__(
        self, paths: Sequence[Path], sources: Sources, topics: Topics, has_controller: bool
    ) -> None:
        self._sources, self._topics, self._has_controller = sources, topics, has_controller
        self._unstated = [name for name in _SIZES if name not in sources.values]
        self.warnings: list[str] = []
        self.faults: list[str] = []
        self.drives: dict[str, Drive] = {}
        self._sweeping = ""  # the bags whose scans the calibration found to be bent by motion
        # The longest comes last, and so wins, in whatever order they were named.
        self._traffic: list[Traffic] = []
        read = map(self._read, paths)
        for traffic in sorted(read, key=lambda item: (item.duration, item.began, item.name)):
            if same := [item for item in self._traffic if item.is_same_as(traffic)]:
                self.warnings.append(f"{traffic.name}: is {same[0].name} again, and counts once")
            else:
                self._traffic.append(traffic)
                self.warnings += traffic.notes

    def measure(self, before: Parameters) -> Proof | None:
        """The order matters: motors are measured in nominal metres, the gyro against the twin."""
        for traffic in self._traffic:
            self._take_odometrys_sizes(traffic.name)
        self._make_drives()
        self.faults += filter(None, (traffic.ambiguity for traffic in self._traffic))
        true = self._wheels()
        if self.faults:  # nothing is fitted to wheels that are unknown, or known to be wrong
            self.drives.clear()
        proof = None if self.faults else self._motors(true, before)
        if proof and not (self.faults or proof.is_convincing()):
            self.faults.append(
                "on commands that were left out, the twin follows the robot no better than before; "
                "record many starts, stops and turns on open floor"
            )
        expected = {item.drive.name: item.after[1] for item in proof.comparisons} if proof else {}
        for traffic in self._traffic:
            found = {n: Finding(v, "the scans") for n, v in lidar_values(traffic.scans).items()}
            found.pop("scan_frame_id", None)  # the bag has stated it, without any frame_prefix
            if drive := self.drives.get(traffic.name):
                robot = self._sources.parameters()
                found |= encoder_findings(traffic, drive, robot)
                found |= gyro_findings(drive, expected.get(drive.name), robot)
            if found and len(traffic.commands):
                is_stamped = traffic.has_stamped_commands
                found["enable_stamped_cmd_vel"] = Finding(is_stamped, "the commands' type")
            self._sources.measure(traffic.name, found)
        self._add_unstated_sweep()
        self._allow_scan_rate()
        return proof

    def _take_odometrys_sizes(self, bag: str) -> None:
        """They win over a description's, but not over a controller's file or an option."""
        sources, how = self._sources, "what odom makes of the wheels"
        if not (odom := recorded_odometry(Path(bag), sources.parameters(), self._topics)):
            return
        found = {name: Finding(value, how) for name, value in odom.values.items()}
        self._size(bag, found)
        robot = changed(sources.parameters(), dict.fromkeys(MULTIPLIERS, 1.0) | odom.values)
        used = np.abs(WheelGeometry.of(robot))
        if np.allclose(used, np.abs(WheelGeometry.of(sources.parameters())), rtol=_SAME_SIZE):
            return
        if odom.is_aided:
            self.warnings.append(
                f"{bag}: its odom doesn't come from the wheels alone; if a gyro gives its heading, "
                "set use_gyro for the twin too"
            )
        elif self._has_controller:
            self.warnings.append(
                f"{bag}: its odom used radii of {used[0]:.4g} and {used[1]:.4g} with a "
                f"wheel_separation of {used[2]:.4g}, but the twin's takes the stated sizes"
            )
        else:  # until a reference says otherwise, the robot is as its odometry believes
            scales = (abs(getattr(robot, name)) for name in MULTIPLIERS)
            sources.measure(bag, found)
            sources.state(f"{bag}: {how}", dict(zip(SCALES, scales, strict=True)))

    def _size(self, bags: str, sizes: Mapping[str, Finding]) -> None:
        """Wheels that were worked out from odom are so again, with the new sizes."""
        if sizes := {name: sizes[name] for name in self._unstated if name in sizes}:
            self._sources.measure(bags, sizes)
            self._traffic = [
                self._read(Path(item.name)) if item.from_odometry else item
                for item in self._traffic
            ]

    def _read(self, path: Path) -> Traffic:
        return read_traffic(path, self._sources.parameters(), self._topics)

    def _make_drives(self) -> None:
        drives = (drive_of(traffic, self._sources.parameters()) for traffic in self._traffic)
        self.drives = {drive.name: drive for drive in drives if drive}

    def _wheels(self) -> WheelGeometry:
        """Returns their true sizes, or else those that the odometry believes."""
        sources, parameters = self._sources, self._sources.parameters()
        with_wheels = [traffic for traffic in self._traffic if traffic.name in self.drives]
        chosen = [traffic for traffic in with_wheels if not traffic.from_odometry] or with_wheels
        if not chosen:
            return WheelGeometry.of(parameters)
        bags, by_odometry = " and ".join(item.name for item in chosen), chosen[0].from_odometry
        if by_odometry and self._unstated:
            self.warnings.append(
                f"{bags}: odom tells no sizes, so the wheels' values hold for the default "
                f"{' and '.join(self._unstated)}; give the robot's URDF or controller file too"
            )
        try:
            calibration = _calibration(
                [Path(item.name) for item in chosen], parameters, self._topics
            )
        except InputError as error:
            is_miswired = isinstance(error.__context__, WiringError)
            calibration = Calibration("unreliable", "", str(error), is_miswired=is_miswired)
        if calibration.is_miswired:
            self.faults.append(calibration.reason)
            return WheelGeometry.of(parameters)
        if calibration.verdict == "unreliable":
            self.warnings.append(
                f"the true wheels and slip stay as they were: {calibration.reason}"
            )
            return WheelGeometry.of(parameters)

        self.warnings += calibration.warnings
        self._sweeping = bags if calibration.lidar and calibration.lidar.sweep else ""
        true = wheels.true_geometry(calibration, parameters)
        if not by_odometry and not any(name in sources.values for name in self._unstated):
            self._size(bags, wheels.rough_sizes(true, parameters))
            self._make_drives()
        against = f"{'odom' if by_odometry else 'the wheels'} against {calibration.reference}"
        sources.measure(
            bags, wheels.wheel_findings(calibration, true, sources.parameters(), against)
        )
        if not by_odometry:
            self.warnings += wheels.disagreements(true, sources.parameters(), bags)
        sources.measure(
            bags, wheels.mount_findings(calibration.lidar, sources.values.get("scan_pose"))
        )
        return true

    def _motors(self, true: WheelGeometry, before: Parameters) -> Proof | None:
        sources, drives = self._sources, list(self.drives.values())
        self.warnings += [note for drive in drives for note in drive.notes]
        parts, found = split(drives), dict[str, Finding]()
        if parts:
            try:
                found, notes = motor_findings(parts, sources.parameters())
            except UnexplainedError as error:
                self.faults.append(str(error))
                notes = []
            sources.measure(" and ".join(drive.name for drive, _ in parts.fitted), found)
            self.warnings += notes
            gain = sources.parameters().motor_gain
            if is_far_off(gain) and "wheel_radius" not in sources.values:
                self.warnings.append(
                    f"nothing tells wheel_radius, and motor_gain is {gain:g}: the wheels are "
                    "probably of another size; give the robot's URDF or controller file too"
                )
        elif self._traffic:
            has_commands = any(len(drive.commands) for drive in drives)
            lack = (
                "too little driving under commands"
                if has_commands
                else "no bag has both commands and wheels"
            )
            self.warnings.append(f"the motors stay as they were, and there is no proof: {lack}")
        if SPEED not in found:
            self._allow_top_speed()
        if not parts:
            return None
        real, after = [], sources.parameters()
        for drive, _ in parts.held_out:
            real.append(motion := real_motion(drive, true, after.wheel_radius))
            if (heading := heading_by_gyro(drive, motion[1])) is not None:
                motion[1] = heading
        return prove(parts.held_out, real, before, after)

    def _allow_top_speed(self) -> None:
        """A twin must be able to drive as fast as its robot did."""
        for drive in self.drives.values():
            parameters = self._sources.parameters()
            fastest = np.abs(drive.speeds(drive.windows(_TOP_SPEED_WINDOW))).max(initial=0.0)
            if fastest > _TOP_SPEED_DOUBT * top_speed(parameters):
                speed = rounded(_TOP_SPEED_DOUBT * fastest / parameters.motor_gain)
                finding = Finding(speed, "the fastest that a wheel drove; its limit may be higher")
                self._sources.measure(drive.name, {SPEED: finding})

    def _add_unstated_sweep(self) -> None:
        """Many drivers of a spinning lidar leave time_increment at 0."""
        robot = self._sources.parameters()
        if self._sweeping and robot.scan_rate and not robot.scan_sweep_time:
            seconds = rounded(robot.scan_field_of_view / math.tau / robot.scan_rate)
            sweep = Finding(seconds, "how motion bends the scans")
            self._sources.measure(self._sweeping, {"scan_sweep_time": sweep})

    def _allow_scan_rate(self) -> None:
        """The simulator sends at most one scan for each reading."""
        robot = self._sources.parameters()
        if (
            self.drives
            and robot.publish_rate < robot.scan_rate
            and "scan_rate" in self._sources.values
        ):
            rate = min(robot.scan_rate, robot.physics_rate)
            self._sources.state("raised to scan_rate, which needs it", {"publish_rate": rate})


def _calibration(paths: Sequence[Path], parameters: Parameters, topics: Topics) -> Calibration:
    def read(references: list[str]) -> list[Log]:
        """A bag with nothing to hold the wheels against may still tell of other parts."""
        logs = [read_bag(path, parameters, topics, references, with_scans=True) for path in paths]
        return [log for log in logs if any(REFERENCES[n].is_in(log) for n in references)] or logs

    return calibrate(read, parameters)
