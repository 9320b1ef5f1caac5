"""A simulator without ROS, in a thread of the test's process."""

import threading

import pytest

from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.view.live import Standalone

from maps import write_world
from worlds import write_scenario


@pytest.fixture
def boxes():
    """A test may give some, for a Gazebo world."""
    return {}


@pytest.fixture
def simulator(tmp_path, boxes):
    """It has a crate at 1, 1. `stop()` ends it."""
    map_name = write_world(tmp_path / "a.world", **boxes) if boxes else ""
    obstacles = {"<i>crate": {"box": [0.3, 0.3], "pose": [1, 1]}}
    file = write_scenario(tmp_path / "s.yaml", obstacles=obstacles, slip_probability=0)
    simulator, stopping = Standalone(resolve_arguments({"map": map_name}, file)), threading.Event()
    thread = threading.Thread(target=simulator.run, args=(stopping.is_set,))
    thread.start()
    simulator.stop = stopping.set
    yield simulator
    stopping.set()
    thread.join()
