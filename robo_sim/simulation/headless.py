"""A world and each robot's odometry, joined without ROS. Missions, drift and `World` drive it."""

import math
from collections.abc import Iterable

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Twist
from robo_sim.core.kinematics import Reading
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.core.schedule import ControlPeriods, steps_per_reading
from robo_sim.files.maps import scene_of
from robo_sim.physics.lidar import Scan
from robo_sim.physics.robot import TrueRobot
from robo_sim.physics.walls import Scene
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.snapshot import RobotState, Snapshot

MAX_STEPS = 20_000_000  # 27 hours at 200 Hz


class HeadlessRobot:
    """A true robot, and what its computer makes of its sensors."""

    def __init__(self, robot: TrueRobot, believed: Parameters, with_covariance: bool) -> None:
        self.true = robot
        self.odometry = Odometry(believed, _refuse, with_covariance=with_covariance)
        self.command = Twist()
        self.scan: Scan | None = None  # the latest
        self.reading = Reading(0, 0.0, 0.0)  # the latest that came
        self.dt = 0.0  # between the latest two readings of the encoders
        self._read_at: int | None = None
        tick = math.tau * believed.wheel_radius / believed.ticks_per_revolution
        self._wrap_distance, self._rolled = believed.encoder_modulus * tick, (0.0, 0.0)

    def read(self, stamp: int) -> None:
        """Give the odometry a reading, unless the encoders have failed."""
        if self._wrap_distance:
            self._refuse_aliasing()
        sensed = self.sensed = self.true.sense(stamp)
        if sensed.scan:
            self.scan = sensed.scan
        if reading := sensed.reading:
            self.odometry.update(reading)
            self.dt = 0.0 if self._read_at is None else (stamp - self._read_at) * 1e-9
            self._read_at, self.reading = stamp, reading

    def _refuse_aliasing(self) -> None:
        motors = self.true.motors
        (left, right), self._rolled = self._rolled, (motors.left_rolled, motors.right_rolled)
        if (
            max(abs(motors.left_rolled - left), abs(motors.right_rolled - right))
            > self._wrap_distance / 2
        ):
            _refuse(
                "the counts change by over half of encoder_modulus in one reading, so they wrap "
                "too fast to tell; raise it or control_rate"
            )


class HeadlessWorld:
    """`believed` is for odometries whose parameters are not their robots'.

    A `scene` that was read before saves reading the scenario's map again.
    """

    def __init__(
        self,
        scenario: Scenario,
        believed: Scenario | None = None,
        *,
        with_covariance: bool = True,
        scene: Scene | None = None,
    ) -> None:
        self.true = Simulation(scenario, scene or scene_of(scenario.parameters))
        self.clock = self.true.clock
        self.robots = {
            name: HeadlessRobot(robot, (believed or scenario).robots[name], with_covariance)
            for name, robot in self.true.robots.items()
        }
        self.first = next(iter(self.robots.values()))
        steps_per_reading(scenario.parameters, "control_rate")
        self._periods = ControlPeriods(scenario.parameters)
        self.run_to(0)

    def scan_for(self, names: Iterable[str]) -> None:
        """Before the first step: cast these robots' scans when they are due, as under ROS."""
        for name in names:
            robot = self.robots[name]
            robot.true.is_scanning = True
            robot.read(0)

    def run_to(self, step: int) -> None:
        """Run the physics up to this step, and read the sensors."""
        self.true.advance_to(step)
        stamp = self.clock.stamp
        for robot in self.robots.values():
            robot.read(stamp)

    def next_period(self) -> None:
        """Run for one control period."""
        self.run_to(self.clock.steps + self._periods.next_steps())

    def snapshot(self, *, in_full: bool = False) -> Snapshot:
        """The moment of the latest reading. `in_full` needs the covariance."""
        states = {}
        for name, robot in self.robots.items():
            truth = robot.true.body.pose
            states[name] = RobotState(truth, robot.odometry.pose, robot.sensed, robot.command)
            if in_full:
                states[name].condition = robot.true.condition
                states[name].estimate = robot.odometry.estimate()
        return self.true.snapshot(states)


def _refuse(warning: str) -> None:
    raise InputError(f"the odometry can't follow this robot: {warning}")
