"""A film as a page of its own: a file to pass on, or the output of a notebook's cell."""

import html
from pathlib import Path

from robo_sim.core.parameters import Parameters
from robo_sim.files.access import replacing, user_path
from robo_sim.files.maps import scene_of
from robo_sim.simulation.mission import snapshots_of
from robo_sim.simulation.result import MissionResult, failure
from robo_sim.simulation.scenario import Scenario
from robo_sim.studies import replay_snapshots
from robo_sim.studies.log_replay import TURNING_WALLS, Replay
from robo_sim.view.document import document, setting_of
from robo_sim.view.timeline import FRAME_RATE, Film, as_json

_THINNED = {
    "poses": "poses",
    "scans": "scans",
    "cast": "obstacles",
    "routes": "routes",
    "marks": "events",
}


class ReplayPage:
    """The film as it is now. `verdict` stands beside the title."""

    def __init__(self, film: Film, title: str = "", verdict: str = "") -> None:
        film.catch_up()
        thinned = [
            f"{what} every {film.tracks[track].spacing:g} s"
            for track, what in _THINNED.items()
            if film.tracks[track].spacing > 1.0 / FRAME_RATE
        ]
        notes = [verdict, f"thinned to {', '.join(thinned)}" if thinned else ""]
        setting = setting_of(film.scenario, scene_of(film.scenario.parameters), title)
        verdict = " · ".join(filter(None, notes))
        self._page = document(
            f'{{"setting":{as_json(setting)},"verdict":{as_json(verdict)},"tracks":{film.news({})}}}'
        )

    def save(self, path: str | Path) -> None:
        """Write it as one HTML file, which needs no network."""
        with replacing(user_path(path)) as draft:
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


def mission_replay(result: MissionResult, title: str = "", film: Film | None = None) -> ReplayPage:
    """A mission without ROS needs no film, since it can be driven again."""
    verdict = _ends_off(result.end_error)
    if len(result._drives) > 1:
        verdict += f" for {result._name}"
    if result.failed:
        verdict = f"failed: {failure(result)}"
    elif result._scenario.is_judged:
        verdict = f"passed; {verdict}"
    return ReplayPage(film or Film.of(result._scenario, snapshots_of(result)), title, verdict)


def log_replay(replay: Replay, parameters: Parameters, title: str) -> ReplayPage:
    """Of the odometry over a log, in the map that the parameters name."""
    error = replay.figures().get("end_error")
    verdict = "the log has no ground truth" if error is None else _ends_off(error)
    if error is None and replay.log.scans:
        verdict += f"; {TURNING_WALLS}"
    film = Film.of(Scenario.of(parameters), replay_snapshots.snapshots_of(replay, parameters))
    return ReplayPage(film, title, verdict)


def _ends_off(error: float) -> str:
    return f"the odometry ends {100 * error:.1f} cm off"
