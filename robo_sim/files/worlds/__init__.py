"""What a world is read from: Nav2 maps, text mazes and scenarios."""
