"""The simulator and the odometry, for teleop or for a controller of your own."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from robo_sim.core.parameters import ODOMETRY, SIM
from robo_sim.nodes.launching import arguments, one_robot


def generate_launch_description() -> LaunchDescription:
    """Any other parameter can be given as an argument too."""
    declared = arguments("params_file", "seed", "namespace", "rviz")
    declared += arguments("use_sim_time", "real_time_factor", "lockstep")
    return LaunchDescription([*declared, OpaqueFunction(function=one_robot, args=[SIM + ODOMETRY])])
