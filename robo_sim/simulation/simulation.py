"""The world as it truly is. It owns the time, and all that runs it goes through `advance_to`."""

import heapq
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters, changed, layered
from robo_sim.core.schedule import Clock
from robo_sim.physics.collisions import WALL
from robo_sim.physics.models.model import Plan
from robo_sim.physics.models.standing import StandingModel
from robo_sim.physics.obstacles import MAX_OBSTACLES, Obstacle
from robo_sim.physics.robot import TrueRobot
from robo_sim.physics.shapes import Placed, Shape
from robo_sim.physics.surroundings import Surroundings
from robo_sim.physics.walls import EMPTY_PLANE, Scene
from robo_sim.simulation import events
from robo_sim.simulation.events import Agenda, Event, Happening
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import RobotState, Snapshot


class Simulation:
    """Plain data throughout, so that a copy or a pickle runs on alike."""

    def __init__(self, scenario: Scenario, scene: Scene = EMPTY_PLANE) -> None:
        self.scenario, self.clock = scenario, Clock(scenario.parameters.physics_rate)
        self.scene = scene
        self.surroundings = Surroundings(scene, self.clock)
        self.robots = {
            name: TrueRobot(name, parameters, self.surroundings)
            for name, parameters in scenario.robots.items()
        }
        self._notes_clearance = False
        self._happened: tuple[Happening, ...] = ()  # `happenings`, for snapshots to share
        self._set_out()
        for name, robot in self.robots.items():
            self._check_start(name, robot)
        self._fire_due()

    def advance_to(self, last_step: int) -> None:
        """Run physics steps until `last_step` of them are done. Movers go first, then robots."""
        clock = self.clock
        while (first := clock.steps) < last_step:
            # A robot that is all that moves has no one to take turns with.
            until = self._agenda.due if self._one_moves else first + 1
            clock.steps = until if until < last_step else last_step
            if first >= self._movers_free_until:
                self._move_with_care()
            for robot in self.robots.values():
                robot.run(first, clock.steps)
            if clock.steps >= self._agenda.due:
                self._fire_due()
        if self._is_furnished:
            self._settle()

    def note_clearances(self) -> None:
        """From now on each robot keeps its least clearance, which takes time."""
        self._notes_clearance = True
        self._settle()

    def reset(self) -> None:
        """Begin the scenario again. Only the stamps and the encoders' counts carry on."""
        self.clock.first_step = self.clock.steps
        for name, parameters in self.starting_robots().items():
            self.robots[name].reset(parameters)
        self._set_out()
        self._fire_due()

    def starting_robots(self) -> Mapping[str, Parameters]:
        """Each one's parameters after a reset."""
        return self.scenario.robots

    def snapshot(self, robots: Mapping[str, RobotState]) -> Snapshot:
        """The present moment. The world doesn't know what its robots believe."""
        moving = {}
        for mover in self._movers:
            moving[mover.name] = Placed(mover.shape, mover.pose)
        if len(self._happened) < len(self.happenings):
            self._happened = tuple(self.happenings)
        return Snapshot(self.clock.time, robots, self._standing, moving, self._happened)

    def pose_of(self, name: str) -> Pose:
        """A robot's or an obstacle's."""
        return self.robots[name].body.pose if name in self.robots else self._obstacle(name).pose

    @property
    def obstacle_names(self) -> list[str]:
        """Those of all that stands or moves, but the robots."""
        return list(self._obstacles)

    def plan_of(self, name: str) -> Plan:
        """An obstacle as it was put down."""
        return self._obstacle(name).plan

    def unfired_events(self) -> list[Event]:
        """Those of the scenario that are still to come."""
        return self._agenda.unfired()

    def make_happen(self, event: Event) -> None:
        """At once. If it can't happen, that is an InputError, and nothing has changed."""
        self._apply(event)
        self._fire_due()

    def retune(self, scenario: Scenario) -> None:
        """The robots have new parameters, over which those that events have set still lie."""
        self.scenario = scenario
        self._tune(scenario.robots, self._settings)

    def _starting_plans(self) -> Mapping[str, Plan]:
        return {**self.scene.models, **self.scenario.obstacles}

    def _set_out(self) -> None:
        self.happenings: list[Happening] = []
        self._happened = ()
        self.without_encoders: tuple[str, ...] = ()  # the robots that have lost them for good
        self._settings: list[Event] = []  # those that hold now, oldest first
        self._obstacles = self._built(self._starting_plans())
        bodies = {name: robot.body for name, robot in self.robots.items()}
        self._agenda = Agenda(self.scenario.events, bodies, self.clock)
        self._rearrange()

    def _check_start(self, name: str, robot: TrueRobot) -> None:
        pose = robot.body.pose
        if thing := robot.body.bumper.in_the_way(pose):
            place = f"{self.scenario.places[name]}: " if name in self.scenario.places else ""
            if thing == WALL or thing in self.scene.models:
                thing += f" of {robot.parameters.map}"
            raise InputError(
                f"{place}{self._inside(name, pose, thing)}: choose another initial_pose"
            )

    def _inside(self, robot: str, pose: Pose, thing: str) -> str:
        who = robot if len(self.robots) > 1 else "the robot"
        return f"at x {pose.x:g}, y {pose.y:g} {who} would be inside {thing}"

    def _rearrange(self) -> None:
        """Something has come, gone, jumped or changed, so no one's foresight holds."""
        obstacles, around = self._obstacles.values(), self.surroundings
        around.obstacles.arrange(flat := [o for o in obstacles if isinstance(o, Obstacle)])
        around.models.arrange(o for o in obstacles if isinstance(o, StandingModel))
        around.bodies.arrange(robot.body for robot in self.robots.values())
        self._is_furnished = bool(around.walls or obstacles or len(self.robots) > 1)
        self._movers = [item for item in flat if item.fastest]
        self._one_moves = len(self.robots) + len(self._movers) == 1
        height = self.scenario.parameters.scan_height
        self._standing = {o.name: o.shown(height) for o in obstacles if not o.fastest}
        self._movers_free_until = self.clock.steps if self._movers else math.inf
        self._next_looks = [(self.clock.steps, number) for number in range(len(self._movers))]
        for mover in self._movers:
            mover.look_anew()
        for robot in self.robots.values():
            robot.body.bumper.look_anew()
        self._agenda.look_anew()

    def _move_with_care(self) -> None:
        queue = self._next_looks
        while queue[0][0] < self.clock.steps:
            mover = self._movers[number := queue[0][1]]
            mover.step_with_care()
            heapq.heapreplace(queue, (mover.free_until, number))
        self._movers_free_until = queue[0][0]

    def _settle(self) -> None:
        """All have made their step."""
        self.surroundings.bodies.moved()
        if self._notes_clearance:
            for robot in self.robots.values():
                robot.body.bumper.note_clearance()

    def _fire_due(self) -> None:
        self.surroundings.bodies.moved()
        for event, is_over in self._agenda.take_due():
            try:
                self._end(event) if is_over else self._apply(event)
            except InputError as error:
                text = f"{event.place}: the event at {self.clock.time:g} s can't happen: {error}"
                self.happenings.append(Happening(self.clock.time, text.lstrip(": "), True))
        if self._is_furnished:
            self._settle()

    def _apply(self, event: Event) -> None:
        action = event.action
        if isinstance(action, events.Fail):
            self._fail(event.robots, action.parts, is_over=False)
            if "encoders" in action.parts and event.duration == math.inf:
                self.without_encoders += event.robots
        elif isinstance(action, events.Set):
            self._tune(event.robots, [*events.not_replaced(self._settings, event), event])
        elif isinstance(action, events.Add):
            self._add(action.plans)
        elif isinstance(action, events.Remove):
            del self._obstacles[self._obstacle(action.name).name]
            self._rearrange()
        else:
            x, y, yaw = action.to
            self._move(
                action.name, Pose(x, y, self.pose_of(action.name).yaw if yaw is None else yaw)
            )
        self._agenda.end_later(event)
        self.happenings.append(Happening(self.clock.time, events.describe(event)))

    def _end(self, event: Event) -> None:
        if isinstance(event.action, events.Fail):
            self._fail(event.robots, event.action.parts, is_over=True)
        else:
            self._tune(event.robots, [item for item in self._settings if item is not event])
        self.happenings.append(Happening(self.clock.time, events.describe(event, is_over=True)))

    def _fail(self, robots: Iterable[str], parts: tuple[str, ...], *, is_over: bool) -> None:
        for name in robots:
            for part in parts:
                self.robots[name].fail(part, is_over=is_over)

    def _tune(self, names: Iterable[str], settings: list[Event]) -> None:
        before = {name: self.robots[name].parameters for name in names}
        after = {name: self._parameters_under(settings, name) for name in before}
        self._reshape(after)
        for name in before:
            body = self.robots[name].body
            if thing := body.bumper.in_the_way(body.pose):
                self._reshape(before)
                raise InputError(self._inside(name, body.pose, thing))
        for name, parameters in after.items():
            self.robots[name].retune(parameters)
        self._settings = settings

    def _parameters_under(self, settings: Iterable[Event], robot: str) -> Parameters:
        layers: list[Mapping[str, Any]] = [
            item.action.values
            for item in settings
            if isinstance(item.action, events.Set) and robot in item.robots
        ]
        return changed(self.scenario.robots[robot], layered(*layers))

    def _reshape(self, parameters: Mapping[str, Parameters]) -> None:
        for name, own in parameters.items():
            self.robots[name].body.retune(own)
        self._rearrange()

    def _add(self, plans: Mapping[str, Plan]) -> None:
        if taken := [name for name in plans if name in self._obstacles or name in self.robots]:
            raise InputError(f"{taken[0]} is there already")
        if len(self._obstacles) + len(plans) > MAX_OBSTACLES:
            raise InputError(f"there would be more than the limit of {MAX_OBSTACLES:,} obstacles")
        self._put_down(plans)

    def _put_down(self, plans: Mapping[str, Plan]) -> None:
        new = self._built(plans)
        for (name, obstacle), robot in itertools.product(new.items(), self.robots.values()):
            if robot.body.bumper.touches(obstacle.solid(robot.body.height)):
                x, y, _ = obstacle.pose
                raise InputError(f"at x {x:g}, y {y:g} {name} would be on {robot.name}")
        self._obstacles |= new
        self._rearrange()

    def _built(self, plans: Mapping[str, Plan]) -> dict[str, Obstacle | StandingModel]:
        return {
            name: Obstacle(name, plan, self.surroundings)
            if isinstance(plan.shape, Shape)
            else StandingModel(name, plan)
            for name, plan in plans.items()
        }

    def _move(self, name: str, pose: Pose) -> None:
        if name not in self.robots:
            self._put_down({name: Plan(self.plan_of(name).shape, pose)})
        elif thing := self.robots[name].body.bumper.in_the_way(pose):
            raise InputError(self._inside(name, pose, thing))
        else:
            self.robots[name].place(pose)
            self._rearrange()

    def _obstacle(self, name: str) -> Obstacle | StandingModel:
        if name not in self._obstacles:
            raise InputError(f"there is no obstacle {name}")
        return self._obstacles[name]
