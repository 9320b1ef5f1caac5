"""The code that also runs on a real robot. It uses no ROS, files, clocks or global random state."""
