"""Readers for ROS 1 and ROS 2 bags."""
