"""3D models of a Gazebo world, sliced into flat shapes at the lidar's height."""
