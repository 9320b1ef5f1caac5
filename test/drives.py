"""Logs of simulated drives with each kind of reference, made without a bag in between."""

import functools
import math

import numpy as np

from robo_sim import Parameters, run_mission
from robo_sim.files.encoder_log import EncoderLog, RecordedScan
from robo_sim.files.maps import load_scene
from robo_sim.studies.calibration.calibration import calibrate

from worlds import noisy_scanner

RATE = 100
BOTH_WAYS = ((1, 0), (1, 1), (0, 1), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0))
MOUNT = (0.05, -0.02, 0.1)


@functools.cache
def mission(route=BOTH_WAYS, slip=0.0, seed=0, **values):
    """Unless told otherwise, its wheels are just as much too large as they lose by slip."""
    scales = dict.fromkeys(("left_wheel_scale", "right_wheel_scale"), 1 / (1 - slip / 2))
    values = {**scales, "slip_probability": slip, "seed": seed, "control_rate": RATE, **values}
    return run_mission(route, Parameters(**values))


def log_of(result, reference, *, wheel_rate=20, seed=0, late=0.0, noise=0.002, **lidar):
    """Its reference is on no wheel reading's time, and each stamp is up to `late` late."""
    random, columns = np.random.default_rng(seed), result.columns()
    rows = slice(seed % (RATE // wheel_rate), None, RATE // wheel_rate)
    time, truth = result.time - result.time[rows][0], result.true_path
    samples = np.arange(3, len(time), {"pose": 5, "scan": 20, "tf": 30, "gyro": 1}[reference])
    stamps = time[samples] + random.uniform(0.5 * late, late, len(samples))
    poses = np.column_stack((stamps, truth[samples] + random.normal(0, noise, (len(samples), 3))))
    if reference == "scan":
        settings = {"map": "room", "scan_noise_std": 0.01, "scan_pose": MOUNT, "seed": seed}
        parameters = Parameters(**settings | lidar, scan_angle_min=0, scan_range_max=12)
        scanner = noisy_scanner(load_scene(parameters).walls, parameters)
        views = (np.nan_to_num(scanner(*pose), posinf=math.nan) for pose in truth[samples])
        pairs = zip(stamps, views, strict=True)
        data = {
            "scans": [
                RecordedScan(stamp, 0, math.tau / 360, 0, view, "", False) for stamp, view in pairs
            ]
        }
    elif reference == "gyro":
        turned = np.cumsum(np.nan_to_num(columns["gyro_radps"]))[rows] / RATE
        data = {"gyro": np.append(0, np.diff(turned) * wheel_rate)}
    else:
        data = {"poses" if reference == "pose" else "localized_poses": poses[np.argsort(stamps)]}
    left, right = (columns[f"{side}_ticks"][rows] * math.tau / 1440 for side in ("left", "right"))
    return EncoderLog(
        "log", time[rows], left, right, np.zeros((len(left), 3)), in_radians=True, **data
    )


def calibrated(*logs, method="fit", **values):
    return calibrate(lambda _: logs, Parameters(**values), method=method)


def holds(result, true=(1, 1, 1)):
    """For each value that has an interval, whether the truth lies in it."""
    values = zip(result.factors, result.half_widths, true, strict=True)
    return [abs(found - right) < margin for found, margin, right in values if margin]
