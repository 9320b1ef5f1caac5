"""From a pose and a route to a command."""
