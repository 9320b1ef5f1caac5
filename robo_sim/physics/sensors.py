"""The simulated wheel encoders and IMU, with quantization, noise and latency."""

import math

from robo_sim.core.kinematics import encoder_resolution
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.motors import Motors
from robo_sim.physics.random_streams import NormalStream
from robo_sim.physics.readings import ImuReading

_RESIDUAL_BIAS = 0.02  # the share of the gyro's bias that an IMU's own calibration leaves


class PastState:
    """What the wheels had rolled and the body had turned, and its pose, after some step."""

    def __init__(self) -> None:
        self.left = self.right = self.turned = self.x = self.y = self.yaw = 0.0


class DelayLine:
    """A ring buffer of a robot's states, up to `steps` physics steps back."""

    def __init__(self, motors: Motors, body: Body) -> None:
        self._motors, self._body = motors, body
        self._states, self.steps, self._newest = [PastState()], 0, 0
        self.restart()

    def restart(self) -> None:
        """Forget all states but the present one."""
        self._count = 0
        self.record()

    def resize(self, steps: int) -> None:
        """Reach this many steps back from now on, keeping what is known."""
        if not self.steps:
            self.restart()
        known = [self.ago(age) for age in reversed(range(min(self._count, steps + 1)))]
        self._states = known + [PastState() for _ in range(steps + 1 - len(known))]
        self.steps, self._count, self._newest = steps, len(known), len(known) - 1

    def record(self) -> None:
        """Store the present state. Call this after each physics step, unless `steps` is 0."""
        self._newest = self._newest + 1 if self._newest < self.steps else 0
        self._count = min(self._count + 1, self.steps + 1)
        state, body = self._states[self._newest], self._body
        state.left, state.right = self._motors.left_rolled, self._motors.right_rolled
        state.turned, state.x, state.y, state.yaw = body.turned, body.x, body.y, body.yaw

    def ago(self, steps: int) -> PastState:
        """Return the state this many steps ago, or else the oldest that is known."""
        if not self.steps:
            self.record()
        return self._states[self._newest - min(steps, self._count - 1)]


class Accelerometer:
    """Measures the change in mean velocity from one reading interval to the next.

    So a collision, which takes no time, gives a finite jolt that integrates to the speed lost.
    """

    def __init__(self, body: Body) -> None:
        self._x, self._y, self.yaw = body.x, body.y, body.yaw
        self._speed_x = self._speed_y = self._interval = self.forward = self.leftward = 0.0

    def update(self, state: PastState, interval: float) -> None:
        """Take a robot that has reached this state after `interval` seconds."""
        speed_x, speed_y = (state.x - self._x) / interval, (state.y - self._y) / interval
        dt = 0.5 * (interval + (self._interval or interval))
        x, y = (speed_x - self._speed_x) / dt, (speed_y - self._speed_y) / dt
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)  # where the two intervals meet
        self.forward, self.leftward = cos * x + sin * y, cos * y - sin * x
        self._x, self._y, self.yaw = state.x, state.y, state.yaw
        self._speed_x, self._speed_y, self._interval = speed_x, speed_y, interval


class Sensors:
    """The encoders and the IMU. The encoders count the wheels' rotation, so they never see slip."""

    def __init__(self, motors: Motors, body: Body, parameters: Parameters) -> None:
        self.hides_true_yaw = False  # the IMU then integrates its gyro, and drifts as a real one
        self.left_count = self.right_count = self._unit_bias = 0.0
        self.history, self._body = DelayLine(motors, body), body
        resolution = encoder_resolution(parameters)
        self._steps_per_meter = resolution / (math.tau * parameters.wheel_radius)
        self._counts_per_step = parameters.ticks_per_revolution / resolution
        # Each wheel's encoder steps, and the distance that it had rolled, at the last restart.
        self._left_base = self._right_base = self._left_origin = self._right_origin = 0.0
        self.reconfigure(parameters)
        self.restart(parameters)
        self._last_stamp = 0

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new parameters while running. The gyro's bias scales with gyro_bias_std."""
        self._bias = self._unit_bias * parameters.gyro_bias_std
        self._noise_density = parameters.gyro_noise_density
        self._modulus = parameters.encoder_modulus
        self._has_orientation = parameters.imu_orientation
        self.history.resize(round(parameters.encoder_latency * parameters.physics_rate))

    def restart(self, parameters: Parameters) -> None:
        """Reseed the gyro, draw its bias, and restart the quantization. The counts carry on."""
        self.flush()
        now = self.history.ago(0)
        self._left_base, self._right_base = self._encoder_steps(now)
        self._left_origin, self._right_origin, self._last_stamp = now.left, now.right, -1
        # The gyro has a random stream of its own, so that using it leaves the slips unchanged.
        self._noise = NormalStream(parameters.seed)
        self._unit_bias = self._noise.draw()
        self.gyro_rate = self._bias = self._unit_bias * parameters.gyro_bias_std
        self._gyro_yaw = parameters.initial_pose[2]

    def flush(self) -> None:
        """Empty the delay line, and restart the IMU at rest so that it ignores a teleport."""
        self._last_turned, self._accelerometer = self._body.turned, Accelerometer(self._body)
        self.history.restart()

    def read(self, stamp: int) -> None:
        """Update the counts and the IMU at `stamp`. A second call there changes nothing."""
        state = self.history.ago(self.history.steps)
        if 0 <= self._last_stamp < stamp:
            dt = (stamp - self._last_stamp) * 1e-9
            noise = self._noise.draw() * (self._noise_density / math.sqrt(dt))
            # The mean over the interval: a momentary sample would miss most slips.
            self.gyro_rate = (state.turned - self._last_turned) / dt + self._bias + noise
            if self._has_orientation:
                self._accelerometer.update(state, dt)
                self._gyro_yaw += (self.gyro_rate - (1.0 - _RESIDUAL_BIAS) * self._bias) * dt
        if stamp != self._last_stamp:
            self._last_stamp, self._last_turned = stamp, state.turned
        left, right = self._encoder_steps(state)
        self.left_count = left * self._counts_per_step
        self.right_count = right * self._counts_per_step
        if self._modulus:
            self.left_count %= self._modulus
            self.right_count %= self._modulus

    def inertial(self) -> ImuReading | None:
        """Return the latest reading's yaw and acceleration, or None without imu_orientation."""
        if not self._has_orientation:
            return None
        imu = self._accelerometer
        yaw = self._gyro_yaw if self.hides_true_yaw else imu.yaw
        return ImuReading(yaw, imu.forward, imu.leftward)

    def _encoder_steps(self, state: PastState) -> tuple[float, float]:
        """Convert the distances that the wheels have rolled to whole encoder steps."""
        left = math.floor((state.left - self._left_origin) * self._steps_per_meter + 0.5)
        right = math.floor((state.right - self._right_origin) * self._steps_per_meter + 0.5)
        return self._left_base + left, self._right_base + right
