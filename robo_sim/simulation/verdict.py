"""What the judge finds: each expectation's outcome, and the verdict that every report shows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple


class Finding(NamedTuple):
    """One expectation's outcome; or, without a `key`, another cause of failure.

    Without a `robot` it concerns all of them. `value` is None if there was nothing to measure.
    """

    key: str  # of `expect`
    robot: str
    met: bool
    time: float
    text: str
    value: float | None = None
    limit: float | None = None
    subject: str = ""  # the goal, the thing that was hit or was nearest, or the topic
    speed: float | None = None  # at a collision
    is_pending: bool = False  # unmet so far, but there is still time

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "is_pending"}


@dataclass(frozen=True)
class Verdict:
    """A run's outcome at `time`. It is true if the run has passed, so it can be asserted."""

    time: float
    findings: list[Finding]
    warnings: list[str]
    is_over: bool  # every `reach` and `within` is decided or, without any, every route has ended
    has_several_robots: bool = False

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.passed:
            return f"the scenario passed at {self.time:g} s"
        return f"the scenario failed at {self.time:g} s: {'; '.join(self.reasons)}"

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def expectations(self) -> list[Finding]:
        """The outcome of each key of `expect`, for each robot."""
        return [item for item in self.findings if item.key]

    @property
    def failures(self) -> list[Finding]:
        return [item for item in self.findings if not item.met]

    @property
    def broken(self) -> list[Finding]:
        """The failures that no further driving can undo."""
        return [item for item in self.failures if not item.is_pending]

    @property
    def if_decided(self) -> "Verdict | None":
        """The verdict, or None while the run may still go either way."""
        return self if self.is_over or self.broken else None

    @property
    def decisive(self) -> Finding | None:
        """The failure that came first."""
        return min(self.broken or self.failures, key=lambda item: item.time, default=None)

    @property
    def unmet(self) -> list[str]:
        """The keys of `expect` that failed."""
        return list(dict.fromkeys(item.key for item in self.failures if item.key))

    @property
    def reasons(self) -> list[str]:
        """Each failure in words."""
        return list(map(self.describe, self.failures))

    @property
    def met_lines(self) -> list[str]:
        """Each expectation that is met, in words."""
        return [self.describe(item) for item in self.findings if item.met]

    def describe(self, finding: Finding) -> str:
        """Put a finding into words, with its key and its robot."""
        key, robot, met, _, text, *_ = finding
        if key:
            return f"{'met' if met else 'unmet'} {key}: {robot} {text}"
        return f"{robot}: {text}" if robot and self.has_several_robots else text

    def for_robot(self, name: str) -> "Verdict":
        """Return the verdict without what concerns only other robots."""
        return replace(self, findings=[item for item in self.findings if item.robot in ("", name)])

    def with_failure(self, text: str) -> "Verdict":
        """Return the verdict with a failure of this moment, such as a node's crash, put first."""
        return replace(self, findings=[Finding("", "", False, self.time, text), *self.findings])

    def to_json(self) -> dict[str, Any]:
        expectations = [item.to_json() for item in self.expectations]
        return {"unmet": self.unmet, "expectations": expectations, "warnings": self.warnings}
