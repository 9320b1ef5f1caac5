"""Worlds of the core, for the tests that look inside one."""

from robo_sim import Parameters
from robo_sim.core.scenario.events import Event, Move
from robo_sim.core.scenario.scenario import Scenario
from robo_sim.core.world.walls import EMPTY_PLANE, Scene
from robo_sim.core.world.world import TrueWorld
from robo_sim.studies.mission.headless import HeadlessWorld


class Alone:
    """One true robot, with a world of its own to step it."""

    def __init__(self, parameters=None, scene=EMPTY_PLANE):
        self.world = TrueWorld(Scenario.of(parameters or Parameters()), scene)
        self.robot, self.clock = self.world.robots["robot"], self.world.clock
        self.advance_to, self.reset = self.world.advance_to, self.world.reset

    def __getattr__(self, name):
        return getattr(self.robot, name)

    def read(self, stamp=None):
        return self.robot.sense(self.clock.stamp if stamp is None else stamp).reading

    def place(self, pose):
        self.world.make_happen(Event(Move("robot", pose), ()))

    def retune(self, parameters):
        self.world.retune(Scenario.of(parameters))


def lidar_in(walls, parameters):
    """Its robot stands far outside the map."""
    far_away = Scenario.of(parameters).with_values({"initial_pose": (-900, -900, 0)})
    return Alone(far_away.parameters, Scene(walls)).lidar


def headless(parameters):
    world = HeadlessWorld(Scenario.of(parameters))
    return world, world.first
