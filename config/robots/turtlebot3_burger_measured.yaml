# A TurtleBot3 Burger as `robo_sim twin` measured it, on one recording of 63 s from
# github.com/Robust-Autonomous-Systems-Laboratory/project4_group4 (Apache-2.0).
# What is not marked as measured is as in turtlebot3_burger.
/**:
  ros__parameters:
    wheel_radius: 0.033
    wheel_separation: 0.16
    ticks_per_revolution: 4096.0
    max_wheel_speed: 0.22
    # The body, with the wheels that stand out of its sides.
    footprint: [0.038, 0.07, 0.033, 0.07, 0.033, 0.089, -0.033, 0.089, -0.033, 0.07, -0.102, 0.07,
                -0.102, -0.07, -0.033, -0.07, -0.033, -0.089, 0.033, -0.089, 0.033, -0.07, 0.038, -0.07]

    base_frame_id: base_footprint
    imu_frame_id: imu_link
    imu_orientation: true
    scan_frame_id: base_scan
    left_wheel_joint: wheel_left_joint
    right_wheel_joint: wheel_right_joint

    scan_pose: [-0.032, 0.0, 0.0]
    scan_height: 0.182  # above the ground

    # Measured: the lidar.
    scan_rate: 8.74
    scan_beams: 261
    scan_beams_spread: 2
    scan_angle_min: 0.013
    scan_sweep_time: 0.1139
    scan_range_min: 0.0
    scan_range_max: 9.0  # as far as it saw; its driver states 100
    scan_no_return: "nan"
    scan_dropout: 0.086
    scan_noise_std: 0.0024

    # Measured: the motors, the wheels, the slip and the gyro.
    command_latency: 0.1  # measured 0.09, which is no whole number of steps at every physics_rate
    motor_gain: 0.924
    motor_turn_gain: 1.098
    left_wheel_scale: 0.988  # the mean of both, which the recording hardly tells apart
    right_wheel_scale: 0.988
    separation_scale: 1.095
    slip_length: 0.001
    slip_probability: 0.02
    slip_loss: 0.5
    wheel_variance: 4.9e-06  # slip_length * slip_loss^2 * p * (1 - p)
    gyro_noise_density: 0.00022
    gyro_bias_std: 0.00021

    max_linear_speed: 0.2  # below the top speed, to leave room for steering
    max_angular_speed: 2.75  # all that 0.22 m/s gives; the maker says 2.84
    max_linear_acceleration: 1.0
