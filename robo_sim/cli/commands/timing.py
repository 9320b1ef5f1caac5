"""Give a loop's statistics, from the controller's timing_log or from any column of periods."""

import argparse
import dataclasses
import itertools
from pathlib import Path

from robo_sim.cli import options
from robo_sim.core.timing import MISSED_FACTOR, LoopStatistics
from robo_sim.files.timing_log import read_timing_log
from robo_sim.view.terminal import format_ms, print_json, print_table, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a timing log, or a table of periods")
    options.add_rate(parser)
    add("--unit", choices=("s", "ms", "us", "ns"), help="of values whose header names none (s)")
    add("--columns", default="", metavar="C", help="the columns in order: period, work, time, _")
    options.add_output(parser)


def execute(args: argparse.Namespace) -> int:
    options.check_files(args, inputs=[args.file])
    log = read_timing_log(args.file, args.rate, args.unit, args.columns)
    statistics = LoopStatistics(args.rate)
    work = itertools.repeat(None) if log.work is None else log.work.tolist()
    for period, work_time in zip(log.periods.tolist(), work, strict=False):
        statistics.add(period, work_time)
    timing = statistics.summary()

    if args.plot:
        from robo_sim.view.figures.timing import plot_timing

        title = f"{args.file.name}: {timing.count:,} periods of a {args.rate:g} Hz loop"
        plot_timing(log.periods, args.rate, title, args.plot)
    if args.json:
        print_json(dataclasses.asdict(timing) | {"warnings": log.warnings})
    else:
        rows = [
            ("periods", f"{timing.count}"),
            ("mean", format_ms(timing.mean)),
            ("standard deviation", format_ms(timing.std)),
            ("longest", format_ms(timing.max)),
            ("worst jitter", format_ms(timing.max_jitter)),
            ("p99 jitter", format_ms(timing.p99_jitter)),
            ("effective rate", f"{timing.rate:.2f} Hz"),
            ("missed deadlines", f"{timing.missed} (periods over {MISSED_FACTOR} times nominal)"),
        ]
        if timing.work_mean is not None:
            rows.append(("work", f"{format_ms(timing.work_mean)}, {timing.utilization:.1%}"))
        print_table(rows)
    print_warnings(log.warnings)
    return 0
