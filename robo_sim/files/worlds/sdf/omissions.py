"""What a world holds that isn't simulated, gathered into one warning for each cause."""

from robo_sim.files.robots.robot_values import one_line

_MOST_NAMES = 60  # in one warning; a furnished building lacks about so many without its models
_LONGEST_NAME = 150  # characters; the end of a path says the most


class Omissions:
    """A cause is a sentence with {} where its names go."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, cause: str, name: str) -> None:
        """Each name counts once."""
        short = name if len(name) <= _LONGEST_NAME else "..." + name[-_LONGEST_NAME:]
        self._names.setdefault(cause, {})[short] = None

    def warnings(self, source: str) -> tuple[str, ...]:
        """One line each, whatever the names hold."""
        return tuple(
            one_line(f"{source}: {cause.replace('{}', _listed(list(names)))}")
            for cause, names in self._names.items()
        )


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
