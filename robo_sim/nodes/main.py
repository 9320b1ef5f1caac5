"""The nodes' executables. ROS is imported only after Ctrl-C is taken care of."""

import importlib
import os
import signal
import sys

from robo_sim.core.errors import InputError
from robo_sim.nodes.support.stop import STOP_SIGNALS, StopRequest


def require_ros() -> None:
    """Raise InputError unless rclpy and the message packages are there."""
    # ROS's wheels need this variable, and nothing sets it after a plain pip install.
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    try:
        importlib.import_module("robo_sim.nodes.support.messages")
        importlib.import_module("rclpy")
    except ImportError as error:
        raise InputError(
            f"this needs ROS 2 ({str(error).splitlines()[0]}): source it, or install robo_sim "
            "with its 'ros' extra; 'robo_sim run' works without"
        ) from None


def _own_arguments(words: list[str]) -> list[str]:
    """The words outside --ros-args, which ROS would pass over in silence."""
    own, inside = [], False
    for word in words:
        if word in ("--ros-args", "--"):
            inside = word == "--ros-args"
        elif not inside:
            own.append(word)
    return own


def _run(name: str, folder: str, class_name: str) -> int:
    stop = StopRequest()
    usage = f"usage: {name} [--ros-args -p NAME:=VALUE --params-file FILE -r TOPIC:=OTHER ...]"
    try:
        if own := _own_arguments(sys.argv[1:]):
            if own[0] not in ("-h", "--help"):
                raise InputError(f"unknown argument {own[0]}; {usage}")
            print(usage)
            return 0
        require_ros()
        from robo_sim.nodes.support.runtime import ros_session, spin

        node_class = getattr(importlib.import_module(f"robo_sim.nodes.{folder}_node"), class_name)
        with ros_session(sys.argv) as nodes:
            nodes.append(node_class())
            return spin(nodes, stop)
    except InputError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    finally:
        # Python restores the default handlers on its way out, when a second Ctrl-C would kill it.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def sim_node() -> int:
    """Run the simulator."""
    return _run("sim_node", "sim", "SimNode")


def odometry_node() -> int:
    """Run the odometry."""
    return _run("odometry_node", "odometry", "OdometryNode")


def waypoint_controller_node() -> int:
    """Run the controller."""
    return _run("waypoint_controller_node", "waypoint_controller", "WaypointControllerNode")
