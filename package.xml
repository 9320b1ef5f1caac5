<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>robo_sim</name>
  <version>0.4.0</version>
  <description>
    A simulated differential-drive robot whose wheels slip, an odometry node that knows its error,
    and a PID waypoint controller that reports its own loop jitter.
  </description>
  <maintainer email="maintainers@robo-sim.example">robo_sim maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- To compile the physics. Without these it runs all the same, but more slowly. -->
  <buildtool_depend>cython3</buildtool_depend>
  <buildtool_depend>g++-static</buildtool_depend>  <!-- rosdep's key for plain g++ and gcc -->
  <buildtool_depend>python3-dev</buildtool_depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- The tests of the services and of the action. Kilted has no Gazebo Classic. -->
  <test_depend condition="$ROS_DISTRO == humble or $ROS_DISTRO == jazzy">gazebo_msgs</test_depend>
  <test_depend>nav2_msgs</test_depend>
  <test_depend>simulation_interfaces</test_depend>
  <test_depend>python3-collada</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>ros2topic</test_depend>
  <test_depend>xacro</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
