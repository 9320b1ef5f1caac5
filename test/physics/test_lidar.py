import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import InputError, Parameters, Pose, Robot
from robo_sim.core.geometry import compose
from robo_sim.physics.grid import OCCUPIED, Grid
from robo_sim.physics.lidar import beam_spacing
from robo_sim.physics.walls import Walls

from maps import write_box
from worlds import lidar_in

EXACT = {"scan_range_min": 0}


def walls_from(flags, resolution=0.1, origin=(0.0, 0.0, 0.0)):
    return Walls(Grid(np.where(flags, OCCUPIED, 0).astype(np.int8), resolution, Pose(*origin)))


def brute_force(grid, lidar, angles):
    """Each beam against each occupied cell's square."""
    rows, columns = np.nonzero(grid.cells == OCCUPIED)
    low = np.array((columns, rows)) * grid.resolution - np.array(grid.to_local(*lidar[:2]))[:, None]
    angles = lidar.yaw + angles - grid.origin.yaw
    rays = np.array((np.cos(angles), np.sin(angles)))[:, :, None]
    with np.errstate(divide="ignore"):
        crossings = np.array((low[:, None] / rays, (low + grid.resolution)[:, None] / rays))
    enter, leave = crossings.min(axis=0).max(axis=0), crossings.max(axis=0).min(axis=0)
    return np.where((enter <= leave) & (leave > 0), enter, np.inf).min(axis=1, initial=np.inf)


@given(st.integers(0, 10**6))
def test_ranges_equal_brute_force_over_every_cell(seed):
    draw = np.random.default_rng(seed)
    resolution, beams = draw.choice([0.03, 0.1, 0.7]), int(draw.integers(1, 200))
    flags = draw.random(draw.integers(1, 40, 2)) < draw.choice([0.02, 0.2, 0.6])
    walls = walls_from(flags, resolution, draw.uniform(-3, 3, 3))
    view = draw.choice([math.tau, draw.uniform(0.1, 5.0)])
    parameters = Parameters(
        **EXACT, scan_beams=beams, scan_field_of_view=view, scan_angle_min=draw.uniform(-6, 6),
        scan_range_max=resolution * draw.uniform(3, 60), scan_pose=draw.uniform(-0.3, 0.3, 3),
    )  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"{Walls.__module__}.BLOCK", int(draw.choice([7, 512])))
        patch.setattr(f"{Walls.__module__}.BLOCK_CORNERS", int(draw.choice([20, 10_000])))
        lidar = lidar_in(walls, parameters)
        for _ in range(5):
            place = Pose(*resolution * draw.uniform(-3, 30, 2), draw.uniform(-20, 20))
            robot = compose(walls.grid.origin, place)
            angles = parameters.scan_angle_min + beam_spacing(view, beams) * np.arange(beams)
            expected = brute_force(walls.grid, compose(robot, Pose(*parameters.scan_pose)), angles)
            expected[expected > parameters.scan_range_max] = np.inf
            expected[expected < 0] = -np.inf
            assert lidar.scan(*robot) == approx(expected, abs=1e-7)


@pytest.mark.parametrize("flip", [1, -1])
def test_no_beam_leaks_between_cells_that_touch_at_a_corner(flip):
    """A diamond of such cells, seen from points whose beams hit the corners exactly."""
    rows, columns = np.indices((21, 21)) - 10
    lidar = lidar_in(
        walls_from(np.abs(rows) + np.abs(columns) == 9, 0.25), Parameters(**EXACT, scan_beams=8)
    )
    for x, y in itertools.product(np.arange(1.75, 3.6, 0.125), repeat=2):
        assert np.isfinite(lidar.scan(x, y, flip * math.pi / 4)).all()


def count_edges(node):
    return len(node.edges) + sum(map(count_edges, node.children))


def test_a_speckled_map_keeps_few_edges_and_gives_the_same_scan_again(monkeypatch):
    flags = np.random.default_rng(0).random((100, 1200)) < 0.2
    flags[48:52] = False
    monkeypatch.setattr(f"{Walls.__module__}.MAX_EDGES", 10_000)
    walls = walls_from(flags, 0.05)
    lidar, counts = lidar_in(walls, Parameters(scan_range_max=2, scan_beams=30)), []
    first = lidar.scan(0.5, 2.5, 0)
    for x in [*range(60)] * 2:  # the second time, all of it has been seen before
        lidar.scan(x + 0.5, 2.5, 0)
        counts.append(count_edges(walls))
    assert 5000 < max(counts) <= 10_000
    assert lidar.scan(0.5, 2.5, 0).tolist() == first.tolist()


def test_in_clutter_only_the_edges_near_the_lidar_are_extracted():
    flags = np.random.default_rng(0).random((500, 500)) < 0.3
    flags[245:255, 245:255] = False
    walls = walls_from(flags, 0.05)
    assert np.isfinite(lidar_in(walls, Parameters(**EXACT)).scan(12.5, 12.5, 0)).all()
    assert 100 < count_edges(walls) < 20_000  # of 200,000


def test_a_robot_scans_a_box_from_its_lidar_and_not_its_own_body(tmp_path):
    values = {"map": write_box(tmp_path / "box.yaml"), "scan_beams": 4, "robot_radius": 0.5}
    assert Robot(Parameters(**values)).scan() == approx([2, 2, 1, 1])
    mounted = Parameters(**values, scan_pose=(0.1, 0.2, math.pi / 2), initial_pose=(0, 0, math.pi))
    assert Robot(mounted).scan() == approx([0.8, 2.1, 2.2, 0.9])
    limited = Parameters(**values, scan_range_min=1.5, scan_range_max=1.9)
    assert Robot(limited).scan().tolist() == [math.inf, math.inf, -math.inf, -math.inf]
    fan = Parameters(
        **values | {"scan_beams": 3}, scan_angle_min=-math.pi / 2, scan_field_of_view=math.pi
    )
    assert Robot(fan).scan() == approx([1, 2, 2])
    with pytest.raises(InputError, match="map"):
        Robot().scan()


def test_the_noise_is_seeded_and_leaves_slip_and_gyro_alone():
    def drive(seed, noise, scans):
        robot = Robot(Parameters(map="room", seed=seed, scan_noise_std=noise, use_gyro=True))
        first = [robot.scan() for _ in range(scans)]
        robot.drive(0.5, 0.6, 1.0)
        return np.array(first), (robot.true_pose, robot.odom_pose)

    (noisy, end), (exact, _) = drive(1, 0.02, 10), drive(1, 0.0, 10)
    assert np.std(noisy - exact) == approx(0.02, rel=0.05)
    assert np.array_equal(noisy, drive(1, 0.02, 10)[0])
    assert not np.array_equal(noisy, drive(2, 0.02, 10)[0])
    assert end == drive(1, 0.0, 0)[1]
