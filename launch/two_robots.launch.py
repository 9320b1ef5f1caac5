"""Two robots on one simulated clock, each with its own namespace, frames, seed and route."""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from robo_sim.core.parameters import ALL
from robo_sim.nodes.launching import Robots, arguments, given_parameters, rviz

# The two squares mirror each other, so the second robot starts half a metre to the right.
STARTS = {"robot1": (0.0, 0.0, 0.0), "robot2": (0.0, -0.5, 0.0)}
SECOND_ROUTE = (1.0, -0.5, 1.0, -1.5, 0.0, -1.5, 0.0, -0.5)


def two_robots(context: LaunchContext) -> list[Node]:
    """Create the nodes: robot1 owns /clock and has `seed`; robot2 has the next seed."""
    given = {**given_parameters(context), "use_sim_time": True}
    robots, nodes = Robots(context), []
    for number, (name, start) in enumerate(STARTS.items()):
        values = {
            **given,
            "frame_prefix": f"{name}/",
            "initial_pose": start,
            "seed": given.get("seed", 0) + number,
            "publish_clock": number == 0,
        }
        if number and "route" not in given:
            values |= {"route": "", "waypoints": SECOND_ROUTE}
        nodes += robots.nodes(ALL, name, values)
    return nodes + rviz(context, "two_robots.rviz", "", given)


def generate_launch_description() -> LaunchDescription:
    """Declare the common arguments. Any other parameter can be given too; both robots get it."""
    declared = arguments("params_file", "seed", "rviz", "exit_when_done", "real_time_factor")
    return LaunchDescription([*declared, OpaqueFunction(function=two_robots)])
