# Every parameter of the three nodes, at its default. docs/parameters.md describes them.
# Your own file needs only what it changes: pass it as params_file:= or --params.
/**:
  ros__parameters:
    # All nodes
    wheel_radius: 0.033
    wheel_separation: 0.15
    ticks_per_revolution: 1440.0
    encoder_modulus: 0.0
    left_wheel_joint: left_wheel_joint
    right_wheel_joint: right_wheel_joint
    initial_pose: [0.0, 0.0, 0.0]
    frame_prefix: ""
    enable_stamped_cmd_vel: false
    # use_sim_time: false  # left unset, so that an including launch file's choice holds
    lockstep: false

    # The simulator
    physics_rate: 200.0
    publish_rate: 50.0
    max_wheel_speed: 0.4
    motor_time_constant: 0.1
    slip_probability: 0.05
    slip_loss: 0.5
    seed: 0
    cmd_vel_timeout: 0.5
    encoder_latency: 0.0
    command_latency: 0.0
    map_to_odom: fixed
    real_time_factor: 1.0
    publish_clock: true

    # How the true robot differs from the nominal one
    left_wheel_scale: 1.0
    right_wheel_scale: 1.0
    separation_scale: 1.0
    gyro_noise_density: 0.000175
    gyro_bias_std: 0.01

    # The odometry
    left_wheel_radius_multiplier: 1.0
    right_wheel_radius_multiplier: 1.0
    wheel_separation_multiplier: 1.0
    enable_odom_tf: true
    wheel_variance: 1.19e-05
    wheel_scale_std: 0.025
    max_plausible_wheel_speed: 5.0
    use_gyro: false
    gyro_scale: 1.0

    # The controller
    control_rate: 50.0
    route: ""
    route_columns: ""
    # waypoints: [1.0, 0.0, 1.0, 1.0]  # instead of route; ROS can't hold an empty list
    laps: 1
    kp: 4.0
    ki: 0.5
    kd: 0.1
    max_linear_speed: 0.2
    max_angular_speed: 2.0
    max_linear_acceleration: 0.5
    max_angular_acceleration: 8.0
    lookahead_time: 0.55
    goal_tolerance: 0.02
    yaw_tolerance: 0.03
    stuck_timeout: 10.0
    odom_timeout: 0.5
    timing_log: ""
    exit_when_done: false

    # Frames and joints
    base_frame_id: base_link
    odom_frame_id: odom
    imu_frame_id: ""
    scan_frame_id: base_scan
    publish_description: true
    # left_wheel_names: [front_left, rear_left]  # instead of left_wheel_joint
    # right_wheel_names: [front_right, rear_right]

    # Body and ground
    robot_radius: 0.0
    # footprint: [0.1, 0.1, -0.1, 0.1, -0.1, -0.1, 0.1, -0.1]  # instead of robot_radius
    motor_deadband: 0.0
    motor_gain: 1.0
    motor_turn_gain: 1.0
    max_wheel_acceleration: 0.0
    left_motor_gain: 1.0
    right_motor_gain: 1.0
    cmd_vel_max_velocity: [0.0, 0.0]
    cmd_vel_max_acceleration: [0.0, 0.0]
    slip_length: 0.0
    floor: ""
    max_traction: 0.0

    # The world
    map: ""
    allow_missing_models: false
    publish_map: true
    teleport_on_initialpose: true

    # The lidar, which needs a map
    scan_rate: 10.0
    scan_beams: 360
    scan_angle_min: 0.0
    scan_field_of_view: 6.283185307179586
    scan_range_min: 0.05
    scan_range_max: 12.0
    scan_noise_std: 0.0
    scan_dropout: 0.0
    scan_no_return: "inf"
    scan_beams_spread: 0
    scan_sweep_time: 0.0
    scan_pose: [0.0, 0.0, 0.0]
    scan_height: 0.08

    # Testing controllers
    max_odometry_error: 0.0
    lockstep_timeout: 0.0
    control_jitter: 0.0
    autostart: true

    # Scenarios
    scenario_file: ""
    namespaced_tf: false
    maze_cell: 0.5

    # The page
    web_view: false
    web_port: 0

    # In place of Gazebo
    gazebo_services: false
    imu_orientation: false
