"""One run of a node, on the bench."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.nodes.support.messages import stamp_of
from robo_sim.simulation.judge import Fix, Tracking
from robo_sim.simulation.scenario import Expectation, Scenario
from robo_sim.testing.bench.bench import Bench
from robo_sim.testing.bench.rules import Rules
from robo_sim.testing.check.result import Result, Stopwatch
from robo_sim.testing.check.run import Run
from robo_sim.testing.commands import OUR_CONTROLLER, command_for, is_script, script_command
from robo_sim.testing.network import environment, private_domain
from robo_sim.testing.processes import NodeError, Process

CLOCK_RATE = 100.0  # Hz
LONGEST = 120.0  # s, of a run that has no other end
# Nodes often name these from the root, which among several robots has none.
_ROBOTS_TOPICS = ("cmd_vel", "odom", "scan", "imu", "joint_states", "encoder_ticks", "bumper")
_WAYS_TO_A_POSITION = ("pose", "position", "point", "transform", "translation")


def check_node(run: Run, started: list[Process]) -> Result:
    """Its processes are added to `started`, and have ended afterwards."""
    scenario, result = run.scenario.with_values({"web_view": False}), run.new_result()
    first, *others = scenario.robots
    tracked = {
        item: os.path.join("/", scenario.namespace_of(first), item.track.topic)
        for item in scenario.expectations
        if item.track
    }
    reserved = [first, *others] if tracked else others
    driven = [name for name in reserved if scenario.robots[name].autostart]
    if first not in driven:
        scenario = _with_an_end(scenario, first)
    rules = Rules(
        run.patience, is_real_time=run.is_real_time, clock_rate=CLOCK_RATE, is_sealed=True,
        reserved=reserved, scored=list(tracked.values()),
    )  # fmt: skip
    with (
        private_domain() as domain,
        _variables(environment(domain, run.folder) | {"ROS_LOG_DIR": str(run.folder)}),
        contextlib.closing(Bench(scenario, run.folder, domain, rules)) as bench,
    ):
        for topic in rules.scored:
            if topic in bench.peers.graph.bench.publishers:
                raise InputError(f"track names {topic}, which is the simulator's own: take another")
        simulation = bench.simulation
        simulation.judge.trackings = {item: Tracking() for item in tracked}
        for name in set(reserved) - set(driven):
            simulation.recording.robots[name].first_missed = 0
        try:
            _launch(bench, run, driven)
            _drive(bench, tracked, Stopwatch(run.patience))
            result.take_from(simulation, is_over=True)
            if result.reason or not (tracked or bench.inbox.commanded[first]):
                result.reason = "; ".join(filter(None, [*bench.causes, result.reason]))
        except RuntimeError as error:  # a NodeError, or rclpy's own about what a node has sent
            result.take_from(simulation, is_over=False)
            result.reason = str(error)
        result.why_real_time = bench.pace.why_real_time
        started += bench.peers.processes
    run.save_replay(simulation, result)
    return result


def _with_an_end(scenario: Scenario, robot: str) -> Scenario:
    """A user's node never says that it is done."""
    expectations = [
        item._replace(within=item.within or LONGEST) if item.reach and item.robot == robot else item
        for item in scenario.expectations
    ]
    if not any(item.within for item in expectations if item.robot == robot):
        expectations.append(Expectation(robot, within=LONGEST))
    return replace(scenario, expectations=tuple(expectations))


def _launch(bench: Bench, run: Run, driven: list[str]) -> None:
    namespace, remaps = run.scenario.namespace_of(next(iter(run.scenario.robots))), []
    if namespace:
        remaps = [f"__ns:=/{namespace}", *(f"/{t}:=/{namespace}/{t}" for t in _ROBOTS_TOPICS)]
    for node in (*run.companions, run.node):  # a filter's timer then fires before the node's
        try:
            is_file = is_script(node) and (os.path.lexists(node) or " " not in node)
            bench.launch(script_command(node) if is_file else command_for(node), node, remaps)
        except InputError as error:
            raise NodeError(str(error)) from None
    for robot in driven:
        own = [f"__ns:=/{robot}"] if namespace else []
        bench.launch([OUR_CONTROLLER], OUR_CONTROLLER, own)


def _drive(bench: Bench, tracked: Mapping[Expectation, str], stopwatch: Stopwatch) -> None:
    simulator, simulation = bench.rig.simulator, bench.simulation
    while not simulation.verdict and not simulator.exit_status:
        bench.pace.await_deadline()
        bench.next_period()
        fixes = {topic: list(_take_fixes(bench, topic)) for topic in set(tracked.values())}
        for item, topic in tracked.items():
            time, truth = simulation.clock.time, simulation.pose_of(item.robot)
            simulation.judge.trackings[item].add(time, simulator.stamp, truth, fixes[topic])
        simulator.reporter.update_verdict()
        stopwatch.check(simulation.clock.time)
    simulator.reporter.update()
    bench.causes.insist()


def _take_fixes(bench: Bench, name: str) -> Iterator[Fix]:
    if name in bench.inbox.unreadable:
        raise NodeError(bench.inbox.unreadable[name])
    if topic := bench.inbox.topics.get(name):
        for message in topic.messages():
            place: Any = message
            while inner := next((f for f in _WAYS_TO_A_POSITION if hasattr(place, f)), None):
                place = getattr(place, inner)
            if not (hasattr(place, "x") and hasattr(place, "y")):
                raise NodeError(f"{name} is a {topic.type_name}, which holds no pose")
            yield Fix(stamp_of(message) if hasattr(message, "header") else 0, place.x, place.y)
        topic.clear()


@contextlib.contextmanager
def _variables(values: Mapping[str, str | None]) -> Iterator[None]:
    def apply(changes: Mapping[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)
