import json
import subprocess
import sys

import pytest


@pytest.fixture
def check(tmp_path):
    """In a process of its own, since its workers are forked."""

    def start(*words):
        return subprocess.Popen(
            [sys.executable, "-m", "robo_sim", "check", *map(str, words)],
            cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        )  # fmt: skip

    def run(*words):
        with start(*words) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    run.start = start
    run.results = lambda *words: json.loads(run(*words, "--json").stdout)["results"]
    return run
