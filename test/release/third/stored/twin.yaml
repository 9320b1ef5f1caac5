/**:
  ros__parameters:
    wheel_radius: 0.033  # drive.mcap: its description, TF and frames
    wheel_separation: 0.15  # drive.mcap: its description, TF and frames
    ticks_per_revolution: 1440.0  # drive.mcap: the steps of the wheels' angles
    left_wheel_joint: "left_wheel_joint"  # drive.mcap: its description, TF and frames
    right_wheel_joint: "right_wheel_joint"  # drive.mcap: its description, TF and frames
    enable_stamped_cmd_vel: false  # drive.mcap: the commands' type
    publish_rate: 10.0  # drive.mcap: the rate of the wheels' readings
    slip_probability: 0.0126  # drive.mcap: the scatter of the wheels against scan
    slip_loss: 0.5  # drive.mcap: chosen to go with slip_probability
    command_latency: 0.1  # drive.mcap: the wheels' speeds
    left_wheel_scale: 0.97776  # drive.mcap: the wheels against scan; plus slip's mean loss
    right_wheel_scale: 1.00028  # drive.mcap: the wheels against scan; plus slip's mean loss
    separation_scale: 0.98783  # drive.mcap: the wheels against scan
    gyro_noise_density: 0.00067  # drive.mcap: the gyro while driving, so with any shaking
    wheel_variance: 3.1e-06  # drive.mcap: the scatter of the wheels against scan
    base_frame_id: "base_link"  # drive.mcap: its description, TF and frames
    odom_frame_id: "odom"  # drive.mcap: its description, TF and frames
    imu_frame_id: "base_link"  # drive.mcap: its description, TF and frames
    scan_frame_id: "base_scan"  # drive.mcap: its description, TF and frames
    slip_length: 0.001  # drive.mcap: chosen to go with slip_probability
    scan_rate: 2.0  # drive.mcap: the scans
    scan_beams: 40  # drive.mcap: the scans
    scan_angle_min: 0.0  # drive.mcap: the scans
    scan_field_of_view: 6.283185307179586  # drive.mcap: the scans
    scan_range_min: 0.05  # drive.mcap: the scans
    scan_range_max: 12.0  # drive.mcap: the scans
    scan_noise_std: 0.0  # drive.mcap: the scans
    scan_dropout: 0.0  # drive.mcap: the scans
    scan_beams_spread: 0  # drive.mcap: the scans
    scan_sweep_time: 0.0  # drive.mcap: the scans
    scan_pose: [0.0, 0.0, 0.0]  # drive.mcap: its description, TF and frames
    scan_height: 0.08  # drive.mcap: its description, TF and frames
