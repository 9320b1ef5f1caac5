import os
import shutil
import subprocess

import pytest

from helpers import ROOT, until
from viewer import replay_in


@pytest.mark.long
@pytest.mark.skipif(
    "ROBO_SIM_HOME" not in os.environ or shutil.which("rviz2") is not None,
    reason="needs scripts/env's build, and no RViz",
)
def test_without_rviz_the_demo_opens_the_page_says_little_and_leaves_its_files(tmp_path):
    shell = {**os.environ, "BROWSER": "sh -c 'echo $0 >opened' %s"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run([ROOT / "scripts/demo"], cwd=tmp_path, env=shell, timeout=300, **pipes)
    lines = [line for line in done.stdout.splitlines() if "[WARN]" not in line]  # if it is busy
    assert done.returncode == 0, done.stdout
    assert (len(lines) < 9, max(map(len, lines)) < 80) == (True, True), done.stdout
    assert "4 of 4" in done.stdout
    opened = until(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text())
    assert opened in done.stdout or opened.endswith("demo.html\n")
    assert replay_in(tmp_path / "demo.html")["tracks"]["poses"][-1][0] > 25
    assert (tmp_path / "demo.png").stat().st_size > 10_000
