"""Gazebo's worlds and models, in SDFormat. Start with `worlds.py`."""
