"""Measures from a Recording's poses what the run left out to save time: gaps and scans."""

from collections.abc import Iterator
from dataclasses import replace

from robo_sim.core.parameters import has_lidar
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.movers import Mover
from robo_sim.physics.shapes import Shape
from robo_sim.simulation.recording import Recording, Snapshot
from robo_sim.simulation.simulation import Simulation


def restaged_frames(
    recording: Recording, *, with_scans: bool = False, exact: bool = False
) -> Iterator[Snapshot]:
    """Yield the frames with each robot's gap and, `with_scans`, the scans that nobody read.

    Scans come at the lidar's rate and with its noise; or, if `exact`, with each frame and none.
    """
    scenario, frames = recording.scenario, recording.frames
    if not (has_lidar(scenario.parameters) or any(frame.specs for frame in frames)):
        yield from frames
        return
    names = scenario.robots if with_scans else ()
    unread = {name for name in names if not any(frame.robots[name].scan for frame in frames)}
    # It is never stepped: each frame's poses are copied into it.
    simulation, specs = Simulation(replace(scenario, events=()), allow_overlap=True), None
    for frame in frames:
        is_changed = frame.specs is not specs or not frame.moving.keys() <= frame.specs.keys()
        simulation.clock.set_steps(round(frame.time * simulation.clock.rate))
        for name, state in frame.robots.items():
            if state.parameters is not simulation.robots[name].parameters:
                simulation.robots[name].reconfigure(state.parameters)
                is_changed = True
            simulation.robots[name].place(state.truth)
        if frame.specs is not specs:
            simulation.obstacles.clear()
            simulation.obstacles.place(frame.specs)
        for name, (shape, pose) in frame.moving.items():
            if isinstance(mover := simulation.obstacles.get(name), Mover):
                mover.move_to(*pose)
            else:  # a robot that was spawned
                assert isinstance(shape, Shape)
                simulation.obstacles.place({name: ObstacleSpec(shape, pose)})
        if is_changed:
            simulation.invalidate_caches()
        simulation.surroundings.movers.is_stale = simulation.surroundings.bodies.is_stale = True
        specs, states = frame.specs, {}
        for name, state in frame.robots.items():
            robot, scan = simulation.robots[name], state.scan
            if name in unread and (exact or robot.lidar.is_due()) and "scan" not in state.faults:
                scan = robot.lidar.sweep(not exact)
            states[name] = state.replace(scan=scan, gap=robot.body.bumper.clearance())
        yield frame.with_robots(states)
