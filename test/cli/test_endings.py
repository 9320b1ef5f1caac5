"""However a command ends, nothing is lost, nothing hangs, and there is no traceback."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from robo_sim.files.logs.timing_log import TimingLogWriter

from helpers import ROOT, sets

COMMAND = [sys.executable, "-m", "robo_sim"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def run(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    return subprocess.run([*COMMAND, *words], text=True, errors="replace", **options)


@pytest.mark.parametrize("mode", ["a", "w", "pipe"])
def test_a_log_on_standard_output_comes_after_what_is_there(mode):
    Path("notes.txt").write_text("mine\n")
    words = ("run", "--log", "/dev/stdout", *sets(waypoints="0.1,0"))
    with open("notes.txt", mode[0].replace("p", "a")) as notes:
        text = run(*words).stdout if mode == "pipe" else run(*words, stdout=notes).stderr
    text += "" if mode == "pipe" else Path("notes.txt").read_text()
    assert text.startswith("mine\ntime_s," if mode == "a" else "time_s,")
    assert ("\n0.02," in text, text.endswith("in truth\n")) == (True, True)


@pytest.mark.parametrize(("values", "status"), [({"max_wheel_speed": 1e-6}, 1), ({}, 0)])
def test_a_closed_pipe_keeps_the_status(values, status):
    reading, writing = os.pipe()
    os.close(reading)
    done = run("run", "--log", "/dev/stdout", *sets(**values), stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        done = run("run", stdout=full)
    assert (done.returncode, done.stderr.count("\n"), "No space" in done.stderr) == (2, 1, True)

    warnings = []
    log = TimingLogWriter(Path("/dev/full"), warnings.append)
    for _ in range(3):
        log.write(0.02, 0.001)
    assert ["drives on" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "name", ["~route.csv", os.fsdecode(b"B\xfcro.csv")], ids=["tilde", "Latin-1"]
)
def test_odd_names_work(name):
    Path(name).write_text("0.1,0\n")
    done = run("run", "--route", name, "--plot", f"{name}.png", "--log", f"{name}.log")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["x" * 300 + ".png", "loop.png"], ids=["long", "loop"])
@pytest.mark.parametrize(
    "words", ["run --route", "run --params", "run --log", "run --plot", "replay", "calibrate"]
)
def test_impossible_names_get_one_line(cli, words, name):
    os.symlink("loop.png", "loop.png")
    assert name[:50] in cli.refusal(*words.split(), name)


def test_odd_values_get_one_line(cli, write, recwarn):
    assert "unknown parameter options" in cli.refusal("sweep", "options", 1)
    for header in ("period", "time"):
        cli.refusal("timing", write("a.csv", f"{header}\n1e308\n-1e308\n1e308\n"), "--rate", 50)
    assert not recwarn.list


def test_a_sweep_says_that_latency_is_rounded_to_steps(cli):
    assert (
        "0.002 is rounded to whole physics steps, 0 s"
        in cli("sweep", "command_latency", 0, 0.002).err
    )


def test_a_table_past_the_row_limit_is_refused_within_a_memory_cap(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    with open("huge.csv", "w") as file:
        file.writelines(["time,left,right\n", *["1,2,3\n" * 1_000_000] * 20])
    done = run(
        "replay",
        "huge.csv",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9,) * 2),
    )
    os.remove("huge.csv")
    assert (done.returncode, "limit of 5,000,000 rows" in done.stderr) == (2, True)


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux's /proc")
@pytest.mark.parametrize(
    ("victim", "status", "said"),
    [("worker", 1, "worker process died"), ("study", 143, "interrupted")],
)
def test_a_killed_study_ends_with_one_line_and_leaves_nothing(victim, status, said):
    words = [
        "drift",
        "--runs",
        "1000000",
        "--jobs",
        "2",
        *sets(use_gyro=True),
        "--output",
        "ends.csv",
    ]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as study:
        try:
            study.stderr.read(10)  # the progress bar
            workers = Path(f"/proc/{study.pid}/task/{study.pid}/children").read_text().split()
            os.kill(
                *(
                    (int(workers[-1]), signal.SIGKILL)
                    if victim == "worker"
                    else (study.pid, signal.SIGTERM)
                )
            )
            last_line = study.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            study.kill()
    assert (study.returncode, said in last_line, os.listdir()) == (status, True, [])


def test_sigterm_in_mid_write_leaves_no_draft(cli, monkeypatch):
    monkeypatch.setattr(Path, "replace", lambda *_: signal.raise_signal(signal.SIGTERM))
    interrupt = signal.getsignal(signal.SIGINT)
    status = cli("run", "--log", "run.csv").status
    signal.signal(signal.SIGINT, interrupt)
    assert (status, os.listdir()) == (143, [])
