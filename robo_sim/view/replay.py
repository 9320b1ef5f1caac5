"""A Recording as a page of its own: a file to pass on, or the output of a notebook's cell."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from robo_sim.core.parameters import has_lidar
from robo_sim.files.access import atomic_write, expand_user
from robo_sim.physics.models import ObstacleSpec
from robo_sim.simulation.recording import FRAME_PERIOD, Recording, Snapshot
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.simulation import Simulation
from robo_sim.view.timeline import Timeline, describe_scene, render_page, to_json

MAX_SIZE = 16_000_000  # characters in all tracks together


class ReplayPage:
    """A self-contained HTML replay of a recording. `verdict` is shown beside the title."""

    def __init__(
        self,
        recording: Recording,
        title: str = "",
        verdict: str = "",
        *,
        exact_scans: bool = False,
        casts_scans: bool = True,
    ) -> None:
        timeline = Timeline(recording.scenario, MAX_SIZE)
        frames = _with_scans(recording, exact=exact_scans) if casts_scans else recording.frames
        for frame in _with_estimates(frames, recording):
            timeline.add_frame(frame)
        periods = {name: track.spacing for name, track in timeline.tracks.items()}
        periods["poses"] = max(periods["poses"], recording.frame_period)
        thinned = [f"{name} every {p:g} s" for name, p in periods.items() if p > FRAME_PERIOD]
        note = f"thinned to {', '.join(thinned)}".replace("entities", "obstacles")
        verdict = " · ".join(filter(None, (verdict, note if thinned else "")))
        scene = describe_scene(recording.scenario, title)
        self._page = render_page(
            f'{{"scene":{to_json(scene)},"verdict":{to_json(verdict)},'
            f'"tracks":{timeline.frames_since({})}}}'
        )

    def save(self, path: str | Path) -> None:
        """Write it as one HTML file, which needs no network."""
        with atomic_write(expand_user(path)) as draft:
            draft.write_text(self._page, encoding="utf-8")

    def _repr_html_(self) -> str:
        """Embed the page in an iframe, which isolates it from the notebook."""
        return (
            '<iframe title="robo_sim replay" sandbox="allow-scripts allow-forms" '
            'style="width: 100%; height: 620px; border: 1px solid #d8dce1" '
            f'srcdoc="{html.escape(self._page)}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<a replay: a notebook shows it, and .save('run.html') writes it>"


def mission_replay(result: MissionResult, title: str = "") -> ReplayPage:
    """Make the replay of a mission, with its verdict and its end error beside the title."""
    recording, verdict = result.recording, describe_end_error(result.end_error)
    if len(recording.robots) > 1:
        verdict += f" for {next(iter(result.robots))}"
    if result.failed:
        verdict = f"failed: {'; '.join(result.verdict.reasons)}"
    elif recording.scenario.is_judged:
        verdict = f"passed; {verdict}"
    return ReplayPage(recording, title, verdict)


def describe_end_error(error: float) -> str:
    return f"the odometry ends {100 * error:.1f} cm off"


def _with_estimates(frames: Iterable[Snapshot], recording: Recording) -> Iterator[Snapshot]:
    """Fill in the odometry's covariance, where the run left it out to save time."""
    last = recording.frames[-1].robots
    estimates = {name: recording.estimates(name) for name in last if not last[name].estimate}
    for frame in frames:
        filled = {n: replace(frame.robots[n], estimate=next(e)) for n, e in estimates.items()}
        yield replace(frame, robots={**frame.robots, **filled})


def _with_scans(recording: Recording, *, exact: bool) -> Iterator[Snapshot]:
    """Cast scans from the recorded poses, for the lidars that nobody read during the run.

    They come at the lidar's rate and with its noise; or, if `exact`, with each frame and none.
    """
    scenario, frames = recording.scenario, recording.frames
    unread = [name for name in scenario.robots if not any(f.robots[name].scan for f in frames)]
    if not (unread and (has_lidar(scenario.parameters) or any(frame.specs for frame in frames))):
        yield from frames
        return
    # It is never stepped: each frame's poses are copied into it.
    simulation, specs = Simulation(replace(scenario, events=()), allow_overlap=True), None
    for frame in frames:
        simulation.clock.steps = round(frame.time * simulation.clock.rate)
        for name, state in frame.robots.items():
            if state.parameters is not simulation.robots[name].parameters:
                simulation.robots[name].reconfigure(state.parameters)
            simulation.robots[name].place(state.truth)
        if frame.specs is not specs:
            simulation.obstacles.clear()
            simulation.obstacles.place(frame.specs)
        if frame.specs is not specs or frame.moving:
            movers = {n: ObstacleSpec(at.parts()[0], at.pose) for n, at in frame.moving.items()}
            simulation.obstacles.place(movers)
            simulation.invalidate_caches()
        specs, robots = frame.specs, dict(frame.robots)
        for name in unread:
            lidar = simulation.robots[name].lidar
            if (exact or lidar.is_due()) and "scan" not in robots[name].faults:
                robots[name] = replace(robots[name], scan=lidar.sweep(noisy=not exact))
        yield replace(frame, robots=robots)
