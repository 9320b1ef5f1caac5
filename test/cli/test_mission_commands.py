import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from robo_sim.core.parameters import RULES
from robo_sim.files.access import atomic_write

from helpers import ROOT, sets, terminal, until


def test_the_same_seed_gives_the_same_output(cli):
    assert cli("run") == cli("run") != cli("run", *sets(seed=1))
    assert cli("drift") == cli("drift") != cli("drift", *sets(seed=1))


def test_the_log_and_the_trajectories_end_where_the_summary_does(cli):
    figures = cli.json("run", "--log", "run.csv", "--tum", "run")
    assert (figures["reached"], figures["total"]) == (4, 4)
    last = np.genfromtxt("run.csv", delimiter=",", names=True)[-1]
    assert last["time_s"] == figures["duration"]
    for tum, name in (("truth", "true"), ("odom", "odom")):
        x, y, yaw = figures[f"{name}_pose"]
        assert (last[f"{name}_x_m"], last[f"{name}_y_m"]) == (x, y)
        _, *position, _, _, qz, qw = np.loadtxt(f"run.{tum}.tum")[-1]
        assert position == approx([x, y, 0], abs=1e-9)
        assert math.remainder(2 * math.atan2(qz, qw), math.tau) == approx(yaw)


def test_the_route_option_overrides_route_and_waypoints(cli):
    assert cli.json("run", *sets(waypoints="[0.2, 0, 0.4, 0]"))["total"] == 2
    assert cli.json("run", "--route", "square", *sets(waypoints="0.2,0"))["total"] == 4


def test_a_missed_waypoint_is_exit_status_one(cli):
    outcome = cli("run", *sets(max_wheel_speed=1e-6))
    assert (outcome.status, "waypoint 1 was missed" in outcome.out) == (1, True)


def test_route_says_how_the_file_was_read(cli, write):
    path = write("a.csv", "Plan\nname;X (cm);Y (cm)\ndock;12,5;100\n")
    assert cli.json("route", path)["waypoints"] == [{"x": 0.125, "y": 1.0, "yaw": None}]
    for fact in ("semicolons", "decimal commas", "line 2", "column 2 in cm", "ignored: name"):
        assert fact in cli("route", path).out


def test_a_sweep_shows_under_and_over_correction(cli):
    weak, good, strong = cli.json("sweep", "kp", 0.5, 4, 40)["results"]
    assert good == {"value": 4.0, **cli.json("run")}
    assert min(weak["cross_track_max"], strong["cross_track_max"]) > 2 * good["cross_track_max"]
    assert strong["weaving"] > 10 > good["weaving"]
    assert strong["overshoot"] > 0.3 > good["overshoot"]


@pytest.mark.parametrize("latency", ["encoder_latency", "command_latency"])
def test_a_sweep_shows_what_latency_does(cli, latency):
    prompt, late = cli.json("sweep", latency, 0, 0.25)["results"]
    assert late["weaving"] > prompt["weaving"] + 5


@pytest.mark.parametrize(
    "words",
    [
        "run --route $^$.csv",
        "drift --runs 20",
        "drift --runs 1 --route square --set slip_probability=0",
        "sweep kp 1 4",
        "timing run.csv --rate 50",
        "budget --rate 100 --work 0.002",
        "replay run.csv",
        "calibrate run.csv",
    ],
)
def test_each_command_draws_its_figure(cli, write, words):
    write("$^$.csv", "0.3,0\n")
    cli("run", "--log", "run.csv")
    assert cli(*words.split(), "--plot", "figure.png").status == 0
    with Image.open("figure.png") as figure:
        colours = np.array(figure.convert("HSV"))
    assert np.count_nonzero(colours[..., 1] > 100) > 500


def test_a_gif_plays_the_run(cli):
    assert cli("run", "--plot", "run.gif").status == 0
    with Image.open("run.gif") as gif:
        assert gif.n_frames > 50


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("drift --runs 0", "--runs"),
        ("drift --distance -1", "--distance"),
        ("drift --set max_wheel_speed=0", "max_wheel_speed is 0"),
        ("drift --set max_wheel_speed=1e-5", "can't move"),
        ("drift --set slip_probability=1 --set slip_loss=1", "can't move"),
        ("drift --runs 10000000 --output no/such/ends.csv", "can't be written"),
        ("run --plot no/such/figure.png", "can't be written"),
        ("run --plot figure.doc", ".png"),
        ("run --log .", "can't be written"),
        ("run --route nowhere", "square"),
        ("run --params nowhere.yaml", "nowhere.yaml"),
        ("run --set kp", "NAME=VALUE"),
        ("run --set slip_probabilty=0.1", "did you mean slip_probability"),
        ("run --set control_rate=500", "physics_rate"),
        ("run --set laps=100000", "limit"),
        ("sweep kp 1 -1", "kp is -1"),
        ("budget --rate 0 --work 1", "--rate"),
        ("fly", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_status_two(cli, words, cause):
    assert cause in cli.refusal(*words.split())
    assert os.listdir() == []


def test_an_input_is_never_overwritten(cli, write):
    route = write("route.csv", "1,0\n")
    assert "is an input" in cli.refusal("run", "--route", route, "--log", "./route.csv")
    assert route.read_text() == "1,0\n"


def test_an_interrupted_write_leaves_the_old_file(write, tmp_path):
    def write_half():
        with atomic_write(path) as draft:
            draft.write_text("ha")
            raise KeyboardInterrupt

    path = write("ends.csv", "old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_long_study_shows_progress_and_stops_on_ctrl_c(write):
    ends = write("ends.csv", "old")
    words = ["drift", "--runs", "1000000", *sets(use_gyro=True), "--output", ends]
    with terminal() as (device, read), subprocess.Popen(
        [sys.executable, "-m", "robo_sim", *words],
        cwd=ROOT, stderr=device, start_new_session=True,
        # A test run in the background would pass on that it ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as study:  # fmt: skip
        try:
            until(lambda: re.search(r"\| [1-9]\d*/1000000", read()))
            os.killpg(study.pid, signal.SIGINT)
            study.wait(60)
            said = read()
        finally:
            study.kill()
    assert (study.returncode, "Traceback" in said) == (130, False)
    assert Path(ends).read_text() == "old"


def test_a_robot_that_counts_radians_drives_like_one_that_counts_ticks(cli):
    in_radians = cli.json("run", *sets(ticks_per_revolution=6.283185307))
    assert in_radians["true_pose"] == approx(cli.json("run")["true_pose"], abs=1e-6)


def test_the_timing_log_overwrites_no_input(cli, write):
    write("own.yaml", "/**: {ros__parameters: {timing_log: own.yaml}}")
    assert "is an input" in cli.refusal("live", "--params", "own.yaml")


def test_the_line_that_says_reached_also_says_that_a_wall_stopped_it(cli):
    """The wall is at x = 4, and the body's radius is 0.1."""
    values = sets(waypoints="4.5,0", robot_radius=0.1, slip_probability=0)
    outcome = cli("run", "--map", "room", *values)
    line = outcome.out.splitlines()[1]
    assert outcome.status == 1
    assert line.startswith("reached        1 of 1")
    assert line.endswith("but a wall stopped it: up to 60.0 cm short")
    assert "wall" not in cli("run", "--map", "room").out


def test_a_mission_never_ignores_autostart_in_silence(cli):
    values = sets(autostart=False, waypoints="0.1,0")
    assert "autostart is false" in cli.refusal("live", *values)
    for words in ("run", "sweep kp 1", "drift --runs 1 --route square"):
        assert "autostart is false" in cli(*words.split(), *values).err


def test_a_robot_that_stands_is_shown_with_no_route(cli, write):
    robots = "{rover: {waypoints: [0.1, 0]}, parked: {initial_pose: [1, 1, 0], autostart: false}}"
    shown = cli("run", "--scenario", write("pair.yaml", f"robots: {robots}")).out
    assert "robot parked route none time 2.5 s" in " ".join(shown.split())


def test_the_parameters_are_listed_and_found_by_a_word(cli):
    everything = cli("parameters").out
    assert [
        line.split(":")[0]
        for line in everything.splitlines()
        if ":" in line[:35] and line[0] != " "
    ] == list(RULES)
    assert max(map(len, everything.splitlines())) <= 100
    speeds = cli("parameters", "SPEED").out
    assert ("max_linear_speed: 0.2 " in speeds, "seed:" in speeds) == (True, False)
    assert cli.json("parameters", "derivative")["parameters"]["kd"]["default"] == 0.1
    assert "did you mean laps" in cli.refusal("parameters", "lapps")
