"""The simulator and the odometry, for teleop or for a controller of your own."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from robo_sim.nodes.launching import arguments, node_options, robot_view


def nodes(context: LaunchContext) -> list[Node]:
    """`options` gives a node the namespace and the parameters, and ends the launch if it fails."""
    options = node_options(context)
    return [
        Node(package="robo_sim", executable="sim_node", **options),
        Node(package="robo_sim", executable="odometry_node", **options),
        *robot_view(context),
    ]


def generate_launch_description() -> LaunchDescription:
    """Any other parameter can be given as an argument too."""
    declared = arguments("params_file", "seed", "namespace", "rviz")
    declared += arguments("robot", "map", "use_sim_time", "real_time_factor", "lockstep")
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
