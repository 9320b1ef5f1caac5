"""A differential-drive robot whose wheels slip, its odometry, and a waypoint controller.

The names in `__all__` are the public Python interface. Everything in the submodules is internal.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from robo_sim.compiled import CompiledFinder

if TYPE_CHECKING:
    from robo_sim.core.errors import InputError
    from robo_sim.core.geometry import Pose, Waypoint
    from robo_sim.core.parameters import Parameters
    from robo_sim.files.parameter_stack import load_parameters
    from robo_sim.simulation.mission import run_mission
    from robo_sim.simulation.result import MissionResult
    from robo_sim.simulation.world import Robot, World

__all__ = [
    "InputError",
    "MissionResult",
    "Parameters",
    "Pose",
    "Robot",
    "Waypoint",
    "World",
    "load_parameters",
    "run_mission",
]

sys.meta_path.insert(0, CompiledFinder)

# Loaded on first use, so that --help answers at once and a node catches Ctrl-C from its start.
_HOMES = {
    "InputError": "core.errors",
    "MissionResult": "simulation.result",
    "Parameters": "core.parameters",
    "Pose": "core.geometry",
    "Robot": "simulation.world",
    "Waypoint": "core.geometry",
    "World": "simulation.world",
    "load_parameters": "files.parameter_stack",
    "run_mission": "simulation.mission",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'robo_sim' has no attribute '{name}'")
    return getattr(importlib.import_module(f"robo_sim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
