# TurtleBot3 Waffle. Sizes and limits are the maker's; slip and noise are our choice, not a measurement.
/**:
  ros__parameters:
    wheel_radius: 0.033
    wheel_separation: 0.287
    ticks_per_revolution: 4096.0
    max_wheel_speed: 0.26
    # The body, with the wheels that stand out of its sides.
    footprint: [0.069, 0.133, 0.033, 0.133, 0.033, 0.153, -0.033, 0.153, -0.033, 0.133, -0.197, 0.133,
                -0.197, -0.133, -0.033, -0.133, -0.033, -0.153, 0.033, -0.153, 0.033, -0.133, 0.069, -0.133]

    base_frame_id: base_footprint
    imu_frame_id: imu_link
    imu_orientation: true
    scan_frame_id: base_scan
    left_wheel_joint: wheel_left_joint
    right_wheel_joint: wheel_right_joint

    scan_pose: [-0.064, 0.0, 0.0]
    scan_height: 0.132  # above the ground
    scan_beams: 360
    scan_rate: 5.0
    scan_range_min: 0.12
    scan_range_max: 3.5
    scan_noise_std: 0.01

    slip_length: 0.001
    slip_probability: 0.05
    slip_loss: 0.5
    wheel_variance: 1.19e-05  # slip_length * slip_loss^2 * p * (1 - p)

    max_linear_speed: 0.23  # below the top speed, to leave room for steering
    max_angular_speed: 1.81  # all that 0.26 m/s gives; the maker says 1.82
    max_linear_acceleration: 1.0
