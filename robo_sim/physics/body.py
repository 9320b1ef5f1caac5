"""The last part of a physics step: the body moves along the arc that its wheels cover."""

from robo_sim.core.geometry import Pose, Twist, arc_displacement
from robo_sim.core.kinematics import forward_kinematics, inverse_kinematics, true_track
from robo_sim.core.parameters import Parameters
from robo_sim.physics.collisions import Bumper, Collision
from robo_sim.physics.motors import top_speed
from robo_sim.physics.shapes import Shape, robot_shape
from robo_sim.physics.surroundings import Surroundings


class Body:
    """The robot's ground-truth pose and shape."""

    def __init__(self, name: str, parameters: Parameters, surroundings: Surroundings) -> None:
        self.name = name
        self.max_step = 0.0  # the most that any point of it moves in a step
        self.travelled = self.turned = 0.0
        self.reconfigure(parameters)
        self.bumper = Bumper(self, surroundings)
        self.place(Pose(*parameters.initial_pose))

    def move(self, left: float, right: float) -> None:
        """Advance by the wheels' distances over the ground, stopping short at a collision."""
        distance, turn = forward_kinematics(left, right, self._track)
        if self.bumper.queries and (fraction := self.bumper.time_of_impact(distance, turn)) < 1.0:
            distance, turn = fraction * distance, fraction * turn
        self._distance, self._turn = distance, turn
        dx, dy = arc_displacement(self.yaw, distance, turn)
        self.x += dx
        self.y += dy
        self.yaw += turn
        self.travelled += abs(distance)
        self.turned += turn

    def place(self, pose: Pose) -> None:
        """Teleport the body to `pose`, at rest."""
        self.x, self.y, self.yaw = pose
        self._distance = self._turn = 0.0
        self.bumper.touching = False

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply a new shape and track while running, and raise `max_step` if need be."""
        self.shape, self.height = robot_shape(parameters), parameters.scan_height
        self._rate, self._track = parameters.physics_rate, true_track(parameters)
        scale = max(parameters.left_wheel_scale, parameters.right_wheel_scale)
        wheel_step = top_speed(parameters) * scale / self._rate
        corner_step = wheel_step * max(2.0 * self.shape.max_corner_distance / self._track, 1.0)
        # It never falls, since a weakened motor takes a while to slow down.
        self.max_step = max(self.max_step, corner_step)

    @property
    def pose(self) -> Pose:
        """The true pose. Its yaw is not wrapped."""
        return Pose(self.x, self.y, self.yaw)

    @property
    def origin(self) -> complex:
        """The midpoint of the axle, as x + iy."""
        return complex(self.x, self.y)

    @property
    def world_shape(self) -> Shape:
        """The footprint in the map frame."""
        return self.shape.at((self.x, self.y, self.yaw))

    @property
    def collisions(self) -> list[Collision]:
        return self.bumper.collisions

    @property
    def twist(self) -> Twist:
        """The true velocity during the last step."""
        return Twist(self._distance * self._rate, self._turn * self._rate)

    @property
    def ground_distances(self) -> tuple[float, float]:
        """The distance that each wheel covered over the ground in the last step."""
        return inverse_kinematics(self._distance, self._turn, self._track)
