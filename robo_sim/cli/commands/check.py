"""Run each node in a scenario, and judge it by the scenario's expect.

This is no sandbox: each node runs as you, with all your rights and files.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from robo_sim.cli import options as shared
from robo_sim.cli.options import progress_bar
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES
from robo_sim.files.access import expand_user
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.check import folder, marking, reports
from robo_sim.testing.check.result import Result, printable
from robo_sim.testing.check.run import Run
from robo_sim.view.terminal import print_json, print_table, print_warnings

MAX_RUNS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The scenario, the nodes, and where the results go."""
    add = parser.add_argument
    add("scenario", metavar="SCENARIO", help="a scenario file with expect, or a shipped name")
    add("nodes", nargs="+", metavar="NODE", help="a .py file, a command, or FILE:FUNCTION")
    add(
        "--with", action="append", default=[], dest="companions", metavar="COMMAND",
        help="start this beside each node; repeatable",
    )  # fmt: skip
    add("--seeds", type=shared.ranged(1, MAX_RUNS), default=1, metavar="N", help="run N seeds (1)")
    add(
        "--output", type=expand_user, metavar="FOLDER", help="write reports, replays and logs there"
    )
    shared.add_parameters(parser)
    shared.add_jobs(parser)
    add("--json", action="store_true", help="print one object, in SI units")
    parser.set_defaults(map=None)


def execute(options: argparse.Namespace) -> int:
    """The status is 1 if any run failed."""
    scenario = _prepare(options)
    seeds = range(scenario.parameters.seed, scenario.parameters.seed + options.seeds)
    # As in a test, only a value that is given here counts, and not a file's copy of the default.
    is_given = any("lockstep" in layer for layer in shared.given_values(options))
    is_real_time = is_given and not scenario.parameters.lockstep
    with tempfile.TemporaryDirectory(prefix="robo_sim-", ignore_cleanup_errors=True) as scratch:
        model = Run("", scenario, Path(scratch), tuple(options.companions), is_real_time)
        results = _check_all(model, seeds, options)
    every = [result for runs in results for result in runs]

    if options.json:
        print_json({"results": [result.figures() for result in every]})
    else:
        print_table(list(_rows(results)))
        print(
            reports.headline(results)
            + (f"; see {options.output / reports.INDEX}" if options.output else "")
        )
    print_warnings(dict.fromkeys(map(printable, _warnings(results))))
    return int(not all(result.passed for result in every))


def _prepare(options: argparse.Namespace) -> Scenario:
    """Refuse bad input before the first run."""
    if not options.scenario:
        raise InputError("SCENARIO is empty")
    scenario = shared.scenario_from(options)
    if len(options.nodes) * options.seeds > MAX_RUNS:
        raise InputError(f"the nodes times --seeds are past the limit of {MAX_RUNS:,} runs")
    RULES["seed"].check("the last seed", scenario.parameters.seed + options.seeds - 1)
    if options.companions and any(map(marking.is_function, options.nodes)):
        raise InputError("--with is for nodes: a FILE:FUNCTION runs without ROS")
    marking.refuse_what_cannot_be_checked(scenario, options.nodes)
    Simulation(scenario)  # a robot may start inside a wall
    print_warnings(scenario.warnings)
    return scenario


def _check_all(model: Run, seeds: range, options: argparse.Namespace) -> reports.ResultsByNode:
    """The runs that have finished are published, however the check ends."""
    stems = [marking.file_stem(*node, seed) for node in enumerate(options.nodes) for seed in seeds]

    def files_of(stems: Iterable[str]) -> list[str]:
        return [*reports.FILES, *(stem + ending for stem in stems for ending in (".html", ".txt"))]

    with contextlib.ExitStack() as stack:
        draft = options.output and stack.enter_context(
            folder.draft_in(options.output, files_of(stems))
        )
        runs = marking.check_all(model, options.nodes, seeds, draft, options.jobs)
        try:
            with contextlib.closing(runs):
                _show_progress(runs, len(stems))
        finally:
            results = marking.results_so_far(model, options.nodes, seeds)
            have_run = [result.has_run for runs in results for result in runs]
            if draft and any(have_run):
                reports.write_reports(draft, model.scenario.files[0].name, results)
                folder.publish(draft, files_of(itertools.compress(stems, have_run)))
    return results


def _show_progress(runs: Iterator[Result], total: int) -> None:
    """A bar on a terminal, and elsewhere a line for each run."""
    with progress_bar(total, "run") as bar:
        for count, result in enumerate(runs, 1):
            bar.update()
            if bar.disable:
                verdict = "passed" if result.passed else "failed"
                line = f"{count} of {total}: {result.node}, seed {result.seed}: {verdict}"
                print(printable(line), file=sys.stderr)


def _rows(results: reports.ResultsByNode) -> Iterator[Sequence[str]]:
    """For each node, the worst of its seeds."""
    has_track = reports.any_tracked(results)
    yield ("node", "passed", "time", "collisions", "clearance", *["track"] * has_track, "reason")
    for runs in results:
        time, collisions, clearance, track = (
            worst(
                (value for run in runs if (value := getattr(run, name)) is not None), default=None
            )
            for name, worst in (
                ("time", max),
                ("collisions", max),
                ("clearance", min),
                ("track_error", max),
            )
        )
        failed = [run for run in runs if not run.passed]
        notes = [f"seed {run.seed}: " * (len(runs) > 1) + run.reason for run in failed[:1]]
        notes += ["(real time: may not repeat)"] * any(run.why_real_time for run in runs)
        yield (
            printable(runs[0].node),
            f"{len(runs) - len(failed)} of {len(runs)}",
            reports.figure(time, "{:.1f} s"),
            reports.figure(collisions, "{}"),
            reports.figure(clearance, "{:.3f} m"),
            *[reports.figure(track, "{:.3f} m")] * has_track,
            printable(" ".join(notes)),
        )


def _warnings(results: reports.ResultsByNode) -> Iterator[str]:
    for result in (result for runs in results for result in runs):
        yield from (f"{result.node}: {warning}" for warning in result.warnings if result.passed)
        if result.why_real_time:
            yield f"{result.node} {reports.may_not_repeat(result)}"
