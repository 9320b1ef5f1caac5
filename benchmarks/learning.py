"""`Robot` and the Gymnasium environment in `room`, beside three other simulators. Linux.

scripts/env pip install -r benchmarks/requirements.txt
scripts/env python benchmarks/learning.py [FOLDER...]

A FOLDER holds f1tenth_gym's package `f110_gym`, which needs Numba, or the built package `cpp`
of irsim-x. Without it, that peer's rows are left out.
"""

import math
import multiprocessing
import os
import sys
import tempfile
import time
import types
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
from world import in_ir_sim

from robo_sim import Parameters, Pose, Robot
from robo_sim.files.access import find_shipped
from robo_sim.files.maps import load_scene
from robo_sim.physics.grid import OCCUPIED
from robo_sim.view.terminal import print_table

NAME = "robo_sim.learning:RoboSim/Navigate-v0"
STEPS, ROUNDS = 1000, 100
RANDOMIZE = {"slip_probability": (0, 0.1), "scan_noise_std": (0, 0.03)}
# Forward and astray, so that an episode is about as long as a trained policy's.
ACTIONS = np.random.default_rng(0).uniform((0.5, -1), (1, 1), (STEPS, 2)).astype(np.float32)

# A car of the robot's size would turn too fast for one step of 0.1 s, so these are its own values.
CAR = {
    "mu": 1.0489, "C_Sf": 4.718, "C_Sr": 5.4562, "lf": 0.15875, "lr": 0.17145, "h": 0.074,
    "m": 3.74, "I": 0.04712, "s_min": -0.4189, "s_max": 0.4189, "sv_min": -3.2, "sv_max": 3.2,
    "v_switch": 7.319, "a_max": 9.51, "v_min": -5.0, "v_max": 20.0, "width": 0.31, "length": 0.58,
}  # fmt: skip

Job = Callable[[], object]


def mean_times(*jobs: Job, rounds: int = ROUNDS) -> list[float]:
    """They take many short turns. The best turn would favour one with few resets."""
    times = np.empty((1 + rounds, len(jobs)))
    for turn, index in np.ndindex(times.shape):
        began = time.perf_counter()
        jobs[index]()
        times[turn, index] = time.perf_counter() - began
    return times[1:].mean(axis=0).tolist()  # the first one loads and compiles


def environment(**values: object) -> Job:
    """As `make` gives it, and with its resets."""
    env = gymnasium.make(NAME, **values)
    env.reset(seed=0)

    def job() -> None:
        for action in ACTIONS:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return job


def bare_robot(beams: int) -> Job:
    """A command, 0.1 s of default physics and odometry, and a scan. It drives round a circle."""
    robot = Robot(Parameters(map="room", scan_beams=beams))

    def job() -> None:
        robot.world.move("robot", (0, 0, 0))  # or it would drift into a wall
        for _ in range(STEPS):
            robot.command(0.15, 1.0)
            robot.world.step(0.1)
            robot.scan()
        assert not robot.collisions

    return job


def f1tenth_core(folder: Path, beams: int) -> Job:
    """One Euler step and a scan, without its Gym wrapper, whose old Gym is kept from loading."""
    for name in ("f110_gym", "f110_gym.envs"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(folder / name.replace(".", "/"))]
    from f110_gym.envs.base_classes import Integrator, RaceCar, Simulator

    RaceCar.scan_simulator = None  # all cars share the first one's lidar
    RaceCar(CAR, 0, num_beams=beams, fov=math.tau * (1 - 1 / beams))
    simulator = Simulator(CAR, 1, 0, time_step=0.1, integrator=Integrator.Euler)
    simulator.set_map(str(find_shipped("map", "room")), ".png")
    steering_and_speed = np.array([[0.4, 0.2]])

    def job() -> None:
        simulator.reset(np.array([[0.0, -0.7, 0.0]]))
        for _ in range(STEPS):
            seen = simulator.step(steering_and_speed)
        assert len(seen["scans"][0]) == beams

    return job


def irsim_x_core(folder: Path, beams: int) -> Job:
    """One kinematic step and a scan in its C++ core, with the room's walls as 19 rectangles."""
    sys.path.append(str(folder))
    from cpp import SimWorld

    world, grid = SimWorld(), load_scene(Parameters(map="room")).walls.grid
    world.set_step_time(0.1)
    world.add_robot(0, 0.0, 0.0, 0.0)
    walls = np.pad(grid.cells == OCCUPIED, (0, 1))
    while walls.any():
        row, column = np.argwhere(walls)[0]
        width = walls[row, column:].argmin()
        height = walls[row:, column : column + width].all(axis=1).argmin()
        walls[row : row + height, column : column + width] = False
        x, y = grid.to_map(column + width / 2, row + height / 2)
        sizes = {"half_w": width * grid.resolution / 2, "half_h": height * grid.resolution / 2}
        world.add_obstacle({"type": "rect", "x": x, "y": y, **sizes})
    world.rebuild_lidar_grid()
    twist = np.array((0.15, 1.0), np.float32)
    angles = np.linspace(0, math.tau, beams, endpoint=False, dtype=np.float32)
    ours = Robot(Parameters(map="room", scan_beams=beams)).scan()
    assert np.median(np.abs(world.raycast(0, angles, 12.0) - ours)) < 1e-5

    def job() -> None:
        for _ in range(STEPS):
            world.step(twist, 2)
            world.raycast(0, angles, 12.0)

    return job


def speed(beams: int, folders: list[Path]) -> list[tuple[str, ...]]:
    world, few = in_ir_sim(Parameters(map="room", scan_beams=beams), Pose()), 5
    peers = {"ir-sim": (lambda: [world.step(np.array([[0.04], [0.53]])) for _ in range(few)], few)}
    for folder in folders:
        if (folder / "f110_gym").is_dir():
            peers["f1tenth_gym"] = (f1tenth_core(folder, beams), STEPS)
        else:
            peers["irsim-x"] = (irsim_x_core(folder, beams), STEPS)
    ours = {"Robot": bare_robot(beams), "environment": environment(scan_beams=beams)}
    times = mean_times(*ours.values(), *(job for job, _ in peers.values()))
    return [
        row(f"{name}, {beams} beams", STEPS / took, peer, peers[peer][1] / its_time)
        for name, took in zip(ours, times[:2], strict=True)
        for peer, its_time in zip(peers, times[2:], strict=True)
    ]


def row(name: str, rate: float, baseline: str, its_rate: float) -> tuple[str, ...]:
    return name, f"{rate:,.0f} steps/s", f"{baseline} {its_rate:,.0f}", f"{rate / its_rate:.2f}"


def work(_number: int) -> None:
    job = environment()
    for _ in range(20):
        job()


def two_processes() -> tuple[str, ...]:
    """Each has an environment of its own."""
    with multiprocessing.Pool(2) as pool:
        one, two = mean_times(*(lambda n=n: pool.map(work, range(n)) for n in (1, 2)), rounds=10)
    return row("two processes", 2 * 20 * STEPS / two, "one", 20 * STEPS / one)


def vector_wrappers() -> tuple[str, ...]:
    """Two environments, of which the asynchronous wrapper gives each a process."""
    both = [gymnasium.make_vec(NAME, 2, mode) for mode in ("async", "sync")]
    pairs = ACTIONS.reshape(-1, 2, 2)
    for envs in both:
        envs.reset(seed=0)
    times = mean_times(*(lambda e=e: list(map(e.step, pairs)) for e in both), rounds=20)
    for envs in both:
        envs.close()
    return row("AsyncVectorEnv", STEPS / times[0], "SyncVectorEnv", STEPS / times[1])


def memory() -> tuple[str, ...]:
    """With parameters that change, so that nothing can be kept for each value."""
    job, megabytes = environment(randomize=RANDOMIZE), []
    for _ in range(1_000_000 // STEPS):
        job()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    early, late = megabytes[len(megabytes) // 10 - 1], megabytes[-1]
    return "a million steps", f"{late:.1f} MB", f"100,000: {early:.1f} MB", f"{late / early:.2f}"


if __name__ == "__main__":
    given = [Path(word).resolve() for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        # First, or the other simulators' memory and threads would count too.
        rows = [memory(), two_processes(), vector_wrappers()]
        rows = [*speed(360, given), *speed(64, given), *speed(1080, given), *rows]
    print_table([("", "robo_sim", "baseline", "ratio"), *rows], numbers_right=True)
