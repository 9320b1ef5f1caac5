"""A goal is one request to drive somewhere. Whoever made it can keep it, and see how it ended."""

import enum


class Ending(enum.Enum):
    """The ways for a goal to end."""

    REACHED = "reached"
    MISSED = "missed"
    CANCELLED = "cancelled"
    REPLACED = "replaced"


class Goal:
    """It ends once: a reached goal stays reached when the next one takes its place."""

    def __init__(self) -> None:
        self.ending: Ending | None = None

    def end(self, ending: Ending) -> None:
        """End it, unless it has ended already."""
        self.ending = self.ending or ending
