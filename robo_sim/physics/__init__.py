"""The true robot and what it drives among: motors, slip, collisions, ray casting and sensors."""
