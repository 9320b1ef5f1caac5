"""Runs one ROS node on the bench, for `robo_sim check`."""

import contextlib
import os
from collections.abc import Mapping

from robo_sim.core.errors import InputError
from robo_sim.simulation.mission import Followers, Mission, read_routes
from robo_sim.testing.bench import Bench
from robo_sim.testing.check_run import CheckRun, RunResult, WallTimeLimit, does_node_drive
from robo_sim.testing.commands import is_script, parse_command, script_command
from robo_sim.testing.network import environment, private_domain
from robo_sim.testing.options import BenchOptions
from robo_sim.testing.processes import BusyError, NodeError, Process

_CLOCK_RATE = 100.0  # Hz
# Nodes often give these absolute names, which among several robots must be remapped.
_ROBOT_TOPICS = "cmd_vel odom scan imu joint_states encoder_ticks bumper goal_pose".split()


def run_node(run: CheckRun) -> tuple[RunResult, list[Process]]:
    """Simulate the scenario with the user's node and the --with commands, and judge the run.

    Return the result and the finished processes.
    """
    scenario = run.scenario.with_values({"web_view": False})
    first, *others = scenario.robots
    node_drives = does_node_drive(scenario)
    options = BenchOptions(
        run.patience,
        lockstep=run.lockstep,
        clock_rate=_CLOCK_RATE,
        is_restricted=True,
        builtin_robots=others if node_drives else [first, *others],
    )
    with private_domain() as domain, contextlib.ExitStack() as cleanup:
        variables = environment(domain, run.folder) | {"ROS_LOG_DIR": str(run.folder)}
        cleanup.callback(_set_environment, {name: os.environ.get(name) for name in variables})
        _set_environment(variables)
        bench = Bench(scenario, run.folder, domain, options)
        cleanup.callback(bench.close)
        for topic in bench.user_nodes.scored_topics:
            if topic in bench.user_nodes.graph.local.publishers:
                raise InputError(f"track names {topic}, which is the simulator's own: take another")
        simulation, mission = bench.simulation, Mission(scenario, read_routes(scenario))
        # Our robots are driven inside the simulation, as in `run`, so no message can reach them.
        driven = others if node_drives or mission.is_parked(first) else [first, *others]
        bench.followers = Followers(mission, simulation, dict.fromkeys(driven))
        if first not in driven:
            simulation.judge.deadlines[first] = mission.deadline(first)
        is_busy = False
        try:
            _launch_processes(bench, run)
            _run_to_verdict(bench, WallTimeLimit(run.patience))
            is_silent = node_drives and not bench.listener.command_counts[first]
            has_failed = is_silent or not simulation.judge.verdict().passed
            result = run.evaluate(simulation, [*bench.diagnosis.causes()] if has_failed else [])
        except RuntimeError as error:  # a NodeError, or rclpy's own about what a node has sent
            result = run.evaluate(simulation, [str(error)], is_cut_short=True)
            is_busy = isinstance(error, BusyError)
        result.add_warnings(bench.diagnosis.warnings())
        result.repeatable, result.was_busy = not bench.pacer.why_unrepeatable, is_busy
    run.save_replay(simulation, result)
    return result, list(bench.user_nodes.processes)


def _launch_processes(bench: Bench, run: CheckRun) -> None:
    """Start the --with commands and the node, in the first robot's namespace."""
    namespace, remaps = run.scenario.namespace_of(next(iter(run.scenario.robots))), []
    if namespace:
        remaps = [f"__ns:=/{namespace}", *(f"/{t}:=/{namespace}/{t}" for t in _ROBOT_TOPICS)]
        remaps.append(f"/{namespace}/map:=/map")
    for node in (*run.companions, run.node):  # a filter's timer then fires before the node's
        try:
            is_file = is_script(node) and (os.path.lexists(node) or " " not in node)
            bench.launch(script_command([node], node) if is_file else parse_command(node), remaps)
        except InputError as error:
            raise NodeError(str(error)) from None


def _run_to_verdict(bench: Bench, limit: WallTimeLimit) -> None:
    """Run periods until there is a verdict, or the simulator fails."""
    simulator, simulation = bench.simulator, bench.simulation
    while simulation.verdict is None and not simulator.exit_status:
        bench.pacer.wait_for_deadline()
        bench.run_period()
        limit.enforce(simulation.clock.time)
    simulator.reporter.update()
    bench.diagnosis.raise_if_broken()


def _set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
