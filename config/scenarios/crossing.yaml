# A person walks across the robot's way. The built-in controller is blind, and hits them.
obstacles:
  person: {circle: 0.2, path: [[1.5, -2.1], [1.5, 2.1]], speed: 0.3}
expect: {reach: [3, 0], within: 40, collisions: 0}
