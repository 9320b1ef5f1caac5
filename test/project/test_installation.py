"""Installed by pip into a new environment outside the checkout. This needs a package index."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from pytest import approx

from robo_sim import run_mission

from helpers import ROOT


@pytest.mark.long
def test_from_a_wheel_and_then_from_git_with_the_ros_extra(tmp_path):
    plain = {
        name: value
        for name, value in os.environ.items()
        if not re.match("PYTHONPATH|LD_LIBRARY_PATH|AMENT_|COLCON_|_ROS_|VIRTUAL_ENV", name)
    }

    def run(*words, status=0):
        done = subprocess.run(
            words, cwd=tmp_path, env=plain, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == status, done.stderr
        return done

    source, programs = tmp_path / "source", tmp_path / "venv" / "bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "install", "log"))
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *words)
    run(sys.executable, "-m", "venv", "venv")
    pip, robo_sim = programs / "pip", programs / "robo_sim"
    expected = approx(run_mission("zigzag").true_pose, abs=1e-9)

    run(pip, "wheel", "--no-deps", source)
    run(pip, "install", "--no-compile", *tmp_path.glob("*.whl"))
    figures = json.loads(
        run(robo_sim, "run", "--route", "zigzag", "--json", "--plot", "run.html").stdout
    )
    assert figures["true_pose"] == expected
    run_mission("zigzag").show().save(tmp_path / "ours.html")
    pages = [
        (tmp_path / name).read_text().partition('id="recording"')[0]
        for name in ("run.html", "ours.html")
    ]
    assert pages[0] == pages[1]
    assert "'ros' extra" in run(robo_sim, "live", status=2).stderr

    run(pip, "uninstall", "--yes", "robo_sim")
    run(pip, "install", "--no-compile", f"robo_sim[ros] @ git+file://localhost{source}")
    live = run(robo_sim, "live", "--route", "zigzag", "--set", "lockstep=true", "--json")
    assert json.loads(live.stdout)["true_pose"] == expected
    assert "running without TF" in live.stderr


def test_the_scripts_ignore_another_rmw_in_the_users_shell():
    shell = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    shell |= {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp", "PYTHON": sys.executable}
    program = "import rclpy; print(rclpy.get_rmw_implementation_identifier())"
    words = [ROOT / "scripts/env", "python", "-c", program]
    done = subprocess.run(words, env=shell, capture_output=True, text=True, timeout=600)
    assert done.stdout == "rmw_fastrtps_cpp\n", done.stderr
