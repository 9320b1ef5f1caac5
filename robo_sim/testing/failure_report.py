"""What a failed test leaves: its likely cause, and the run as a CSV, a picture and a replay."""

from pathlib import Path

from robo_sim.core.geometry import wrapped_pose
from robo_sim.files.tables.table import write_csv
from robo_sim.simulation.result import MissionResult
from robo_sim.testing.bench.bench import Bench
from robo_sim.view.replay import ReplayPage


def report_failure(
    bench: Bench,
    folder: Path,
    *,
    title: str,
    causes: list[str],
    was_busy: bool,
) -> str:
    """Write the files, and give the text. How a busy node ended shows where it was stuck."""
    from robo_sim.view.figures.mission import plot_mission

    world = bench.simulation
    recording = world.finish_recording()
    seed, robot = world.scenario.parameters.seed, next(iter(world.robots.values()))
    table, picture, page = (folder / f"seed{seed}.{end}" for end in ("csv", "png", "html"))
    write_csv(table, MissionResult(recording, world.judge.verdict()).columns())
    plot_mission(recording, f"seed {seed}", picture)
    x, y, yaw = wrapped_pose(robot.body.pose)
    place = f"truly at x {x:.3f}, y {y:.3f}, yaw {yaw:.3f}"
    collisions = f"{len(robot.body.collisions)} collision(s)"
    lines = [*causes, f"seed {seed}, after {world.clock.time:g} s: {place}; {collisions}"]
    lines += [may_not_repeat(bench)] if bench.pace.why_real_time else []
    ReplayPage(recording, title, "; ".join(lines)).save(page)
    outputs = (process.output(with_ending=was_busy) for process in bench.peers.processes)
    return "\n".join([*lines, str(table), str(picture), str(page), *outputs])


def may_not_repeat(bench: Bench) -> str:
    """The caution for a run in real time."""
    return f"this run goes in real time and may not repeat: {bench.pace.why_real_time}"
