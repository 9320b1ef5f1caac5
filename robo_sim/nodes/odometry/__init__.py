"""odometry_node."""
