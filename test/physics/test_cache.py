import numpy as np

from robo_sim import Parameters, Pose
from robo_sim.physics import walls as cache
from robo_sim.physics.grid import OCCUPIED, Grid
from robo_sim.physics.walls import Walls

from worlds import lidar_in


def test_large_squares_push_out_those_used_longest_ago():
    worked_out = []

    def work_out(*square):
        worked_out.append(square[0])
        return np.empty(cache.MAX_BYTES // 8 // 3 - 1000)

    squares = cache.SquareCache(work_out)
    for column in (0, 1, 2, 0, 3, 0, 2, 1):
        squares(column, 0)
    assert worked_out == [0, 1, 2, 3, 1]


def test_a_lidar_forgets_the_far_side_of_a_speckled_map_and_scans_alike(monkeypatch):
    cells = np.where(np.random.default_rng(0).random((100, 600)) < 0.2, OCCUPIED, 0)
    cells[48:52] = 0
    walls, asked = Walls(Grid(cells, 0.05, Pose())), []
    near = walls.near
    monkeypatch.setattr(walls, "near", lambda *place: asked.append(place) or near(*place))
    monkeypatch.setattr(cache, "MAX_BYTES", 2_000_000)
    lidar = lidar_in(walls, Parameters(scan_range_max=2))
    asked.clear()
    scans = [lidar.scan(Pose(x + 0.5, 2.5)) for x in (*range(30), 29, 0)]
    assert len(asked) == 31
    assert scans[0].tolist() == scans[-1].tolist()
