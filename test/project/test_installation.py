"""Built and installed outside the checkout, by pip and by colcon, with a compiler and without."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from pytest import approx

from robo_sim import run_mission

import manual
from helpers import ROOT

PLAIN = {
    name: value
    for name, value in os.environ.items()
    if not re.match("PYTHONPATH|LD_LIBRARY_PATH|AMENT_|COLCON_|_ROS_|VIRTUAL_ENV|_?ROBO_SIM_", name)
} | {"CFLAGS": "-O0"}  # which builds three times as fast
NOTICE = "running uncompiled"
on_kilted = pytest.mark.skipif(
    os.environ.get("ROBO_SIM_ROS") != "kilted", reason="needs a package index with Kilted's wheels"
)


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "install", "log", "_robo_sim_*", "*.egg-info")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


@pytest.fixture
def run(tmp_path):
    def run(*words, status=0, **variables):
        options = {"capture_output": True, "text": True, "timeout": 600}
        done = subprocess.run(words, cwd=tmp_path, env=PLAIN | variables, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def change_the_slip_model(source):
    """Make the how-to's edit, and return its command and what that should print."""
    section = manual.text_of("how-to.md").partition("## Change the slip model")[2]
    blocks = dict(reversed(manual.blocks(section)))
    old, new = (re.findall(rf"^\{sign}(.*\n)", blocks["diff"], re.MULTILINE) for sign in "-+")
    file = source / "robo_sim/physics/slip.py"
    assert "".join(old) in file.read_text()
    file.write_text(file.read_text().replace("".join(old), "".join(new)))
    line, _, shown = blocks["text"].removeprefix("$ robo_sim ").partition("\n")
    return line.split(), [row for row in shown.splitlines() if row != "..."]


def test_a_student_changes_the_slip_model_and_sees_the_change_with_no_build(source, run):
    # Any build of the unchanged source is still on the path.
    path = os.pathsep.join([str(source), str(ROOT), os.environ.get("PYTHONPATH", "")])
    words, shown = change_the_slip_model(source)
    done = run(sys.executable, "-m", "robo_sim", *words, PYTHONPATH=path)
    assert [row for row in shown if row not in done.stdout.splitlines()] == []
    assert done.stderr.count(NOTICE) == 1


@pytest.mark.long
def test_colcon_with_symlink_install_builds_it_and_builds_a_change_again(source, run):
    pytest.importorskip("colcon_ros")
    pytest.importorskip("Cython")

    def robo_sim(*words):
        line = '. install/local_setup.bash && install/robo_sim/lib/robo_sim/robo_sim "$@"'
        return run("bash", "-c", line, "robo_sim", *words)

    build = (sys.executable, "-m", "colcon", "build", "--symlink-install", "--paths", source)
    run(*build)
    assert robo_sim("--version").stdout.endswith(", compiled\n")
    assert json.loads(robo_sim("run", "--json").stdout)["true_pose"] == [*run_mission().true_pose]

    words, _ = change_the_slip_model(source)
    edited = robo_sim(*words, "--json")
    assert NOTICE in edited.stderr
    run(*build)
    rebuilt = robo_sim(*words, "--json")
    assert (rebuilt.stdout, NOTICE in rebuilt.stderr) == (edited.stdout, False)


@on_kilted
@pytest.mark.long
def test_from_a_wheel_and_then_from_git_with_the_ros_extra_and_no_compiler(source, run, tmp_path):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *words)
    run(sys.executable, "-m", "venv", "venv")
    pip, robo_sim = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/robo_sim"
    expected = approx(run_mission("zigzag").true_pose, abs=1e-9)

    run(pip, "wheel", "--no-deps", source)
    run(pip, "install", "--no-compile", *tmp_path.glob("*.whl"))
    assert run(robo_sim, "--version").stdout.endswith(", compiled\n")
    done = run(robo_sim, "run", "--route", "zigzag", "--json", "--plot", "run.html")
    assert (json.loads(done.stdout)["true_pose"], NOTICE in done.stderr) == (expected, False)
    run_mission("zigzag").show().save(tmp_path / "ours.html")
    pages = [
        (tmp_path / name).read_text().partition('id="recording"')[0]
        for name in ("run.html", "ours.html")
    ]
    assert pages[0] == pages[1]
    assert "'ros' extra" in run(robo_sim, "live", status=2).stderr

    run(pip, "uninstall", "--yes", "robo_sim")
    url = f"robo_sim[ros] @ git+file://localhost{source}"
    run(pip, "install", "--no-compile", url, CC=str(tmp_path / "no-compiler"))
    assert run(robo_sim, "--version").stdout.endswith(", uncompiled\n")
    live = run(robo_sim, "live", "--route", "zigzag", "--set", "lockstep=true", "--json")
    assert json.loads(live.stdout)["true_pose"] == expected
    assert (live.stderr.count(NOTICE), "running without TF" in live.stderr) == (1, True)


@on_kilted
def test_the_scripts_ignore_another_rmw_in_the_users_shell():
    shell = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    shell |= {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp", "PYTHON": sys.executable}
    program = "import rclpy; print(rclpy.get_rmw_implementation_identifier())"
    words = [ROOT / "scripts/env", "python", "-c", program]
    done = subprocess.run(words, env=shell, capture_output=True, text=True, timeout=600)
    assert done.stdout == "rmw_fastrtps_cpp\n", done.stderr
