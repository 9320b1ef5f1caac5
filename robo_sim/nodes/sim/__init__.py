"""The parts of sim_node: its markers and frames for RViz, its monitors and its page."""
