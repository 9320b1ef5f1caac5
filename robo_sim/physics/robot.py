"""One simulated robot: commands in, sensor data out. `step` is the physics."""

import math
from collections import Counter, deque
from typing import TypeAlias

from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.lidar import Lidar
from robo_sim.physics.motors import Motors
from robo_sim.physics.sensors import Sensors
from robo_sim.physics.slip import Traction
from robo_sim.physics.surroundings import Surroundings

SENSORS = ("scan", "imu", "encoders")
FAULT_TARGETS = (*SENSORS, "cmd_vel", "left_motor", "right_motor")  # each of these can fail

Command: TypeAlias = "tuple[float, float, float, float]"  # a step, two duties, and steps to hold


class SimulatedRobot:
    """Motors, traction, body and sensors, behind a command latency and a command timeout."""

    def __init__(self, name: str, parameters: Parameters, surroundings: Surroundings) -> None:
        self.name, self.parameters = name, parameters
        self._surroundings, self._clock = surroundings, surroundings.clock
        self.motors = Motors(parameters)
        self.body = Body(name, parameters, self.motors, surroundings)
        self.traction = Traction(parameters, self.body, surroundings.floor)
        self.sensors = Sensors(self.motors, self.body, parameters)
        self.lidar = Lidar(parameters, self.motors, self.body, surroundings)
        self.is_scanning = False  # rays are cast only if the scans are used
        self._commands: deque[Command] = deque()  # delayed by latency
        self.command_log: list[Command] | None = None  # if given, it gets each of them
        self._command_step = self._timeout_step = math.inf  # of the next command; of the last's end
        self.teleports = 0
        self._set_faults({})
        self._set_command_timing(parameters)

    def command(self, speed: float, turn_rate: float) -> None:
        """Queue a twist. After command_latency it holds until the next one or cmd_vel_timeout."""
        left, right = self.motors.twist_to_duty(speed, turn_rate)
        self.set_duty(left, right, self._command_timeout)

    def set_duty(self, left: float, right: float, timeout: float = math.inf) -> None:
        """Queue duties from -1 to 1, to hold for `timeout` steps. A cmd_vel fault drops them."""
        if "cmd_vel" not in self.failed:
            self.queue((self._clock.steps + self._command_delay, left, right, timeout))

    def queue(self, command: Command) -> None:
        """Add a command after those that are waiting."""
        self._commands.append(command)
        self._command_step = self._commands[0][0]
        if self.command_log is not None:
            self.command_log.append(command)

    def step(self) -> None:
        """Take the physics step that the clock has just counted."""
        start = self._clock.steps - 1
        while start >= self._command_step:
            self._take_command(start)
        if start >= self._timeout_step:
            self.motors.set_duty(0.0, 0.0)
        left, right = self.motors.step()  # what the encoders count
        left, right = self.traction.ground_distances(left, right)  # what is left of it after slip
        self.body.move(left, right)
        if self.sensors.history.steps:
            self.sensors.history.record()
        if self.lidar.history.steps:
            self.lidar.history.record()

    def _take_command(self, step: int) -> None:
        _, left, right, timeout = self._commands.popleft()
        self.motors.set_duty(left, right)
        self._timeout_step = step + timeout
        self._command_step = self._commands[0][0] if self._commands else math.inf

    def fail(self, part: str, *, is_over: bool = False) -> None:
        """Begin a fault of one of `FAULT_TARGETS`, or end it."""
        self._set_faults(dict(Counter(self.failed) + Counter({part: -1 if is_over else 1})))

    def _set_faults(self, failed: dict[str, int]) -> None:
        self.failed = failed  # how many faults each part has, since they may overlap
        self.has_scan, self.has_imu, self.has_encoders = [part not in failed for part in SENSORS]
        self.motors.left_stalled = "left_motor" in failed
        self.motors.right_stalled = "right_motor" in failed

    def place(self, pose: Pose) -> None:
        """Teleport the robot to `pose`, at rest, and drop queued commands. The counts carry on."""
        self.teleports += 1
        self.body.place(pose)
        self.motors.stop()
        self.traction.stop()
        self._commands, self._command_step = deque(), math.inf
        self.sensors.flush()
        self.lidar.history.restart()

    def invalidate_cache(self) -> None:
        """Look up what can be hit and seen, after anything was added, removed, moved or changed."""
        self.body.bumper.invalidate_cache(self._surroundings, self.body.height)
        self.lidar.invalidate_cache(self._surroundings)

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new values of the `RUNTIME_PARAMETERS` while running."""
        self.parameters = parameters
        self.traction.reconfigure(parameters, self._clock.steps - self._clock.first_step)
        for component in (self.motors, self.body, self.sensors, self.lidar):
            component.reconfigure(parameters)
        self._set_command_timing(parameters)

    def reset(self, parameters: Parameters) -> None:
        """Return to the initial state with these parameters. The encoders keep their counts."""
        self.body.max_step = 0.0
        self.body.bumper.reset()
        self._set_faults({})
        self.reconfigure(parameters)
        self.place(Pose(*parameters.initial_pose))
        self.traction = Traction(parameters, self.body, self._surroundings.floor)
        self.lidar.restart(parameters.seed)
        self.restart_noise()

    def restart_noise(self) -> None:
        """Reseed the gyro's bias and noise, as at the start of a run."""
        self.sensors.restart(self.parameters)

    def _set_command_timing(self, parameters: Parameters) -> None:
        """Convert command_latency and cmd_vel_timeout to physics steps."""
        self._command_delay = round(parameters.command_latency * parameters.physics_rate)
        timeout = parameters.cmd_vel_timeout * parameters.physics_rate
        self._command_timeout = max(round(timeout), 1) if timeout else math.inf
