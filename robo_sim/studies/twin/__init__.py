"""A simulated twin of a real robot, identified from its files and bags."""
