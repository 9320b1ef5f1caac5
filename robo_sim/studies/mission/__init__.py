"""One robot driven without ROS, and what it leaves behind."""
