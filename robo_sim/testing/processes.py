"""The user's node as a process, and a ROS domain that no other test is using."""

import contextlib
import fcntl
import inspect
import itertools
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError

_DOMAINS = range(215, 232)  # their ports are safe on Linux, and people rarely pick them
_SHOWN_LINES = 40


@contextlib.contextmanager
def private_domain() -> Iterator[int]:
    """Held by a lock on a file, so tests in other processes get others. Waits if all are taken."""
    for attempt in itertools.count(os.getpid()):
        domain = _DOMAINS[attempt % len(_DOMAINS)]
        lock = os.open(
            Path(tempfile.gettempdir(), f"robo_sim-domain-{domain}"),
            os.O_CREAT | os.O_RDONLY,
            0o644,
        )
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
                continue
            yield domain
            return
        finally:
            os.close(lock)


def command_for(node: type | str | Sequence[Any]) -> list[str]:
    """What starts this class or command on simulated time."""
    if isinstance(node, type):
        if "<locals>" in node.__qualname__:
            raise InputError(
                f"{node.__name__} runs in a process of its own, so define it outside any function"
            )
        words = [
            sys.executable,
            "-m",
            "robo_sim.testing.host",
            inspect.getfile(node),
            node.__module__,
            node.__qualname__,
        ]
    else:
        words = shlex.split(node) if isinstance(node, str) else [str(word) for word in node]
    if "launch" in words[1:2]:
        return [*words, "use_sim_time:=true"]
    return [*words, "--ros-args", "-p", "use_sim_time:=true"]


class NodeProcess:
    """In a process group of its own, so that its children end with it."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.command, self._log = command, log
        # The node finds what the test found, such as a package on pytest's own path.
        env = {**os.environ, "PYTHONUNBUFFERED": "1"}
        if command[0] == sys.executable:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self) -> str:
        """The end of what it has printed."""
        lines = self._log.read_text(errors="replace").splitlines()[-_SHOWN_LINES:]
        return "\n".join([f"$ {shlex.join(self.command)}", *(lines or ["(it printed nothing)"])])

    def stop(self) -> None:
        """Ctrl-C first, which also makes a hung Python node say where it hangs."""
        for number in (signal.SIGINT, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(2.0)
