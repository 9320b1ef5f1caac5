"""When a run ends, and what is said to be unmet."""

import json

import pytest
from pytest import approx

from robo_sim import load_parameters, run_mission

from helpers import sets
from worlds import EVENTFUL, write_scenario

POST = {"post": {"circle": 0.1, "pose": [0.5, 0.4]}}  # 0.21 m from the body
BOTH = ["reach", "collisions"]


@pytest.mark.parametrize(
    ("tree", "unmet", "duration"),
    [
        ({"expect": {"reach": [1, 0], "clearance": 0.2, "collisions": 0}}, [], 4.3),
        ({"expect": {"reach": [1, 0], "tolerance": 0.5}}, [], 2.8),
        ({"expect": {"reach": [1, 0], "within": 2}}, ["reach"], 2),
        ({"expect": {"reach": [1, 0], "clearance": 0.22}}, ["clearance"], 4.3),
        ({"expect": [{"reach": [1, 0]}, {"within": 2}]}, ["reach"], 2),
        ({"expect": [{"reach": [1, 0]}, {"within": 9}]}, [], 4.3),
        ({"waypoints": [1, 0, 0, 0], "expect": {"reach": [0, 0]}}, [], 12),
        ({"waypoints": [1, 0], "expect": {"reach": [0, 0], "within": 8}}, ["reach"], 8),
        ({"autostart": False, "expect": {"reach": [0, 0], "within": 3}}, [], 3),
        ({"expect": {"reach": [0, 0], "within": 3}}, ["reach"], 3),
        ({"waypoints": [0.3, 0, 0, 0], "expect": {"reach": [0, 0], "within": 9}}, [], 9),
        ({"expect": {"within": 1}}, [], 1),
        ({"waypoints": [0.5, 0.4]}, ["collisions"], 5.9),
        ({"waypoints": [0.2, 0], "expect": {"reach": [1, 0], "within": 9}}, ["reach"], 9),
        ({"waypoints": [0.2, 0], "expect": {"reach": [1, 0]}}, ["reach"], 3.1),
        ({"left_wheel_scale": 0.8, "expect": {"reach": [1, 0], "within": 7}}, BOTH, 7),
        ({"waypoints": [0.5, 0.4], "expect": {"collisions": 1}}, [], 5.9),
        ({"waypoints": [0.5, 0.4], "expect": {"collisions": 0}}, ["collisions"], 5.9),
    ],
)
def test_the_truth_decides(cli, tmp_path, tree, unmet, duration):
    write_scenario(tmp_path / "a.yaml", slip_probability=0, obstacles=POST, **tree)
    outcome = cli("run", "--scenario", "a.yaml", "--json")
    figures = json.loads(outcome.out)
    assert (figures["unmet"], outcome.status, figures["failed"]) == (unmet, *[bool(unmet)] * 2)
    assert figures["duration"] == approx(duration, abs=0.3)
    assert all(f"unmet {key}" in outcome.err for key in unmet)


def test_each_robot_has_its_own_result_and_any_fails_all(tmp_path):
    robots = {"good": {}, "bad": {"initial_pose": [0, 0.4, 0]}}
    expect = [{"robot": "good", "reach": [1, 0]}, {"robot": "bad", "reach": [1, 0.4]}]
    path = write_scenario(
        tmp_path / "a.yaml", robots=robots, obstacles=POST, expect=[*expect, {"collisions": 0}]
    )
    result = run_mission(None, load_parameters(scenario_file=path))
    good, bad = result.robots.values()
    assert (good.failed, good.unmet, good.collisions, good.clearance > 0.15) == (False, [], 0, True)
    for failed in (bad, result):
        assert (failed.unmet, failed.collisions) == (["reach", "collisions"], 1)
        assert (failed.failed, failed.clearance) == (True, 0)


def test_an_event_that_never_fired_is_named(cli, write):
    write("a.yaml", "expect: {within: 1}\nevents:\n- {at: 0, fail: imu}\n- {at: 2, fail: scan}")
    outcome = cli("run", "--scenario", "a.yaml")
    assert (outcome.status, "a.yaml, line 4: this event never fired" in outcome.err) == (0, True)


def test_the_log_of_an_encoder_fault_replays_to_the_same_pose(cli, write):
    write("a.yaml", "waypoints: [1, 0]\nevents: [{at: 3, fail: encoders, for: 1}]")
    driven = cli.json("run", "--scenario", "a.yaml", "--log", "a.csv")
    assert cli.json("replay", "a.csv")["odom_pose"] == approx(driven["odom_pose"])


def test_encoders_that_never_return_end_the_run(cli, write):
    write("a.yaml", "events: [{at: 1, fail: encoders}]")
    outcome = cli("run", "--scenario", "a.yaml")
    assert (outcome.status, "encoders failed for good" in outcome.out) == (1, True)


@pytest.mark.parametrize(
    ("name", "unmet"),
    [("crossing", ["reach", "collisions"]), ("corridor", []), ("kidnapping", ["reach"])],
)
def test_the_shipped_scenarios_end_as_the_manual_says(name, unmet):
    for seed in range(3):
        assert run_mission(None, load_parameters(scenario_file=name, seed=seed)).unmet == unmet


def test_sweep_and_drift_drive_the_runs_that_run_does(cli):
    words = ("--scenario", "corridor", "--jobs", 1)
    alone = cli.json("run", "--scenario", "corridor", *sets(seed=1))
    assert cli.json("sweep", "seed", 0, 1, *words)["results"][1] == {"value": 1, **alone}
    worst = cli.json("drift", "--runs", 2, *words, *sets(seed=1))["worst"]
    assert cli.json(*worst["command"].split()[1:])["end_error"] == approx(worst["end_error"])

    outcome = cli("sweep", "max_linear_speed", 0.2, 0.4, "--scenario", "crossing", "--jobs", 1)
    assert outcome.status == 1
    assert outcome.out.count("failed: reach, collisions") == outcome.out.count("passed") == 1
    outcome = cli("drift", "--runs", 2, "--scenario", "kidnapping", "--jobs", 1)
    assert (outcome.status, "2 of 2 runs failed" in outcome.err) == (1, True)


def test_all_outputs_take_every_kind_of_event(cli, write, tmp_path):
    write("a.yaml", EVENTFUL)
    outcome = cli("run", "--scenario", "a.yaml", "--plot", "a.png", "--log", "a.csv")
    assert (outcome.status, "more\n" in outcome.out) == (0, True)
    assert "nan" in (tmp_path / "a.csv").read_text()
    replayed = cli.json("replay", "a.csv", *sets(use_gyro=True))["odom_pose"]
    assert replayed == approx(cli.json("run", "--scenario", "a.yaml")["odom_pose"], abs=1e-3)
