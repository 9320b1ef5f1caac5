"""Calibration against realistic references: noisy, sparse, late or off the axle."""

import functools
import math
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from pytest import approx

from robo_sim import Parameters, Pose, load_parameters, run_mission
from robo_sim.core.geometry import compose, integrate_arcs
from robo_sim.files.maps import load_scene
from robo_sim.files.tables import write_csv
from robo_sim.studies.calibration.estimators import Jackknife

from bag_writing import BagWriter
from helpers import sets
from worlds import noisy_scanner, write_scenario

FLAWED = {"right_wheel_scale": 1.01, "separation_scale": 1.02, "slip_probability": 0}
TRUE = {"left_wheel_radius": 0.033, "right_wheel_radius": 0.03333, "wheel_separation": 0.153}
BOTH_WAYS = ((1, 0), (1, 1), (0, 1), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0))
LIDAR = {"map": "room", "scan_noise_std": 0.01, "scan_pose": [0.06, -0.02, 0.3]}
WHEELS, TRUTH = ("time_s", "left_ticks", "right_ticks"), ("true_x_m", "true_y_m", "true_yaw_rad")


@functools.cache
def drive(**values):
    return run_mission(BOTH_WAYS, Parameters(**FLAWED | values))


def write_pose_log(
    result, *, every=1, noise=(0, 0, 0), late=0, mount=(0, 0, 0), names=TRUTH, seed=0
):
    columns, rows = result.columns(), np.arange(len(result.time))
    x, y, yaw = result.true_path[np.maximum(rows - late, 0)].T
    place = x + 1j * y + complex(*mount[:2]) * np.exp(1j * yaw)
    truth = np.column_stack((place.real, place.imag, yaw + mount[2]))
    truth += np.random.default_rng(seed).normal(size=truth.shape) * noise
    truth[rows % every > 0] = math.nan
    columns |= dict(zip(TRUTH, truth.T, strict=True))
    write_csv(Path("log.csv"), {name: columns[name] for name in (*WHEELS, *names)})
    return "log.csv"


def scan_bag(cli, name="bag", route=BOTH_WAYS, **values):
    pytest.importorskip("rosbags")
    waypoints = np.ravel(route).tolist()
    cli("run", "--bag", name, *sets(**FLAWED | LIDAR | values, waypoints=waypoints))
    return name


def skewed_scan_bag(order, name="bag", *, has_time_increment=True, mirrored=False, static=False):
    """Write a bag whose lidar measures its beams as listed (1), backwards (-1) or at once (0)."""
    result, parameters = drive(), Parameters(**LIDAR, scan_angle_min=0, scan_range_max=12)
    lidar, columns = noisy_scanner(load_scene(parameters).walls, parameters), result.columns()
    beams = np.arange(360)
    periods = (beams // 36)[:: order or 1] * abs(order)  # a sweep takes ten of them
    with BagWriter(Path(name)) as bag:
        if static:
            bag.upside_down_tf("base_link", "laser")
        for row, time in enumerate(result.time[:-10]):
            bag.joints(time, [columns[wheel][row] * math.tau / 1440 for wheel in WHEELS[1:]])
            if row % 10 == 0:
                views = np.array([lidar(*pose) for pose in result.true_path[row:][:10]])
                bag.scan(
                    time,
                    views[periods, -beams if mirrored else beams],
                    0.2,
                    has_time_increment=has_time_increment,
                )
    return name


def localizer_bag(result, name="bag", seed=0, odom="odom", child="base_link", odometry_weight=0.0):
    """Write a bag with a noisy localizer that corrects map -> odom every half second."""
    random = np.random.default_rng(seed)
    with BagWriter(Path(name)) as bag:
        for time, truth, belief in list(
            zip(result.time, result.true_path, result.odom_path, strict=True)
        )[::5]:
            bag.odom(time, *belief)
            bag.tf(time, odom, "dock", 3, 1, 0.5)
            if child:
                bag.tf(time, odom, child, *belief)
            if round(time * 10) % 5 == 0:
                truth = truth + odometry_weight * (belief - truth)
                estimate = Pose(*truth + random.normal(size=3) * (0.003, 0.003, 0.003))
                back = compose(Pose(0, 0, -belief[2]), Pose(-belief[0], -belief[1], 0))
                bag.tf(time + 0.001, "map", odom, *compose(estimate, back))
    return name


def geometry(summary):
    return {name: summary[name] for name in TRUE}


@pytest.mark.parametrize(
    "flaw",
    [
        {"every": 50},
        {"noise": (0.002, 0.002, 0.03)},
        {"late": 12},
        {"mount": (0.1, -0.04, 0)},
        {"mount": (0, 0, math.radians(3))},
        {"mount": (0, 0, math.radians(90))},
        {"names": TRUTH[:2]},
        {"every": 5, "noise": (0.001, 0.001, 0.005), "late": 5, "mount": (0.05, 0.02, 1.0)},
    ],
    ids=str,
)
def test_flaws_of_the_pose_do_not_bias_the_geometry(cli, flaw):
    summary = cli.json("calibrate", write_pose_log(drive(), **flaw))
    assert (summary["verdict"], summary["reference"]) == ("use", "pose")
    assert geometry(summary) == approx(TRUE, rel=0.003)
    assert summary["wheel_variance"] < 1e-6
    x, y, yaw = flaw.get("mount", (0, 0, 0))
    assert summary["reference_pose"] == approx([x, y, None if "names" in flaw else yaw], abs=0.005)
    assert summary["reference_lag"] == approx(0.02 * flaw.get("late", 0), abs=0.02)


def test_noisy_positions_in_turns_on_the_spot_are_not_taken_for_a_mount(cli):
    source = write_pose_log(drive(), noise=(0.005, 0.005, 0.0005), mount=(0.004, 0, 0))
    assert cli.json("calibrate", source)["reference_pose"][0] == approx(0.004, abs=0.0005)


def test_the_measured_slip_is_the_same_whichever_way_the_marker_faces(cli):
    slipping = drive(slip_probability=0.05)
    ahead, sideways = (
        cli.json("calibrate", write_pose_log(slipping, noise=(0, 0, 0.05), mount=(0, 0, yaw)))
        for yaw in (0, math.pi / 2)
    )
    assert sideways["wheel_variance"] == approx(ahead["wheel_variance"], rel=0.02)


def test_a_sparse_truth_lies_within_the_intervals(cli):
    for name, (low, high) in cli.json("calibrate", write_pose_log(drive(), every=50))[
        "intervals"
    ].items():
        assert low < TRUE[name] < high


def test_correct_values_are_kept_and_written_unchanged(cli):
    noisy = write_pose_log(drive(right_wheel_scale=1, separation_scale=1), noise=(0, 0, 0.03))
    assert cli("calibrate", noisy, "--output", "out.yaml").out.startswith("keep: ")
    written = yaml.safe_load(Path("out.yaml").read_text())["/**"]["ros__parameters"]
    assert written.pop("wheel_variance") < 1e-6
    assert set(written.values()) == {1.0}


def test_a_gyro_gives_the_track_and_leaves_the_mean_radius_unchanged(cli):
    summary = cli.json(
        "calibrate",
        write_pose_log(drive(right_wheel_scale=1, separation_scale=1.1), names=["gyro_radps"]),
    )
    assert summary["reference"] == "gyro"
    assert summary["wheel_separation"] == approx(0.165, rel=0.003)
    assert summary["left_wheel_radius"] + summary["right_wheel_radius"] == approx(0.066)


@pytest.mark.long
def test_scans_alone_give_the_wheels_and_the_mount_and_the_bag_is_unchanged(cli):
    files = sorted(Path(scan_bag(cli)).iterdir())
    before = [file.read_bytes() for file in files]
    summary = cli.json("calibrate", "bag", "--reference", "scan", "--plot", "figure.png")
    assert (summary["verdict"], summary["reference"]) == ("use", "scan")
    assert geometry(summary) == approx(TRUE, rel=0.003)
    assert summary["reference_pose"] == approx(LIDAR["scan_pose"], abs=0.005)
    assert Path("figure.png").stat().st_size > 10_000
    assert [file.read_bytes() for file in sorted(Path("bag").iterdir())] == before
    assert cli.json("calibrate", "bag")["reference"] == "pose"
    assert "never replaced" in cli.refusal("run", "--bag", "bag")


@pytest.mark.long
@pytest.mark.parametrize("has_time_increment", [True, False])
@pytest.mark.parametrize("order", [1, -1, 0])
def test_scans_are_deskewed_in_the_true_beam_order(cli, order, has_time_increment):
    summary = cli.json("calibrate", skewed_scan_bag(order, has_time_increment=has_time_increment))
    assert geometry(summary) == approx(TRUE, rel=0.003)
    assert summary["reference_pose"] == approx(LIDAR["scan_pose"], abs=0.005)


@pytest.mark.long
def test_an_upside_down_lidar_is_corrected_or_reported(cli):
    source = skewed_scan_bag(0, mirrored=True, static=True)
    summary = cli.json("calibrate", source)
    assert geometry(summary) == approx(TRUE, rel=0.003)
    assert summary["reference_pose"] == approx(LIDAR["scan_pose"], abs=0.005)
    assert "--roll 3.1416" in cli("calibrate", source).out
    outcome = cli("calibrate", skewed_scan_bag(0, "unsaid", mirrored=True))
    assert (outcome.status, "upside down" in outcome.out) == (1, True)


@pytest.mark.parametrize("seed", range(4))
def test_noisy_positions_of_a_marker_off_the_axle_give_the_wheels(cli, seed):
    flaws = {"every": 5, "noise": (0.004, 0.004, 0), "mount": (-0.06, 0.03, 0), "seed": seed}
    summary = cli.json(
        "calibrate", write_pose_log(drive(), names=TRUTH[:2], **flaws), "--output", "out.yaml"
    )
    assert geometry(summary) == approx(TRUE, rel=0.005)
    assert summary["reference_pose"][:2] == approx((-0.06, 0.03), abs=0.003)
    assert load_parameters("out.yaml").wheel_variance > 1e-9  # such noise could hide some slip


def steady_log(left, right, extra):
    """Write an exact log from each wheel's metres per row. The rows are 20 ms apart."""
    path = integrate_arcs(Pose(), (left + right) / 2, (right - left) / 0.15)[1:]
    columns = dict(zip(TRUTH, path.T, strict=True)) | {"gyro": (right - left) / 0.15 / 0.02}
    wheels = {"left_m": left.cumsum(), "right_m": right.cumsum()}
    write_csv(Path("log.csv"), {"time": 0.02 * np.arange(len(left)), **wheels, **extra(columns)})
    return "log.csv"


@pytest.mark.long
def test_round_pillars_bias_neither_the_mount_nor_the_geometry(cli, tmp_path):
    pytest.importorskip("rosbags")
    covered, changed = [], 0
    for seed in range(10):
        draw = np.random.default_rng(seed).uniform
        pillars = {
            f"p{x}{y}": {"circle": draw(0.1, 0.2), "pose": [x + draw(-0.1, 0.1), y]}
            for x, y in ((-0.2, 0.8), (0.6, 0.8), (1.4, 0.8), (0.2, 1.6), (1.0, 1.6))
        }
        wall = {"box": [5, 0.1], "pose": [1, draw(-0.6, -0.3)]}
        room = {"obstacles": {**pillars, "wall": wall}, "waypoints": [2.2, 0, 2.2, 1.6, 1.7, 1.6]}
        robot = {
            "robot": "turtlebot3_burger",
            "slip_probability": 0,
            "control_rate": 20,
            "seed": seed,
        }
        cli(
            "run",
            "--scenario",
            write_scenario(tmp_path / "a.yaml", **room, **robot),
            f"--bag={seed}",
        )
        summary = cli.json("calibrate", seed, "--reference=scan")
        changed += summary["verdict"] != "keep"
        errors = np.subtract(summary["scan_pose"], (-0.032, 0, 0))
        covered += list(np.abs(errors) < summary["scan_pose_margins"])
    assert (np.mean(covered) >= 0.85, changed <= 1) == (True, True)


def test_one_circle_is_unreliable(cli):
    source = steady_log(np.full(2000, 0.003), np.full(2000, 0.004), lambda columns: columns)
    outcome = cli("calibrate", source)
    assert (outcome.status, "on one circle" in outcome.out) == (1, True)


def test_a_gyros_bias_at_a_steady_speed_is_not_taken_for_unequal_wheels(cli):
    swing = np.tile(np.repeat((0, 0.001), 200), 8)  # laps of an oval
    source = steady_log(0.004 - swing, 0.004 + swing, lambda true: {"gyro": true["gyro"] + 0.03})
    summary = cli.json("calibrate", source)
    assert summary["verdict"] == "keep"
    assert "gyro's bias" in " ".join(summary["warnings"])


@pytest.mark.long
def test_a_robot_that_pushes_at_a_wall_is_calibrated_from_the_rest(cli):
    summary = cli.json(
        "calibrate", scan_bag(cli, route=(*BOTH_WAYS, (0, -3.5))), "--reference=scan"
    )
    assert geometry(summary) == approx(TRUE, rel=0.003)
    assert "blocked or lifted" in summary["warnings"][0]


@pytest.mark.long
def test_a_bare_corridor_gives_no_wrong_scale(cli, write):
    cells = np.full((40, 1200), 255, dtype=np.uint8)
    cells[[0, -1]] = 0
    Image.fromarray(cells).save("hall.png")
    keys = {"image": "hall.png", "resolution": 0.05, "origin": [-30, -1, 0], "negate": 0}
    write("hall.yaml", yaml.dump(keys | {"occupied_thresh": 0.65, "free_thresh": 0.2}))
    route = ((2, 0), (0, 0.01), (2, 0), (0, -0.01))
    summary = cli.json(
        "calibrate",
        scan_bag(cli, route=route, map="hall.yaml", scan_range_max=4),
        "--reference=scan",
    )
    assert summary["left_wheel_radius"] + summary["right_wheel_radius"] == approx(0.0662, rel=0.01)
    assert summary["right_wheel_radius"] / summary["left_wheel_radius"] == approx(1.01, abs=0.003)


@pytest.mark.parametrize(
    "frames", [{}, {"odom": "robot1/odom_combined", "child": "robot1/base"}, {"child": ""}], ids=str
)
def test_a_localizers_tf_calibrates_a_bag_with_only_odom(cli, frames):
    summary = cli.json("calibrate", localizer_bag(drive(), **frames))
    assert (summary["verdict"], summary["reference"]) == ("use", "tf")
    assert geometry(summary) == approx(TRUE, rel=0.005)


def test_the_intervals_cover_the_truth_when_the_localizer_follows_the_odometry(cli):
    result = drive(right_wheel_scale=1.0, separation_scale=1.15)
    summary = cli.json("calibrate", localizer_bag(result, odometry_weight=0.06))
    low, high = summary["intervals"]["wheel_separation"]
    assert low < summary["wheel_separation"] + 0.001 < 0.15 * 1.15 < high


def test_amcls_alphas_are_the_real_scatter_of_one_update_widened_to_three_deviations(cli):
    slippery = {"slip_probability": 0.3, "slip_length": 0.002, "right_wheel_scale": 1.0}
    summary = cli.json("calibrate", write_pose_log(drive(**slippery)))
    alpha1, alpha2, alpha3, _ = ((alpha - 0.01) / 9 for alpha in summary["amcl"].values())
    # The wheels' variance for each metre of ground, of which slip takes 15%.
    variance, track = 0.002 * 0.5**2 * 0.3 * 0.7 / 0.85, 0.153
    assert 2 * alpha2 * 0.25**2 == approx(2 * variance * 0.25 / track**2, rel=0.4)
    assert alpha1 * 0.2**2 == approx(2 * variance * (0.1 * track) / track**2, rel=0.4)
    assert alpha3 * 0.25**2 == approx(0.5 * variance * 0.25, rel=0.6)


def test_significant_corrections_are_rejected_if_they_fail_on_held_out_data(cli, monkeypatch):
    assert cli.json("calibrate", write_pose_log(drive()))["verdict"] == "use"
    held_out = Jackknife.held_out
    monkeypatch.setattr(
        Jackknife, "held_out", lambda *arguments: 1 / (1e-9 + held_out(*arguments) ** 2)
    )
    assert cli.json("calibrate", "log.csv")["verdict"] == "keep"


@pytest.mark.parametrize("wheels", ["counters", "odom"])
def test_replay_takes_the_wheels_from_two_counters_or_from_odom(cli, wheels):
    result = drive()
    columns = result.columns()
    with BagWriter(Path("bag")) as bag:
        for row, time in enumerate(result.time):
            bag.pose(time, *result.true_path[row])
            if wheels == "odom":
                bag.odom(time, *result.odom_path[row])
            for side in ("left", "right"):
                bag.count(time, f"/{side}_motor_pwm", 120)
                bag.count(time, f"/{side}_encoder_speed", 40)
            for side in ("left", "right") * (wheels == "counters"):
                bag.count(time, f"/{side}_ticks", columns[f"{side}_ticks"][row])
    assert cli.json("replay", "bag")["end_error"] == approx(result.end_error, abs=1e-3)


@pytest.mark.parametrize("every", [1, 3])
def test_the_odometry_itself_is_refused_as_a_reference(cli, every):
    result = drive()
    columns = result.columns()
    with BagWriter(Path("bag")) as bag:
        for row, time in enumerate(result.time):
            if row % every == 0:
                bag.joints(time, [columns[name][row] * math.tau / 1440 for name in WHEELS[1:]])
            bag.odom(time, *result.odom_path[row])
    outcome = cli("calibrate", "bag", "--truth-topic", "/odom", "--output", "out.yaml")
    assert outcome.status == 1
    assert outcome.out.startswith("unreliable: ")
    assert "no independent reference" in outcome.out
    assert not Path("out.yaml").exists()


def test_too_short_a_drive_is_unreliable_and_says_how_to_drive(cli):
    outcome = cli("calibrate", scan_bag(cli, route=((0.3, 0),)))
    assert (outcome.status, outcome.out[:11]) == (1, "unreliable:")
    assert "turns both ways" in outcome.out
