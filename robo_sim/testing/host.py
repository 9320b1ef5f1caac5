"""Runs a node that is given as a class:  host.py FILE MODULE CLASS [ROS ARGUMENTS]"""

import functools
import importlib.util
import sys
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions


def _module(file: str, name: str) -> Any:
    try:
        found = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        found = None
    if found and found.origin == file:
        return importlib.import_module(name)
    # pytest can import a test's own file under a name that nobody else can.
    spec = importlib.util.spec_from_file_location("node_under_test", file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    node_class = functools.reduce(getattr, sys.argv[3].split("."), _module(*sys.argv[1:3]))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node, executor = node_class(), rclpy.get_global_executor()
    executor.add_node(node)
    try:
        while rclpy.ok():
            executor.spin_once(timeout_sec=0.1)  # an endless wait would not hear Ctrl-C
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
