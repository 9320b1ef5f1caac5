"""Picks the subcommand, loads only that, and turns failures into one line and a status."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from robo_sim.core.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130

COMMANDS = {
    "run": "drive a route without ROS, as fast as possible",
    "live": "drive a route with the three ROS nodes in one process",
    "route": "show how a route file is read",
    "drift": "study drift over many seeded runs, beside the theory",
    "sweep": "drive one mission for each value of a parameter",
    "timing": "give a loop's statistics from a log of its periods",
    "budget": "work out what a control loop can afford",
    "replay": "run the odometry over a recorded log or bag",
    "calibrate": "find wheel radii and track from logs or measured end points",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. Exit status: 0 done, 1 the job failed, 2 bad input."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        name = _choose(words[:1])
        command = importlib.import_module(f"robo_sim.cli.commands.{name}")
        parser = _Parser(prog=f"robo_sim {name}", description=command.__doc__, allow_abbrev=False)
        command.add_arguments(parser)
        status: int = command.execute(parser.parse_intermixed_args(words[1:]))
        sys.stdout.flush()
    except InputError as error:
        print("robo_sim:", *str(error).splitlines(), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("robo_sim: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status


def _choose(words: list[str]) -> str:
    parser = _Parser(
        prog="robo_sim",
        description="A robot whose odometry drifts: predict the drift, replay it, calibrate it.",
        epilog="commands:\n" + "\n".join(f"  {name:<11}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each has a --help")
    return str(parser.parse_args(words or ["--help"]).command)
