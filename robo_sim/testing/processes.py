"""A user's program as a process, and how it ended."""

import contextlib
import functools
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import JobError
from robo_sim.files.access import MEGABYTE

MAX_OUTPUT = 100 * MEGABYTE
_SHOWN_LINES, _LAST_LINES, _SHOWN_BYTES, _LONGEST_LINE = 40, 10, 20_000, 300
_OVER = "(the run is over: what follows comes from Ctrl-C)\n"
_WARDEN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
_EXCEPTION = re.compile(r"[\w.]{0,99}(Error|Exception)(:|$)|what\(\):")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DIED_UNDER_LAUNCH = re.compile(
    r"\[(\S+)\]: process has died \[pid \d+, exit code (-?\d+), cmd '(?:.*\"\$@\" sh )?([^ ']*)"
)


class NodeError(JobError):
    """A run can't go on, through the fault of a user's node. The message is one line."""

    def __init__(self, cause: str, last_lines: str = "") -> None:
        super().__init__(cause)
        self.last_lines = last_lines  # of a node that has crashed


class BusyError(NodeError):
    """The node's answer to Ctrl-C may show where it is stuck."""


class Process:
    """A command whose output goes to `log`, on any system. `title` is what the user gave."""

    def __init__(self, command: list[str], title: str, log: Path, **options: Any) -> None:
        self.title, self._log = title, log
        # The node finds what the test found, such as a package on pytest's own path.
        env = {**os.environ, "PYTHONUNBUFFERED": "1"}
        if self._runs_python(command):
            env |= {
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "PYTHONIOENCODING": "utf-8",
            }
        with log.open("a") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
            self._child = subprocess.Popen(command, env=env, start_new_session=True, **options)

    def _runs_python(self, command: list[str]) -> bool:
        return command[0] == sys.executable

    def poll(self, seconds: float = 0.0) -> int | None:
        """Its exit status, if it ends within this time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        return self._child.returncode

    def check(self, *, is_alone: bool = True) -> None:
        """Raise NodeError if it has crashed, or is filling the disk."""
        if crash := self.crash(is_alone=is_alone):
            raise crash
        if self._log.stat().st_size > MAX_OUTPUT:
            raise NodeError(f"the node printed over {MAX_OUTPUT // MEGABYTE} MB")

    def crash(self, *, is_alone: bool = True) -> NodeError | None:
        """If it has ended with a status other than 0."""
        status, who = self.poll(), "" if is_alone else self.title
        return (self.crash_under_launch() or _crash(who, status, self.tail())) if status else None

    def last_traceback(self) -> str:
        """The exception, if Python has printed one lately."""
        _, found, rest = self.tail().rpartition("Traceback (most recent call last):")
        return (
            next(filter(_EXCEPTION.match, rest.splitlines()), "")[:_LONGEST_LINE] if found else ""
        )

    def crash_under_launch(self) -> NodeError | None:
        """The first of its nodes that has died, if any. launch itself goes on, or ends with 0."""
        text = self.tail(MEGABYTE)
        if not (died := _DIED_UNDER_LAUNCH.search(text)):
            return None
        label = f"[{died[1]}] "
        own = [line.removeprefix(label) for line in text.splitlines() if line.startswith(label)]
        return _crash(os.path.basename(died[3]), int(died[2]), "\n".join(own))

    def tail(self, size: int = _SHOWN_BYTES) -> str:
        """The last bytes that it has printed."""
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - size, 0))
            return _COLOUR.sub("", log.read(size).decode(errors="replace"))

    def output(self, *, with_ending: bool = False) -> str:
        """Its command and its last lines. Those after Ctrl-C are mostly noise."""
        text = self.tail() if with_ending else self.tail().partition(_OVER)[0]
        shown = text.splitlines()[-_SHOWN_LINES:] or ["(it printed nothing)"]
        return "\n".join([f"$ {self.title}", *shown])

    def stop(self) -> None:
        """End it, with its process group where the system has those, and wait for that."""
        with contextlib.suppress(AttributeError, OSError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()


class NodeProcess(Process):
    """A ROS node under supervisor.py, so that it and all that it starts end with this process.

    The supervisor holds the descriptors `locks` until then.
    """

    def __init__(
        self,
        command: list[str],
        title: str,
        log: Path,
        locks: Sequence[int] = (),
        *,
        is_launch: bool = False,
        source: str = "",
    ) -> None:
        guarded = [*_WARDEN, *command]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        super().__init__(guarded, title, log, bufsize=0, pass_fds=locks, **pipes)
        self.is_launch, self._is_interrupted = is_launch, False
        self._status: int | None = None
        self.source = source  # its Python file, if that is known
        assert self._child.stdout
        self.root = self._child.pid  # of all its processes
        self._reports = self._child.stdout
        self._reported = select.poll()
        self._reported.register(self._reports, select.POLLIN)

    def _runs_python(self, command: list[str]) -> bool:
        return command[len(_WARDEN)] == sys.executable

    @functools.cached_property
    def pid(self) -> int:
        """The command's. Once the supervisor has told it, it heeds SIGTERM."""
        return int(self._reports.readline() or self.root)

    def poll(self, seconds: float = 0.0) -> int | None:
        """Its exit status, if it ends within this time."""
        if self.pid and self._status is None and self._reported.poll(1000 * seconds):
            self._status = int(self._reports.readline() or self._child.wait())
        return self._status

    def interrupt(self) -> None:
        """Begin to end it, with all that it has started."""
        if not self._is_interrupted and self.poll() is None:
            # Or its reply to Ctrl-C would look like a crash. A full disk must not keep it alive.
            with contextlib.suppress(OSError), self._log.open("a") as log:
                log.write(_OVER)
        self._is_interrupted = True
        self._child.terminate()

    def stop(self) -> None:
        """End it, and wait for that."""
        self.interrupt()
        self._child.wait()
        self.poll()
        for pipe in filter(None, (self._child.stdin, self._reports)):
            pipe.close()


def last_error(output: str) -> str:
    """The line near the end that is likeliest to say what went wrong."""
    lines = [line.strip() for line in output.splitlines() if not line.startswith("[ros2run]")]
    lines = list(filter(None, lines))
    errors = [line for line in lines[-_LAST_LINES:] if _EXCEPTION.search(line)]
    return (errors or lines or ["it printed nothing"])[-1][:_LONGEST_LINE]


def _crash(who: str, status: int, output: str) -> NodeError:
    how = f" ({signal.strsignal(-status)})" if status < 0 else ""
    last_lines = "\n".join(output.splitlines()[-_LAST_LINES:])
    how += f" in {who}" if who else ""
    return NodeError(
        f"the node crashed with status {status}{how}: {last_error(output)}", last_lines
    )
