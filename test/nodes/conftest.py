"""The tests in this folder need ROS 2."""

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def graph(ros, tmp_path, monkeypatch):
    from robo_sim.testing.network import fastdds_profile_variable

    from graph import Graph

    # We kill nodes, and then Fast DDS may go on writing to shared memory that nobody reads.
    monkeypatch.setenv(fastdds_profile_variable(), str(Path(__file__).with_name("loopback.xml")))
    graph = Graph(tmp_path)
    yield graph
    graph.close()
