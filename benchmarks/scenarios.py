"""Movers, crowds of obstacles and fleets, beside baselines measured in the same run. Linux.

scripts/env pip install -r benchmarks/requirements.txt
scripts/env python benchmarks/scenarios.py [--no-ros]
"""

import contextlib
import io
import math
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml
from lab import best_times

from robo_sim import World
from robo_sim.view.terminal import print_table

Row = tuple[str, ...]
SPEED, TURN_RATE = 0.2, 0.4  # round a circle of 0.5 m
RANGE = 8.0


def write_yaml(name: str, tree: dict) -> str:
    Path(name).write_text(yaml.safe_dump(tree))
    return name


def circling_job(world: World, steps: int) -> Callable[[], None]:
    """Return a job whose every step commands each robot, drives for 0.1 s and scans."""

    def job() -> None:
        for _ in range(steps):
            for robot in world.robots.values():
                robot.command(SPEED, TURN_RATE)
            world.step(0.1)
            for robot in world.robots.values():
                robot.scan()

    return job


def benchmark_movers(*, in_the_way: bool) -> Row:
    """Time 20 people in 10 x 10 m against ir-sim. `in_the_way` lets them cross the robot."""
    paths = np.random.default_rng(0).uniform(-5, 5, (60, 2, 2)).round(2)
    nearest = np.hypot(*(np.linspace(paths[:, 0], paths[:, 1], 100) - (0, 0.5)).T).min(axis=1)
    paths = paths[in_the_way | (nearest > 1.0)][:20]
    movers = {
        f"person{number}": {"circle": 0.2, "path": path.tolist(), "speed": 0.8}
        for number, path in enumerate(paths)
    }
    scenario = write_yaml("movers.yaml", {"obstacles": movers, "scan_range_max": RANGE})
    lidar = {"name": "lidar2d", "range_max": RANGE, "angle_range": 6.283, "number": 360}
    irsim_config = {
        "world": {"height": 12, "width": 12, "offset": [-6, -6], "step_time": 0.1}
        | {"collision_mode": "unobstructed", "sample_time": 1e6},
        "robot": {"kinematics": {"name": "diff"}, "shape": {"name": "circle", "radius": 0.09}}
        | {"state": [0, 0, 0], "goal": [99, 99, 0], "sensors": [lidar]},
        "obstacle": [
            {"kinematics": {"name": "omni"}, "shape": {"name": "circle", "radius": 0.2}}
            | {"state": [*start, 0], "goal": [[*end, 0], [*start, 0]], "vel_max": [0.8, 0.8]}
            | {"behavior": {"name": "dash", "loop": True}}
            for start, end in paths.tolist()
        ],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        import irsim

        irsim_env = irsim.make(write_yaml("ir_sim.yaml", irsim_config), headless=True)
    action = np.array([[SPEED], [TURN_RATE]])
    fine, coarse, baseline = best_times(
        circling_job(World(scenario), 300),
        circling_job(World(scenario, {"physics_rate": 10, "control_rate": 10}), 300),
        lambda: [irsim_env.step(action) for _ in range(10)],
        rounds=15,
    )
    fine, coarse, baseline = fine / 300e-6, coarse / 300e-6, baseline / 10e-6
    return (
        "20 movers, step and scan" + (", pushing one" if in_the_way else ""),
        f"{fine:.0f} ({coarse:.0f}) us",
        f"ir-sim {baseline:.0f} us",
        f"{baseline / fine:.0f} ({baseline / coarse:.0f})",
    )


def benchmark_static_obstacles() -> Row:
    """Time 300 circles in the office, clear of the robot's path, against the bare map."""
    points = np.random.default_rng(0).uniform((-2, -2), (9, 6), (400, 2)).round(2).tolist()
    clear = [point for point in points if math.dist(point, (0, 0.5)) > 1.0][:300]
    circles = {f"post{n}": {"circle": 0.05, "pose": point} for n, point in enumerate(clear)}
    worlds = [
        World(write_yaml("circles.yaml", {"map": "office", "obstacles": circles})),
        World(parameters={"map": "office"}),
    ]
    full, bare = (
        seconds / 160e-6
        for seconds in best_times(*(circling_job(world, 160) for world in worlds), rounds=15)
    )
    return "300 circles in a map", f"{full:.0f} us", f"bare {bare:.0f} us", f"{full / bare:.2f}"


def write_fleet(count: int) -> str:
    """Write a scenario with rows of robots, 1.5 m apart so that their circles don't cross."""
    row = max(math.isqrt(count), 10)
    robots = {
        f"robot{n}": {"initial_pose": [1.5 * (n % row), 1.5 * (n // row), 0]} for n in range(count)
    }
    return write_yaml(f"fleet{count}.yaml", {"robots": robots, "scan_rate": 10})


def benchmark_fleets() -> list[Row]:
    # All take about as long, so that a busy moment hits them alike.
    counts = (10, 100, 1000)
    jobs = (circling_job(World(write_fleet(count)), 10_000 // count) for count in counts)
    paces = [
        1000 / count / took
        for count, took in zip(counts, best_times(*jobs, rounds=15), strict=True)
    ]
    return [
        (f"{count:,} robots, 1 s", f"{1e3 / pace:.1f} ms", "real time", f"{pace:.1f}")
        for count, pace in zip(counts, paces, strict=True)
    ]


def benchmark_ros_fleet() -> list[Row]:
    """Compare sim_node's CPU use for ten robots and for one, with every topic subscribed."""
    import nodes
    import rclpy
    from geometry_msgs.msg import Twist

    rclpy.init()
    probe, listener, twist = rclpy.create_node("probe"), rclpy.create_node("listener"), Twist()
    twist.linear.x, twist.angular.z = SPEED, TURN_RATE
    publishers = []
    for namespace in ("alone", *(f"robot{n}" for n in range(10))):
        nodes.listen_to_all(listener, f"{namespace}/")
        publishers.append(probe.create_publisher(Twist, f"{namespace}/cmd_vel", 1))
    alone = nodes.nodes(nodes.SIM, map="room")[nodes.SIM] + ["-r", "__ns:=/alone"]
    commands = nodes.nodes(nodes.SIM, scenario_file=write_fleet(10)) | {"alone": alone}
    with nodes.running(commands) as run:
        shares = nodes.cpu_shares(
            *run.values(), meanwhile=lambda: [publisher.publish(twist) for publisher in publishers]
        )
        first, last = (nodes.next_report(probe, nodes.SIM) for _ in range(2))
        while float(last["simulated_time"]) - float(first["simulated_time"]) < 10:
            last = nodes.next_report(probe, nodes.SIM)
    real_time_factor = (float(last["simulated_time"]) - float(first["simulated_time"])) / (
        last["heard_at"] - first["heard_at"]
    )
    each, one = shares[0] / 10, shares[1]
    return [
        ("sim_node, CPU for each of 10", f"{each:.1%}", f"alone {one:.1%}", f"{each / one:.2f}"),
        ("its pace", "", "real time", f"{real_time_factor:.2f}"),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        rows = [benchmark_movers(in_the_way=in_the_way) for in_the_way in (False, True)]
        rows += [benchmark_static_obstacles(), *benchmark_fleets()]
        rows += [] if "--no-ros" in sys.argv else benchmark_ros_fleet()
    print_table([("", "robo_sim", "baseline", "ratio"), *rows], numbers_right=True)
