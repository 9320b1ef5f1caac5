import numpy as np

from robo_sim import Parameters, Pose
from robo_sim.physics.grid import MAX_CACHE_BYTES, OCCUPIED, Grid, TileCache
from robo_sim.physics.walls import Walls

from worlds import lidar_in


def test_the_tile_cache_evicts_the_least_recently_used():
    computed = []

    def compute(*tile):
        computed.append(tile[0])
        return np.empty(MAX_CACHE_BYTES // 8 // 3 - 1000)

    cache = TileCache(compute)
    for column in (0, 1, 2, 0, 3, 0, 2, 1):
        cache(column, 0)
    assert computed == [0, 1, 2, 3, 1]


def test_evicted_tiles_of_a_speckled_map_give_the_same_scan(monkeypatch):
    cells = np.where(np.random.default_rng(0).random((100, 600)) < 0.2, OCCUPIED, 0)
    cells[48:52] = 0
    walls, asked = Walls(Grid(cells, 0.05, Pose())), []
    near = walls.near
    monkeypatch.setattr(walls, "near", lambda *place: asked.append(place) or near(*place))
    monkeypatch.setattr(f"{Walls.__module__}.MAX_CACHE_BYTES", 2_000_000)
    lidar = lidar_in(walls, Parameters(scan_range_max=2))
    asked.clear()
    scans = [lidar.scan(Pose(x + 0.5, 2.5)) for x in (*range(30), 29, 0)]
    assert len(asked) == 31
    assert scans[0].tolist() == scans[-1].tolist()
