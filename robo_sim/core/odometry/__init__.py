"""Wheel odometry: from encoder readings to a pose estimate. Start with odometry.py."""
