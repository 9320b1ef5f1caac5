"""One run of users' nodes against the simulator. Start with bench.py."""
