"""A user's control law, named as FILE:FUNCTION."""

import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robo_sim.core.control.custom_follower import Controller
from robo_sim.core.errors import ControllerError, InputError
from robo_sim.files.access import user_path


def controller_path(name: str) -> Path:
    """The FILE."""
    return user_path(name.rpartition(":")[0])


def load_controller(name: str | None) -> Controller | None:
    """The file is run anew each time, so that no mission inherits another's state."""
    if not name:
        return None
    path, function_name = controller_path(name), name.rpartition(":")[2]
    if not os.path.isfile(path):
        raise InputError(
            f"--controller is {name}, but must be FILE:FUNCTION, with an existing Python file"
        )
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # for what it imports from beside itself
    module = sys.modules["robo_sim_controller"] = types.ModuleType("robo_sim_controller")
    module.__file__ = str(path)
    code = _showing_errors(compile)(path.read_bytes(), str(path), "exec")
    _showing_errors(exec)(code, vars(module))
    function = getattr(module, function_name, None)
    if not callable(function):
        raise InputError(f"{path}: has no function {function_name}(pose, goal, dt)")
    return _showing_errors(function)


def _showing_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            users_frames = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, users_frames))
            raise ControllerError(text) from None

    return call
