"""Run each node in a scenario, and judge it by the scenario's expect.

This is no sandbox: each node runs as you, with all your rights and files.
"""

import argparse
import contextlib
import functools
import itertools
import pickle
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from robo_sim.cli import options
from robo_sim.cli.options import progress_bar
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES
from robo_sim.core.timing import steps_per_period
from robo_sim.files.access import MEGABYTE, atomic_write, expand_user
from robo_sim.nodes.main import require_ros
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.studies.workers import available_cores, parallel_map
from robo_sim.testing import check_reports as reports
from robo_sim.testing.check_run import CheckRun, RunResult, does_node_drive, printable, run_function
from robo_sim.view.terminal import print_json, print_table, print_warnings, verdict_rows

MAX_RUNS = 10_000
_FUNCTION = re.compile(r".+\.py:\w+", re.IGNORECASE | re.DOTALL)  # FILE:FUNCTION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenario", metavar="SCENARIO", help="a scenario file with expect, or a shipped name")
    add("nodes", nargs="+", metavar="NODE", help="a .py file, a command, or FILE:FUNCTION")
    add(
        "--with", action="append", default=[], dest="companions", metavar="COMMAND",
        help="start this beside each node; repeatable",
    )  # fmt: skip
    add(
        "--seeds",
        type=options.number_in(1, MAX_RUNS),
        default=1,
        metavar="N",
        help="run N seeds (1)",
    )
    add(
        "--output", type=expand_user, metavar="FOLDER", help="write reports, replays and logs there"
    )
    options.add_parameters(parser)
    options.add_jobs(parser)
    add("--json", action="store_true", help="print one object, in SI units")
    parser.set_defaults(map=None)


def execute(args: argparse.Namespace) -> int:
    """Run the check, and return 1 if any run failed."""
    if not args.scenario:
        raise InputError("SCENARIO is empty")
    scenario = options.load_scenario(args)
    _validate(scenario, args)
    # As in a test, only a value that is given here counts, and not a file's copy of the default.
    is_given = any("lockstep" in layer for layer in options.given_values(args))
    lockstep = scenario.parameters.lockstep if is_given else None
    with tempfile.TemporaryDirectory(prefix="robo_sim-", ignore_cleanup_errors=True) as scratch:
        template = CheckRun("", scenario, Path(scratch), tuple(args.companions), lockstep)
        results = _run_all(template, args)
    runs = list(itertools.chain(*results))

    if args.json:
        print_json({"results": [run.to_json() for run in runs]})
    else:
        print_table(list(_summary_rows(results)))
        if len(runs) == 1 and runs[0].verdict.findings:
            print_table([(key, printable(text)) for key, text in verdict_rows(runs[0].verdict)])
        link = f"; see {args.output / reports.INDEX_FILE}" if args.output else ""
        print(reports.headline(results) + link)
    print_warnings(_warnings(scenario, runs))
    return int(not all(run.passed for run in runs))


def _warnings(scenario: Scenario, runs: Sequence[RunResult]) -> Iterator[str]:
    """Yield each warning once, with the nodes that it concerns unless those are all."""
    nodes: dict[str, dict[str, None]] = {text: {} for text in scenario.warnings}
    for run in runs:
        for text in run.verdict.warnings:
            nodes.setdefault(text, {})[run.node] = None
    for text, names in nodes.items():
        is_of_all = len(names) in (0, len({run.node for run in runs}))
        yield printable(text if is_of_all else f"{', '.join(names)}: {text}")


def _validate(scenario: Scenario, args: argparse.Namespace) -> None:
    """Raise InputError for anything that would fail every node alike."""
    is_function = [_FUNCTION.fullmatch(node) for node in args.nodes]
    first, tracked = next(iter(scenario.robots)), [e for e in scenario.expectations if e.track]
    if len(args.nodes) * args.seeds > MAX_RUNS:
        raise InputError(f"the nodes times --seeds are past the limit of {MAX_RUNS:,} runs")
    RULES["seed"].check("the last seed", scenario.parameters.seed + args.seeds - 1)
    if args.companions and any(is_function):
        raise InputError("--with is for nodes: a FILE:FUNCTION runs without ROS")
    if not scenario.expectations:
        raise InputError(f"{scenario.files[0]}: has no expect, so there is nothing to check")
    if any(item.robot != first for item in tracked):
        raise InputError(f"nodes are checked on the first robot: give track with 'robot: {first}'")
    if tracked and scenario.parameters.map_to_odom == "truth":
        raise InputError("map_to_odom is truth, which tells the nodes the pose that track scores")
    if tracked and any(is_function):
        raise InputError("track scores a published pose, which a FILE:FUNCTION has not")
    does_node_drive(scenario)
    Mission(scenario, read_routes(scenario))
    if not all(is_function):
        require_ros()
        steps_per_period(scenario.parameters, "control_rate", whole=True)
    Simulation(scenario)  # a robot may start inside a wall


def _run_all(template: CheckRun, args: argparse.Namespace) -> reports.ResultsByNode:
    """Run each node with each seed. Finished runs reach --output, however the check ends."""
    first_seed = template.scenario.parameters.seed
    jobs = [
        (reports.file_stem(index, node, seed), node, seed)
        for index, node in enumerate(args.nodes)
        for seed in range(first_seed, first_seed + args.seeds)
    ]
    stems, staging = [stem for stem, _, _ in jobs], None
    with contextlib.ExitStack() as stack:
        if args.output:
            staging = Path(stack.enter_context(reports.staging_folder(args.output, stems)))
        run_one = functools.partial(_run_one, template, staging)
        finished = parallel_map(run_one, jobs, args.jobs or available_cores())
        try:
            with contextlib.closing(finished), progress_bar(len(jobs), "run") as bar:
                for count, run in enumerate(finished, 1):
                    bar.update()
                    if bar.disable:  # not on a terminal
                        verdict = "passed" if run.passed else "failed"
                        line = f"{count} of {len(jobs)}: {run.node}, seed {run.seed}: {verdict}"
                        print(printable(line), file=sys.stderr)
        finally:
            runs = [_load_result(template.folder / stem, node, seed) for stem, node, seed in jobs]
            results = [runs[i : i + args.seeds] for i in range(0, len(runs), args.seeds)]
            if staging and any(run.has_run for run in runs):
                reports.write_reports(staging, template.scenario.files[0].name, results)
                reports.publish(staging, itertools.compress(stems, (run.has_run for run in runs)))
    return results


def _run_one(template: CheckRun, output: Path | None, stem: str, node: str, seed: int) -> RunResult:
    """Run a node with a seed, and write any log and replay. The result is pickled for Ctrl-C."""
    scenario, replay = template.scenario.with_seed(seed), output and output / f"{stem}.html"
    with tempfile.TemporaryDirectory(dir=template.folder, ignore_cleanup_errors=True) as folder:
        run = replace(template, node=node, scenario=scenario, folder=Path(folder), replay=replay)
        if _FUNCTION.fullmatch(node):
            result, processes = run_function(run)
        else:
            from robo_sim.testing.check_node import run_node  # which imports ROS

            result, processes = run_node(run)
        if not result.passed:
            with atomic_write(run.folder / "probe") as draft:  # a full disk crashes any node
                draft.write_bytes(bytes(MEGABYTE))
        result.last_lines = "\n".join(process.output() for process in processes)
        if output:
            logs = ["passed" if result.passed else "failed", *result.lines]
            for process in processes:
                text = process.text(MEGABYTE, with_traceback=result.was_busy)
                logs.append(f"\n$ {process.title}\n{text}")
            with atomic_write(output / f"{stem}.txt") as draft:
                # The byte order mark tells a browser the encoding.
                draft.write_text("\n".join(logs), encoding="utf-8-sig", errors="replace")
    with atomic_write(template.folder / stem) as draft:
        draft.write_bytes(pickle.dumps(result))
    return result


def _load_result(path: Path, node: str, seed: int) -> RunResult:
    """Unpickle a run's result, or return a failed one if the run never finished."""
    missing = RunResult(node, seed, "incomplete: the check ended before this run", has_run=False)
    return pickle.loads(path.read_bytes()) if path.exists() else missing


def _summary_rows(results: reports.ResultsByNode) -> Iterator[Sequence[str]]:
    """Yield a header, and for each node the worst figures of its seeds."""
    has_track = reports.has_track_errors(results)
    yield ("node", "passed", "time", "collisions", "clearance", *["track"] * has_track, "reason")
    for runs in results:
        failed = [run for run in runs if not run.passed]
        notes = [f"seed {run.seed}: " * (len(runs) > 1) + run.reason for run in failed[:1]]
        notes += ["(may not repeat)"] * (not all(run.repeatable for run in runs))
        passed = f"{len(runs) - len(failed)} of {len(runs)}"
        figures = reports.format_worst_figures(runs, has_track)
        yield (printable(runs[0].node), passed, *figures, printable(" ".join(notes)))
