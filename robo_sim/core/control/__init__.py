"""Waypoint following: from a pose and a route to a command. Start with follower.py."""
