"""Runs a user's Node class or script in this process. ROS arguments follow these:

host.py class FILE MODULE CLASS [LOCK_FILE]
host.py script FILE

A class is imported at once, and instantiated once LOCK_FILE is unlocked.
"""

import fcntl
import functools
import gc
import importlib.util
import os
import sys
import types
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.node import Node

from robo_sim.files.access import import_path


def _import_file(file: str, name: str) -> Any:
    """Import a module by its name if that finds this file, or else from the file's path."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec and spec.origin == file:
        return importlib.import_module(name)
    # pytest can import a test's own file under a name that other processes can't.
    spec = importlib.util.spec_from_file_location("node_under_test", file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _spin(node_class: type[Node]) -> None:
    """Initialize rclpy, construct the node and spin it, and shut both down at the end."""
    rclpy.init()
    node = node_class()  # type: ignore[call-arg]
    try:
        rclpy.spin(node)
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def _hide_ros_arguments() -> None:
    """Remove the ROS arguments from sys.argv, and pass them to rclpy.init whatever it is given."""
    first = sys.argv.index("--ros-args")
    hidden, sys.argv[first:], init = sys.argv[first:], [], Context.init

    def init_with_ros_arguments(context: Context, args: Any = None, **options: Any) -> None:
        init(context, [*(args or sys.argv), *hidden], **options)

    Context.init = init_with_ros_arguments  # type: ignore[method-assign, assignment]


def _run_script(file: str) -> None:
    """Run the file as a script. If that starts no node, call its main() or spin its Node class."""
    if not os.path.isfile(file):
        sys.exit(f"there is no file {file}")
    sys.path[:0], package = import_path(file)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__, module.__package__ = file, package
    context = rclpy.get_default_context()
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec"), vars(module))
    if context.handle is not None:  # it has called rclpy.init
        return
    classes = [
        item
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, Node) and item.__module__ == "__main__"
    ]
    leaves = [item for item in classes if not item.__subclasses__()]
    if callable(getattr(module, "main", None)):
        module.main()
    elif len(leaves) == 1:
        _spin(leaves[0])
    else:
        sys.exit(f"{file} starts no node: it has no main(), and not exactly one class of Node")


if __name__ == "__main__":
    _this_module = sys.modules["__main__"]  # kept alive, since a script replaces it
    if sys.argv[1] == "script":
        del sys.argv[:2]
        _hide_ros_arguments()
        _run_script(sys.argv[0])
    else:
        _class = functools.reduce(getattr, sys.argv[4].split("."), _import_file(*sys.argv[2:4]))
        gc.freeze()  # collecting the imports would only slow the exit
        if sys.argv[5] != "--ros-args":
            with open(sys.argv.pop(5)) as _lock_file:
                fcntl.flock(_lock_file, fcntl.LOCK_SH)
        _spin(_class)
