"""Recorded runs: replaying them, and finding the wheels' geometry from them."""
