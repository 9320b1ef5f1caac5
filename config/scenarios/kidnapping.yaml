# The robot is carried half a metre aside. Its odometry isn't told, so it misses the goal.
map: room
events:
  - {at: 3, move: robot, to: [0.6, -0.5, 0]}
expect: {reach: [1.5, 0], within: 20, collisions: 0}
