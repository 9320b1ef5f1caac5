"""The environment as users make it, and a policy that needs no training."""

import math

import numpy as np

NAME = "robo_sim.learning:RoboSim/Navigate-v0"


def make(**values):
    import gymnasium

    return gymnasium.make(NAME, **values)


def towards_the_goal(observation):
    """It is blind."""
    bearing = math.atan2(observation[-3], observation[-4])
    return np.array([max(math.cos(bearing), 0.0) ** 8, np.clip(bearing, -1, 1)], np.float32)


def episode(env, policy=towards_the_goal, seed=0, **options):
    """What each step returned."""
    steps, (observation, _) = [], env.reset(seed=seed, options=options)
    while not (steps and (steps[-1][2] or steps[-1][3])):
        steps.append(env.step(policy(observation)))
        observation = steps[-1][0]
    return steps
