"""Attaches the services and the live page to a sim_node, which works without them."""

import contextlib
from collections.abc import Callable

from robo_sim.nodes.services.operations import Operations
from robo_sim.nodes.sim_node import SimNode


def attach_interfaces(
    node: SimNode, announce: Callable[[str], None] | None = None, *, with_standard: bool = True
) -> Operations:
    """Offer the services, and with web_view the page, whose address is announced or else logged."""
    operations = Operations(node)
    operations.create_trigger_services()
    if node.params.gazebo_services:
        from robo_sim.nodes.services.gazebo import GazeboServices

        GazeboServices(operations)
    if with_standard:
        with contextlib.suppress(ModuleNotFoundError):  # simulation_interfaces is optional
            from robo_sim.nodes.services.standard import StandardServices

            StandardServices(operations)
    if node.params.web_view:
        from robo_sim.nodes.sim.web_view import WebView

        address = WebView(node, operations).view.address
        announce(address) if announce else node.get_logger().info(f"watch at {address}")
    return operations
