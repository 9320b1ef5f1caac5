"""Matplotlib figures of maps, missions and loop timing."""
