"""A real robot's parameters, from its URDF and from its controller's and Nav2's files."""
