"""The simulator and the odometry, for teleop or for a controller of your own."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from robo_sim.nodes.launching import arguments, each_robot, node_options, robot_view


def nodes(context: LaunchContext) -> list[Node]:
    """Create the nodes. Their options hold the namespace, the parameters and an exit handler."""
    nodes = [Node(package="robo_sim", executable="sim_node", **node_options(context))]
    for options in each_robot(context):  # one, unless a scenario has several
        nodes.append(Node(package="robo_sim", executable="odometry_node", **options))
    return nodes + robot_view(context)


def generate_launch_description() -> LaunchDescription:
    """Declare the common arguments. Any other parameter can be given too."""
    declared = arguments("params_file", "seed", "namespace", "rviz", "scenario_file")
    declared += arguments("robot", "map", "use_sim_time", "real_time_factor", "lockstep")
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
