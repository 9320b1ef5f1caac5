"""Writes a check's reports, and publishes them in a folder that may hold the user's files too.

Names and reasons come from users, so each format escapes them.
"""

import contextlib
import csv
import hashlib
import html
import itertools
import json
import os
import re
import signal
import string
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from robo_sim.core.errors import InputError
from robo_sim.files.access import atomic_write, check_outputs
from robo_sim.testing.check_run import RunResult, printable

ResultsByNode = Sequence[Sequence[RunResult]]  # for each node, each seed's result

CSV_FILE, JUNIT_FILE, INDEX_FILE = "results.csv", "junit.xml", "index.html"
_MANIFEST = ".robo_sim-check.json"  # the name and SHA-256 of each file that the last check wrote
_CSV_HEADER = (
    "node,seed,passed,unmet,reason,time_s,true_x_m,true_y_m,true_yaw_rad,collisions,clearance_m,"
    "track_error_m,repeatable,expectations,warnings\r\n"
)


def write_reports(folder: Path, title: str, results: ResultsByNode) -> None:
    """Write results.csv, junit.xml and index.html."""
    _write_csv(folder / CSV_FILE, itertools.chain(*results))
    _write_junit(folder / JUNIT_FILE, printable(title), list(itertools.chain(*results)))
    _write_index(folder / INDEX_FILE, title, results)


def file_stem(index: int, node: str, seed: int) -> str:
    """Name the replay and the log of the `index`th node, safely for any path and URL."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", node).strip("_")[-60:]
    return f"{index + 1:03}-{name}-seed{seed}"


def headline(results: ResultsByNode) -> str:
    """Say how many nodes passed with every seed."""
    passed = sum(all(result.passed for result in runs) for runs in results)
    missing = sum(not result.has_run for result in itertools.chain(*results))
    incomplete = f"incomplete, with {missing} run(s) missing; " if missing else ""
    return f"{incomplete}{passed} of {len(results)} passed"


def has_track_errors(results: ResultsByNode) -> bool:
    return any(result.track_error is not None for result in itertools.chain(*results))


def format_worst_figures(runs: Sequence[RunResult], with_track: bool) -> Iterator[str]:
    """Yield the worst time, collisions, clearance and track error of these runs, as table cells."""
    columns = [("time", max, "{:.1f} s"), ("collisions", max, "{}"), ("clearance", min, "{:.3f} m")]
    for name, worst, pattern in columns + [("track_error", max, "{:.3f} m")] * with_track:
        values = [value for run in runs if (value := getattr(run, name)) is not None]
        yield pattern.format(worst(values)) if values else "-"


def _write_csv(path: Path, results: Iterable[RunResult]) -> None:
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(_CSV_HEADER)
        # Quotes keep a name whole in a spreadsheet that also splits at semicolons.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for run in results:
            node, reason = _escape_formula(run.node), _escape_formula(run.reason)
            verdict = (node, run.seed, run.passed, " ".join(run.verdict.unmet), reason)
            pose = run.true_pose or ("", "", "")
            figures = (run.time, *pose, run.collisions, run.clearance, run.track_error)
            texts = (map(run.verdict.describe, run.verdict.expectations), run.verdict.warnings)
            notes = (_escape_formula("; ".join(lines)) for lines in texts)
            writer.writerow([*verdict, *figures, run.repeatable, *notes])


def _escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def _write_junit(path: Path, title: str, results: Sequence[RunResult]) -> None:
    counts = {"tests": str(len(results)), "failures": str(sum(not run.passed for run in results))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=title, errors="0", skipped="0")
    for run in results:
        names = {"classname": printable(run.node), "name": f"seed {run.seed}"}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{run.time or 0.0:g}")
        if not run.passed:
            failure = ElementTree.SubElement(case, "failure", message=printable(run.reason))
            failure.text = "\n".join(map(printable, [run.reason, *run.last_lines.split("\n")]))
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(printable, run.lines))
    ElementTree.indent(root)
    with atomic_write(path) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)


def _write_index(path: Path, title: str, results: ResultsByNode) -> None:
    has_track = has_track_errors(results)
    groups = [_html_rows(path.parent, index, runs, has_track) for index, runs in enumerate(results)]
    template = Path(__file__).with_name("check_index.html").read_text(encoding="utf-8")
    page = string.Template(template).substitute(
        title=_escape_html(title),
        headline=headline(results),
        track='<th class="number">Track error</th>' * has_track,
        groups="\n".join(groups),
    )
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _html_rows(folder: Path, index: int, runs: Sequence[RunResult], has_track: bool) -> str:
    """Return the <tbody> of the `index`th node, with a row for each seed."""
    rows: list[str] = []
    for run in runs:
        stem = file_stem(index, run.node, run.seed)
        verdict = "passed" if run.passed else "failed" if run.has_run else "incomplete"
        figures = [run.seed, *format_worst_figures([run], has_track)]
        links = [
            f'<a href="{stem}{suffix}">{name}</a>'
            for name, suffix in (("replay", ".html"), ("log", ".txt"))
            if run.has_run and (folder / f"{stem}{suffix}").exists()
        ]
        notes = "".join(
            f'<div class="{"met" if line.startswith("met ") else ""}">{_escape_html(line)}</div>'
            for line in run.lines
        )
        name = f'<th scope="rowgroup" rowspan="{len(runs)}">{_escape_html(run.node)}</th>'
        rows.append(
            f'<tr>{"" if rows else name}<td class="{verdict}">{verdict}</td>'
            + "".join(f'<td class="number">{text}</td>' for text in figures)
            + f'<td class="links">{" ".join(links)}</td>'
            + f'<td class="reason">{notes}</td></tr>'
        )
    return "\n".join(["<tbody>", *rows, "</tbody>"])


def _escape_html(text: str) -> str:
    return html.escape(printable(text))


def staging_folder(output: Path, stems: Iterable[str]) -> "tempfile.TemporaryDirectory[str]":
    """Create a hidden folder inside `output`, if these runs' files can be published there."""
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{output}: can't be a folder: {error.strerror}") from None
    _replaceable_files(output, _file_names(stems))
    return tempfile.TemporaryDirectory(dir=output, prefix=".draft-", ignore_cleanup_errors=True)


def publish(staging: Path, stems: Iterable[str]) -> None:
    """Replace the last check's files with the staged reports and files of these runs."""
    output = staging.parent
    digests = {n: _sha256(staging / n) for n in _file_names(stems) if (staging / n).exists()}
    with contextlib.ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):  # which would leave a mix of two checks
            handlers.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        old = _replaceable_files(output, digests)
        with atomic_write(staging / _MANIFEST) as manifest:
            manifest.write_text(json.dumps(digests, indent=0), encoding="utf-8")
        for name in old:
            (output / name).unlink()
        for name in (_MANIFEST, *digests):
            (staging / name).replace(output / name)


def _file_names(stems: Iterable[str]) -> list[str]:
    runs = (stem + suffix for stem in stems for suffix in (".html", ".txt"))
    return [CSV_FILE, JUNIT_FILE, INDEX_FILE, *runs]


def _replaceable_files(output: Path, names: Iterable[str]) -> set[str]:
    """Return the last check's unedited files. Raise InputError if `names` would replace others."""
    check_outputs([output / _MANIFEST])
    try:
        listed = dict(json.loads((output / _MANIFEST).read_bytes()))
    except (OSError, TypeError, ValueError):
        listed = {}
    files = (path for path in output.iterdir() if path.name in listed and path.is_file())
    unedited = {path.name for path in files if _sha256(path) == listed[path.name]}
    for name in names:
        if name not in unedited and os.path.lexists(output / name):
            edited, unknown = "has been edited since a check wrote it", "is not listed as a check's"
            raise InputError(
                f"{output / name}: would be replaced, but {edited if name in listed else unknown}; "
                "move it away, or choose another folder"
            )
    return unedited


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
