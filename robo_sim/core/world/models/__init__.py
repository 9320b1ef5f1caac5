"""Things with height, as Gazebo has them, and the flat shapes that a robot meets of them."""
