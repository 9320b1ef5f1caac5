"""The ROS nodes. Start with sim_node, odometry_node and waypoint_controller_node."""
