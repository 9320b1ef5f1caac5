"""Odometry calibration: wheel radii, track and sensor mount from recorded drives."""
