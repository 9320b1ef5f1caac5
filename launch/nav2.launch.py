"""The robot in a map, under the installed Nav2 with AMCL or, with slam:=true, slam_toolbox."""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from robo_sim.nodes.launching import arguments, node_options, robot_view
from robo_sim.nodes.nav2 import nav2_stack


def nodes(context: LaunchContext) -> list[Action]:
    """Create the nodes. `nav2_stack` goes first: it gives Nav2 map, map -> odom and initialpose."""
    stack, options = nav2_stack(context), node_options(context)
    return [
        Node(package="robo_sim", executable="sim_node", **options),
        Node(package="robo_sim", executable="odometry_node", **options),
        *robot_view(context),
        *stack,
    ]


def generate_launch_description() -> LaunchDescription:
    """Declare the common arguments. Any other parameter can be given too."""
    declared = arguments("robot", "map", "initial_pose", "slam", "nav2_params_file")
    declared += arguments("params_file", "seed", "rviz", "use_sim_time", "use_composition")
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
