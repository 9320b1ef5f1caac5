import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import yaml
from pytest import approx

from robo_sim import Parameters, run_mission
from robo_sim.files.tables import write_csv

from helpers import sets

FLAWED = {"right_wheel_scale": 1.01, "separation_scale": 1.02, "slip_probability": 0}
TRUE = {"left_wheel_radius": 0.033, "right_wheel_radius": 0.03333, "wheel_separation": 0.153}
TRUTH = ("true_x_m", "true_y_m", "true_yaw_rad")
BOTH_WAYS = ["square", "square_clockwise"]
SHORT_RUNS = [[(0.4, 0), (0.4, 0.4 * side), (0, 0.4 * side)] for side in (1, -1) * 3]


def write_logs(routes, corrupt=lambda index, columns: None, seed=0, **values):
    names = []
    for index, route in enumerate(routes):
        columns = run_mission(route, Parameters(**FLAWED | values, seed=seed + index)).columns()
        corrupt(index, columns)
        names.append(f"run{index}.csv")
        write_csv(Path(names[-1]), columns)
    return names


def geometry(summary):
    return {name: summary[name] for name in TRUE}


@pytest.mark.parametrize("routes", [["square"], ["figure_eight"], BOTH_WAYS])
def test_a_flawed_geometry_is_recovered_and_the_drift_removed(cli, tmp_path, routes):
    summary = cli.json("calibrate", *write_logs(routes), "--output", "robot.yaml")
    assert geometry(summary) == approx(TRUE, rel=0.001)
    assert summary["warnings"] == []
    assert summary["held_out"]["after"] < summary["held_out"]["before"] / 5
    written = yaml.safe_load((tmp_path / "robot.yaml").read_text())["/**"]["ros__parameters"]
    assert written.keys() == {f"{name}_multiplier" for name in TRUE} | {"wheel_variance"}

    assert cli.json("drift", *sets(**FLAWED))["lateral_rms"] == approx(0.30, abs=0.01)
    assert cli.json("drift", *sets(**FLAWED), "--params", "robot.yaml")["lateral_rms"] < 0.01


def test_calibrating_again_from_the_result_gives_the_same_values(cli):
    names = write_logs(BOTH_WAYS)
    first = cli.json("calibrate", *names, "--output", "robot.yaml")
    again = cli.json("calibrate", *names, "--params", "robot.yaml")
    assert again["multipliers"] == approx(first["multipliers"], rel=1e-4)


@pytest.mark.long
def test_with_slip_the_mean_error_is_removed_but_not_the_scatter(cli):
    names = write_logs(BOTH_WAYS * 5, slip_probability=0.05)
    assert "scatter stays" in cli("calibrate", *names, "--output", "robot.yaml").out
    assert cli.json("calibrate", *names)["wheel_variance"] == approx(1.19e-5, rel=0.4)
    slipping = sets(**FLAWED | {"slip_probability": 0.05})
    before = cli.json("drift", *slipping)
    after = cli.json("drift", *slipping, "--params", "robot.yaml")
    assert (
        math.hypot(*after["systematic"].values()) < math.hypot(*before["systematic"].values()) / 4
    )
    assert after["heading_std"] == approx(before["heading_std"], rel=0.2)


@pytest.mark.long
@pytest.mark.parametrize("routes", [SHORT_RUNS, ["figure_eight"]])
def test_the_intervals_cover_the_truth_and_clean_runs_give_no_warning(cli, routes):
    expected = TRUE | {name: 0.975 * TRUE[name] for name in TRUE if "radius" in name}
    covered, warned = [], 0
    for trial in range(30):
        summary = cli.json("calibrate", *write_logs(routes, seed=10 * trial, slip_probability=0.05))
        intervals = summary["intervals"]
        covered.append([intervals[name][0] < expected[name] < intervals[name][1] for name in TRUE])
        warned += bool(summary["warnings"])
    assert np.mean(covered, axis=0).min() >= 0.85
    assert warned <= 1


def test_umbmark_finds_the_ratio_and_the_track_and_keeps_the_mean_radius(cli):
    arguments = ("calibrate", "--method", "umbmark", "--side", 1)
    # UMBmark is a first-order method, so the flaw is a small one.
    summary = cli.json(*arguments, *write_logs(BOTH_WAYS, right_wheel_scale=1.002))
    assert list(summary["multipliers"].values()) == approx([0.999, 1.001, 1.019], abs=1e-3)
    assert summary["left_wheel_radius"] + summary["right_wheel_radius"] == approx(0.066)
    assert "both clockwise and counter-clockwise" in cli.refusal(
        *arguments, *write_logs(["square"])
    )


def tape_table(write, directions):
    routes = {"ccw": "square", "cw": "square_clockwise", "straight": [(1, 0)]}
    rows = ["Direction;x (mm);y (mm)"]
    for direction in directions:
        x, y, _ = run_mission(
            routes[direction], Parameters(**FLAWED, goal_tolerance=0.002)
        ).true_pose
        rows.append(f"{direction.upper()};{x * 1000:.0f};{y * 1000:.0f}")
    return write("ends.csv", "\n".join(rows))


def test_too_many_end_points_are_refused(cli, write):
    ends = write("ends.csv", "direction,x,y\n" + "cw,0.01,0.02\n" * 1001)
    assert "limit of 1,000 rows" in cli.refusal("calibrate", ends, "--side", 1)


def test_tape_measured_end_points(cli, write):
    summary = cli.json("calibrate", tape_table(write, ["cw", "ccw", "straight"]), "--side", 1)
    assert geometry(summary) == approx(TRUE, rel=0.002)


@pytest.mark.parametrize("method", ["fit", "umbmark"])
def test_end_points_of_closed_loops_leave_the_scale_unchanged(cli, write, method):
    table = tape_table(write, ["cw", "ccw"] * 2)
    summary = cli.json("calibrate", table, "--side", 1, "--method", method)
    assert summary["left_wheel_radius"] + summary["right_wheel_radius"] == approx(0.066)
    assert summary["right_wheel_radius"] / summary["left_wheel_radius"] == approx(1.01, abs=0.001)
    assert "scale can't be determined" in summary["warnings"][0]


@pytest.mark.parametrize("slip", [0, 0.05])
def test_straight_runs_leave_the_track_unchanged(cli, slip):
    summary = cli.json("calibrate", *write_logs([[(2, 0)]] * 3, slip_probability=slip))
    assert summary["wheel_separation"] == 0.15
    assert "wheel_separation can't be determined" in " ".join(summary["warnings"])


@pytest.mark.parametrize(
    ("wiring", "cause"),
    [
        ([[0, 1], [1, 0]], "swapped"),
        ([[-1, 0], [0, 1]], "left wheel is reversed"),
        ([[1, 0], [0, -1]], "right wheel is reversed"),
        ([[4, 0], [0, 4]], "tick units"),
        ([[0.004, 0], [0, 0.004]], "tick units"),
        ([[229, 0], [0, 229]], "tick units"),
    ],
)
def test_wiring_faults_are_reported_and_nothing_is_written(cli, tmp_path, wiring, cause):
    def corrupt(_, columns):
        wheels = np.array(wiring) @ (columns["left_ticks"], columns["right_ticks"])
        columns["left_ticks"], columns["right_ticks"] = wheels

    names = write_logs(BOTH_WAYS, corrupt, slip_probability=0.05)
    assert cause in cli.refusal("calibrate", *names, "--output", "robot.yaml")
    assert not (tmp_path / "robot.yaml").exists()


def test_a_run_whose_truth_disagrees_is_reported(cli):
    def corrupt(index, columns):
        if index == 2:
            columns["true_y_m"] += 0.2 * np.sin(np.linspace(0, math.pi, len(columns["time_s"])))

    summary = cli.json("calibrate", *write_logs(BOTH_WAYS * 3, corrupt))
    (warning,) = summary["warnings"]
    assert "run2.csv" in warning
    assert geometry(summary) == approx(TRUE, rel=0.001)


def corrupt_truth(flaw):
    def corrupt(_, columns):
        x, y, yaw = truth = np.array([columns[name] for name in TRUTH])
        rows = np.arange(len(x))
        corrupted = {
            "drops to zero": lambda: truth * (rows // 15 != 20),
            "repeats": lambda: truth[:, rows // 25 * 25],
            "jumps": lambda: (x + 0.5 * (rows > 300), y, yaw),
            "cm ahead of the axle": lambda: (x + 0.05 * np.cos(yaw), y + 0.05 * np.sin(yaw), yaw),
            "s late": lambda: truth[:, np.maximum(rows - 10, 0)],
        }[flaw]()
        columns.update(zip(TRUTH, corrupted, strict=True))

    return corrupt


@pytest.mark.parametrize("flaw", ["drops to zero", "repeats"])
def test_bad_samples_of_the_truth_are_skipped(cli, flaw):
    summary = cli.json("calibrate", *write_logs(BOTH_WAYS, corrupt_truth(flaw)))
    assert [flaw in warning for warning in summary["warnings"]] == [True, True]
    assert geometry(summary) == approx(TRUE, rel=0.001)


@pytest.mark.parametrize("flaw", ["jumps", "cm ahead of the axle", "s late"])
def test_a_truth_with_a_jump_offset_or_lag_is_reported(cli, flaw):
    assert flaw in " ".join(
        cli.json("calibrate", *write_logs(BOTH_WAYS, corrupt_truth(flaw)))["warnings"]
    )


def test_end_points_with_mixed_up_directions_give_a_warning(cli, write):
    text = tape_table(write, ["cw", "ccw", "straight"] * 2).read_text()
    assert cli.json("calibrate", "ends.csv", "--side", 1)["warnings"] == []
    by_umbmark = cli.json("calibrate", "ends.csv", "--side", 1, "--method", "umbmark")
    assert "only the squares" in by_umbmark["warnings"][0]
    write("ends.csv", text.replace("\nCW", "\nccw").replace("\nCCW", "\ncw"))
    assert "mixed up" in cli.json("calibrate", "ends.csv", "--side", 1)["warnings"][0]


def test_unusable_logs_and_options_are_refused(cli, write):
    rows = itertools.chain(["time,left,right"], (f"{i / 50},{i},{i}" for i in range(50)))
    assert "no ground truth" in cli.refusal("calibrate", write("blind.csv", "\n".join(rows)))
    assert "is an input" in cli.refusal("calibrate", "blind.csv", "--output", "blind.csv")
    by_gyro = ("--method", "umbmark", "--side", 1, "--reference", "gyro")
    assert "no other reference" in cli.refusal("calibrate", "blind.csv", *by_gyro)
    assert "--side" in cli.refusal("calibrate", "blind.csv", "--method", "umbmark")


def test_end_points_that_only_scatter_keep_the_values(cli, write):
    """A fit always does better on the runs that it saw, but here not on those left out."""
    rows = "cw,.03,-.02\ncw,-.03,.02\ncw,.01,.01\nccw,.02,.03\nccw,-.02,-.03\nccw,.01,-.01\n"
    summary = cli.json("calibrate", write("ends.csv", "direction,x,y\n" + rows), "--side", 1)
    assert summary["held_out"]["after"] > summary["held_out"]["before"]
    assert (summary["verdict"], set(summary["multipliers"].values())) == ("keep", {1})


@pytest.mark.parametrize(("miss", "verdict"), [(0.004, "keep"), (0.1, "use")])
def test_two_end_points_change_the_values_only_beyond_a_tapes_error(cli, write, miss, verdict):
    ends = write("ends.csv", f"direction,x,y\ncw,{miss},{miss}\nccw,{miss},{-miss}\n")
    assert cli("calibrate", ends, "--side", 1).out.startswith(f"{verdict}: these runs are too few")
    assert cli.json("calibrate", ends, "--side", 1)["held_out"] is None
