"""One robot's link to ROS: commands in, readings out, and its odometry's error."""

import math
from collections.abc import Callable, Iterable

from nav_msgs.msg import Odometry
from std_msgs.msg import Int64MultiArray

from robo_sim.core.geometry import Pose, Twist, arc, compose, distance_between, wrap
from robo_sim.core.kinematics import wheel_motion
from robo_sim.core.odometry.odometry import Estimate
from robo_sim.nodes.sim.localiser import Localiser
from robo_sim.nodes.sim.outputs import RobotOutputs
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.scope import Scope
from robo_sim.nodes.support.topics import LATCHED, ROUTE_ENDED, Mailbox, incoming
from robo_sim.nodes.support.transforms import LinkListener
from robo_sim.physics.lidar import has_lidar
from robo_sim.physics.robot import TrueRobot
from robo_sim.simulation.snapshot import RobotState

_FORGIVEN = 500_000_000  # ns
_LATE = 0.25  # s; an odometry that is further behind has stopped
_CAUGHT_UP = 0.05  # m; an odometry that is this near the truth has heard of a move


class RobotLink:
    """`label` starts what is logged about one robot of several."""

    def __init__(
        self, node: RoboNode, scope: Scope, robot: TrueRobot, stamp_now: Callable[[], int]
    ) -> None:
        settings = scope.settings
        self.scope, self.robot = scope, robot
        self.robot.is_scanning = has_lidar(settings)
        self.label = f"{robot.name}: " if [*node.scenario.robots] != [robot.name] else ""
        self._stamp_now = stamp_now
        self.command, self.belief = Twist(), Pose(*settings.initial_pose)
        self._estimate: Estimate | None = None
        self.odometry_stamp: int | None = None
        self.error: tuple[float, float] | None = None
        self.outputs = RobotOutputs(scope, self.robot, shows_truth=node.shows_truth)
        self._node, self._has_warned_of_speed, self._judged_from = node, False, 0
        depth = 10 if settings.max_odometry_error else 1
        self._odometry = Mailbox(node, Odometry, scope.topic("odom"), incoming(depth=depth))
        # A localiser corrects whatever is in TF, which may be a filter's and not odom's.
        self._believed = None
        if settings.map_to_odom == "truth":
            self._believed = LinkListener(scope, scope.odom_frame, scope.base_frame)
        self.localiser = None
        if settings.map_to_odom == "none":
            self.localiser = Localiser(scope, self._truth_at, node.warn)
        self.route_ends: Iterable[Int64MultiArray] = ()
        if node.scenario.is_judged:
            self.route_ends = Mailbox(node, Int64MultiArray, scope.topic(ROUTE_ENDED), LATCHED)

    def obey(self, command: Twist) -> None:
        """Pass a command on to the motors."""
        speed, turn_rate = command
        if not (math.isfinite(speed) and math.isfinite(turn_rate)):
            self._node.warn(
                f"dropped a command that is not finite (speed {speed}, turn {turn_rate})"
            )
            return
        self.command = command
        self.robot.command(speed, turn_rate)
        settings = self.scope.settings
        fastest = max(map(abs, wheel_motion(speed, turn_rate, settings.wheel_separation)))
        if fastest > 1.001 * settings.max_wheel_speed and not self._has_warned_of_speed:
            self._has_warned_of_speed = True
            self._node.warn(
                f"{self.label}cmd_vel asks a wheel for {fastest:.3g} m/s, but max_wheel_speed is "
                f"{settings.max_wheel_speed:g}: such commands are scaled down, keeping their curve"
            )

    def publish(self, stamp: int) -> None:
        """Send one reading."""
        self.outputs.publish(stamp)
        self._localise()

    def rewind(self) -> None:
        """The stamps have gone back, so the odometry's answers to earlier ones tell nothing."""
        self._judged_from = self._stamp_now() + _FORGIVEN
        self.outputs.sent.clear()

    def state(self) -> RobotState | None:
        """None before the first reading."""
        if not self.outputs.sent:
            return None
        sensed, truth = next(reversed(self.outputs.sent.values()))
        return RobotState(
            truth, self.belief, sensed, self.command, self.outputs.condition, self._estimate
        )

    def belief_at_latest_reading(self) -> Pose:
        """An answer that is a little late is carried on by its own twist, or it would stutter."""
        stamp, (sensed, _) = next(reversed(self.outputs.sent.items()))
        lag = (stamp - (self.odometry_stamp or 0)) * 1e-9
        if not (self._estimate and sensed.reading and 0.0 < lag < _LATE):
            return self.belief
        distance, turn = (lag * rate for rate in self._estimate.twist)
        return compose(self.belief, Pose(*arc(0.0, distance, turn), turn))

    def restart_noise(self, stamp: int) -> None:
        """The clock has run on without the physics, which must leave no trace."""
        self.robot.restart_noise()
        self.robot.sense(stamp)

    def restart_scans(self) -> None:
        """The next reading comes with the seed's first scan."""
        if self.robot.is_scanning:
            self.robot.lidar.restart(self.robot.parameters.seed)

    def announce_move(self, stamp: int, odometry_pose: Pose | None) -> None:
        """The robot was put down elsewhere: the odometry may be far off until it has heard."""
        self._judged_from = stamp + _FORGIVEN
        self.outputs.clear_trail()
        self.publish(stamp)  # the last ticks go first, or the odometry would add them to its pose
        if odometry_pose:
            self.outputs.set_odometry_pose(stamp, odometry_pose)
            self.belief, self._estimate = odometry_pose, None

    def compare_odometry(self) -> float:
        """Hold what came on odom against the truth at its stamp. Returns the worst that counts."""
        worst = 0.0
        self._localise()
        for message in self._odometry:
            self.odometry_stamp = messages.stamp_of(message)
            pose = message.pose.pose
            if belief := messages.read_pose(pose.position, pose.orientation):
                truth = self._truth_at(self.odometry_stamp)
                self.error = (distance_between(truth, belief), wrap(truth.yaw - belief.yaw))
                counts = min(self.odometry_stamp, self._stamp_now()) >= self._judged_from
                if counts:
                    worst = max(worst, self.error[0])
                is_after_the_move = self.odometry_stamp >= self._judged_from - _FORGIVEN
                if counts or (is_after_the_move and self.error[0] < _CAUGHT_UP):
                    self.belief = belief._replace(yaw=truth.yaw - self.error[1])
                    self._estimate = messages.read_estimate(message)
        return worst

    def describe_error(self) -> str:
        """The odometry's error, in words."""
        if self.error is None:
            return "no odometry heard"
        return f"odometry error {self.error[0] * 100:.1f} cm, {math.degrees(self.error[1]):.1f} deg"

    def _localise(self) -> None:
        for link, belief in self._believed or ():
            truth = self._truth_at(messages.stamp_of(link))
            self.outputs.localise(link.header.stamp, truth, belief)

    def _truth_at(self, stamp: int) -> Pose:
        """A filter stamps its output itself, so it may lie between two readings or after all."""
        later, after = self._stamp_now(), self.robot.body.pose
        for sent, (_, before) in reversed(self.outputs.sent.items()):
            if sent <= stamp:
                share = min((stamp - sent) / max(later - sent, 1), 1.0)
                return Pose(*(a + share * (b - a) for a, b in zip(before, after, strict=True)))
            later, after = sent, before
        return after
