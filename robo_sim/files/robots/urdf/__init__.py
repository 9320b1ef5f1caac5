"""A robot from its URDF or xacro: `description.py` puts wheels, body and sensors together."""
