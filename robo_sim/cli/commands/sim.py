"""Run a simulator and an odometry for your own node, and watch and drive them in a browser."""

import argparse
import sys

from robo_sim.cli import options
from robo_sim.core.errors import InputError
from robo_sim.nodes.main import StopRequest, require_ros
from robo_sim.view.live import Standalone
from robo_sim.view.terminal import print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_world(parser)
    options.add_parameters(parser)
    options.add_no_browser(parser)


def execute(args: argparse.Namespace) -> int:
    scenario, stop = options.load_scenario(args, {"web_view": True}), StopRequest()

    def announce(address: str) -> None:
        options.open_page(address, args, sys.stdout)
        print("Ctrl-C ends the simulator.")

    try:
        require_ros()
    except InputError:
        simulator = Standalone(scenario)
        print_warnings(["no ROS 2 here, so no topics", *scenario.warnings])
        announce(simulator.view.address)
        return simulator.run(stop)
    from robo_sim.nodes.live import run_simulator

    return run_simulator(scenario, stop, announce)
