"""One episode: a Simulation in which the first robot is driven towards a goal."""

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.geometry import Twist, clamp
from robo_sim.learning.task import Task
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation


class Episode:
    """A run of the task. `collided` and `progress` are those of the latest step."""

    def __init__(self, task: Task, scenario: Scenario) -> None:
        self.simulation = simulation = Simulation(scenario, Record.SAMPLES | Record.FRAMES)
        self.onboard, (self.expected,) = simulation.first, scenario.expectations
        assert self.expected.reach
        self.goal = self.expected.reach
        self.onboard.course = ActiveRoute((), self.goal)
        self._others = [simulation.onboard[name] for name in task.routes]
        for name, route in task.routes.items():
            simulation.onboard[name].follower = RouteFollower(route, scenario.robots[name])
        simulation.enable_lidars([self.expected.robot])
        simulation.read_sensors()
        simulation.observe()
        self.collided, self.progress = False, 0.0
        self.distance = simulation.judge.distance_to(self.expected)

    @property
    def is_success(self) -> bool:
        """Whether the robot is truly at its goal, and has run into nothing."""
        return self.simulation.judge.is_at(self.expected) and not self.onboard.robot.body.collisions

    def step(self, command: Twist) -> None:
        """Hold this command for a control period."""
        simulation, body = self.simulation, self.onboard.robot.body
        self.onboard.send_command(command)
        for other in self._others:
            other.run_controller()
        collisions, travelled, distance = len(body.collisions), body.travelled, self.distance
        simulation.step()
        simulation.observe()
        self.collided = len(body.collisions) > collisions
        self.distance = simulation.judge.distance_to(self.expected)
        # Being teleported by an event is no progress.
        driven = body.travelled - travelled
        self.progress = clamp(distance - self.distance, -driven, driven)
