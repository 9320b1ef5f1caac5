"""waypoint_controller_node."""
