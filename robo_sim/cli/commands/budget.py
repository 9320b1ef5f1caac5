"""Work out what a control loop can afford. All times are in seconds."""

import argparse
import dataclasses

from robo_sim.cli import options
from robo_sim.core.timing import loop_budget
from robo_sim.view.terminal import format_ms, print_json, print_table, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, delay = parser.add_argument, options.number_in(0.0, 1e3, "s")
    options.add_rate(parser)
    add("--work", type=options.number_in(1e-9, 1e3, "s"), nargs="+", action="extend", required=True,
        metavar="S", help="the time that each task of one pass takes")  # fmt: skip
    add("--sensor-delay", type=delay, default=0.0, metavar="S", help="a reading's age (0)")
    add("--actuator-delay", type=delay, default=0.0, metavar="S", help="until a command acts (0)")
    add(
        "--speed",
        type=options.number_in(0.0, 1e4, "m/s"),
        default=0.2,
        metavar="V",
        help="m/s (0.2)",
    )
    add("--duration", type=options.number_in(1e-6, 1e9, "s"), default=300.0, metavar="S",
        help="how long the work-then-sleep loop runs (300)")  # fmt: skip
    add("--target-utilization", type=options.number_in(1e-3, 1.0), default=0.5, metavar="U",
        help="the share of a period that work may take (0.5)")  # fmt: skip
    options.add_output(parser)


def execute(args: argparse.Namespace) -> int:
    options.check_files(args)
    rate, duration, target = args.rate, args.duration, args.target_utilization
    delays = (args.sensor_delay, args.actuator_delay)
    budget = loop_budget(rate, sum(args.work), sum(delays), args.speed, duration, target)
    if args.plot:
        from robo_sim.view.figures.timing import plot_budget

        latency = f"{budget.latency * 1e3:.4g} ms"
        title = f"A {rate:g} Hz loop: {budget.utilization:.0%} used, latency {latency}"
        plot_budget(rate, args.work, *delays, title, args.plot)
    if args.json:
        print_json(dataclasses.asdict(budget))
    else:
        lost = budget.naive_time_lost
        behind = f"believes {duration - lost:.2f} s, {lost:.2f} s ({lost / duration:.1%}) behind"
        reaction = f"{budget.reaction_distance * 1e3:.1f} mm at {args.speed:g} m/s"
        print_table(
            [
                ("utilisation", f"{budget.utilization:.1%}"),
                ("headroom", format_ms(budget.headroom)),
                ("highest rate", f"{budget.max_rate:.1f} Hz"),
                (f"rate at {target:.0%}", f"{budget.rate_at_target:.1f} Hz"),
                ("work, then sleep", f"{budget.naive_passes:,} passes in {duration:g} s"),
                ("", behind),
                ("latency", format_ms(budget.latency)),
                ("reaction distance", reaction),
            ]
        )
    if budget.headroom < 0.0:
        print_warnings(["the work doesn't fit in a period (--work is in seconds: 1 ms is 0.001)"])
    return 0
