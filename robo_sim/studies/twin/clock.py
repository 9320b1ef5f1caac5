"""Puts a bag's topics on one clock.

Commands have only the recorder's time. The robot's stamps are more even than the arrivals, but its
clock may be off, drift, jump, or be a simulator's. The quickest messages tie the two together.
"""

import numpy as np

from robo_sim.core.geometry import Floats

_SPAN = 2.0  # s in which some message gets through undelayed, and a clock hardly drifts
_JUMP = 1.0  # s; stamps that gain this much on the arrivals come from a clock that was set


def steady(recorded: Floats, stamps: Floats) -> Floats:
    """The stamps without their clock's jumps. If they stand still, the recorder's times."""
    steps, arrivals = np.diff(stamps), np.diff(recorded)
    if not (steps > 0.0).any():
        return recorded
    has_jumped = (steps < -_JUMP) | (steps > arrivals + _JUMP)
    shifts = np.cumsum(np.where(has_jumped, arrivals - steps, 0.0))
    return np.maximum.accumulate(stamps + np.append(0.0, shifts))


def when_sent(recorded: Floats, stamps: Floats) -> Floats:
    """The recorder's time at each `steady` stamp."""
    ages = recorded - stamps
    starts = np.unique((stamps - stamps[0]) // _SPAN, return_index=True)[1]
    spans = np.split(np.arange(len(ages)), starts[1:])
    quickest = [span[ages[span].argmin()] for span in spans]
    sent: Floats = stamps + np.interp(stamps, stamps[quickest], ages[quickest])
    return np.maximum.accumulate(sent)


class RobotClock:
    """The clock of one topic's stamps, which is the one that the robot moves by."""

    def __init__(self, recorded: Floats, stamps: Floats) -> None:
        self.stamps = steady(recorded, stamps)
        self._sent = when_sent(recorded, self.stamps)

    def at(self, recorded: Floats) -> Floats:
        """What it showed at these times of the recorder."""
        shown: Floats = recorded + np.interp(recorded, self._sent, self.stamps - self._sent)
        return shown

    def of_other(self, recorded: Floats, stamps: Floats) -> Floats:
        """What it showed when another topic's messages were sent."""
        return self.at(when_sent(recorded, steady(recorded, stamps)))
