"""One simulated robot as the outside sees it: commands in, readings and scans out, and faults."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.kinematics import Reading
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.lidar import Lidar, Scan
from robo_sim.physics.motors import Motors, duty_for
from robo_sim.physics.scan_distortion import RecentPoses
from robo_sim.physics.sensors import Inertial, Sensors
from robo_sim.physics.surroundings import Surroundings
from robo_sim.physics.traction import Grip

SENSORS = ("scan", "imu", "encoders")
PARTS = (*SENSORS, "cmd_vel", "left_motor", "right_motor")

# What can change while it runs. The others are nominal values, names, or the world's.
PHYSICAL = (
    "max_wheel_speed", "motor_time_constant", "motor_deadband", "cmd_vel_timeout",
    "command_latency", "encoder_latency", "slip_probability", "slip_loss", "slip_length",
    "max_traction", "left_wheel_scale", "right_wheel_scale", "separation_scale",
    "gyro_noise_density", "gyro_bias_std", "robot_radius", "footprint", "scan_rate", "scan_beams",
    "scan_angle_min", "scan_field_of_view", "scan_range_min", "scan_range_max", "scan_noise_std",
    "scan_pose", "scan_dropout", "scan_no_return", "scan_beams_spread", "scan_sweep_time",
    "motor_gain", "motor_turn_gain", "max_wheel_acceleration", "left_motor_gain",
    "right_motor_gain", "cmd_vel_max_velocity", "cmd_vel_max_acceleration",
)  # fmt: skip


@dataclass(slots=True)
class Sensed:
    """What the sensors send at one moment. A failed one sends None."""

    reading: Reading | None  # it has a gyro rate only if the gyro covered all since the last
    gyro_rate: float | None
    scan: Scan | None  # if one is due
    inertial: Inertial | None = None  # with imu_orientation; it is sent with the gyro's rate


class Condition(NamedTuple):
    """All that is true of a robot beside its pose."""

    parameters: Parameters  # as events have left them
    twist: Twist = Twist()
    collisions: int = 0
    carried: int = 0  # how often it was put down elsewhere


class TrueRobot:
    """Motors, grip and body, with their sensors, command latency and the command timeout."""

    def __init__(self, name: str, parameters: Parameters, surroundings: Surroundings) -> None:
        self.name, self.parameters = name, parameters
        self.motors, self.body = Motors(parameters), Body(name, parameters, surroundings)
        self.grip = Grip(parameters, self.body, surroundings.floor)
        self.failed: Counter[str] = Counter()  # faults may overlap
        self.is_scanning = False  # rays are cast only for someone
        self._surroundings, self._clock = surroundings, surroundings.clock
        self._lidar: Lidar | None = None
        self._recent_poses = RecentPoses(self.body, parameters)
        self._sensors = Sensors(self.motors, self.body, parameters)
        self._on_the_way: deque[tuple[int, float, float, float]] = deque()
        self._expiry, self._carried = math.inf, 0
        self._gyro_from: int | None = -1  # the stamp since which ticks and gyro have both come
        self._time_commands()

    @property
    def lidar(self) -> Lidar:
        """It is built when first used."""
        if self._lidar is None:
            self._lidar = Lidar(self.parameters, self.body, self._surroundings, self._recent_poses)
        return self._lidar

    @property
    def condition(self) -> Condition:
        """As of now."""
        return Condition(self.parameters, self.body.twist, len(self.body.collisions), self._carried)

    def command(self, speed: float, turn_rate: float) -> None:
        """Ask for a twist. It holds until the next one or until cmd_vel_timeout."""
        left, right = duty_for(speed, turn_rate, self.parameters)
        self.set_duty(left, right, self._command_life)

    def set_duty(self, left: float, right: float, life: float = math.inf) -> None:
        """Set the motors directly, each from -1 to 1, for `life` steps."""
        if "cmd_vel" not in self.failed:
            self._on_the_way.append((self._clock.steps + self._command_delay, left, right, life))

    def run(self, first_step: int, last_step: int) -> None:
        """Run the physics steps from the first up to the last."""
        motors, grip, body, on_the_way = self.motors, self.grip, self.body, self._on_the_way
        is_late, sweeps = self._sensors.delay_steps, self._recent_poses.steps
        for step in range(first_step, last_step):
            while on_the_way and on_the_way[0][0] <= step:
                _, left_duty, right_duty, life = on_the_way.popleft()
                motors.power(left_duty, right_duty)
                self._expiry = step + life
            if step >= self._expiry:
                motors.left_duty = motors.right_duty = 0.0
            left, right = motors.roll()
            left, right = grip.ground(left, right)
            body.move(left, right)
            if is_late:
                self._sensors.remember()
            if sweeps:
                self._recent_poses.remember()

    def sense(self, stamp: int) -> Sensed:
        """Read the sensors. Twice at one stamp gives the same, but no second scan."""
        reading, scan = self._sensors.read(stamp), None
        if self.is_scanning and self.lidar.is_due() and "scan" not in self.failed:
            scan = self.lidar.sweep()
        if not self.failed and self._gyro_from == -1:
            return Sensed(reading, reading.gyro_rate, scan, self._sensors.inertial)
        return Sensed(*self._with_faults(reading), scan, self._sensors.inertial)

    def _with_faults(self, reading: Reading) -> tuple[Reading | None, float | None]:
        has_ticks, has_gyro = "encoders" not in self.failed, "imu" not in self.failed
        rate = reading.gyro_rate if has_gyro else None
        if not (has_ticks and has_gyro):
            self._gyro_from = None
        elif self._gyro_from is None:
            self._gyro_from = reading.stamp
        if self._gyro_from is None or reading.stamp == self._gyro_from:
            reading = reading._replace(gyro_rate=None)
        return reading if has_ticks else None, rate

    def fail(self, part: str, *, is_over: bool = False) -> None:
        """Begin a fault of one of PARTS, or end it."""
        self.failed += Counter({part: -1 if is_over else 1})
        self.motors.stall("left_motor" in self.failed, "right_motor" in self.failed)

    def retune(self, parameters: Parameters) -> None:
        """Take new PHYSICAL values while running."""
        self.parameters = parameters
        self.motors.retune(parameters)
        self.grip.retune(parameters, self._clock.steps - self._clock.first_step)
        self.body.retune(parameters)
        self._sensors.retune(parameters)
        self._recent_poses.retune(parameters)
        if self._lidar:
            self._lidar.retune(parameters)
        self._time_commands()

    def place(self, pose: Pose) -> None:
        """Put the robot down at rest at `pose`. The encoders keep their counts."""
        self._carried += 1
        self.body.place(pose)
        self.motors.stop()
        self.grip.stop()
        self._on_the_way.clear()
        self._sensors.catch_up()
        self._recent_poses.forget()

    def reset(self, parameters: Parameters) -> None:
        """Be as a new robot with these parameters, except that the counts carry on."""
        self.body.fastest, self.body.bumper.least_clearance = 0.0, math.inf
        self.body.collisions.clear()
        self.failed.clear()
        self.motors.stall(False, False)
        self._gyro_from, self._lidar = -1, None
        self.retune(parameters)
        self.place(Pose(*parameters.initial_pose))
        self.grip = Grip(parameters, self.body, self._surroundings.floor)
        self.restart_noise()

    def restart_noise(self) -> None:
        """Let the gyro go on as that of a new robot would."""
        self._sensors.restart(self.parameters.seed)

    def _time_commands(self) -> None:
        parameters = self.parameters
        self._command_delay = round(parameters.command_latency * parameters.physics_rate)
        timeout = parameters.cmd_vel_timeout * parameters.physics_rate
        self._command_life = max(round(timeout), 1) if timeout else math.inf
