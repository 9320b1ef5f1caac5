"""The lidar and the map reader, beside baselines measured in the same run.

scripts/env pip install -r benchmarks/requirements.txt
scripts/env python benchmarks/world.py FOLDER

FOLDER holds tb3_sandbox, depot and warehouse from Nav2's nav2_bringup/maps (Apache-2.0).
"""

import contextlib
import io
import math
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lab import as_command, best_times
from PIL import Image

from robo_sim import Parameters, Pose, Robot
from robo_sim.files.maps import load_scene, read_map
from robo_sim.physics.grid import OCCUPIED, Grid
from robo_sim.physics.robot import SimulatedRobot
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.view.terminal import print_table

RANGES = {"tb3_sandbox": 3.5, "depot": 12.0, "warehouse": 12.0}
POSES = 100

IR_SIM_WORLD = """
world: {{height: {height}, width: {width}, step_time: 0.1, obstacle_map: {image}, mdownsample: 1}}
robot:
  kinematics: {{name: diff}}
  shape: {{name: circle, radius: 0.09}}
  state: [{x}, {y}, 0]
  sensors: [{{name: lidar2d, range_max: {reach}, angle_range: 6.283, number: {beams}}}]
"""


def true_robot(parameters: Parameters) -> SimulatedRobot:
    """It stands outside the map."""
    scenario = Scenario.of(replace(parameters, initial_pose=(-900, -900, 0)))
    return Simulation(replace(scenario, scene=load_scene(parameters))).robots["robot"]


def free_poses(parameters: Parameters) -> list[Pose]:
    scene, draw = load_scene(parameters), np.random.default_rng(0)
    grid, bumper, poses = scene.walls.grid, true_robot(parameters).body.bumper, []
    rows, columns = np.nonzero(grid.cells == 0)
    while len(poses) < POSES:
        cell = draw.integers(len(rows))
        x, y = grid.origin[:2] + grid.resolution * (
            np.array((columns[cell], rows[cell])) + draw.random(2)
        )
        if not bumper.blocker_at(pose := Pose(float(x), float(y), draw.uniform(-3, 3))):
            poses.append(pose)
    return poses


def sampling(grid: Grid, reach: float) -> Callable[..., np.ndarray]:
    """The baseline: look at the grid every half cell along each beam."""
    steps = np.arange(1, 2 * reach / grid.resolution) / 2
    walls, beams = np.pad(grid.cells == OCCUPIED, 1), np.arange(360)[:, None] * math.tau / 360

    def scan(x: float, y: float, yaw: float) -> np.ndarray:
        x, y = np.array(grid.to_local(x, y)) / grid.resolution + 1
        rows = np.clip((y + np.sin(beams + yaw) * steps).astype(int), 0, len(walls) - 1)
        columns = np.clip((x + np.cos(beams + yaw) * steps).astype(int), 0, walls.shape[1] - 1)
        hits = walls[rows, columns]
        return np.where(hits.any(axis=1), steps[hits.argmax(axis=1)] * grid.resolution, np.inf)

    return scan


def each(scan: Callable[..., object], poses: list[Pose]) -> Callable[[], object]:
    return lambda: [scan(*pose) for pose in poses]


def scan_speed(name: str, parameters: Parameters) -> tuple[str, ...]:
    walls, poses = load_scene(parameters).walls, free_poses(parameters)
    scans = (true_robot(parameters).lidar.scan, sampling(walls.grid, parameters.scan_range_max))
    ours, theirs = (
        seconds / POSES * 1e6
        for seconds in best_times(*(each(scan, poses) for scan in scans), rounds=15)
    )
    return f"scan, {name}", f"{ours:.0f} us", f"sampling {theirs:.0f} us", f"{theirs / ours:.1f}"


def in_ir_sim(parameters: Parameters, start: Pose) -> Any:
    """The same walls and lidar. It leaves its files in the current folder."""
    grid = load_scene(parameters).walls.grid
    Image.fromarray(np.where(grid.cells[::-1] == OCCUPIED, 0, 255).astype(np.uint8)).save(
        "walls.png"
    )
    height, width = np.array(grid.cells.shape) * grid.resolution
    x, y = grid.to_local(start.x, start.y)
    sizes = {"height": height, "width": width, "x": x, "y": y, "reach": parameters.scan_range_max}
    sizes["beams"] = parameters.scan_beams
    Path("world.yaml").write_text(IR_SIM_WORLD.format(image=Path("walls.png").resolve(), **sizes))
    with contextlib.redirect_stdout(io.StringIO()):
        import irsim

        return irsim.make("world.yaml", headless=True)


def step_speed(name: str, parameters: Parameters) -> tuple[str, ...]:
    """0.1 s and a scan: with the default physics, and in brackets with one step, as ir-sim."""
    start = free_poses(parameters)[0]
    world = in_ir_sim(parameters, start)
    robot = Robot(replace(parameters, initial_pose=start, physics_rate=10, control_rate=10))
    fine = Robot(replace(parameters, initial_pose=start))
    ours, ours_fine, theirs = best_times(
        *(
            lambda r=r: [(r.drive(0.0, 0.2, 0.1), r.scan()) for _ in range(200)]
            for r in (robot, fine)
        ),
        lambda: [world.step(np.array([[0.04], [0.53]])) for _ in range(5)],
        rounds=15,
    )
    ours, ours_fine, theirs = ours / 200e-6, ours_fine / 200e-6, theirs / 5e-6
    ratios = f"{theirs / ours_fine:.0f} ({theirs / ours:.0f})"
    return (
        f"step and scan, {name}",
        f"{ours_fine:.0f} ({ours:.0f}) us",
        f"ir-sim {theirs:.0f} us",
        ratios,
    )


def large_map(depot: Parameters) -> list[tuple[str, ...]]:
    """The depot in the corner of 100 million cells, and again all over the rest."""
    found = read_map(depot.map)
    with Image.open(found.image) as image:
        tile = np.asarray(image)[::-1]
    Image.fromarray(np.tile(tile, (40, 20))[:10_000, :10_000][::-1]).save("large.pgm")
    Path("large.yaml").write_text(found.path.read_text().replace(found.image.name, "large.pgm"))
    ours, read = best_times(
        as_command("map large.yaml --plot large.png"),
        lambda: subprocess.run(
            [sys.executable, "-c", "import PIL.Image as I; I.open('large.pgm').load()"],
            capture_output=True,
        ),
        rounds=2,
    )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
    rows = [
        (
            "map --plot, 100 million cells",
            f"{ours:.1f} s, {peak:.0f} MB",
            f"Pillow {read:.2f} s",
            f"{ours / read:.0f}",
        )
    ]

    Image.fromarray(np.tile(tile, (3, 2))[::-1]).save("small.pgm")
    Path("small.yaml").write_text(found.path.read_text().replace(found.image.name, "small.pgm"))
    poses = free_poses(depot)
    lidars = [true_robot(replace(depot, map=f"{size}.yaml")).lidar for size in ("large", "small")]
    large, small = (
        seconds / POSES * 1e6
        for seconds in best_times(*(each(item.scan, poses) for item in lidars), rounds=15)
    )
    return [
        *rows,
        (
            "scan, 100 million cells",
            f"{large:.0f} us",
            f"1 million {small:.0f} us",
            f"{large / small:.2f}",
        ),
    ]


def main(folder: Path) -> None:
    worlds = {
        name: Parameters(map=str(folder / f"{name}.yaml"), scan_range_max=reach)
        for name, reach in RANGES.items()
    }
    rows = large_map(worlds["depot"])  # first, or the memory of this process would count too
    rows += [scan_speed(*item) for item in worlds.items()]
    if "--no-ir-sim" not in sys.argv:
        rows += [step_speed(*item) for item in worlds.items()]
    print_table([("", "robo_sim", "baseline", "ratio"), *rows], numbers_right=True)


if __name__ == "__main__":
    maps = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(maps)
