"""The command line's entry point: imports and runs one subcommand, and reports its errors."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from robo_sim.compiled import library
from robo_sim.core.errors import ControllerError, InputError, JobError
from robo_sim.files.access import protect_inputs, version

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
    """An argument parser that raises InputError instead of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _SafeOutput:
    """An output stream that records a write error instead of raising it, so the status is kept."""

    def __init__(self, stream: Any) -> None:
        self.error: OSError | None = None
        self._stream = stream

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"  # it may not cover a file's name
        try:
            if not self.error:
                self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
                self._stream.flush()
        except OSError as error:
            self.error = error
            # Otherwise Python flushes again at exit, and prints the error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that a command cleans up as it does on Ctrl-C."""


def _on_sigterm(*_: object) -> NoReturn:
    raise _Terminated


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. Exit status: 0 done, 1 the job failed, 2 bad input."""
    argv = list(sys.argv[1:] if arguments is None else arguments)
    output, errors = _SafeOutput(sys.stdout), _SafeOutput(sys.stderr)
    previous_handler = signal.signal(signal.SIGTERM, _on_sigterm)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status = _run_command(argv)
            if output.error and not isinstance(output.error, BrokenPipeError):  # as from head
                raise InputError(f"standard output can't be written: {output.error.strerror}")
        except ControllerError as error:
            print(error, end="", file=sys.stderr)
            status = 1
        except (InputError, OSError, JobError) as error:
            print("robo_sim:", *str(error).splitlines(), file=sys.stderr)
            status = 1 if isinstance(error, JobError) else BAD_INPUT
        except MemoryError:
            print("robo_sim: out of memory; give it less to do at once", file=sys.stderr)
            status = 1
        except KeyboardInterrupt as interrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print("robo_sim: interrupted", file=sys.stderr)
            status = TERMINATED if isinstance(interrupt, _Terminated) else INTERRUPTED
    signal.signal(signal.SIGTERM, previous_handler)
    return status


def _run_command(argv: list[str]) -> int:
    name = _parse_command_name(argv[:1])
    command = importlib.import_module(f"robo_sim.cli.commands.{name}")
    parser = _Parser(prog=f"robo_sim {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    with protect_inputs():
        return int(command.execute(parser.parse_intermixed_args(argv[1:])))


def _parse_command_name(argv: list[str]) -> str:
    """Return the subcommand's name, or handle --help and --version and exit."""
    listing = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="robo_sim",
        description="A robot whose odometry drifts: predict the drift, replay it, calibrate it.",
        epilog=f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each has a --help")
    is_asked = any(word.startswith("--v") for word in argv)  # finding out would slow --help
    mode = "compiled" if is_asked and library() else "uncompiled"
    parser.add_argument("--version", action="version", version=f"robo_sim {version()}, {mode}")
    return str(parser.parse_args(argv or ["--help"]).command)
