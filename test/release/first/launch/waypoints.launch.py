"""The simulator, the odometry and the controller, driving a route."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from robo_sim.core.parameters import ALL
from robo_sim.nodes.launching import arguments, one_robot


def generate_launch_description() -> LaunchDescription:
    """Any other parameter can be given as an argument too."""
    declared = arguments("params_file", "route", "seed", "namespace", "rviz", "exit_when_done")
    declared += arguments("use_sim_time", "real_time_factor", "lockstep")
    return LaunchDescription([*declared, OpaqueFunction(function=one_robot, args=[ALL])])
