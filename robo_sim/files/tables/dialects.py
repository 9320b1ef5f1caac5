"""What programs print, put into the shape of a plain table: a serial monitor, and ROS's exports."""

import re
from collections import Counter
from collections.abc import Sequence

from robo_sim.files.tables import cells

_RECEIVED = re.compile(
    r"\[?(?P<clock>\d\d:\d\d:\d\d[.:]\d+)(?:] | ?-> ?| > )"  # a serial monitor
    r"|[\d-]{10} (?P<logged>[\d:]{8},\d{3}) .*?(?:DEBUG|INFO|WARNING)[]:\s-]+"  # Python's logging
    r"|(?:\[\S+] )?\[ ?[A-Z]+] \[(?P<stamp>\d+\.\d+)](?: \[\S+])?: "  # a ROS log
)
_LABELLED = re.compile(
    r"\b([^\W\d][\w ()\[\]/]{0,30}?) *[=:] *([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![:\d])"
    r"(?: ?(ms|us|s|mm|cm|m|rad|deg|ticks)\b(?! *[=:]))?"
)
_SAMPLE = 200


def take_arrival_times(lines: list[str]) -> dict[int, float]:
    """Cut a monitor's or a logger's times off the lines. Returns them by line number."""
    if not any(map(_RECEIVED.match, lines[:_SAMPLE])):
        return {}
    times = {}
    for index, line in enumerate(lines):
        if found := _RECEIVED.match(line):
            if clock := found["clock"] or found["logged"]:
                times[index + 1] = cells.time_of_day(f"{clock[:8]}.{clock[9:]}") or 0.0
            else:
                times[index + 1] = float(found["stamp"])
            lines[index] = line[found.end() :]
    return times


def take_labels(lines: list[str]) -> list[str]:
    """Turn lines like "L=12 R=13" into cells between commas. Returns the labels, if it did."""
    sample = [
        line
        for line in lines[:_SAMPLE]
        if re.search(r"\d", line) and cells.comment_in(line) is None
    ]
    labelled = [pairs for line in sample if len(pairs := _pairs(line)) > 1]
    # In a table whose cells only mention such pairs, other numbers stand beside them.
    bare = [line for line in sample if re.search(r"\d", _LABELLED.sub("", line))]
    if 2 * len(labelled) <= len(sample) or 2 * len(bare) > len(sample):
        return []
    labels = list(Counter(tuple(pairs) for pairs in labelled).most_common(1)[0][0])
    for index, line in enumerate(lines):
        pairs = _pairs(line) if cells.comment_in(line) is None else {}
        lines[index] = ",".join(pairs.get(label, "") for label in labels) if pairs else ""
    return labels


def _pairs(line: str) -> dict[str, str]:
    found = _LABELLED.findall(line)
    return {f"{name} ({unit})" if unit else name: value for name, value, unit in found}


def ros_labels(
    labels: Sequence[str], rows: Sequence[Sequence[str]], joints: Sequence[str]
) -> list[str]:
    """Plain names for the columns of `rostopic echo -p` and of PlotJuggler."""
    if not labels or labels[0] not in ("%time", "__time"):
        return list(labels)
    first = dict(zip(labels, rows[0], strict=False))
    renamed = {"%time": "time_ns", "__time": "time_s"}
    if first.get("field.header.stamp", "0").strip("0."):
        renamed = {"%time": "received", "field.header.stamp": "time_ns"}
    wheels = {
        position: side
        for position, label in enumerate(labels)
        for side, joint in zip(("left", "right"), joints, strict=False)
        if label.endswith(f"/{joint}/position")
        or (
            label.startswith("field.position")
            and first.get(label.replace("position", "name")) == joint
        )
    }
    # Whole numbers throughout are counts, as on encoder_ticks.
    values = [row[position] for row in rows for position in wheels if position < len(row)]
    whole = all(re.fullmatch(r"(-?\d+(\.0*)?)?", value) for value in values)
    for position, side in wheels.items():
        in_counts = whole and "joint_states" not in labels[position]
        renamed[labels[position]] = f"{side}_ticks" if in_counts else f"{side}_rad"
    return [renamed.get(label, label) for label in labels]
