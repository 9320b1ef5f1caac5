"""Tests ROS 2 nodes against the simulator's ground truth, in pytest or by `robo_sim check`.

Both run on the bench in bench.py. For pytest: from robo_sim.testing import sim
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robo_sim.testing.fixture import sim

__all__ = ["sim"]


def __getattr__(name: str) -> Any:
    """Import the fixture on first use, since `robo_sim check` needs no pytest."""
    if name != "sim":
        raise AttributeError(f"module 'robo_sim.testing' has no attribute '{name}'")
    from robo_sim.testing.fixture import sim

    return sim


def __dir__() -> list[str]:
    return __all__
