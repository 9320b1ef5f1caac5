"""A Gymnasium environment. Importing this registers it as RoboSim/Navigate-v0.

`observe` makes its observations, and those of a ROS node that runs the trained policy.
"""

from robo_sim.files.access import pip_command

try:
    import gymnasium
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        f"robo_sim.learning needs Gymnasium: {pip_command('gymnasium')}"
    ) from None

from robo_sim.learning.observation import observe

__all__ = ["observe"]

# The environment makes these checks itself, and each wrapper would add to the cost of a step.
gymnasium.register(
    "RoboSim/Navigate-v0",
    entry_point="robo_sim.learning.environment:Navigate",
    order_enforce=False,
    disable_env_checker=True,
)
