"""The world: its time, walls, obstacles and robots, what they stop and what a lidar sees."""
