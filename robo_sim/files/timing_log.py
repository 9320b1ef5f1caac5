"""Writes the controller's timing log, and reads loop periods from it or from any table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robo_sim.core.errors import InputError, Warn
from robo_sim.core.geometry import Floats
from robo_sim.files.access import check_outputs, is_stream, open_stream
from robo_sim.files.table_layout import TIME_ALIASES, TIME_UNITS, Column, Schema
from robo_sim.files.tables import Table

_SCHEMA = Schema(
    units=dict.fromkeys(("time", "period", "work"), TIME_UNITS),
    aliases={
        "time": TIME_ALIASES,
        "period": "periods dt delta deltat interval looptime cycletime loopperiod",
        "work": "worktime",
    },
    ignored_words=(),
    example="period or _,period_ms",
)
_MIN_RISING_STEPS = 5  # periods rarely rise this many times in a row by chance
_MAX_PERIOD_RATIO = 30.0  # periods further from the nominal one are probably in another unit


class TimingLogWriter:
    """Writes a CSV row for each control cycle. A write error ends the log with a warning."""

    def __init__(self, path: Path, warn: Warn) -> None:
        check_outputs([path])
        # Unbuffered, which leaves whole rows behind even if the process is killed.
        self._file = open_stream(path) if is_stream(path) else path.open("wb", 0)
        self._path, self._warn, self._time = path, warn, 0.0
        self._write("time_s,period_s,work_s\n")

    def write(self, period: float, work: float) -> None:
        """Append a cycle: the period before it and the time that its work took, in seconds."""
        self._time += period
        self._write(f"{self._time:.9f},{period:.9f},{work:.9f}\n")

    def close(self) -> None:
        self._file.close()

    def _write(self, line: str) -> None:
        """Write a line unless the log has ended. A full disk must not stop the robot."""
        try:
            if not self._file.closed:
                self._file.write(line.encode())
        except OSError as error:
            cause = f"{self._path}: {error.strerror}"
            self._warn(f"timing_log ends here, and the robot drives on: {cause}")
            self._file.close()


@dataclass(frozen=True)
class TimingLog:
    """A loop's periods in seconds, and its work times if the file has them."""

    periods: Floats
    work: Floats | None
    warnings: list[str]


def read_timing_log(
    path: Path, rate: float, unit: str | None = None, columns: str = ""
) -> TimingLog:
    """Read a loop's periods from a column of periods or of time stamps.

    `rate` is the loop's nominal one. `unit` applies to values whose label gives none.
    """
    table = Table(path, _SCHEMA, columns)
    positions = table.numeric_positions()
    is_unnamed = not table.columns and len(positions) == 1
    if is_unnamed:
        label = table.labels[positions[0]] if positions[0] < len(table.labels) else "period"
        suffix = _SCHEMA.parse_label(label)[1]
        suffix = suffix if suffix in TIME_UNITS else ""
        table.columns["period"] = Column(positions[0], label, suffix, TIME_UNITS.get(suffix, 1.0))
    role = "time" if "time" in table.columns and "period" not in table.columns else "period"
    table.require(role)
    values = table.read_values([role, "work"], is_log=True)

    column = table.columns[role]
    if unit and column.unit and TIME_UNITS[unit] != column.factor:
        raise InputError(f"{path}: the file says {column.unit}, but --unit says {unit}")
    for name in values:
        values[name] = np.clip(values[name], -1e100, 1e100)  # so that no difference overflows
        values[name] *= 1.0 if table.columns[name].unit else TIME_UNITS[unit or column.unit or "s"]
    are_stamps = role == "time" or (is_unnamed and _holds_time_stamps(path, values[role], rate))
    periods = np.diff(values[role]) if are_stamps else values[role]
    if len(periods) < 2:
        raise InputError(f"{path}: has {len(periods)} period(s), but statistics need at least 2")
    invalid = ~((periods >= 0.0) & (periods < 1e9))
    if invalid.any():
        row = int(invalid.argmax())
        if are_stamps:
            cause = "time must rise (if these are periods, say --columns period)"
            raise table.error_at(row + 1, cause)
        raise table.error_at(row, "a period must be from 0 to 1e9 s")
    typical = float(np.median(periods))
    plausible = 1.0 / _MAX_PERIOD_RATIO < typical * rate < _MAX_PERIOD_RATIO
    if not periods.any() or not (plausible or unit or column.unit):
        raise InputError(
            f"{path}: a typical period of {typical:g} s is far from 1/{rate:g} s; give the "
            "file's unit with --unit (s, ms, us or ns)"
        )
    work = values["work"][are_stamps:] if "work" in values else None
    if work is not None and not (finite := np.isfinite(work)).all():
        raise table.error_at(int(finite.argmin()) + are_stamps, "work is not a number")
    return TimingLog(periods, work, table.warnings)


def _holds_time_stamps(path: Path, values: Floats, rate: float) -> bool:
    """Whether a column is time stamps rather than periods. Raises InputError if unclear."""
    steps = np.diff(values)
    if len(steps) < 2 or not np.all(steps >= 0.0) or not np.median(steps):
        return False
    fits_stamps, fits_periods = (0.5 < np.median(item) * rate < 2.0 for item in (steps, values))
    if fits_stamps == fits_periods and len(steps) >= _MIN_RISING_STEPS:
        raise InputError(
            f"{path}: the values only rise, so they may be time stamps; say --columns time or "
            "--columns period, with the unit (time_ms)"
        )
    return bool(fits_stamps and not fits_periods)
