"""The last part of a physics step: the body moves along the arc that its wheels cover."""

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Twist, arc
from robo_sim.core.kinematics import body_motion, true_track
from robo_sim.core.parameters import Parameters
from robo_sim.core.world.collisions import Bumper
from robo_sim.core.world.walls import Walls


class Body:
    """Where the robot truly is."""

    def __init__(self, parameters: Parameters, walls: Walls | None = None) -> None:
        self.bumper = Bumper(walls, parameters) if walls else None
        self.travelled = self.turned = 0.0
        self._rate, self._track = parameters.physics_rate, true_track(parameters)
        try:
            self.place(Pose(*parameters.initial_pose))
        except InputError as error:
            raise InputError(f"{error} of {parameters.map}: choose another initial_pose") from None

    @property
    def pose(self) -> Pose:
        """The true pose. Its yaw is not wrapped."""
        return Pose(self.x, self.y, self.yaw)

    @property
    def collisions(self) -> list[Pose]:
        """Where each contact with a wall began."""
        return self.bumper.collisions if self.bumper else []

    @property
    def twist(self) -> Twist:
        """The true motion during the last step."""
        return Twist(self._distance * self._rate, self._turn * self._rate)

    def place(self, pose: Pose) -> None:
        """Pick the robot up and put it down at `pose`. Inside a wall, that is an InputError."""
        if self.bumper:
            self.bumper.place(pose)
        self.x, self.y, self.yaw = pose
        self._distance = self._turn = 0.0

    def move(self, left: float, right: float) -> None:
        """Move on by the ground that each wheel covers, as far as the walls let it."""
        distance, turn = body_motion(left, right, self._track)
        if self.bumper:
            share = self.bumper.share_of(self.pose, distance, turn)
            distance, turn = share * distance, share * turn
        self._distance, self._turn = distance, turn
        dx, dy = arc(self.yaw, distance, turn)
        self.x += dx
        self.y += dy
        self.yaw += turn
        self.travelled += abs(distance)
        self.turned += turn
