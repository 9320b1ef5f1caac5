"""Runs one ROS node on the bench, for `robo_sim check`."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from robo_sim.core.errors import InputError
from robo_sim.nodes.support.messages import read_stamp
from robo_sim.simulation.judge import PublishedPosition, TrackingError
from robo_sim.simulation.scenario import Expectation, Scenario
from robo_sim.testing.bench import Bench
from robo_sim.testing.check_run import CheckRun, RunResult, WallTimeLimit
from robo_sim.testing.commands import (
    BUILTIN_CONTROLLER,
    Command,
    is_script,
    parse_command,
    script_command,
)
from robo_sim.testing.network import environment, private_domain
from robo_sim.testing.processes import NodeError, Process
from robo_sim.testing.user_nodes import BenchOptions

_CLOCK_RATE = 100.0  # Hz
_DEFAULT_WITHIN = 120.0  # s
# Nodes often give these absolute names, which among several robots must be remapped.
_ROBOT_TOPICS = ("cmd_vel", "odom", "scan", "imu", "joint_states", "encoder_ticks", "bumper")
_POSITION_FIELDS = ("pose", "position", "point", "transform", "translation")


def run_node(run: CheckRun) -> tuple[RunResult, list[Process]]:
    """Simulate the scenario with the user's node and the --with commands, and judge the run.

    Return the result and the finished processes.
    """
    scenario = run.scenario.with_values({"web_view": False})
    first, *others = scenario.robots
    tracked = {
        item: os.path.join("/", scenario.namespace_of(first), item.track.topic)
        for item in scenario.expectations
        if item.track
    }
    options = BenchOptions(
        run.patience,
        is_real_time=run.is_real_time,
        clock_rate=_CLOCK_RATE,
        is_restricted=True,
        builtin_robots=[first, *others] if tracked else others,
        scored_topics=list(tracked.values()),
    )
    driven = [name for name in options.builtin_robots if scenario.robots[name].autostart]
    if first not in driven:  # a user's node never says that it is done
        scenario = _with_time_limit(scenario, first)
    with private_domain() as domain, contextlib.ExitStack() as cleanup:
        variables = environment(domain, run.folder) | {"ROS_LOG_DIR": str(run.folder)}
        cleanup.callback(_set_environment, {name: os.environ.get(name) for name in variables})
        _set_environment(variables)
        bench = Bench(scenario, run.folder, domain, options)
        cleanup.callback(bench.close)
        for topic in options.scored_topics:
            if topic in bench.user_nodes.graph.local.publishers:
                raise InputError(f"track names {topic}, which is the simulator's own: take another")
        simulation = bench.simulation
        simulation.judge.trackings = {item: TrackingError() for item in tracked}
        for name in set(options.builtin_robots) - set(driven):
            simulation.recording.robots[name].first_missed = 0
        try:
            _launch_processes(bench, run, driven)
            _run_to_verdict(bench, tracked, WallTimeLimit(run.patience))
            result = run.evaluate(simulation)
            if result.reason or not (tracked or bench.listener.command_counts[first]):
                result.reason = "; ".join(filter(None, [*bench.diagnosis.causes(), result.reason]))
        except RuntimeError as error:  # a NodeError, or rclpy's own about what a node has sent
            result = run.evaluate(simulation, failure=str(error))
        result.real_time_reason = bench.pacer.real_time_reason
    run.save_replay(simulation, result)
    return result, list(bench.user_nodes.processes)


def _with_time_limit(scenario: Scenario, robot: str) -> Scenario:
    """Return the scenario with a default `within` wherever this robot lacks one."""
    expectations = list(scenario.expectations)
    for index, item in enumerate(expectations):
        if item.reach and item.robot == robot:
            expectations[index] = item._replace(within=item.within or _DEFAULT_WITHIN)
    if not any(item.within for item in expectations if item.robot == robot):
        expectations.append(Expectation(robot, within=_DEFAULT_WITHIN))
    return replace(scenario, expectations=tuple(expectations))


def _launch_processes(bench: Bench, run: CheckRun, driven: list[str]) -> None:
    """Start the --with commands, the node, and a built-in controller for each `driven` robot."""
    namespace, remaps = run.scenario.namespace_of(next(iter(run.scenario.robots))), []
    if namespace:
        remaps = [f"__ns:=/{namespace}", *(f"/{t}:=/{namespace}/{t}" for t in _ROBOT_TOPICS)]
    for node in (*run.companions, run.node):  # a filter's timer then fires before the node's
        try:
            is_file = is_script(node) and (os.path.lexists(node) or " " not in node)
            bench.launch(script_command([node], node) if is_file else parse_command(node), remaps)
        except InputError as error:
            raise NodeError(str(error)) from None
    controller = Command([BUILTIN_CONTROLLER], BUILTIN_CONTROLLER)
    for robot in driven:
        bench.launch(controller, [f"__ns:=/{robot}"] if namespace else [])


def _run_to_verdict(bench: Bench, tracked: Mapping[Expectation, str], limit: WallTimeLimit) -> None:
    """Run periods and score the tracked topics, until a verdict or the simulator fails."""
    simulator, simulation = bench.simulator, bench.simulation
    while not simulation.verdict and not simulator.exit_status:
        bench.pacer.wait_for_deadline()
        bench.run_period()
        fixes = {topic: list(_take_positions(bench, topic)) for topic in set(tracked.values())}
        for item, topic in tracked.items():
            time, truth = simulation.clock.time, simulation.pose_of(item.robot)
            simulation.judge.trackings[item].add(time, simulator.stamp, truth, fixes[topic])
        simulator.reporter.update_verdict()
        limit.enforce(simulation.clock.time)
    simulator.reporter.update()
    bench.diagnosis.raise_if_broken()


def _take_positions(bench: Bench, topic: str) -> Iterator[PublishedPosition]:
    """Yield the position in each new message on the topic, whatever its type."""
    if topic in bench.listener.errors:
        raise NodeError(bench.listener.errors[topic])
    if buffer := bench.listener.buffers.get(topic):
        for message in buffer.messages():
            point = message
            while inner := next((f for f in _POSITION_FIELDS if hasattr(point, f)), None):
                point = getattr(point, inner)
            if not (hasattr(point, "x") and hasattr(point, "y")):
                raise NodeError(f"{topic} is a {buffer.type_name}, which holds no pose")
            yield PublishedPosition(
                read_stamp(message) if hasattr(message, "header") else 0, point.x, point.y
            )
        buffer.clear()


def _set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
