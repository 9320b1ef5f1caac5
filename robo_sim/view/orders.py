"""What a viewer can ask of a simulator."""

import json
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import MAX_COORDINATE

# Each kind, and how large its x and y may be.
_REACH = {
    "drive": 1.0, "goal": MAX_COORDINATE, "move": MAX_COORDINATE, "pause": 0.0, "resume": 0.0,
    "reset": 0.0,
}  # fmt: skip


class Order(NamedTuple):
    """`name` is a robot's or an obstacle's. To drive, x is ahead and y to the left."""

    order: str
    name: str = ""
    x: float = 0.0
    y: float = 0.0


def order_from(body: bytes) -> Order:
    """From a JSON object with an Order's fields."""
    try:
        kind, name, x, y = Order(**json.loads(body))
        if abs(x) <= _REACH[kind] and abs(y) <= _REACH[kind] and isinstance(name, str):
            return Order(kind, name, float(x), float(y))
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise InputError("this is no order that the simulator knows")
