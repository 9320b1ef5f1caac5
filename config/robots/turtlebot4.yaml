# TurtleBot4. Sizes and limits are the maker's; slip and noise are our choice, not a measurement.
/**:
  ros__parameters:
    wheel_radius: 0.03575
    wheel_separation: 0.233
    ticks_per_revolution: 508.8
    max_wheel_speed: 0.306  # 0.46 with its safety limit off
    robot_radius: 0.164

    base_frame_id: base_link
    imu_frame_id: imu_link
    imu_orientation: true
    scan_frame_id: rplidar_link
    left_wheel_joint: left_wheel_joint
    right_wheel_joint: right_wheel_joint

    scan_pose: [-0.04, 0.0, 1.5707963267948966]
    scan_height: 0.193
    scan_beams: 360
    scan_rate: 5.5
    scan_range_min: 0.15
    scan_range_max: 12.0
    scan_noise_std: 0.01

    slip_length: 0.001
    slip_probability: 0.05
    slip_loss: 0.5
    wheel_variance: 1.19e-05  # slip_length * slip_loss^2 * p * (1 - p)

    max_linear_speed: 0.27  # below the top speed, to leave room for steering
    max_angular_speed: 1.9
    max_linear_acceleration: 0.9
