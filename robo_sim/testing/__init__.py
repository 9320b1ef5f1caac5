"""A pytest fixture that tests your ROS 2 node against the simulated robot's truth.

from robo_sim.testing import sim
"""

from robo_sim.testing.fixture import sim

__all__ = ["sim"]
