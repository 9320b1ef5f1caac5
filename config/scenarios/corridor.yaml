# Two robots pass each other in a corridor, each keeping to its right.
robots:
  east: {initial_pose: [0, 0, 0], waypoints: [0.6, -0.25, 1.9, -0.25, 2.5, 0]}
  west: {initial_pose: [2.5, 0, 3.1416], waypoints: [1.9, 0.25, 0.6, 0.25, 0, 0]}
obstacles:
  north_wall: {box: [3.5, 0.1], pose: [1.25, 0.65]}
  south_wall: {box: [3.5, 0.1], pose: [1.25, -0.65]}
expect:
  - {robot: east, reach: [2.5, 0], within: 30}
  - {robot: west, reach: [0, 0], within: 30}
  - {collisions: 0, clearance: 0.05}
