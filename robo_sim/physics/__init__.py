"""The simulated robot: motors, slip, collisions and sensors. Start with robot.py."""
