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
from robo_sim.files.access import expand_user, import_path


def controller_path(name: str) -> Path:
    """Return the FILE of a FILE:FUNCTION."""
    return expand_user(name.rpartition(":")[0])


def load_controller(name: str | None) -> Controller | None:
    """Load a FILE:FUNCTION. The file is run anew, so that no mission inherits another's state."""
    if not name:
        return None
    path, function_name = controller_path(name), name.rpartition(":")[2]
    if not os.path.isfile(path):
        raise InputError(
            f"--controller is {name}, but must be FILE:FUNCTION, with an existing Python file"
        )
    folders, package = import_path(path)
    sys.path += [folder for folder in folders if folder not in sys.path]
    for folder in folders:
        _unload_local_modules(Path(folder))
    module = sys.modules["robo_sim_controller"] = types.ModuleType("robo_sim_controller")
    module.__file__, module.__package__ = str(path), package
    code = _guard_user_code(compile)(path.read_bytes(), str(path), "exec")
    _guard_user_code(exec)(code, vars(module))
    function = getattr(module, function_name, None)
    if not callable(function):
        raise InputError(f"{path}: has no function {function_name}(pose, goal, dt)")
    return _guard_user_code(function)


@functools.cache
def _preloaded_modules() -> frozenset[str]:
    """Return the names of the modules that were loaded before the first controller."""
    return frozenset(sys.modules)


def _unload_local_modules(folder: Path) -> None:
    """Unload what an earlier controller imported from this folder, since it may hold state."""
    for name in sys.modules.keys() - _preloaded_modules():
        package, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
        if package not in _preloaded_modules() and file.startswith(str(folder / package)):
            del sys.modules[name]


def _guard_user_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a user's function: errors become ControllerError, and prints go to stderr."""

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
