"""Drives a robot for someone who is watching: by the keys that they hold, or to their goal."""

import math
from dataclasses import replace

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.geometry import Pose, Twist, Waypoint
from robo_sim.core.parameters import Parameters

KEYS_HOLD = 0.5  # s; unless they are pressed again, as they aren't if the page is gone
_AHEAD_DUTY, _TURN_DUTY = 0.7, 0.3  # together they don't ask too much of a wheel
_FASTEST = Twist(1.0, 1.5)


class Pilot:
    """It is silent unless it has been asked for something. `now` is on the watcher's clock."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = replace(parameters, use_gyro=False)  # so that it sets off at once
        wheel_speed = parameters.max_wheel_speed
        self._full = Twist(
            min(_AHEAD_DUTY * wheel_speed, _FASTEST.speed),
            min(2.0 * _TURN_DUTY * wheel_speed / parameters.wheel_separation, _FASTEST.turn_rate),
        )
        self._keys: tuple[Twist, float] | None = None  # and until when they hold
        self._follower: RouteFollower | None = None

    @property
    def is_driving(self) -> bool:
        """Whether `command` has anything to say."""
        return bool(self._keys or self._follower)

    @property
    def course(self) -> ActiveRoute | None:
        """While it is on its way to a goal."""
        return self._follower.progress.active_route if self._follower else None

    def press(self, ahead: float, left: float, now: float) -> None:
        """Each is from -1 to 1. With both at 0 it stops, and lets go."""
        twist = Twist(ahead * self._full.speed, left * self._full.turn_rate)
        self._keys, self._follower = (twist, now + KEYS_HOLD if ahead or left else now), None

    def go_to(self, goal: Waypoint) -> None:
        """By the robot's belief, as the waypoint controller does."""
        self._follower = self._follower or RouteFollower([], self._parameters)
        self._follower.replace([goal])
        self._keys = None

    def stop(self) -> None:
        """If it is driving, its next command is its last."""
        if self.is_driving:
            self.press(0.0, 0.0, -math.inf)

    def command(self, belief: Pose | None, dt: float, now: float) -> Twist:
        """The last one before it falls silent is zero. Without a belief, a goal has to wait."""
        if self._keys and now < self._keys[1]:
            return self._keys[0]
        if self._follower:
            if belief is None:
                self._follower.halt()
                return Twist()
            command = self._follower.update(belief, dt)
            if self._follower.progress.driving or command != Twist():
                return command
        self._keys = self._follower = None
        return Twist()
