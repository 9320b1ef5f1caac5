"""Missions for each value of a parameter, compared and ranked."""
