"""Recordings that could fool a calibration: each gives the truth, or says what is wrong."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from robo_sim import InputError
from robo_sim.studies.calibration.calibration import mean_end_errors

from drives import MOUNT, calibrated, holds, log_of, mission

FLAWED = {"right_wheel_scale": 1.01, "separation_scale": 1.04}
TRUE = (1, 1.01, 1.04)
WEAVE = tuple((0.4 * step, 0.15 * (step % 2)) for step in range(1, 6))


@pytest.mark.long
@pytest.mark.parametrize(
    ("reference", "trials"), [("pose", 20), ("gyro", 20), ("tf", 20), ("scan", 10)]
)
def test_at_any_rate_intervals_cover_the_truth_and_correct_values_are_kept(reference, trials):
    covered, changed = [], 0
    for seed in range(trials):
        drive = mission(slip=0.05 * (seed % 2), seed=seed % 10)
        rate = (2, 5, 10, 50, 100)[seed % 5]
        result = calibrated(log_of(drive, reference, wheel_rate=rate, seed=seed))
        changed += result.verdict != "keep"
        covered += holds(result)
    assert len(covered) == 3 * trials
    assert np.mean(covered) >= 0.85
    assert changed <= trials / 10


@pytest.mark.parametrize("reference", ["pose", "gyro"])
def test_the_geometry_is_recovered_from_encoders_at_two_hertz(reference):
    result = calibrated(log_of(mission(**FLAWED), reference, wheel_rate=2))
    assert result.verdict == "use"
    assert np.divide(result.factors, result.factors.left) == approx(TRUE, rel=0.002)


def test_weaving_between_sparse_readings_does_not_bias_the_track():
    assert calibrated(log_of(mission(WEAVE), "pose", wheel_rate=5, noise=0)).verdict == "keep"


def test_the_geometry_is_recovered_from_readings_stamped_in_bursts():
    log = log_of(mission(**FLAWED), "pose", wheel_rate=50)
    arrivals = np.cumsum(np.random.default_rng(0).uniform(0.1, 0.3, 1000))
    stamps = arrivals[np.searchsorted(arrivals, log.time)] + 1e-7 * np.arange(len(log.time))
    assert calibrated(replace(log, time=stamps)).factors == approx(TRUE, rel=0.002)


@pytest.mark.parametrize("reference", ["pose", pytest.param("scan", marks=pytest.mark.long)])
def test_a_jittering_lag_is_fitted_and_reported(reference):
    result = calibrated(log_of(mission(**FLAWED), reference, late=0.5))
    assert result.factors == approx(TRUE, rel=0.002)
    assert result.lag == approx(0.375, abs=0.03)
    assert "s late against the wheels', a lag that varies by 0.07 s" in result.warnings[-1]


@pytest.mark.long
def test_a_round_room_with_a_backward_lidar_keeps_correct_values(write, tmp_path):
    x, y = np.ogrid[-150:150, -150:150]
    Image.fromarray(np.uint8(255) * (np.hypot(x + 0.5, y + 0.5) < 140)).save(tmp_path / "round.png")
    keys = (
        "resolution: 0.02\norigin: [-3, -3, 0]\nnegate: 0\noccupied_thresh: 0.6\nfree_thresh: 0.2"
    )
    path = write("round.yaml", f"image: round.png\n{keys}")
    result = calibrated(log_of(mission(), "scan", map=str(path), scan_pose=(0.05, 0, 3)))
    assert (result.verdict, holds(result)) == ("keep", [True] * 3)


@pytest.mark.parametrize("reference", ["scan", "tf", "gyro"])
@pytest.mark.parametrize(
    ("wiring", "cause"),
    [
        ([[0, 1], [1, 0]], "wheels are swapped"),
        ([[-1, 0], [0, -1]], "both wheels are reversed"),
        ([[-1, 0], [0, 1]], "left wheel is reversed"),
    ],
)
def test_wiring_faults_are_reported_by_every_reference(reference, wiring, cause):
    log = log_of(mission(), reference)
    left, right = np.array(wiring) @ (log.left, log.right)
    result = calibrated(replace(log, left=left, right=right))
    assert result.verdict == "unreliable"
    assert cause in result.reason


def test_a_mirrored_lidar_is_reported_and_the_gyro_is_used_instead():
    log = log_of(mission(**FLAWED), "scan")
    log = replace(log, scans=[scan.mirrored() for scan in log.scans])
    assert "upside down" in calibrated(log).reason
    result = calibrated(replace(log, gyro=log_of(mission(**FLAWED), "gyro").gyro))
    assert (result.verdict, result.reference) == ("use", "gyro")
    assert "upside down" in result.warnings[0]


def test_a_lidars_scale_error_is_not_attributed_to_the_wheels():
    log = log_of(mission(), "scan")
    result = calibrated(replace(log, scans=[s._replace(ranges=1.02 * s.ranges) for s in log.scans]))
    assert result.factors == approx((1.02,) * 3, rel=0.002)
    assert (result.verdict, holds(result)) == ("keep", [True] * 3)
    assert result.mount == approx(MOUNT, abs=0.003)
    assert (np.abs(np.subtract(result.mount, MOUNT)) < result.mount_half_widths).all()
    assert max(result.mount_half_widths) < 0.005


def test_a_gyros_scale_error_is_not_attributed_to_the_track():
    log = log_of(mission(), "gyro")
    result = calibrated(replace(log, gyro=1.03 * log.gyro))
    assert (result.verdict, holds(result)) == ("keep", [True] * 3)
    assert "deg/s" in calibrated(replace(log, gyro=np.degrees(log.gyro))).reason


@pytest.mark.parametrize("size", [0.2, 2.4])
@pytest.mark.parametrize("reference", ["pose", "tf"])
def test_the_geometry_is_recovered_far_from_the_nominal_sizes(reference, size):
    log = log_of(mission(), reference)
    result = calibrated(log, wheel_radius=0.033 / size, wheel_separation=0.15 / size)
    assert result.factors == approx((size,) * 3, rel=0.005)


@pytest.mark.parametrize("reference", ["tf", "gyro"])
def test_a_few_turns_between_long_legs_give_the_track(reference):
    drive = mission(((9, 0), (8, 9), (0, 8), (-1, 16)), max_linear_speed=0.35, **FLAWED)
    factors = calibrated(log_of(drive, reference)).factors
    assert factors.track / factors.left == approx(1.04, rel=0.003)


def test_readings_that_are_too_sparse_are_reported():
    log, rows = log_of(mission(), "scan", wheel_rate=10), slice(None, None, 30)
    sparse = {name: getattr(log, name)[rows] for name in ("time", "left", "right")}
    assert "too sparse" in calibrated(replace(log, **sparse, scans=log.scans[::15])).reason


def test_several_runs_with_a_noisy_pose_stay_accurate():
    drives = [mission(route, **FLAWED) for route in ("square", "square_clockwise") * 3]
    logs = [log_of(drive, "pose", seed=seed, noise=0.005) for seed, drive in enumerate(drives)]
    result = calibrated(*logs)
    assert result.factors == approx(TRUE, rel=0.0005)
    assert result.hidden_variance > 0


def test_the_paths_method_fits_clean_runs_but_needs_headings_and_three_runs():
    drives = [mission(route, **FLAWED) for route in ("square", "square_clockwise") * 2]
    logs = [log_of(drive, "pose", seed=seed, noise=0) for seed, drive in enumerate(drives)]
    result = calibrated(*logs, method="paths")
    assert (result.verdict, result.mount) == ("use", None)
    assert result.factors == approx(TRUE, rel=0.001)
    with pytest.raises(InputError, match="needs a true heading"):
        calibrated(
            *(replace(log, poses=log.poses * (1, 1, 1, math.nan)) for log in logs), method="paths"
        )
    with pytest.raises(InputError, match="at least 3 runs"):
        calibrated(*logs[:2], method="paths")


def squares(slip=0.0, seed=0, noise=0.0005):
    routes = enumerate(("square", "square_clockwise") * 3, 6 * seed)
    drives = [(mission(route, slip, seed * bool(slip), **FLAWED), seed) for seed, route in routes]
    return [log_of(drive, "pose", seed=seed, noise=noise) for drive, seed in drives]


def test_runs_whose_clock_drifts_are_fitted_as_whole_paths():
    """Each ends in its last turn, which the drifted clock cuts short."""
    logs = []
    for log in squares():
        poses = log.poses[np.abs(log.poses[:, 3]) < 4.2]
        poses[:, 0] += 0.12 * (poses[:, 0] / poses[-1, 0] - 0.5)
        logs.append(replace(log, poses=poses))
    result = calibrated(*logs)
    assert result.factors == approx(calibrated(*logs, method="paths").factors, rel=1e-6)
    assert (result.verdict, result.factors) == ("use", approx(TRUE, rel=0.003))
    assert result.mount == approx((0, 0, 0), abs=0.003)


@pytest.mark.long
@pytest.mark.parametrize("noise", [0.0005, 0.002])
def test_squares_with_plain_slip_and_noise_keep_the_better_fit_of_motions(noise):
    results = [calibrated(*squares(0.05, seed, noise)).factors for seed in range(6)]
    assert np.sqrt(np.mean((np.divide(results, (1, 0.975 * 1.01, 1.04)) - 1) ** 2)) < 0.002


def test_the_shown_errors_decide_the_verdict():
    results = [
        calibrated(log_of(mission(slip=0.05, seed=seed, separation_scale=scale), "pose"))
        for seed, scale in enumerate((1.0, 1.015, 1.02, 1.025, 1.1))
    ]
    for result in results:
        before, after = mean_end_errors(result.segments)
        assert result.verdict == "keep" or after < 0.75 * before
    assert (results[0].verdict, results[-1].verdict) == ("keep", "use")


def test_a_localizer_has_no_mount():
    assert calibrated(log_of(mission(), "tf", noise=0.01)).mount is None


def test_very_noisy_positions_are_not_mistaken_for_a_wrong_tick_unit():
    for seed in range(8):
        log = log_of(mission(**FLAWED), "pose", noise=0.1, seed=seed)
        counts = {side: getattr(log, side) * 1440 / math.tau for side in ("left", "right")}
        log = replace(log, **counts, in_radians=False, poses=log.poses * (1, 1, 1, math.nan))
        assert calibrated(log).factors == approx(TRUE, rel=0.08)


def test_a_marker_far_from_the_axle_does_not_make_turns_outliers():
    log = log_of(mission(**FLAWED), "pose")
    poses = log.poses.copy()
    poses[:, 1:3] += 0.5 * np.column_stack((np.cos(poses[:, 3]), np.sin(poses[:, 3])))
    result = calibrated(replace(log, poses=poses))
    assert result.factors == approx(TRUE, rel=0.002)
    assert result.mount == approx((0.5, 0, 0), abs=0.003)


@pytest.mark.long
def test_curves_to_one_side_do_not_bias_the_lidars_lateral_offset():
    """The wheels lose 1.5% in the curve, which looks just like a lidar that sits to one side."""
    arc = [(0.6 + 0.6 * math.sin(a), 0.6 - 0.6 * math.cos(a)) for a in np.arange(0, 4.6, 0.25)]
    drive = mission(tuple(arc), slip=0.05)
    log = log_of(drive, "scan", scan_pose=(0.05, 0, 0), scan_noise_std=0.03)
    steps = np.diff([log.left, log.right], prepend=0)
    steps += 0.015 * steps.mean(axis=0) * (log.time > 3.2)
    log = replace(log, left=steps[0].cumsum(), right=steps[1].cumsum())
    assert abs(calibrated(log).mount[1]) < 0.004


@pytest.mark.parametrize("reference", ["pose", pytest.param("scan", marks=pytest.mark.long)])
def test_wheels_that_spin_for_most_of_the_drive_are_left_out(reference):
    log = log_of(mission(**FLAWED), reference)
    later = log.time[-1] + np.arange(1, 2000) / 20
    spun = {
        side: np.append(wheel, wheel[-1] + 6 * (later - log.time[-1]))
        for side, wheel in (("left", log.left), ("right", log.right))
    }
    log = replace(log, time=np.append(log.time, later), **spun)
    if log.scans:
        log = replace(
            log, scans=[*log.scans, *(log.scans[-1]._replace(time=t) for t in later[::4])]
        )
    else:
        standstill = log.poses[-1, 1:] + np.random.default_rng(0).normal(0, 0.002, (len(later), 3))
        log = replace(log, poses=np.vstack((log.poses, np.column_stack((later, standstill)))))
    result = calibrated(log)
    assert result.factors == approx(TRUE, rel=0.003)
    assert "blocked or lifted" in result.warnings[0]


@pytest.mark.parametrize("lag", [-3, 4])
def test_a_clock_offset_of_seconds_is_fitted(lag):
    log = log_of(mission(), "pose")
    result = calibrated(replace(log, poses=log.poses + np.array((lag, 0, 0, 0))))
    assert (result.verdict, result.lag) == ("keep", approx(lag, abs=0.01))


def test_a_paused_recording_is_usable_but_one_without_times_is_refused():
    log = log_of(mission(**FLAWED), "gyro")
    factors = calibrated(replace(log, time=log.time + 1e6 * (log.time > 20))).factors
    assert factors.track / factors.left == approx(1.04, rel=0.002)
    with pytest.raises(InputError, match="all rows have one time"):
        calibrated(replace(log, time=0 * log.time))


def test_logs_of_two_robots_are_not_averaged_silently():
    log = log_of(mission(), "pose")
    other, unlike = (replace(log, poses=log.poses * (1, size, size, 1)) for size in (1.08, 1.5))
    assert "the logs disagree" in calibrated(log, other).warnings[0]
    assert "of one robot" in calibrated(log, unlike).reason
