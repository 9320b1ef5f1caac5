"""A user's control law, named as FILE:FUNCTION."""

import contextlib
import functools
import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robo_sim.core.control.custom_follower import Controller
from robo_sim.core.errors import ControllerError, InputError
from robo_sim.files.access import expand_user


def controller_path(name: str) -> Path:
    """The FILE."""
    return expand_user(name.rpartition(":")[0])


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
    _forget_its_helpers(Path(folder))
    module = sys.modules["robo_sim_controller"] = types.ModuleType("robo_sim_controller")
    module.__file__ = str(path)
    code = _showing_errors(compile)(path.read_bytes(), str(path), "exec")
    _showing_errors(exec)(code, vars(module))
    function = getattr(module, function_name, None)
    if not callable(function):
        raise InputError(f"{path}: has no function {function_name}(pose, goal, dt)")
    return _showing_errors(function)


@functools.cache
def _loaded_at_first() -> frozenset[str]:
    return frozenset(sys.modules)


def _forget_its_helpers(folder: Path) -> None:
    """What it imports from beside itself may hold state too."""
    for name in sys.modules.keys() - _loaded_at_first():
        package, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
        if package not in _loaded_at_first() and file.startswith(str(folder / package)):
            del sys.modules[name]


def _showing_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)  # which keeps the names of its arguments in sight
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # a print must not spoil --json
                return function(*arguments, **named)
        except (Exception, SystemExit) as error:
            users_frames = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, users_frames))
            raise ControllerError(text) from None

    return call
