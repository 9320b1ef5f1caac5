"""A Recording as a page of its own: a file to pass on, or the output of a notebook's cell."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from robo_sim.core.parameters import has_lidar
from robo_sim.files.access import atomic_write, expand_user
from robo_sim.physics.models.model import ObstacleSpec
from robo_sim.simulation.recording import FRAME_PERIOD, Recording
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.timeline import Timeline, as_json, document, setting_of

MAX_SIZE = 16_000_000  # characters in all tracks together
_THINNED = {
    "poses": "poses",
    "scans": "scans",
    "cast": "obstacles",
    "routes": "routes",
    "marks": "events",
}


class ReplayPage:
    """The replay of a recording as it is now. `verdict` stands beside the title."""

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
            timeline.add(frame)
        periods = {what: timeline.tracks[track].spacing for track, what in _THINNED.items()}
        periods["poses"] = max(periods["poses"], recording.frame_period)
        thinned = [f"{what} every {p:g} s" for what, p in periods.items() if p > FRAME_PERIOD]
        notes = [verdict, f"thinned to {', '.join(thinned)}" if thinned else ""]
        setting, verdict = setting_of(recording.scenario, title), " · ".join(filter(None, notes))
        self._page = document(
            f'{{"setting":{as_json(setting)},"verdict":{as_json(verdict)},'
            f'"tracks":{timeline.frames_since({})}}}'
        )

    def save(self, path: str | Path) -> None:
        """Write it as one HTML file, which needs no network."""
        with atomic_write(expand_user(path)) as draft:
            draft.write_text(self._page, encoding="utf-8")

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook leave each other alone."""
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
    """Say how far the odometry ends from the truth."""
    return f"the odometry ends {100 * error:.1f} cm off"


def _with_estimates(frames: Iterable[Snapshot], recording: Recording) -> Iterator[Snapshot]:
    """Fill in the odometry's covariance, where the run left it out to save time."""
    times = [frame.time for frame in recording.frames]
    estimates = {
        name: record.estimates(times)
        for name, record in recording.robots.items()
        if len(record.samples) and not recording.frames[-1].robots[name].estimate
    }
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
    stage, specs = Simulation(replace(scenario, events=()), allow_overlap=True), None
    for frame in frames:
        stage.clock.steps = round(frame.time * stage.clock.rate)
        for name, state in frame.robots.items():
            if state.condition.parameters is not stage.robots[name].parameters:
                stage.robots[name].reconfigure(state.condition.parameters)
            stage.robots[name].place(state.truth)
        if frame.specs is not specs:
            stage.obstacles.clear()
            stage.obstacles.place(frame.specs)
        if frame.specs is not specs or frame.moving:
            movers = frame.moving.items()
            stage.obstacles.place(
                {name: ObstacleSpec(at.parts()[0], at.pose) for name, at in movers}
            )
            stage.invalidate_caches()
        specs, robots = frame.specs, dict(frame.robots)
        for name in unread:
            lidar = stage.robots[name].lidar
            if (exact or lidar.is_due()) and "scan" not in robots[name].faults:
                robots[name] = replace(robots[name], scan=lidar.sweep(noisy=not exact))
        yield replace(frame, robots=robots)
