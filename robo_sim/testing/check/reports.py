"""A check's results as files. Names and reasons come from users, and stay text in each."""

import csv
import html
import string
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from robo_sim.files.access import atomic_write
from robo_sim.testing.check.marking import file_stem
from robo_sim.testing.check.result import Result, printable

TABLE, JUNIT, INDEX = FILES = ("results.csv", "junit.xml", "index.html")

ResultsByNode = Sequence[Sequence[Result]]  # for each node, each seed's result

_COLUMNS = (
    "node", "seed", "passed", "unmet", "reason", "time_s", "true_x_m", "true_y_m", "true_yaw_rad",
    "collisions", "clearance_m", "track_error_m", "repeatable",
)  # fmt: skip


def write_reports(folder: Path, title: str, results: ResultsByNode) -> None:
    """All three."""
    _write_table(folder / TABLE, results)
    _write_junit(folder / JUNIT, printable(title), results)
    _write_index(folder / INDEX, printable(title), results)


def headline(results: ResultsByNode) -> str:
    """How many nodes passed with every seed."""
    passed = sum(all(result.passed for result in runs) for runs in results)
    missing = sum(not result.has_run for runs in results for result in runs)
    incomplete = f"incomplete, with {missing} run(s) missing; " * bool(missing)
    return f"{incomplete}{passed} of {len(results)} passed"


def any_tracked(results: ResultsByNode) -> bool:
    """Whether a table needs a column for the track error."""
    return any(result.track_error is not None for runs in results for result in runs)


def _write_table(path: Path, results: ResultsByNode) -> None:
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        # Quotes keep a name whole in a spreadsheet that also splits at semicolons.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        csv.writer(file).writerow(_COLUMNS)
        for result in (result for runs in results for result in runs):
            table.writerow(
                [
                    _cell(result.node), result.seed, result.passed, " ".join(result.unmet),
                    _cell(result.reason), result.time, *(result.true_pose or ("", "", "")),
                    result.collisions, result.clearance, result.track_error,
                    not result.why_real_time,
                ]
            )  # fmt: skip


def _cell(text: str) -> str:
    """A spreadsheet would take these for formulas."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def _write_junit(path: Path, title: str, results: ResultsByNode) -> None:
    every = [result for runs in results for result in runs]
    counts = {"tests": str(len(every)), "failures": str(sum(not item.passed for item in every))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=title, errors="0", skipped="0")
    for result in every:
        names = {"classname": printable(result.node), "name": f"seed {result.seed}"}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.time or 0.0:g}")
        if not result.passed:
            failure = ElementTree.SubElement(case, "failure", message=printable(result.reason))
            failure.text = "\n".join(
                map(printable, [result.reason, *result.last_lines.split("\n")])
            )
        if result.why_real_time:
            ElementTree.SubElement(case, "system-out").text = printable(may_not_repeat(result))
    ElementTree.indent(root)
    with atomic_write(path) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)


def _write_index(path: Path, title: str, results: ResultsByNode) -> None:
    has_track = any_tracked(results)
    groups = [_rows(path.parent, number, runs, has_track) for number, runs in enumerate(results)]
    template = string.Template(Path(__file__).with_name(INDEX).read_text(encoding="utf-8"))
    page = template.substitute(
        title=html.escape(title),
        headline=headline(results),
        track='<th class="number">Track error</th>' * has_track,
        groups="\n".join(groups),
    )
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _rows(folder: Path, number: int, runs: Sequence[Result], has_track: bool) -> str:
    rows: list[str] = []
    for result in runs:
        stem, verdict = (
            file_stem(number, result.node, result.seed),
            "passed" if result.passed else "failed" if result.has_run else "incomplete",
        )
        figures = [
            str(result.seed),
            figure(result.time, "{:.1f} s"),
            figure(result.collisions, "{}"),
            figure(result.clearance, "{:.3f} m"),
            *[figure(result.track_error, "{:.3f} m")] * has_track,
        ]
        links = [
            f'<a href="{stem}{ending}">{name}</a>'
            for name, ending in (("replay", ".html"), ("log", ".txt"))
            if result.has_run and (folder / f"{stem}{ending}").exists()
        ]
        notes = filter(None, [result.reason, result.why_real_time and may_not_repeat(result)])
        name = f'<th scope="rowgroup" rowspan="{len(runs)}">{_text(result.node)}</th>'
        rows.append(
            f'<tr>{"" if rows else name}<td class="{verdict}">{verdict}</td>'
            + "".join(f'<td class="number">{text}</td>' for text in figures)
            + f'<td class="links">{" ".join(links)}</td>'
            + f'<td class="reason">{"<br>".join(map(_text, notes))}</td></tr>'
        )
    return "\n".join(["<tbody>", *rows, "</tbody>"])


def figure(value: float | None, pattern: str) -> str:
    """A dash if there is none."""
    return "-" if value is None else pattern.format(value)


def _text(text: str) -> str:
    return html.escape(printable(text))


def may_not_repeat(result: Result) -> str:
    """The caution for a run in real time."""
    return f"ran in real time, and may not repeat: {result.why_real_time}"
