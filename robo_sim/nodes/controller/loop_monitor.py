"""Measures the control loop: its periods and its work."""

import time

from robo_sim.core.errors import Warn
from robo_sim.core.loop_timing import LoopStatistics
from robo_sim.core.parameters import Parameters
from robo_sim.files.access import user_path
from robo_sim.files.logs.timing_log import TimingLogWriter


class LoopMonitor:
    """Periods are monotonic on wall time, and the node's under sim time. Work always is."""

    def __init__(self, settings: Parameters, sim_time: bool, warn: Warn) -> None:
        self.statistics = LoopStatistics(settings.control_rate)
        self.clock = "sim time" if sim_time else "wall time"
        self._sim_time = sim_time
        log = settings.timing_log
        self._log = TimingLogWriter(user_path(log), warn) if log else None
        self._last: tuple[int, float] | None = None

    def interval(self, now: int) -> float:
        """The node's seconds since the last pass; zero at first, or if its clock went back."""
        return max((now - self._last[0]) * 1e-9, 0.0) if self._last else 0.0

    def record(self, now: int, began: float) -> None:
        """A pass is over that began at the node's time `now` and at monotonic `began`."""
        if self._last and (dt := self.interval(now)) > 0.0:
            period = dt if self._sim_time else began - self._last[1]
            work = time.monotonic() - began
            self.statistics.add(period, work, dt)
            if self._log:
                self._log.write(period, work)
        self._last = (now, began)

    def start_afresh(self) -> None:
        """The next pass has none before it."""
        self._last = None

    def describe(self) -> str:
        """One line for the log."""
        return f"loop timing ({self.clock}): {self.statistics.summary()}"

    def close(self) -> None:
        """Finish the timing log."""
        if self._log:
            self._log.close()
