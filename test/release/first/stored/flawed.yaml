/**:
  ros__parameters:
    right_wheel_scale: 1.01
    separation_scale: 1.02
    slip_probability: 0.01
