"""Reads Gazebo's SDF worlds and models; `worlds` has the entry points."""
