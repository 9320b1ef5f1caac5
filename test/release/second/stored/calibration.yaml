/**:
  ros__parameters:
    left_wheel_radius_multiplier: 1.001367
    right_wheel_radius_multiplier: 1.02131667
    wheel_separation_multiplier: 1.04124905
    wheel_variance: 1.32e-07
