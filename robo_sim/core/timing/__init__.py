"""When a loop runs, how punctual it is, and what it can afford."""
