"""Exact ranges along the beams of a lidar."""
