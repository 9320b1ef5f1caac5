"""Readers and writers for routes, parameters, maps, worlds, robots, logs and bags."""
