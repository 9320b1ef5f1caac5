"""Worlds of the core, for the tests that look inside one."""

from dataclasses import replace

import yaml

from robo_sim import Parameters, Pose
from robo_sim.physics.surroundings import EMPTY_PLANE, Scene
from robo_sim.simulation.events import Event, Move
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation

# Each kind of obstacle, trigger, action and fault, all within a short drive.
EVENTFUL = """
map: room
control_rate: 10
use_gyro: true
seed: 5
robots:
  first: {waypoints: [1.1, 0]}
  second: {initial_pose: [1, -0.7, 3.1], waypoints: [0.1, -0.7], robot_radius: 0.1}
obstacles:
  crate: {box: [0.2, 0.2], pose: [0.9, 0, 0.3]}
  walker: {circle: 0.1, path: [[-0.05, 0.6], [-0.05, -0.3]], speed: 0.4}
events:
  - {at: 1.4, fail: scan, for: 0.5}
  - {at: 1.6, fail: imu, for: 0.35, robot: first}
  - {at: 2.1, fail: encoders, for: 0.3, robot: second}
  - {at: 2.4, fail: cmd_vel, for: 0.7, robot: first}
  - {at: 3.3, fail: left_motor, for: 0.2, robot: first}
  - {at: 3.3, fail: [right_motor, encoders], for: 0.2, robot: second}
  - {at: 3.6, set: {slip_probability: 0.5, scan_beams: 90}, for: 1}
  - {near: [0.7, 0], radius: 0.3, robot: first, remove: crate}
  - {at: 4, add: {wedge: {polygon: [0, 0, 0.2, 0.3, 0.2, -0.3], pose: [0.7, 0.02]}}}
  - {at: 5, move: second, to: [0.5, -1, 3]}
  - {at: 7, move: wedge, to: [-1, 1]}
expect: {within: 12, collisions: 1}
"""


def write_scenario(path, **tree):
    path.write_text(yaml.safe_dump(tree, sort_keys=False))
    return str(path)


class Alone:
    """One true robot, with a world of its own to step it."""

    def __init__(self, parameters=None, scene=EMPTY_PLANE):
        self.world = Simulation(Scenario({"robot": parameters or Parameters()}, scene=scene))
        self.robot, self.clock = self.world.robots["robot"], self.world.clock
        self.advance_to, self.reset = self.world.advance_to, self.world.reset

    def __getattr__(self, name):
        return getattr(self.robot, name)

    def sense(self, stamp=None):
        self.world.first.read_sensors(self.clock.stamp if stamp is None else stamp)
        return self.world.first.sensor_data()

    def read(self, stamp=None):
        return self.sense(stamp).reading

    def place(self, pose):
        self.world.apply_event(Event(Move("robot", pose)))

    def reconfigure(self, parameters):
        self.world.set_scenario_parameters(
            replace(self.world.scenario, robots={"robot": parameters})
        )


def robot_beside(walls, parameters):
    """It stands far outside the map."""
    far_away = Scenario.of(parameters).with_values({"initial_pose": (-900, -900, 0)})
    return Alone(far_away.parameters, Scene(walls))


def lidar_in(walls, parameters):
    return robot_beside(walls, parameters).lidar


def noisy_scanner(walls, parameters):
    """A function from x, y and yaw to the ranges there."""
    robot = robot_beside(walls, parameters)
    return lambda *pose: robot.body.place(Pose(*pose)) or robot.lidar.measure()


def headless(parameters):
    world = Simulation(resolve_arguments(parameters), with_covariance=True)
    world.read_sensors()
    return world, world.first
