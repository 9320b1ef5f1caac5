"""The tests in this folder need ROS 2."""

import pytest


@pytest.fixture(scope="session")
def ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def graph(ros, tmp_path):
    from graph import Graph

    graph = Graph(tmp_path)
    yield graph
    graph.close()
