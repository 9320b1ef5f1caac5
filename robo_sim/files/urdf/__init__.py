"""URDF: a robot's sizes and sensors from its description, and our own robot's model."""
