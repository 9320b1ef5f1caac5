"""Estimation of a lidar's parameters from simulated scans."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Robot
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.studies.twin.lidar import estimate_lidar

from helpers import sets
from maps import write_map


def laser_scan(seconds, ranges, **fields):
    stamp = SimpleNamespace(sec=int(seconds), nanosec=round(seconds % 1 * 1e9))
    defaults = {"angle_min": 0.0, "angle_increment": math.tau / max(len(ranges), 1)}
    defaults |= {"time_increment": 0.0, "range_min": 0.1, "range_max": 12.0}
    header = SimpleNamespace(stamp=stamp, frame_id="/laser")
    return SimpleNamespace(header=header, ranges=np.float32(ranges), **defaults | fields)


def simulate_scans(**values):
    scenario = resolve_arguments({**values, "waypoints": [0.6, 0.1, 0.7, 0.7, 0, 0.6]})
    readings = []
    Mission(scenario, read_routes(scenario)).run(lambda: None, on_reading=readings.append)
    for snapshot in readings:
        if scan := snapshot.robots["robot"].sensor_data.scan:
            yield snapshot.time, laser_scan(snapshot.time, scan.ranges, **scan.layout._asdict())


@pytest.fixture(scope="module")
def ranges_at_rest():
    robot = Robot(Parameters(map="room", scan_noise_std=0.01, scan_dropout=0.05))
    return [robot.scan() for _ in range(60)]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 10))]
)
def test_a_bags_scans_give_the_true_values(cli, tmp_path, seed):
    highlevel = pytest.importorskip("rosbags.highlevel")
    rng = np.random.default_rng(seed)
    exact = {
        "scan_beams": int(rng.choice([180, 360, 720])),
        "scan_beams_spread": int(rng.integers(5)),
        "scan_angle_min": round(rng.uniform(-3.1, 0), 2),
        "scan_field_of_view": float(rng.choice([math.tau, 4.5])),
        "scan_range_min": round(rng.uniform(0.02, 0.3), 2),
        "scan_range_max": float(rng.choice([2.5, 3.5, 8])),
        "scan_no_return": ("nan", "zero", "inf")[seed % 3],
        "scan_sweep_time": float(rng.choice([0, 0.06])),
    }
    rate, dropout, noise = rng.uniform((4, 0.01, 0.003), (15, 0.25, 0.03)).tolist()
    settings = sets(**exact, scan_rate=rate, scan_dropout=dropout, scan_noise_std=noise, seed=seed)
    world = ("room", "office")[seed % 2]
    cli("run", "--map", world, "--bag", "drive.mcap", *settings, *sets(waypoints="1,0,1,1"))
    with highlevel.AnyReader([tmp_path / "drive.mcap"]) as bag:
        messages = bag.messages([item for item in bag.connections if item.topic == "/scan"])
        scans = [(at * 1e-9, bag.deserialize(raw, item.msgtype)) for item, at, raw in messages]

    assert estimate_lidar(iter(scans)) == exact | {
        "scan_rate": approx(rate, rel=0.01),
        "scan_dropout": approx(dropout, abs=0.01),
        "scan_noise_std": approx(noise, rel=0.2),
    }
    for recorded, scan in scans:
        stamp = scan.header.stamp.sec + 1e-9 * scan.header.stamp.nanosec
        assert recorded - stamp == approx(exact["scan_sweep_time"], abs=1e-6)


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_open_space_between_posts_is_not_dropout(tmp_path, dropout):
    pixels = np.full((100, 100), 254)
    for row, column in np.random.default_rng(0).integers(0, 96, (90, 2)):
        pixels[row : row + 4, column : column + 4] = 0
    pixels[26:58, 42:74] = 254
    posts = write_map(tmp_path / "posts.yaml", pixels, 0.05, (-2.5, -2.5, 0))
    values = estimate_lidar(simulate_scans(map=posts, scan_dropout=dropout))
    assert values["scan_dropout"] == approx(dropout, abs=0.01)
    assert (values["scan_noise_std"], values["scan_rate"]) == (0, 10)


def test_the_pixel_steps_of_a_round_room_are_not_noise(tmp_path):
    pixels = np.where(np.hypot(*np.indices((110, 110)) - 54.5) < 50, 254, 0)
    room = write_map(tmp_path / "round.yaml", pixels, 0.05, (-2.5, -2.5, 0))
    values = estimate_lidar(simulate_scans(map=room, scan_noise_std=0.015))
    assert values["scan_noise_std"] == approx(0.015, rel=0.2)


def test_a_clockwise_scan_is_converted_to_anticlockwise(ranges_at_rest):
    fan = {"angle_min": 1.0, "angle_increment": -math.tau / 360, "time_increment": -0.001}
    values = estimate_lidar(
        (0, laser_scan(n, row[:181], **fan)) for n, row in enumerate(ranges_at_rest)
    )
    assert values["scan_angle_min"] == approx(1 - math.pi, abs=1e-5)
    assert values["scan_field_of_view"] == approx(math.pi, abs=1e-5)
    assert values["scan_sweep_time"] == 0.181
    assert values["scan_noise_std"] == approx(0.01, rel=0.2)


@pytest.mark.parametrize(("low", "high"), [(0, 100), (0, 0), (0.1, math.inf), (0.1, math.nan)])
def test_an_implausible_range_max_is_replaced_by_the_longest_range(ranges_at_rest, low, high):
    limits = {"range_min": low, "range_max": high}
    values = estimate_lidar(
        (n, laser_scan(n, row, **limits)) for n, row in enumerate(ranges_at_rest)
    )
    furthest = max(row[np.isfinite(row)].max() for row in ranges_at_rest)
    assert (values["scan_range_min"], values["scan_range_max"]) == (low, math.ceil(furthest))
    assert values["scan_dropout"] == approx(0.05, abs=0.01)


@pytest.mark.parametrize("has_stamps", [True, False])
def test_the_rate_is_not_fooled_by_a_pause_or_by_scans_sent_twice(ranges_at_rest, has_stamps):
    times = [0.2 * n + 30 * (n > 50) for n in range(60)]
    time_scale = 3 if has_stamps else 1  # as beside a slow simulator
    values = estimate_lidar(
        (time_scale * time + delay, laser_scan(time * has_stamps, row))
        for time, row in zip(times, ranges_at_rest, strict=True)
        for delay in (0, 0.01)
    )
    assert values["scan_rate"] == 5
    assert values["scan_noise_std"] == approx(0.01, rel=0.2)


def test_a_long_recording_is_sampled_from_end_to_end(ranges_at_rest):
    def scans():
        for n in range(3000):
            row = ranges_at_rest[n % 60].copy()
            row[::10] = math.inf if n >= 1500 else row[::10]
            yield 0.1 * n, laser_scan(0.1 * n, row)

    assert estimate_lidar(scans())["scan_dropout"] == approx(0.1, abs=0.015)


@pytest.mark.filterwarnings("error")
def test_unobservable_parameters_are_left_out():
    assert estimate_lidar([]) == estimate_lidar([(0, laser_scan(0, []))]) == {}
    blind = estimate_lidar((n, laser_scan(n, [math.nan] * 90, range_max=0)) for n in range(9))
    assert (blind["scan_rate"], blind["scan_no_return"]) == (1, "nan")
    assert not {"scan_dropout", "scan_noise_std", "scan_range_max"} & blind.keys()
    nonsense = {"angle_min": -180, "angle_increment": math.nan, "time_increment": 9}
    assert estimate_lidar([(0, laser_scan(0, [1.0], **nonsense))]).keys() == {
        "scan_beams", "scan_beams_spread", "scan_range_min", "scan_range_max",
    }  # fmt: skip


@pytest.mark.parametrize("delay", [0.001, 0.15])
def test_exact_scans_that_were_recorded_twice_keep_their_rate(delay):
    scans = list(simulate_scans(map="room", scan_beams=40))
    twice = sorted(scans + [(time + delay, scan) for time, scan in scans], key=lambda row: row[0])
    assert estimate_lidar(twice)["scan_rate"] == 10
