/**:
  ros__parameters:
    left_wheel_radius_multiplier: 0.99629243
    right_wheel_radius_multiplier: 1.0035886
    wheel_separation_multiplier: 1.01746015
    wheel_variance: 2.3e-06
