import math
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters
from robo_sim.core.geometry import wrap_angles
from robo_sim.files.routes import read_route
from robo_sim.simulation.scenario import Scenario
from robo_sim.studies.drift import slip_ensemble
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.studies.drift.study import stepwise_runs, study_drift

from helpers import sets

AWKWARD = {
    "slip_probability": 0.6,
    "left_wheel_scale": 1.02,
    "separation_scale": 0.97,
    "initial_pose": (1, -2, 0.7),
    "command_latency": 0.05,
    "max_wheel_acceleration": 0.9,
    "seed": 12345,
}
BY_LENGTH = AWKWARD | {"slip_length": 0.00037, "max_traction": 0.8}
SKIDDING = {"max_traction": 0.3, "motor_deadband": 0.02, "motor_gain": 1.1}


@pytest.mark.parametrize("route", [None, "square", "figure_eight"])
@pytest.mark.parametrize(
    "values", [{}, AWKWARD, {"slip_probability": 1}, {"slip_probability": 0}, BY_LENGTH, SKIDDING]
)
def test_the_fast_path_equals_the_stepwise_drivetrain(route, values):
    parameters = Parameters(**values)
    experiment = Experiment(Scenario.of(parameters), route and {"robot": read_route(route)})
    fast = study_drift(experiment, 3)
    truth, belief, _ = stepwise_runs(experiment, parameters.seed, 3)
    difference = fast.truth - truth
    difference[:, 2] = wrap_angles(difference[:, 2])
    assert np.abs(difference).max() < 1e-9
    assert np.array_equal(fast.belief, belief)


@pytest.mark.parametrize("words", [["--distance", 4.2], ["--route", "zigzag"]])
def test_replayed_commands_give_the_stepwise_runs_in_a_map_with_a_floor(cli, monkeypatch, words):
    words = ["drift", "--runs", 12, "--map", "room", *sets(floor="puddle"), *words]
    replayed = cli.json(*words, "--output", "replayed.csv")
    monkeypatch.setattr(Experiment, "wheels_turn_alike", False)
    assert cli.json(*words, "--output", "stepwise.csv")["coverage"] == replayed["coverage"]
    assert Path("replayed.csv").read_text() == Path("stepwise.csv").read_text()


def test_the_theory_holds_far_from_the_origin(cli):
    figures = cli.json("drift", "--distance", 10, "--runs", 2, *sets(initial_pose="5e5,5e6,0"))
    assert figures["theory"]["method"] == "closed form"


def test_a_run_is_the_same_whatever_the_number_of_runs_and_workers():
    experiment = Experiment(Scenario.of(Parameters()), distance=0.5)
    many = study_drift(experiment, 20_000, workers=2).truth
    assert np.array_equal(many[:9000], study_drift(experiment, 9000, workers=1).truth)
    alone = study_drift(Experiment(Scenario.of(Parameters(seed=17_000)), distance=0.5), 1).truth
    assert np.array_equal(alone[0], many[17_000])


def test_a_slow_ramp_has_no_closed_form_and_says_when_it_outlasts_the_coasting(cli):
    figures = cli.json("drift", "--runs", 20_000, *sets(max_wheel_acceleration=0.1))
    assert figures["theory"]["method"] == "propagated along the path"
    assert figures["heading_std"] == approx(figures["theory"]["heading_std"], rel=0.02)
    assert "speed / max_wheel_acceleration" in " ".join(figures["warnings"])


@pytest.mark.long
@pytest.mark.parametrize(
    "values",
    [
        {},
        {"slip_probability": 0.2, "slip_loss": 0.3},
        {"max_wheel_speed": 0.8, "motor_gain": 1.25},
        {"wheel_separation": 0.3},
        {"physics_rate": 100},
    ],
)
def test_a_hundred_thousand_runs_match_the_theory(cli, values):
    figures = cli.json("drift", "--runs", 100_000, *sets(**values))
    assert figures["theory"]["method"] == "closed form"
    for key in ("distance_ratio", "heading_std", "lateral_rms"):
        assert figures[key] == approx(figures["theory"][key], rel=0.02)


def test_the_default_theory_is_the_published_one(cli):
    theory = cli.json("drift", "--runs", 1)["theory"]
    assert theory["distance_ratio"] == approx(0.975)
    assert math.degrees(theory["heading_std"]) == approx(3.22, abs=0.01)
    assert theory["lateral_rms"] == approx(0.095, abs=0.001)


def test_theory_and_coverage_hold_along_the_square(cli):
    figures = cli.json("drift", "--runs", 30_000, "--route", "square")
    for key in ("distance_ratio", "heading_mean", "heading_std", "lateral_rms"):
        assert figures[key] == approx(figures["theory"][key], rel=0.02)
    assert figures["coverage"]["position"] >= 0.90


def test_large_angles_are_flagged(cli):
    assert "small-angle" in cli("drift", *sets(slip_probability=0.5, slip_loss=1)).err
    assert cli("drift").err == ""


def test_systematic_error_is_told_from_random(cli):
    figures = cli.json("drift", *sets(slip_probability=0, right_wheel_scale=1.01))
    assert figures["systematic"]["lateral"] == approx(0.30, abs=0.005)
    assert figures["random"]["lateral"] == approx(0, abs=1e-12)


def test_the_covariance_is_honest_once_the_mean_is_calibrated_out(cli):
    calibrated = sets(
        left_wheel_radius_multiplier=0.975, right_wheel_radius_multiplier=0.975, wheel_scale_std=0
    )
    coverage = cli.json("drift", "--runs", 10_000, *calibrated)["coverage"]
    assert 0.93 <= coverage["heading"] <= 0.97
    assert 0.93 <= coverage["lateral"] <= 0.97
    assert 0.90 <= coverage["position"] <= 0.97


def test_uncalibrated_it_is_the_scale_uncertainty_that_holds_the_truth(cli):
    assert cli.json("drift", "--runs", 10_000)["coverage"]["position"] >= 0.90
    assert cli.json("drift", *sets(wheel_scale_std=0))["coverage"]["position"] < 0.1


@pytest.mark.long
def test_the_gyro_cuts_the_heading_error_tenfold_and_stays_honest(cli):
    wheels, gyro = (cli.json("drift", "--runs", 120, *sets(use_gyro=on)) for on in (False, True))
    assert gyro["heading_std"] < wheels["heading_std"] / 10
    assert gyro["heading_std"] == approx(gyro["theory"]["heading_std"], rel=0.25)
    assert min(gyro["coverage"].values()) >= 0.88


@pytest.mark.parametrize("route", [[], ["--route", "zigzag"]])
def test_the_named_command_replays_the_worst_run(cli, route):
    worst = cli.json("drift", *route, "--output", "ends.csv", *sets(seed=5, slip_loss=0.7))["worst"]
    again = cli.json(*worst["command"].split()[1:])
    assert again.get("worst", again)["end_error"] == approx(worst["end_error"], abs=1e-9)
    ends = np.genfromtxt("ends.csv", delimiter=",", names=True)
    misses = np.hypot(ends["true_x_m"] - ends["odom_x_m"], ends["true_y_m"] - ends["odom_y_m"])
    assert (ends["seed"][misses.argmax()], misses.max()) == approx(tuple(worst.values())[:2])


def test_a_parameter_that_the_fast_path_does_not_know_sends_it_stepwise(cli, monkeypatch):
    fast = cli.json("drift", "--runs", 3, *sets(slip_loss=0.4))
    monkeypatch.setattr(
        slip_ensemble, "_ENSEMBLE_SAFE", slip_ensemble._ENSEMBLE_SAFE - {"slip_loss"}
    )
    stepwise = cli.json("drift", "--runs", 3, *sets(slip_loss=0.4), "--plot", "drift.png")
    assert stepwise["lateral_rms"] == approx(fast["lateral_rms"], abs=1e-9)
    assert set(stepwise["theory"].values()) == {None}


@pytest.mark.parametrize(
    "words", [["--duty", 1], sets(physics_rate=50), sets(slip_probability=0.3, slip_loss=0.4)]
)
def test_an_overconfident_covariance_is_named_with_the_values_that_correct_it(cli, words):
    figures = cli.json("drift", "--runs", 4000, *words)
    advice = re.findall(r"set (\w+=[\d.e-]+)", " ".join(figures["warnings"]))
    assert (min(figures["coverage"].values()) < 0.9, advice[0][:14]) == (True, "wheel_variance")
    mended = cli.json("drift", "--runs", 4000, *words, *(f"--set={item}" for item in advice))
    assert (min(mended["coverage"].values()) > 0.92, mended["warnings"]) == (True, [])


def test_a_run_that_ends_before_its_readings_arrive_says_that_the_theory_does_not_apply(cli):
    figures = cli.json("drift", *sets(encoder_latency=2))
    assert "doesn't apply" in figures["warnings"][0]
    assert figures["distance_ratio"] == approx(figures["theory"]["distance_ratio"], rel=0.002)
