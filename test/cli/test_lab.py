"""True scores, jitter, sweeps over seeds and grids, and a controller from a file."""

import io
import json
import math
import re

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from robo_sim import Parameters, run_mission
from robo_sim.studies.sweep import significant_ranks

from helpers import sets

SPINNING = sets(slip_probability=1, slip_loss=1)
STEER = """
import math
from helper import GAIN
calls = []

def steer(pose, goal, dt):
    calls.append(dt)
    error = math.remainder(math.atan2(goal.y - pose.y, goal.x - pose.x) - pose.yaw, math.tau)
    return (0.2 if abs(error) < 0.2 and len(calls) > 10 else 0.0), GAIN * error

def broken(pose, goal, dt):
    return 1 / 0
"""


def test_a_robot_that_never_moves_is_found_out(cli):
    outcome = cli("run", *SPINNING, *sets(max_odometry_error=0.5), "--json")
    figures = json.loads(outcome.out)
    assert (outcome.status, figures["reached"], figures["failed"]) == (1, 4, True)
    assert figures["true_misses"] == approx([1, math.sqrt(2), 1, 0])
    assert figures["true_miss_max"] == approx(1.41, abs=0.005)
    assert "past max_odometry_error" in cli("run", *SPINNING, *sets(max_odometry_error=0.5)).out
    assert cli("run", *SPINNING).status == 0


def test_true_scores_differ_by_seed_and_equal_the_believed_ones_without_slip():
    results = [run_mission("square", Parameters(seed=seed)) for seed in range(4)]
    assert len({result.cross_track_max for result in results}) == 1
    assert len({result.true_miss_max for result in results}) == 4
    x, y = results[0].true_path[:, :2].T
    off_the_square = np.abs(np.maximum(np.abs(x - 0.5), np.abs(y - 0.5)) - 0.5).max()
    assert results[0].true_cross_track_max == approx(off_the_square, abs=0.002)
    exact = run_mission("square", Parameters(slip_probability=0))
    assert exact.true_cross_track_max == approx(exact.cross_track_max, abs=5e-4)


def test_jitter_has_its_deviation_is_seeded_and_does_harm(cli):
    def periods(**values):
        return np.diff(
            run_mission(None, Parameters(control_rate=10, physics_rate=1000, laps=3, **values)).time
        )

    jittered = periods(control_jitter=0.02)
    assert (jittered.mean(), jittered.std()) == approx((0.1, 0.02), rel=0.08)
    assert jittered.tolist() == periods(control_jitter=0.02).tolist()
    assert jittered[:50].tolist() != periods(control_jitter=0.02, seed=1)[:50].tolist()
    steady, shaky = cli.json(
        "sweep", "control_jitter", 0, 0.1, "--seeds", 3, *sets(control_rate=10)
    )["results"]
    assert shaky["cross_track_max"] > 2 * steady["cross_track_max"]


def test_a_grid_over_seeds_is_averaged_ordered_and_the_same_on_any_cores(cli):
    words = (
        "sweep",
        "slip_probability",
        0.3,
        0.05,
        "--by",
        "kp",
        4,
        2,
        "--seeds",
        3,
        *sets(waypoints="0.5,0.2", seed=5),
    )
    figures = cli.json(*words, "--jobs", 1)
    assert figures == cli.json(*words, "--jobs", 3)
    assert [(item["value"], item["by_value"]) for item in figures["results"]] == [
        (0.3, 4),
        (0.3, 2),
        (0.05, 4),
        (0.05, 2),
    ]
    misses = [
        run_mission([(0.5, 0.2)], Parameters(kp=2, seed=seed)).true_miss_max for seed in (5, 6, 7)
    ]
    last = figures["results"][-1]
    assert (last["true_miss_max"], last["std"]["true_miss_max"]) == approx(
        (np.mean(misses), np.std(misses, ddof=1))
    )
    assert set(figures["ranking"][:2]) == {2, 3}


def rows_of(table):
    return [line.split() for line in table.splitlines() if re.match(r"\d", line)]


@pytest.mark.long
def test_only_significant_differences_are_ranked(cli):
    words = ("sweep", "slip_probability", 0.6, 0.002, 0.0021, "--by", "kd", 0.1, "--seeds")
    short = sets(waypoints="1,0", right_wheel_scale=1.01)
    assert cli.json(*words, 12, *short)["ranks"] == [3, 1, 1]
    table = cli(*words, 12, *short, "--plot", "grid.png").out
    assert [(row[0], row[2]) for row in rows_of(table)][:3] == [
        ("0.002", "1"),
        ("0.0021", "1"),
        ("0.6", "3"),
    ]
    assert "share a rank" in table
    assert cli.json(*words, 2, *short)["ranks"] is None
    one_seed = cli("sweep", "kd", 0, 0.1, *short).out.splitlines()
    assert ("rank" in " ".join(one_seed[:-1]), "--seeds 5" in one_seed[-1]) == (False, True)


@pytest.mark.parametrize(("settings", "seeds"), [(2, 5), (12, 10)])
def test_equal_settings_seldom_get_different_ranks(settings, seeds):
    random, unlucky = np.random.default_rng(0), 0
    for _ in range(200):
        faults = random.normal(size=(settings, seeds, 3)) * (0, 0, 1)
        unlucky += (
            max(significant_ranks(faults, np.argsort(faults[:, :, 2].mean(axis=1)).tolist())) > 1
        )
    assert unlucky <= 16


def test_a_collision_ranks_below_a_larger_miss(cli):
    """The wide body is stopped just short of the goal; the narrow one slips, and strays further."""
    values = sets(map="room", waypoints="3.75,0", slip_probability=0)
    words = ("sweep", "robot_radius", 0.26, 0.1, "--by", "right_wheel_scale", 1, 1.002)
    figures = json.loads(cli(*words, "--seeds", 5, *values, "--json").out)
    wide, _, _, narrow = figures["results"]
    assert (wide["collisions"], narrow["collisions"]) == (1, 0)
    assert wide["true_miss_max"] < narrow["true_miss_max"]
    assert figures["ranking"].index(3) < figures["ranking"].index(0)
    assert figures["ranks"][3] < figures["ranks"][0]


def test_a_wide_cross_track_ranks_below_a_larger_miss(cli):
    values = sets(waypoints="1,0", slip_probability=0, initial_pose="0,0,0.9", ki=0)
    words = ("sweep", "kp", 0.6, 4, "--by", "goal_tolerance", 0.002, 0.02)
    figures = cli.json(*words, "--seeds", 5, *values)
    bowed, _, _, short = figures["results"]
    assert bowed["true_miss_max"] < short["true_miss_max"] < bowed["true_cross_track_max"]
    assert figures["ranking"].index(3) < figures["ranking"].index(0)
    assert figures["ranks"][3] < figures["ranks"][0]


def test_the_widest_table_fits_100_columns_and_loses_no_figure(cli):
    route = "4.2,0," + "4.2,0.001," * 12 + "4.2,0"
    words = ("sweep", "waypoints", route, "0.2,0", "--by", "right_wheel_radius_multiplier", 1)
    table = cli(*words, "--seeds", 5, "--map", "room", *sets(max_odometry_error=0.1)).out
    assert max(map(len, table.splitlines())) <= 100
    assert (table.count("+/-"), "collisions" in table, "failed" in table) == (4, True, True)


def test_a_setting_that_fails_ranks_last(cli):
    outcome = cli(
        "sweep", "max_wheel_speed", 1e-6, 0.4, "--seeds", 2, "--json", "--plot", "means.png"
    )
    assert (outcome.status, json.loads(outcome.out)["ranking"]) == (1, [1, 0])


def test_a_controller_from_a_file_steers_run_sweep_and_drift(cli, write):
    write("mine.py", STEER), write("helper.py", "GAIN = 3.0")
    words = ("--controller", "mine.py:steer", *sets(waypoints="0.4,0,0.4,0.3"))
    run = cli.json("run", *words)
    assert (run["reached"], run == cli.json("run", *words[2:])) == (2, False)
    assert (
        cli.json("sweep", "seed", 0, 0, 0, *words, "--jobs", 2)["results"]
        == [{"value": 0, **run}] * 3
    )
    worst = cli.json("drift", "--runs", 6, *words)["worst"]
    assert cli.json(*worst["command"].split()[1:])["end_error"] == approx(worst["end_error"])


def test_a_controllers_prints_and_its_helpers_state_stay_out_of_the_results(cli, write):
    write(
        "tired.py", "from body import energy\ndef steer(*_):\n  print(1)\n  return next(energy), 0"
    )
    write("body.py", "energy = (0.05 + 0.2 * 0.999**step for step in range(9999))")
    words = ("--controller", "tired.py:steer", *sets(waypoints="0.4,0"), "--jobs", 1)
    first, second = cli.json("sweep", "seed", 0, 0, *words)["results"]
    assert first == second


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"map": "room", "initial_pose": [3.5, 0, 0]}, "8 of 8 runs hit a wall"),
        ({"floor": "puddle"}, "the floor's patches"),
        ({"max_traction": 0.02}, "speed / max_traction"),
    ],
)
def test_drift_names_the_wall_or_the_ground_and_not_the_calibration(cli, values, cause):
    figures = cli.json("drift", "--runs", 8, "--distance", 1, *sets(**values))
    said = " ".join(figures["warnings"])
    assert (cause in said, "calibrate the" in said) == (True, False)
    assert figures["collided"] == (8 if "map" in values else 0)


@pytest.mark.parametrize("words", ["run", "sweep kp 1 2 --jobs 2", "drift"])
def test_its_exception_shows_the_users_own_traceback(cli, write, words):
    write("mine.py", STEER), write("helper.py", "GAIN = 3.0")
    outcome = cli(*words.split(), "--controller", "mine.py:broken")
    assert (outcome.status, outcome.err.count("File "), "robo_sim" in outcome.err) == (1, 1, False)
    assert re.search(
        r"mine.py\", line 12, in broken\n.*1 / 0.*ZeroDivisionError", outcome.err, re.DOTALL
    )
    for name in ("mine.py", "mine.py:gone", "gone.py:steer"):
        assert (
            "FUNCTION" in (said := cli.refusal("run", "--controller", name))
            or "no function" in said
        )


def test_a_result_gives_a_figure_that_a_notebook_can_show():
    figure = run_mission("zigzag").plot()
    assert {"odometry", "truth"} <= {line.get_label() for line in figure.axes[0].lines}
    assert Image.open(io.BytesIO(figure._repr_png_())).width > 500
