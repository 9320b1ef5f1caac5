"""The standard's EntityFilters: by name, by category and by place."""

import math
import re
import signal
import string
import warnings
from typing import Any

import numpy as np
from simulation_interfaces.msg import Bounds, EntityCategory

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.core.scenario.entities import Entity, Kind
from robo_sim.nodes.sim.services.refusal import RefusalError

CATEGORIES = {
    Kind.ROBOT: EntityCategory.CATEGORY_ROBOT,
    Kind.MOVER: EntityCategory.CATEGORY_DYNAMIC_OBJECT,
    Kind.STANDING: EntityCategory.CATEGORY_STATIC_OBJECT,
}
_LONGEST_PATTERN = 10_000  # characters; a list of some hundred names fits
_LONGEST_MATCHING = 0.25  # s of CPU time, since a pattern such as (a*)*b can take years

# Python reads POSIX's extended expressions, but for these.
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9", "alpha": "A-Za-z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "space": r"\s",
    "punct": re.escape(string.punctuation), "upper": "A-Z", "xdigit": "0-9A-Fa-f",
}  # fmt: skip


def filtered(entities: list[Entity], filters: Any) -> list[Entity]:
    """Those that pass all of the filters."""
    if filters.tags.tags:
        raise RefusalError("FEATURE_UNSUPPORTED", "entities have no tags")
    if categories := {item.category for item in filters.categories}:
        entities = [entity for entity in entities if CATEGORIES[entity.kind] in categories]
    if filters.filter:
        entities = _matching(entities, filters.filter)
    if filters.bounds.type != Bounds.TYPE_EMPTY:
        entities = _overlapping(entities, filters.bounds)
    return entities


def _matching(entities: list[Entity], pattern: str) -> list[Entity]:
    """As POSIX's regexec, it looks for the pattern anywhere in a name."""
    if len(pattern) > _LONGEST_PATTERN:
        raise InputError(f"the filter is past the limit of {_LONGEST_PATTERN:,} characters")
    for name, characters in _POSIX_CLASSES.items():
        pattern = pattern.replace(f"[:{name}:]", characters)
    # Only a signal can end a match.
    earlier = signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST_MATCHING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what later Pythons may read otherwise
            compiled = re.compile(pattern)
        return [entity for entity in entities if compiled.search(entity.name)]
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the filter is no regular expression: {error}") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.0)
        signal.signal(signal.SIGVTALRM, earlier)


def _give_up(*_: object) -> None:
    raise InputError("the filter takes too long to match; avoid a repeat inside a repeat")


def _overlapping(entities: list[Entity], bounds: Any) -> list[Entity]:
    if bounds.type not in (Bounds.TYPE_BOX, Bounds.TYPE_SPHERE):
        raise RefusalError("FEATURE_UNSUPPORTED", "the bounds must be a box or a sphere")
    numbers = [getattr(point, axis) for point in bounds.points for axis in "xyz"]
    if len(bounds.points) != 2 or any(map(math.isnan, numbers)):
        raise InputError("the bounds need two points, with no NaN")
    points = np.clip(numbers, -4.0 * MAX_COORDINATE, 4.0 * MAX_COORDINATE).reshape(2, 3)
    if bounds.type == Bounds.TYPE_BOX:
        return [entity for entity in entities if entity.overlaps_box(points)]
    if (radius := points[1, 0]) < 0.0:
        raise InputError("the sphere's radius is negative")
    return [entity for entity in entities if entity.overlaps_sphere(points[0], radius)]
