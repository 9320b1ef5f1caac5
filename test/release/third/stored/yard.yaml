map: room
scan_beams: 24
scan_noise_std: 0.01
robots:
  rover: {robot: turtlebot3_burger, initial_pose: [0, 0, 0], waypoints: [1.5, 0, 2.5, 0]}
  cart: {initial_pose: [0, -1, 0], waypoints: [1, -1, 1, -1.5], use_gyro: true}
obstacles:
  crate: {box: [0.3, 0.3], pose: [0.6, 0.6, 0.3]}
  wedge: {polygon: [0, 0, 0.3, 0, 0, 0.3], pose: [-1, -1]}
  walker: {circle: 0.15, path: [[-0.5, 1.3], [1.5, 1.3]], speed: 0.4}
events:
  - {at: 1, fail: cmd_vel, for: 0.8, robot: rover}
  - {at: 3, set: {slip_probability: 0.3}, for: 1}
  - {at: 4, fail: [imu, scan], for: 0.5, robot: cart}
  - {near: [1, 0], robot: rover, add: {ball: {circle: 0.1, pose: [0, 0]}}}
  - {at: 6, move: crate, to: [0.2, 0.7, 0]}
  - {at: 7, remove: wedge}
expect:
  - {robot: rover, reach: [2.5, 0], tolerance: 0.5, within: 30, collisions: 0}
  - {robot: cart, collisions: 0, clearance: 0.05}
