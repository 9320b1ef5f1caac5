"""The bare robot, for experiments of your own."""

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, wrapped_pose
from robo_sim.core.parameters import Parameters
from robo_sim.core.timing.schedule import steps_per_reading
from robo_sim.studies.mission.headless import MAX_STEPS, HeadlessRobot


class Robot:
    """A slipping robot and its odometry, driven by duty, with no controller."""

    def __init__(self, parameters: Parameters | None = None) -> None:
        self._parameters = parameters or Parameters()
        self._robot = HeadlessRobot(self._parameters)
        self._steps_per_reading = round(steps_per_reading(self._parameters, "control_rate"))
        self._time_asked = 0.0

    @property
    def time(self) -> float:
        """Simulated seconds so far."""
        return self._robot.simulator.stamp / 1e9

    @property
    def true_pose(self) -> Pose:
        """Where the robot is."""
        return wrapped_pose(self._robot.simulator.body.pose)

    @property
    def odom_pose(self) -> Pose:
        """Where its odometry says it is."""
        return wrapped_pose(self._robot.odometry.pose)

    @property
    def ticks(self) -> tuple[int, int]:
        """The left and right encoder counts."""
        reading = self._robot.reading
        return int(reading.left), int(reading.right)

    @property
    def collisions(self) -> int:
        """How often it has run into a wall."""
        return len(self._robot.simulator.body.collisions)

    def drive(self, left_duty: float, right_duty: float, seconds: float) -> None:
        """Hold these duties, each from -1 to 1, for this long."""
        if not (abs(left_duty) <= 1.0 and abs(right_duty) <= 1.0):
            raise InputError(f"duties are {left_duty} and {right_duty}, but must be from -1 to 1")
        rate = self._parameters.physics_rate
        if not 0.0 <= seconds <= MAX_STEPS / rate:
            raise InputError(f"seconds is {seconds}, but must be from 0 to {MAX_STEPS / rate:g}")
        simulator = self._robot.simulator
        simulator.set_duty(left_duty, right_duty)
        # Rounding the total keeps many short drives from losing or gaining time.
        self._time_asked += seconds
        last_step = round(self._time_asked * rate)
        while simulator.steps < last_step:
            self._robot.run_to(min(simulator.steps + self._steps_per_reading, last_step))

    def scan(self) -> Floats:
        """The lidar's ranges now: inf where there is no return, and -inf where it is too near."""
        simulator = self._robot.simulator
        if simulator.lidar is None:
            raise InputError("there is nothing to scan: set the parameter map")
        return simulator.lidar.scan(simulator.body.pose)
