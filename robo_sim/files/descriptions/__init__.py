"""What URDF and SDF share: XML, xacro, ROS packages and STL meshes."""
