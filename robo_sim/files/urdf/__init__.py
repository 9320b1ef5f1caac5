"""URDF: the parser, a robot's parameters from its description, and our own robot's description."""
