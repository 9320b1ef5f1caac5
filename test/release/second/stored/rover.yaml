/**:
  ros__parameters:
    wheel_radius: 0.05
    wheel_separation: 0.26
    max_wheel_speed: 0.6
    max_linear_speed: 0.35
    footprint: [0.18, 0.0, 0.1, 0.15, -0.14, 0.15, -0.14, -0.15, 0.1, -0.15]
    left_wheel_names: [front_left, rear_left]
    right_wheel_names: [front_right, rear_right]
    base_frame_id: base_footprint
    scan_frame_id: laser
    motor_deadband: 0.02
    max_traction: 1.5
    slip_length: 0.002
    scan_beams: 61
    scan_angle_min: -2.0
    scan_field_of_view: 4.0
    scan_range_max: 2.5
    scan_pose: [0.08, 0.01, 0.05]
    scan_noise_std: 0.005
