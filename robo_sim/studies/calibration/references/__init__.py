"""What the wheels are compared with: a pose, TF or the gyro as samples, and matched scans."""
