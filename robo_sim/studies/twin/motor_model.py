"""The simulator's motors under recorded commands, without the body, and quick enough to fit."""

import functools
from dataclasses import replace

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.physics.motors import Motors, duty_for
from robo_sim.studies.twin.parts import SETTLING, Sample

LONGEST_DELAY = 1.0  # s; no one could steer a slower robot
_RATE = 50.0  # steps a second; a fit needs no finer ones


class MotorModel:
    """It runs only the steps that the sample's windows depend on."""

    def __init__(self, sample: Sample) -> None:
        self._windows, commands = sample.windows, sample.drive.commands
        starts, ends = (edges - commands[0, 0] for edges in sample.windows)
        reach = np.column_stack((starts - SETTLING - LONGEST_DELAY, ends)).clip(0.0)
        seconds = np.unique([s for a, b in reach.astype(int).tolist() for s in range(a, b + 1)])
        steps = (seconds[:, None] * _RATE + np.arange(_RATE)).ravel()
        self._time = commands[0, 0] + steps / _RATE

        latest = np.searchsorted(commands[:, 0], self._time + 0.5 / _RATE) - 1
        self._ages = self._time + 0.5 / _RATE - commands[latest, 0]
        twists, twist_of_step = np.unique(commands[latest, 1:], axis=0, return_inverse=True)
        self._twists, self._twist_of_step = [*twists.tolist(), [0.0, 0.0]], twist_of_step.ravel()
        self._rolled = functools.lru_cache(maxsize=8)(self._run)

    def speeds(self, parameters: Parameters) -> Floats:
        """A row for each wheel, as its encoder would tell it in each window."""
        # A delay only shifts the motion, so it needs no run of its own.
        rolled = self._rolled(replace(parameters, command_latency=0.0, physics_rate=_RATE))
        delay = parameters.command_latency + parameters.encoder_latency
        # A step rolls at the speed of its end, so a coarser one runs ahead by half the difference.
        if parameters.motor_time_constant:
            delay += 0.5 / _RATE - 0.5 / parameters.physics_rate
        return self._windows.rates(self._time + delay, rolled)

    def _run(self, parameters: Parameters) -> Floats:
        """Each wheel's way at the start of each step."""
        duties = [duty_for(speed, turn_rate, parameters) for speed, turn_rate in self._twists]
        has_expired = self._ages > (parameters.cmd_vel_timeout or np.inf)
        in_force = np.where(has_expired, len(duties) - 1, self._twist_of_step)
        motors, steps, powered = Motors(parameters), [0.0, 0.0], None
        for twist in in_force[:-1].tolist():
            if twist != powered:
                motors.power(*duties[twist])
                powered = twist
            steps += motors.roll()
        return np.cumsum(np.reshape(steps, (-1, 2)).T, axis=1)
