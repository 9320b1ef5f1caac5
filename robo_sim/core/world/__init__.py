"""Where the robot drives: a grid of cells, its walls, what they stop and what a lidar sees."""
