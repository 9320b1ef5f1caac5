"""The controller's timing log, and anyone's column of loop periods."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robo_sim.core.errors import InputError, Warn
from robo_sim.core.geometry import Floats
from robo_sim.files.access import check_outputs, is_stream, open_stream
from robo_sim.files.tables.columns import SECONDS, TIME_NAMES, Column, Vocabulary
from robo_sim.files.tables.table import Table

_VOCABULARY = Vocabulary(
    units=dict.fromkeys(("time", "period", "work"), SECONDS),
    aliases={
        "time": TIME_NAMES,
        "period": "periods dt delta deltat interval looptime cycletime loopperiod",
        "work": "worktime",
    },
    fillers=frozenset(),
    example="period or _,period_ms",
)
_RISING_BY_CHANCE = 5  # periods rarely rise this many times in a row
_UNIT_SLIP = 30.0  # periods this far from the nominal one are probably in another unit


class TimingLogWriter:
    """One row for each pass: seconds since the first, the period before it, and its work."""

    def __init__(self, path: Path, warn: Warn) -> None:
        check_outputs([path])
        # Unbuffered, which leaves whole rows behind even if the process is killed.
        self._file = open_stream(path) if is_stream(path) else path.open("wb", 0)
        self._path, self._warn, self._time = path, warn, 0.0
        self._write("time_s,period_s,work_s\n")

    def write(self, period: float, work: float) -> None:
        """Add a pass."""
        self._time += period
        self._write(f"{self._time:.9f},{period:.9f},{work:.9f}\n")

    def close(self) -> None:
        """Finish the file."""
        self._file.close()

    def _write(self, line: str) -> None:
        try:
            if not self._file.closed:
                self._file.write(line.encode())
        except OSError as error:
            self._warn(
                f"timing_log ends here, and the robot drives on: {self._path}: {error.strerror}"
            )
            self._file.close()


@dataclass(frozen=True)
class Periods:
    """A loop's periods in seconds, and its work times if the file has them."""

    periods: Floats
    work: Floats | None
    notes: list[str]


def read_periods(path: Path, rate: float, unit: str | None = None, columns: str = "") -> Periods:
    """Read periods, or take them from rising time stamps. `unit` is for unlabelled values."""
    table = Table(path, _VOCABULARY, columns)
    positions = table.numeric_positions()
    unnamed = not table.columns and len(positions) == 1
    if unnamed:
        label = table.labels[positions[0]] if positions[0] < len(table.labels) else "period"
        named = _VOCABULARY.parse(label)[1]
        named = named if named in SECONDS else ""
        table.columns["period"] = Column(positions[0], label, named, SECONDS.get(named, 1.0))
    role = "time" if "time" in table.columns and "period" not in table.columns else "period"
    table.require(role)
    values = table.numbers([role, "work"], may_be_cut_off=True)

    column = table.columns[role]
    if unit and column.unit and SECONDS[unit] != column.factor:
        raise InputError(f"{path}: the file says {column.unit}, but --unit says {unit}")
    for name in values:
        values[name] = np.clip(values[name], -1e100, 1e100)  # so that no difference overflows
        values[name] *= 1.0 if table.columns[name].unit else SECONDS[unit or column.unit or "s"]
    stamps = role == "time" or (unnamed and _are_stamps(path, values[role], rate))
    periods = np.diff(values[role]) if stamps else values[role]
    if len(periods) < 2:
        raise InputError(f"{path}: has {len(periods)} period(s), but statistics need at least 2")
    bad = ~((periods >= 0.0) & (periods < 1e9))
    if bad.any():
        cause = "time must rise (if these are periods, say --columns period)"
        raise table.error_at(
            int(bad.argmax()) + stamps, cause if stamps else "a period must be from 0 to 1e9 s"
        )
    typical = float(np.median(periods))
    plausible = 1.0 / _UNIT_SLIP < typical * rate < _UNIT_SLIP
    if not periods.any() or not (plausible or unit or column.unit):
        raise InputError(
            f"{path}: a typical period of {typical:g} s is far from 1/{rate:g} s; give the "
            "file's unit with --unit (s, ms, us or ns)"
        )
    work = values["work"][stamps:] if "work" in values else None
    if work is not None and not np.isfinite(work).all():
        raise table.error_at(int(np.isfinite(work).argmin()) + stamps, "work is not a number")
    return Periods(periods, work, table.notes)


def _are_stamps(path: Path, values: Floats, rate: float) -> bool:
    """Whether a column without a known name holds time stamps rather than periods."""
    steps = np.diff(values)
    if len(steps) < 2 or not np.all(steps >= 0.0) or not np.median(steps):
        return False
    as_stamps, as_periods = (0.5 < np.median(item) * rate < 2.0 for item in (steps, values))
    if as_stamps == as_periods and len(steps) >= _RISING_BY_CHANCE:
        raise InputError(
            f"{path}: the values only rise, so they may be time stamps; say --columns time or "
            "--columns period, with the unit (time_ms)"
        )
    return bool(as_stamps and not as_periods)
