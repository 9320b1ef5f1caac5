"""One simulated robot: commands in, sensor data out. `run` is the physics loop."""

import math
from collections import Counter, deque

from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.lidar import Lidar, PoseHistory
from robo_sim.physics.motors import Motors, twist_to_duty
from robo_sim.physics.sensors import SensorData, SensorDropout, Sensors
from robo_sim.physics.slip import Traction
from robo_sim.physics.surroundings import Surroundings

SENSORS = ("scan", "imu", "encoders")
FAULT_TARGETS = (*SENSORS, "cmd_vel", "left_motor", "right_motor")  # each of these can fail


class SimulatedRobot:
    """Motors, traction, body and sensors, behind a command latency and a command timeout."""

    def __init__(self, name: str, parameters: Parameters, surroundings: Surroundings) -> None:
        self.name, self.parameters = name, parameters
        self.motors, self.body = Motors(parameters), Body(name, parameters, surroundings)
        self.body.bumper.motors = self.motors
        self.traction = Traction(parameters, self.body, surroundings.floor)
        self.failed: Counter[str] = Counter()  # faults may overlap
        self.is_scanning = False  # rays are cast only if the scans are used
        self._surroundings, self._clock = surroundings, surroundings.clock
        self.sensors, self._dropout = Sensors(self.motors, self.body, parameters), SensorDropout()
        self._lidar: Lidar | None = None
        self._pose_history = PoseHistory(self.body, parameters)
        self._commands: deque[tuple[int, float, float, float]] = deque()  # delayed by latency
        self._timeout_step, self.teleports = math.inf, 0
        self._set_command_timing(parameters)

    def command(self, speed: float, turn_rate: float) -> None:
        """Queue a twist. After command_latency it holds until the next one or cmd_vel_timeout."""
        left, right = twist_to_duty(speed, turn_rate, self.parameters)
        self.set_duty(left, right, self._command_timeout)

    def set_duty(self, left: float, right: float, timeout: float = math.inf) -> None:
        """Queue duties from -1 to 1, to hold for `timeout` steps. A cmd_vel fault drops them."""
        if "cmd_vel" not in self.failed:
            self._commands.append((self._clock.steps + self._command_delay, left, right, timeout))

    def run(self, first_step: int, last_step: int) -> None:
        """Run the physics steps from `first_step` up to, but not including, `last_step`."""
        motors, traction, body, commands = self.motors, self.traction, self.body, self._commands
        sensor_delay, sweep_steps = self.sensors.delay_steps, self._pose_history.steps
        for step in range(first_step, last_step):
            while commands and commands[0][0] <= step:
                _, left_duty, right_duty, timeout = commands.popleft()
                motors.set_duty(left_duty, right_duty)
                self._timeout_step = step + timeout
            if step >= self._timeout_step:
                motors.left_duty = motors.right_duty = 0.0
            left, right = motors.step()  # what the encoders count
            left, right = traction.ground_distances(left, right)  # what is left of it after slip
            body.move(left, right)
            if sensor_delay:
                self.sensors.record()
            if sweep_steps:
                self._pose_history.record()

    def read_sensors(self, stamp: int) -> SensorData:
        """Read the working sensors, with a scan if one is due. Other values repeat at one stamp."""
        reading, gyro_rate = self._dropout.apply(self.sensors.read(stamp), self.failed)
        scan = None
        if self.is_scanning and self.lidar.is_due() and "scan" not in self.failed:
            scan = self.lidar.sweep()
        return SensorData(reading, gyro_rate, scan, self.sensors.inertial)

    @property
    def lidar(self) -> Lidar:
        """The laser scanner, which is built on first use."""
        if self._lidar is None:
            self._lidar = Lidar(self.parameters, self.body, self._surroundings, self._pose_history)
        return self._lidar

    def fail(self, part: str, *, is_over: bool = False) -> None:
        """Begin a fault of one of `FAULT_TARGETS`, or end it."""
        self.failed += Counter({part: -1 if is_over else 1})
        self.motors.stall("left_motor" in self.failed, "right_motor" in self.failed)

    def place(self, pose: Pose) -> None:
        """Teleport the robot to `pose`, at rest, and drop queued commands. The counts carry on."""
        self.teleports += 1
        self.body.place(pose)
        self.motors.stop()
        self.traction.stop()
        self._commands.clear()
        self.sensors.flush()
        self._pose_history.reset()

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new values of the `RUNTIME_PARAMETERS` while running."""
        self.parameters = parameters
        self.traction.reconfigure(parameters, self._clock.steps - self._clock.first_step)
        for component in (self.motors, self.body, self.sensors, self._pose_history, self._lidar):
            if component:
                component.reconfigure(parameters)
        self._set_command_timing(parameters)

    def reset(self, parameters: Parameters) -> None:
        """Return to the initial state with these parameters. The encoders keep their counts."""
        self.body.max_step = 0.0
        self.body.bumper.reset()
        self.failed.clear()
        self.motors.stall(False, False)
        self._dropout, self._lidar = SensorDropout(), None
        self.reconfigure(parameters)
        self.place(Pose(*parameters.initial_pose))
        self.traction = Traction(parameters, self.body, self._surroundings.floor)
        self.restart_noise()

    def restart_noise(self) -> None:
        """Reseed the gyro's bias and noise, as at the start of a run."""
        self.sensors.restart(self.parameters.seed)

    def _set_command_timing(self, parameters: Parameters) -> None:
        """Convert command_latency and cmd_vel_timeout to physics steps."""
        self._command_delay = round(parameters.command_latency * parameters.physics_rate)
        timeout = parameters.cmd_vel_timeout * parameters.physics_rate
        self._command_timeout = max(round(timeout), 1) if timeout else math.inf
