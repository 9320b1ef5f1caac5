"""The last part of a physics step: the body moves along the arc that its wheels cover."""

from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import arc_displacement, body_motion, wheel_motion
from robo_sim.physics.collisions import Bumper
from robo_sim.physics.motors import Motors, top_speed
from robo_sim.physics.readings import Collision
from robo_sim.physics.shapes import robot_shape
from robo_sim.physics.solids import Solid
from robo_sim.physics.surroundings import Surroundings


class Body(Solid):
    """The robot's ground-truth pose and shape."""

    def __init__(
        self, name: str, parameters: Parameters, motors: Motors, surroundings: Surroundings
    ) -> None:
        super().__init__(name, robot_shape(parameters))
        self.travelled = self.turned = 0.0
        self.bumper = Bumper(self, motors, surroundings)
        self.reconfigure(parameters)
        self.place(Pose(*parameters.initial_pose))

    def move(self, left: float, right: float) -> None:
        """Advance by the wheels' distances over the ground, stopping short at a collision."""
        distance, turn = body_motion(left, right, self._track)
        fraction = self.bumper.time_of_impact(distance, turn)
        self._distance, self._turn = fraction * distance, fraction * turn
        dx, dy = arc_displacement(self.yaw, self._distance, self._turn)
        self.move_to(self.x + dx, self.y + dy, self.yaw + self._turn)
        self.travelled += abs(self._distance)
        self.turned += self._turn

    def place(self, pose: Pose) -> None:
        """Teleport the body to `pose`, at rest."""
        self.move_to(pose.x, pose.y, pose.yaw)
        self._distance = self._turn = 0.0
        self.bumper.touching = False

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply a new shape and track while running, and raise `max_step` if need be."""
        self.set_shape(robot_shape(parameters))
        self.height = parameters.scan_height
        self._rate, self._track = parameters.physics_rate, true_track(parameters)
        scales = [parameters.left_wheel_scale, parameters.right_wheel_scale]
        wheel_step = top_speed(parameters) * max(scales) / self._rate
        swing = 2.0 * self.shape.max_corner_distance / self._track
        # It never falls, since a weakened motor takes a while to slow down.
        self.max_step = max(self.max_step, wheel_step, wheel_step * swing)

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
        left, right = wheel_motion(self._distance, self._turn, self._track)
        return left, right
