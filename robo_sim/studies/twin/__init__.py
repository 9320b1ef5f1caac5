"""A simulated twin of a real robot: one small fit for each of its parts."""
