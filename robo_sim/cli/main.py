"""Picks the subcommand, loads only that, and turns failures into one line and a status."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from robo_sim.core.errors import ControllerError, InputError, JobError
from robo_sim.files.access import protecting_inputs, version

BAD_INPUT, INTERRUPTED, TERMINATED = 2, 130, 143

COMMANDS = {
    "run": "drive a route without ROS, as fast as possible",
    "live": "drive a route with the three ROS nodes in one process",
    "sim": "run a simulator for your own node, and watch and drive it in a browser",
    "route": "show how a route file is read",
    "map": "show how a map file is read",
    "parameters": "list the parameters, or those about a word",
    "drift": "study drift over many seeded runs, beside the theory",
    "sweep": "drive one mission for each value of a parameter",
    "check": "run nodes in a scenario, and mark each by what it expects",
    "timing": "give a loop's statistics from a log of its periods",
    "budget": "work out what a control loop can afford",
    "replay": "run the odometry over a recorded log or bag",
    "calibrate": "find wheel radii, track and lidar mount from a bag, logs or end points",
    "twin": "make a simulator of your robot from its URDF, parameter files and bags",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Output:
    """Standard output that notes a failure instead of raising it, so a command keeps its status."""

    def __init__(self, stream: Any) -> None:
        self.failure: OSError | None = None
        self._stream = stream

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"  # a file's name may be in any other
        try:
            if not self.failure:
                self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
                self._stream.flush()
        except OSError as error:
            self.failure = error
            # Or Python would try again, and complain, at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which tidies up as Ctrl-C does."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. Exit status: 0 done, 1 the job failed, 2 bad input."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    output, errors = _Output(sys.stdout), _Output(sys.stderr)
    handler = signal.signal(signal.SIGTERM, _terminate)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status = _execute(words)
            if output.failure and not isinstance(output.failure, BrokenPipeError):  # as from head
                raise InputError(f"standard output can't be written: {output.failure.strerror}")
        except ControllerError as error:
            print(error, end="", file=sys.stderr)
            status = 1
        except (InputError, OSError, JobError) as error:
            print("robo_sim:", *str(error).splitlines(), file=sys.stderr)
            status = 1 if isinstance(error, JobError) else BAD_INPUT
        except MemoryError:
            print("robo_sim: out of memory; give it less to do at once", file=sys.stderr)
            status = 1
        except KeyboardInterrupt as stop:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print("robo_sim: interrupted", file=sys.stderr)
            status = TERMINATED if isinstance(stop, _Terminated) else INTERRUPTED
    signal.signal(signal.SIGTERM, handler)
    return status


def _execute(words: list[str]) -> int:
    name = _choose(words[:1])
    command = importlib.import_module(f"robo_sim.cli.commands.{name}")
    parser = _Parser(prog=f"robo_sim {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    with protecting_inputs():
        return int(command.execute(parser.parse_intermixed_args(words[1:])))


def _choose(words: list[str]) -> str:
    parser = _Parser(
        prog="robo_sim",
        description="A robot whose odometry drifts: predict the drift, replay it, calibrate it.",
        epilog="commands:\n" + "\n".join(f"  {name:<12}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each has a --help")
    parser.add_argument("--version", action="version", version=f"robo_sim {version()}")
    return str(parser.parse_args(words or ["--help"]).command)
