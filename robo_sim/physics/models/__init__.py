"""3D models of a Gazebo world, sliced into 2D shapes at the lidar's height."""
