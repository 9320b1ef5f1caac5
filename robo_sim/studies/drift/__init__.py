"""Monte Carlo studies of odometry drift, compared with theory."""
