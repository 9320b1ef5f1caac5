"""The simulator, the odometry and the controller, driving a route. Copy it to add your own node."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from robo_sim.nodes.launching import arguments, each_robot, node_options, robot_view


def nodes(context: LaunchContext) -> list[Node]:
    """Create the nodes. Their options hold the namespace, the parameters and an exit handler."""
    nodes = [Node(package="robo_sim", executable="sim_node", **node_options(context))]
    for options in each_robot(context):  # one, unless a scenario has several
        nodes += [
            Node(package="robo_sim", executable="odometry_node", **options),
            Node(package="robo_sim", executable="waypoint_controller_node", **options),
        ]
    return nodes + robot_view(context)


def generate_launch_description() -> LaunchDescription:
    """Declare the common arguments. Any other parameter can be given too."""
    declared = arguments("params_file", "route", "seed", "namespace", "rviz", "exit_when_done")
    declared += arguments("robot", "map", "use_sim_time", "real_time_factor", "lockstep")
    declared += arguments("scenario_file")
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
