"""The simulated robot as the outside sees it: commands in, readings out, time in whole steps."""

import math
from collections import deque

from robo_sim.core.geometry import Pose
from robo_sim.core.kinematics import Reading
from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.body import Body
from robo_sim.core.sim.grip import Grip
from robo_sim.core.sim.motors import Motors, duty_for
from robo_sim.core.sim.sensors import Sensors
from robo_sim.core.world.lidar import Lidar
from robo_sim.core.world.walls import EMPTY_PLANE, Scene


class Simulator:
    """Motors, grip and body, with their sensors, command latency and the command timeout."""

    def __init__(self, parameters: Parameters, scene: Scene = EMPTY_PLANE) -> None:
        self.parameters, self.scene = parameters, scene
        self.motors, self.body = Motors(parameters), Body(parameters, scene.walls)
        self.grip = Grip(parameters, self.body, scene.floor)
        self.lidar = Lidar(scene.walls, parameters) if scene.walls else None
        self.steps = 0
        self._sensors = Sensors(self.motors, self.body, parameters)
        self._command_delay = round(parameters.command_latency * parameters.physics_rate)
        timeout = parameters.cmd_vel_timeout * parameters.physics_rate
        self._command_life = max(round(timeout), 1) if timeout else math.inf
        self._on_the_way: deque[tuple[int, float, float, float]] = deque()
        self._expiry = math.inf

    @property
    def stamp(self) -> int:
        """Simulated time, in nanoseconds."""
        return round(self.steps * 1e9 / self.parameters.physics_rate)

    def command(self, speed: float, turn_rate: float) -> None:
        """Ask for a twist. It holds until the next one or until cmd_vel_timeout."""
        left, right = duty_for(speed, turn_rate, self.parameters)
        self._on_the_way.append((self.steps + self._command_delay, left, right, self._command_life))

    def set_duty(self, left: float, right: float) -> None:
        """Set the motors directly, each from -1 to 1. This never times out."""
        self._on_the_way.append((self.steps + self._command_delay, left, right, math.inf))

    def advance_to(self, last_step: int) -> None:
        """Run physics steps until `last_step` of them are done."""
        motors, grip, body, on_the_way = self.motors, self.grip, self.body, self._on_the_way
        delayed = self._sensors.delay_steps
        for step in range(self.steps, last_step):
            while on_the_way and on_the_way[0][0] <= step:
                _, left_duty, right_duty, life = on_the_way.popleft()
                motors.power(left_duty, right_duty)
                self._expiry = step + life
            if step >= self._expiry:
                motors.left_duty = motors.right_duty = 0.0
            left, right = motors.roll()
            left, right = grip.ground(left, right)
            body.move(left, right)
            if delayed:
                self._sensors.remember()
        if last_step > self.steps:
            self.steps = last_step

    def read(self, stamp: int | None = None) -> Reading:
        """What the sensors report now. Give `stamp` if that clock also runs during pauses."""
        return self._sensors.read(self.stamp if stamp is None else stamp)

    def retune(self, parameters: Parameters) -> None:
        """Take new slip parameters while running."""
        self.grip.retune(parameters, self.steps)
        self.parameters = parameters

    def place(self, pose: Pose) -> None:
        """Put the robot down at rest at `pose`. The encoders keep their counts."""
        self.body.place(pose)
        self.motors.stop()
        self.grip.stop()
        self._on_the_way.clear()
        self._sensors.catch_up()

    def reset(self) -> None:
        """Go back to the initial pose and to the seed's first slip. Time goes on."""
        self.place(Pose(*self.parameters.initial_pose))
        self.body.collisions.clear()
        self.grip = Grip(self.parameters, self.body, self.scene.floor)
        self.restart_noise()
        self.restart_lidar()

    def restart_noise(self) -> None:
        """Let the gyro go on as that of a new robot would."""
        self._sensors.restart(self.parameters.seed)

    def restart_lidar(self) -> None:
        """The next scan has the noise of the seed's first."""
        if self.lidar:
            self.lidar.restart(self.parameters.seed)
