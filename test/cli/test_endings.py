"""However a command ends, nothing is lost, nothing hangs, and there is no traceback."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from robo_sim.files.timing_log import TimingLogWriter

from helpers import ROOT, is_running, sets, terminal, until

COMMAND = [sys.executable, "-m", "robo_sim"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    return subprocess.run([*COMMAND, *arguments], text=True, errors="replace", **options)


@pytest.mark.parametrize("mode", ["a", "w", "pipe"])
def test_a_log_on_standard_output_comes_after_what_is_there(mode):
    Path("notes.txt").write_text("mine\n")
    arguments = ("run", "--log", "/dev/stdout", *sets(waypoints="0.1,0"))
    with open("notes.txt", mode[0].replace("p", "a")) as notes:
        text = run(*arguments).stdout if mode == "pipe" else run(*arguments, stdout=notes).stderr
    text += "" if mode == "pipe" else Path("notes.txt").read_text()
    assert text.startswith("mine\ntime_s," if mode == "a" else "time_s,")
    assert ("\n0.02," in text, text.endswith("in truth\n")) == (True, True)


@pytest.mark.parametrize(("values", "status"), [({"max_wheel_speed": 1e-6}, 1), ({}, 0)])
def test_a_closed_pipe_keeps_the_status(values, status):
    reading, writing = os.pipe()
    os.close(reading)
    result = run("run", "--log", "/dev/stdout", *sets(**values), stdout=writing)
    os.close(writing)
    assert (result.returncode, result.stderr) == (status, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_gets_a_one_line_error():
    with open("/dev/full", "w") as full:
        result = run("run", stdout=full)
    assert (result.returncode, result.stderr.count("\n"), "No space" in result.stderr) == (
        2,
        1,
        True,
    )

    warnings = []
    log = TimingLogWriter(Path("/dev/full"), warnings.append)
    for _ in range(3):
        log.write(0.02, 0.001)
    assert ["drives on" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "name", ["~route.csv", os.fsdecode(b"B\xfcro.csv")], ids=["tilde", "Latin-1"]
)
def test_unusual_file_names_work(name):
    Path(name).write_text("0.1,0\n")
    result = run("run", "--route", name, "--plot", f"{name}.png", "--log", f"{name}.log")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name", ["x" * 300 + ".png", "loop.png"], ids=["long", "loop"])
@pytest.mark.parametrize(
    "arguments", ["run --route", "run --params", "run --log", "run --plot", "replay", "calibrate"]
)
def test_invalid_file_names_get_a_one_line_error(cli, arguments, name):
    os.symlink("loop.png", "loop.png")
    assert name[:50] in cli.refusal(*arguments.split(), name)


def test_extreme_values_get_a_one_line_error(cli, write, recwarn):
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
    result = run(
        "replay",
        "huge.csv",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9,) * 2),
    )
    os.remove("huge.csv")
    assert (result.returncode, "limit of 5,000,000 rows" in result.stderr) == (2, True)


LONG_DRIFT = ["drift", "--runs", "1000000", "--jobs", "2", *sets(use_gyro=True)]
needs_proc = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux's /proc")


def find_workers(study):
    """Wait for a study's two workers, and return their pids. A fork server may be their parent."""

    def leaves(pid):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [leaf for child in children for leaf in leaves(child)] or [int(pid)]

    def workers():
        # Each has a second thread, which watches the study.
        pids = [pid for pid in leaves(study.pid) if len(os.listdir(f"/proc/{pid}/task")) > 1]
        return pids if len(pids) == 2 else None

    return until(workers)


@needs_proc
@pytest.mark.parametrize(
    ("victim", "status", "message"),
    [("worker", 1, "worker process died"), ("study", 143, "interrupted")],
)
def test_a_killed_study_ends_with_one_line_and_leaves_nothing(victim, status, message):
    arguments = [*COMMAND, *LONG_DRIFT, "--output", "ends.csv"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as study:
        try:
            workers = find_workers(study)
            if victim == "worker":
                os.kill(workers[-1], signal.SIGKILL)
            else:
                study.terminate()
            (line,) = study.communicate(timeout=60)[1].splitlines()
        finally:
            study.kill()
    assert (study.returncode, message in line, os.listdir()) == (status, True, [])


@needs_proc
def test_busy_workers_end_with_a_sweep_that_is_killed():
    Path("mine.py").write_text(
        "import os, time\n"
        "def steer(*_):\n"
        "    open(f'{os.getpid()}.pid', 'w').close()\n"
        "    end = time.time() + 100\n"
        "    while time.time() < end: pass\n"
    )
    arguments = ["sweep", "kp", "1", "2", "--jobs", "2", "--controller", "mine.py:steer"]
    with subprocess.Popen([*COMMAND, *arguments]) as sweep:
        try:
            until(lambda: len(list(Path().glob("*.pid"))) == 2)
        finally:
            sweep.kill()
    workers = [int(file.stem) for file in Path().glob("*.pid")]
    assert until(lambda: not any(map(is_running, workers)))


@pytest.mark.parametrize("arguments", ["drift --runs 3", "sweep kp 1 2", "calibrate run.csv"])
def test_a_progress_bar_is_drawn_only_on_a_terminal(cli, arguments):
    cli("run", "--log", "run.csv")
    assert "/s]" not in cli(*arguments.split()).err
    with terminal() as (device, read):
        assert run(*arguments.split(), stderr=device).returncode == 0
        assert "/s]" in read()


@pytest.mark.parametrize("max_bytes", [1000, 100_000])
def test_a_bag_on_a_full_disk_gets_a_one_line_error(max_bytes):
    pytest.importorskip("rosbags")
    result = run(
        "run",
        "--bag",
        "bag",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (result.returncode, result.stderr.count("\n"), os.listdir()) == (2, 1, [])
    assert "bag: can't be written" in result.stderr


def test_sigterm_during_a_write_leaves_no_temporary_file(cli, monkeypatch):
    monkeypatch.setattr(Path, "replace", lambda *_: signal.raise_signal(signal.SIGTERM))
    interrupt = signal.getsignal(signal.SIGINT)
    status = cli("run", "--log", "run.csv").status
    signal.signal(signal.SIGINT, interrupt)
    assert (status, os.listdir()) == (143, [])


def test_a_check_on_a_full_disk_blames_no_node():
    Path("lab.yaml").write_text("expect: {within: 1}")
    Path("law.py").write_text("def steer(pose, goal, dt): return 0.1, 0")
    result = run(
        *"check lab.yaml law.py:steer --output out".split(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (result.returncode, result.stderr.count("\n"), os.listdir("out")) == (2, 1, [])
    assert "can't be written" in result.stderr
