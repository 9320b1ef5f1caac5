"""The true robot: its motors, their grip on the ground, its body and its sensors."""
