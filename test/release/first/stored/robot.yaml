/**:
  ros__parameters:
    wheel_radius: 0.05
    wheel_separation: 0.3
    ticks_per_revolution: 1000
    encoder_modulus: 65536
    left_wheel_joint: port
    initial_pose: [1, -1, 0.5]
sim_node:
  ros__parameters:
    max_wheel_speed: 1
    slip_probability: 0.1
    seed: 42
waypoint_controller_node:
  ros__parameters:
    waypoints: [2, -1, 2, 0.5]
    max_linear_speed: 0.5
    laps: 2
