"""Runs a user's program as a child process with a log, and explains how it ended."""

import contextlib
import functools
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import JobError
from robo_sim.files.access import MEGABYTE

DEFAULT_PATIENCE = 30.0  # wall seconds for which a node may be busy with one message
MAX_OUTPUT = 100 * MEGABYTE
_SHOWN_LINES, _LAST_LINES, _SHOWN_BYTES, _MAX_LINE_LENGTH = 40, 10, 20_000, 300
_SHUTDOWN_MARKER = "(the run is over: what follows comes from Ctrl-C)\n"
_EXCEPTION = re.compile(r"[\w.]{0,99}(Error|Exception)(:|$)|what\(\):")
_TRACEBACK = re.compile(r"^.*(Traceback \(most recent|Exception (in thread|ignored))", re.MULTILINE)
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")
_DIED_UNDER_LAUNCH = re.compile(
    r"\[(\S+)\]: process has died \[pid \d+, exit code (-?\d+), cmd '(?:.*\"\$@\" sh )?([^ ']*)"
)
_VIEWER = re.compile(r"(rviz2|rqt\w*|_gui)$")  # which dies without a display, and drives nothing


class NodeError(JobError):
    """A run can't go on, through the fault of a user's node. The message is one line."""

    def __init__(self, cause: str, last_lines: str = "") -> None:
        super().__init__(cause)
        self.last_lines = last_lines  # of a node that has crashed


class BusyError(NodeError):
    """A node has stayed busy for too long. Its output after Ctrl-C may show where."""


class Process:
    """A command whose output goes to `log`, on any system. `title` is what the user gave."""

    _prefix: Sequence[str] = ()  # a program that runs the command

    def __init__(
        self,
        command: list[str],
        title: str,
        log: Path,
        variables: Mapping[str, str] = {},
        **options: Any,
    ) -> None:
        self.title, self._log = title, log
        # The node finds what the test found, such as a package on pytest's own path.
        env = {**os.environ, "PYTHONUNBUFFERED": "1"}
        if command[0] == sys.executable:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
            env["PYTHONIOENCODING"] = "utf-8"
        for name, value in variables.items():
            rest = env.get(name) if name == "PYTHONPATH" else None
            env[name] = value + os.pathsep + rest if rest else value
        with log.open("a") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
            argv = [*self._prefix, *command]
            self._child = subprocess.Popen(argv, env=env, start_new_session=True, **options)

    def poll(self, seconds: float = 0.0) -> int | None:
        """Return the exit status, if the process ends within this time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        return self._child.returncode

    def raise_if_failed(self, *, is_alone: bool = True) -> None:
        """Raise NodeError if the process has crashed, or is filling the disk."""
        if crash := self.crash(is_alone=is_alone):
            raise crash
        if self._log.stat().st_size > MAX_OUTPUT:
            raise NodeError(f"the node printed over {MAX_OUTPUT // MEGABYTE} MB")

    def crash(self, *, is_alone: bool = True) -> NodeError | None:
        """Return the error for a non-zero exit status, with the title unless it `is_alone`."""
        status, who = self.poll(), "" if is_alone else self.title
        return (
            (self.crash_under_launch() or _crash_error(who, status, self.tail()))
            if status
            else None
        )

    def last_exception(self) -> str:
        """Return the exception of the last Python traceback near the end of the log, or ""."""
        _, marker, rest = self.tail().rpartition("Traceback (most recent call last):")
        lines = rest.splitlines() if marker else []
        return next(filter(_EXCEPTION.match, lines), "")[:_MAX_LINE_LENGTH]

    def crash_under_launch(self) -> NodeError | None:
        """Return the error for the first node that died, which launch's status doesn't show."""
        text = self.tail(MEGABYTE)
        deaths = (item for item in _DIED_UNDER_LAUNCH.finditer(text) if not _VIEWER.search(item[3]))
        if not (died := next(deaths, None)):
            return None
        label = f"[{died[1]}] "
        lines = [line.removeprefix(label) for line in text.splitlines() if line.startswith(label)]
        return _crash_error(os.path.basename(died[3]), int(died[2]), "\n".join(lines))

    def tail(self, size: int = _SHOWN_BYTES) -> str:
        """Return the last `size` bytes of the log, without color codes."""
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - size, 0))
            return _ANSI_COLOR.sub("", log.read(size).decode(errors="replace"))

    def text(self, size: int = _SHOWN_BYTES, *, with_traceback: bool = False) -> str:
        """Return the end of the log; by default without the traceback that our Ctrl-C caused."""
        before, marker, after = self.tail(size).partition(_SHUTDOWN_MARKER)
        after = after if with_traceback else _TRACEBACK.split(after)[0]
        return before + marker + after if after else before

    def output(self, *, with_traceback: bool = False) -> str:
        """Return the command and its last lines."""
        text = self.text(with_traceback=with_traceback)
        shown = text.splitlines()[-_SHOWN_LINES:] or ["(it printed nothing)"]
        return "\n".join([f"$ {self.title}", *shown])

    def stop(self) -> None:
        """Kill the process, with its process group where the system has those."""
        with contextlib.suppress(AttributeError, OSError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()


class NodeProcess(Process):
    """A ROS node under supervisor.py, so that it and all that it starts end with this process.

    The supervisor holds the descriptors `locks` until then.
    """

    _prefix = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))

    def __init__(
        self,
        command: list[str],
        title: str,
        log: Path,
        locks: Sequence[int] = (),
        variables: Mapping[str, str] = {},
        *,
        is_launch: bool = False,
    ) -> None:
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        super().__init__(command, title, log, variables, bufsize=0, pass_fds=locks, **pipes)
        self.is_launch, self._is_interrupted = is_launch, False
        self._status: int | None = None
        assert self._child.stdout
        self.supervisor_pid = self._child.pid
        self._reports = self._child.stdout
        self._poller = select.poll()
        self._poller.register(self._reports, select.POLLIN)

    @functools.cached_property
    def pid(self) -> int:
        """The command's pid. Once the supervisor has reported it, SIGTERM is handled."""
        return int(self._reports.readline() or self.supervisor_pid)

    def poll(self, seconds: float = 0.0) -> int | None:
        if self.pid and self._status is None and self._poller.poll(1000 * seconds):
            self._status = int(self._reports.readline() or self._child.wait())
        return self._status

    def interrupt(self) -> None:
        """Ask the supervisor to end the process tree, without waiting."""
        if not self._is_interrupted and self.poll() is None:
            # Otherwise the shutdown would look like a crash. A full disk must not prevent it.
            with contextlib.suppress(OSError), self._log.open("a") as log:
                log.write(_SHUTDOWN_MARKER)
        self._is_interrupted = True
        self._child.terminate()

    def stop(self) -> None:
        """Have the supervisor end the process tree, wait for that, and close the pipes."""
        self.interrupt()
        self._child.wait()
        self.poll()
        for pipe in filter(None, (self._child.stdin, self._reports)):
            pipe.close()


def last_error(output: str) -> str:
    """Return the line near the end that is likeliest to say what went wrong."""
    lines = [line.strip() for line in output.splitlines() if not line.startswith("[ros2run]")]
    lines = list(filter(None, lines))
    errors = [line for line in lines[-_LAST_LINES:] if _EXCEPTION.search(line)]
    return (errors or lines or ["it printed nothing"])[-1][:_MAX_LINE_LENGTH]


def _crash_error(who: str, status: int, output: str) -> NodeError:
    how = f" ({signal.strsignal(-status)})" if status < 0 else ""
    last_lines = "\n".join(output.splitlines()[-_LAST_LINES:])
    how += f" in {who}" if who else ""
    return NodeError(
        f"the node crashed with status {status}{how}: {last_error(output)}", last_lines
    )
