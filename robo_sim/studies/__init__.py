"""Drift studies, sweeps, log replay, calibration and twins, all without ROS."""
