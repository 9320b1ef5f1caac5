"""Public Gazebo worlds: what is read of them, and what they cost beside the map `office`.

scripts/env python benchmarks/gazebo.py WORLDS SANDBOX

WORLDS holds the .world files below, of turtlebot3_simulations (Apache-2.0) and the BARN challenge
(MIT), with their models/ beside it. SANDBOX is tb3_sandbox.yaml of nav2_bringup (Apache-2.0).
"""

import math
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from lab import best_times
from world import POSES, each, free_poses, true_robot

from robo_sim import Parameters, Pose, load_parameters
from robo_sim.files.maps import load_scene, scene_warnings
from robo_sim.physics.distance import DistanceQuery
from robo_sim.physics.grid import OCCUPIED
from robo_sim.physics.shapes import circle
from robo_sim.physics.solids import Group, fixed_solid
from robo_sim.physics.volumes import Mesh, Volume
from robo_sim.view.terminal import print_table

Row = tuple[str, ...]
HEIGHT = 0.182  # m; a Burger's lidar
VISIBLE_SHAPES = {
    "turtlebot3_dqn_stage4": {"box": 11, "cylinder": 2},
    "turtlebot3_house": {"box": 52, "cylinder": 4},
    "turtlebot3_world": {"cylinder": 9, "mesh": 6},
    "barn_0": {"cylinder": 209},
}
# From a point, at 0, 90, 180 and 270 degrees, as an independent reader has them.
RANGES = {
    # Its beam at 90 degrees runs along the end face of a wall, from 1.425 to 1.575 m.
    "turtlebot3_dqn_stage4": ((0.0, 0.0), (2.350, 1.575, 1.125, 2.350)),
    "turtlebot3_house": ((-2.0, 1.0), (1.875, 4.200, 3.075, 1.100)),
    "barn_0": ((-2.25, 3.0), (math.inf, 4.125, 2.175, 2.925)),
}
HOUSE_MESHES = ("mailbox", "trash_can", "table_lightmap")
SANDBOX_GAPS = (0.026, 0.11)  # m; the median and the greatest, to these digits
LOAD_SCRIPT = """
import sys, time
from robo_sim import Parameters, Robot
from xml.etree import ElementTree
began = time.perf_counter()
Robot(Parameters(map=sys.argv[1], scan_height=0.182, initial_pose=(-900, -900, 0))).scan()
loaded = time.perf_counter()
from pathlib import Path
world = Path(sys.argv[1])
files = [world, *world.parents[1].glob(f"models/{world.stem}/model.sdf")]
again = time.perf_counter()
[ElementTree.parse(path) for path in files]
print(loaded - began, time.perf_counter() - again)
"""


def world_parameters(folder: Path, name: str) -> Parameters:
    exact = {"scan_noise_std": 0.0, "scan_angle_min": 0.0, "scan_beams": 4}
    return Parameters(map=str(folder / f"{name}.world"), scan_height=HEIGHT, **exact)


def volume_type(volume: Volume) -> str:
    if isinstance(volume, Mesh):
        return "mesh"
    return "cylinder" if volume.slice_at(HEIGHT).visible[0].radius else "box"


def run_checks(folder: Path, sandbox: Path) -> Iterator[tuple[str, object, object]]:
    """Yield each check's description, its actual value and its expected value."""
    for name, expected in VISIBLE_SHAPES.items():
        parameters = world_parameters(folder, name)
        volumes = (v for plan in load_scene(parameters).models.values() for v in plan.shape.volumes)
        kinds = Counter(
            volume_type(volume) for volume in volumes if volume.slice_at(HEIGHT).visible
        )
        yield f"{name}, seen", dict(sorted(kinds.items())), expected
        if name in RANGES:
            position, ranges = RANGES[name]
            actual = true_robot(parameters).lidar.scan(*Pose(*position)).round(3)
            yield f"{name}, from {position}", tuple(actual.tolist()), ranges
    warnings = " ".join(scene_warnings(world_parameters(folder, "turtlebot3_house")))
    reported = tuple(mesh for mesh in HOUSE_MESHES if mesh in warnings)
    yield "turtlebot3_house, missing meshes named", reported, HOUSE_MESHES
    gaps = map_to_slice_distances(sandbox, world_parameters(folder, "turtlebot3_world"))
    actual = (round(float(np.median(gaps)), 3), math.ceil(100 * max(gaps)) / 100)
    yield f"turtlebot3_world, m to {len(gaps)} cells of tb3_sandbox", actual, SANDBOX_GAPS


def map_to_slice_distances(map_file: Path, world: Parameters) -> list[float]:
    """The distance from each occupied cell's center to the nearest outline of the world."""
    grid = load_scene(Parameters(map=str(map_file))).walls.grid
    rows, columns = np.nonzero(grid.cells == OCCUPIED)
    cells = complex(*grid.origin[:2]) + grid.resolution * (columns + 1j * rows + 0.5 + 0.5j)
    plans = load_scene(world).models.values()
    shapes = [
        shape.at(plan.pose) for plan in plans for shape in plan.shape.slice_at(HEIGHT).visible
    ]
    query = DistanceQuery(circle(0.0), Group([fixed_solid("", shape) for shape in shapes]))
    return [abs(query.gap(at.real, at.imag, 0.0, math.inf)) for at in cells.tolist()]


def load_time(folder: Path, name: str) -> Row:
    """Time a new process up to its first scan. The baseline only parses the same files."""
    command = [sys.executable, "-c", LOAD_SCRIPT, folder / f"{name}.world"]
    runs = [subprocess.check_output(command, text=True, timeout=60).split() for _ in range(5)]
    measured, reference = np.array(runs, dtype=float).min(axis=0)
    return (
        f"load {name}",
        f"{measured:.2f} s",
        f"XML alone {reference:.3f} s",
        f"{measured / reference:.0f}",
    )


def sample_free_poses(parameters: Parameters) -> list[Pose]:
    """Random collision-free poses within the bounding box of the world's obstacles."""
    plans = load_scene(parameters).models.values()
    shapes = [
        shape.at(plan.pose) for plan in plans for shape in plan.shape.slice_at(HEIGHT).collidable
    ]
    corners = np.array([(at.real, at.imag) for shape in shapes for at in shape.corners])
    bumper, random, poses = true_robot(parameters).body.bumper, np.random.default_rng(0), []
    while len(poses) < POSES:
        x, y = random.uniform(corners.min(axis=0), corners.max(axis=0)).tolist()
        if not bumper.blocker_at(pose := Pose(x, y, random.uniform(-3, 3))):
            poses.append(pose)
    return poses


def scan_time(folder: Path, name: str, max_range: float) -> Row:
    office = load_parameters(robot="turtlebot3_burger", map="office", scan_range_max=max_range)
    world = replace(office, map=str(folder / f"{name}.world"))
    jobs = (
        each(true_robot(world).lidar.scan, sample_free_poses(world)),
        each(true_robot(office).lidar.scan, free_poses(office)),
    )
    measured, reference = (seconds / POSES * 1e6 for seconds in best_times(*jobs, rounds=30))
    ratio = f"{measured / reference:.1f}"
    return (
        f"scan in {name}, {max_range:g} m",
        f"{measured:.0f} us",
        f"office {reference:.0f} us",
        ratio,
    )


def main(folder: Path, sandbox: Path) -> None:
    rows = [
        (what, str(measured), "the same" if measured == reference else str(reference))
        for what, measured, reference in run_checks(folder, sandbox)
    ]
    print_table([("", "robo_sim", "expected"), *rows])
    names = ("turtlebot3_house", "barn_0")
    rows = [load_time(folder, name) for name in names]
    rows += [scan_time(folder, name, max_range) for name in names for max_range in (3.5, 12.0)]
    print()
    print_table([("", "robo_sim", "baseline", "ratio"), *rows], numbers_right=True)


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:3]))
