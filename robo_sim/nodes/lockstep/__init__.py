"""Lock-step: the world advances only when the controller has answered each reading."""
