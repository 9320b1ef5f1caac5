"""What the bench reads from the ROS graph before it starts the clock."""

import pytest
import rclpy
from std_msgs.msg import String
from std_srvs.srv import Trigger

from robo_sim.testing.network import private_domain
from robo_sim.testing.topics import GraphSnapshot

from helpers import until


@pytest.fixture
def create_node():
    context, nodes = rclpy.context.Context(), []

    def create(name, namespace="/"):
        nodes.append(rclpy.create_node(name, namespace=namespace, context=context))
        return nodes[-1]

    with private_domain() as domain:
        rclpy.init(args=[], context=context, domain_id=domain.id)
        yield create
        for node in nodes:
            node.destroy_node()
        context.shutdown()


def test_a_node_without_subscriptions_isnt_hidden_by_its_namesake(create_node):
    bench, first, second = create_node("bench"), *(create_node("driver", n) for n in ("/a", "/b"))
    for node in (first, second):
        node.create_publisher(String, "status", 1)
    first.create_subscription(String, "goal", print, 1)
    until(lambda: {"/a/status", "/b/status", "/a/goal"} <= set(GraphSnapshot([bench]).topics))
    assert GraphSnapshot([bench]).lacks_subscriptions
    second.create_subscription(String, "goal", print, 1)
    until(lambda: not GraphSnapshot([bench]).lacks_subscriptions)


def test_a_service_counts_as_two_endpoints_and_a_publisher_as_one(create_node):
    node = create_node("bench")
    before = GraphSnapshot([node]).endpoint_count
    node.create_publisher(String, "status", 1)
    node.create_service(Trigger, "stop", print)
    assert GraphSnapshot([node]).endpoint_count == before + 3
