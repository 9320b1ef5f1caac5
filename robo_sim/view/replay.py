"""A Recording as a page of its own: a file to pass on, or the output of a notebook's cell."""

import html
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from robo_sim.files.access import atomic_write, expand_user
from robo_sim.simulation.recording import FRAME_PERIOD, Recording, Snapshot
from robo_sim.simulation.restaging import restaged_frames
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.verdict import Verdict
from robo_sim.view.timeline import Timeline, describe_scene, render_page, to_json

MAX_SIZE = 16_000_000  # characters in all tracks together


class ReplayPage:
    """A self-contained HTML replay of a recording. `note` is shown beside the title."""

    def __init__(
        self,
        recording: Recording,
        title: str = "",
        note: str = "",
        verdict: Verdict | None = None,
        *,
        exact_scans: bool = False,
        is_log: bool = False,
    ) -> None:
        timeline = Timeline(recording.scenario, MAX_SIZE)
        frames = restaged_frames(recording, with_scans=True, exact=exact_scans)
        for frame in _with_estimates(recording.frames if is_log else frames, recording):
            timeline.add_frame(frame)
        periods = {name: track.spacing for name, track in timeline.tracks.items()}
        periods["poses"] = max(periods["poses"], recording.frame_period)
        thinned = [f"{name} every {p:g} s" for name, p in periods.items() if p > FRAME_PERIOD]
        thinning = f"thinned to {', '.join(thinned)}".replace("entities", "obstacles")
        note = " · ".join(filter(None, (note, thinning if thinned else "")))
        scene = describe_scene(recording.scenario, title)
        self._page = render_page(
            f'{{"scene":{to_json(scene)},"note":{to_json(note)},'
            f'"verdict":{to_json(_encode_verdict(verdict))},"tracks":{timeline.frames_since({})}}}'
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
    recording, note = result.recording, describe_end_error(result.end_error)
    note += f" for {next(iter(result.robots))}" if len(recording.robots) > 1 else ""
    return ReplayPage(recording, title, note, result.verdict if result.has_verdict else None)


def describe_end_error(error: float) -> str:
    return f"the odometry ends {100 * error:.1f} cm off"


def _with_estimates(frames: Iterable[Snapshot], recording: Recording) -> Iterator[Snapshot]:
    """Fill in the odometry's covariance, where the run left it out to save time."""
    last = recording.frames[-1].robots
    estimates = {name: recording.estimates(name) for name in last if not last[name].estimate}
    for frame in frames:
        filled = {n: frame.robots[n].replace(estimate=next(e)) for n, e in estimates.items()}
        yield frame.with_robots(filled)


def _encode_verdict(verdict: Verdict | None) -> dict[str, Any] | None:
    """Encode the failures in the order of time, the decisive one first, and then what was met."""
    if verdict is None:
        return None
    findings = sorted(verdict.findings, key=lambda item: (item.met, item.is_pending, item.time))
    return {
        "passed": verdict.passed,
        "findings": [item.to_json() | {"text": verdict.describe(item)} for item in findings],
        "warnings": verdict.warnings,
    }
