"""What is in a world at its start, what then happens, and what is expected of it."""
