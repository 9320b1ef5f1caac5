"""The parts of sim_node: its publishers, its monitors and its page."""
