"""The user's node as a process."""

import inspect
import os
import select
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError

_SHOWN_LINES = 40
_WARDEN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("warden.py"))]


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
    """It runs under warden.py, so that it and all that it starts end with this process.

    The warden holds the descriptors `locks` until then.
    """

    def __init__(self, command: list[str], log: Path, locks: Sequence[int] = ()) -> None:
        self.command, self._log = command, log
        self._status: int | None = None
        # The node finds what the test found, such as a package on pytest's own path.
        env = {**os.environ, "PYTHONUNBUFFERED": "1"}
        if command[0] == sys.executable:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        with log.open("w") as output:
            self._warden = subprocess.Popen(
                [*_WARDEN, *command],
                env=env,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                pass_fds=locks,
                start_new_session=True,
            )
        assert self._warden.stdout
        self._reports = self._warden.stdout
        self._reported = select.poll()
        self._reported.register(self._reports, select.POLLIN)
        self.pid = int(self._reports.readline())

    def poll(self) -> int | None:
        """Its exit status, once it has ended."""
        if self._status is None and self._reported.poll(0):
            self._status = int(self._reports.readline() or self._warden.wait())
        return self._status

    def output(self) -> str:
        """The end of what it has printed."""
        lines = self._log.read_text(errors="replace").splitlines()[-_SHOWN_LINES:]
        return "\n".join([f"$ {shlex.join(self.command)}", *(lines or ["(it printed nothing)"])])

    def stop(self) -> None:
        """End it, with all that it has started."""
        self._warden.terminate()
        self._warden.wait()
        self.poll()
        for pipe in filter(None, (self._warden.stdin, self._reports)):
            pipe.close()
