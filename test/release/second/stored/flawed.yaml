/**:
  ros__parameters:
    right_wheel_scale: 1.02
    separation_scale: 1.04
    slip_probability: 0.0
    control_rate: 20
    scan_rate: 4
    scan_beams: 180
    scan_pose: [0.03, 0.0, 0.1]
    scan_noise_std: 0.005
