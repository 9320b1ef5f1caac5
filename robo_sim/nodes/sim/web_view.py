"""The live page's link to ROS: keys go out on cmd_vel, goals on goal_pose, and routes come in."""

import math
from typing import Any

from geometry_msgs.msg import PoseStamped
from visualization_msgs.msg import MarkerArray

from robo_sim.core.control.progress import Course
from robo_sim.core.frames import MAP
from robo_sim.core.geometry import Pose, Twist, Waypoint
from robo_sim.nodes.controller.markers import course_in
from robo_sim.nodes.services.operations import Operations
from robo_sim.nodes.sim.bridge import SimBridge, State
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.topics import LATCHED, Mailbox
from robo_sim.simulation.events import Event
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.live import LiveView


class WebView:
    """It is its view's `Simulator`. All of it runs under the bridge's lock."""

    def __init__(self, node: RoboNode, bridge: SimBridge, operations: Operations) -> None:
        self._node, self._bridge, self._operations = node, bridge, operations
        scopes = {name: robot.scope for name, robot in bridge.robots.items()}
        self._goals_out = {
            name: scope.publisher(PoseStamped, "goal_pose") for name, scope in scopes.items()
        }
        self._markers = {
            name: Mailbox(node, MarkerArray, scope.topic("waypoint_markers"), LATCHED)
            for name, scope in scopes.items()
        }
        self._commands_out: dict[str, Any] = {}  # made when needed, since lock-step counts them
        self._courses: dict[str, Course] = {}
        self._steps_before = -1
        self.is_in_lockstep = node.settings.lockstep
        # Orders come on the server's threads, and are carried out on the executor's.
        self.view = LiveView(bridge.world, self, node.create_guard_condition(self._obey).trigger)

    def housekeep(self) -> None:
        """Look for new routes. While the time stands, no reading brings a frame, so this does."""
        for name, mailbox in self._markers.items():
            for message in mailbox:
                self._courses[name] = course_in(message)
        steps_before, self._steps_before = self._steps_before, self._bridge.world.clock.steps
        if self._steps_before == steps_before:
            self.view.show(self.snapshot())

    @property
    def paused(self) -> bool:
        return self._bridge.state is not State.PLAYING

    def set_paused(self, paused: bool) -> None:
        self._operations.pause() if paused else self._operations.resume()

    def reset(self) -> None:
        self._operations.reset()

    def make_happen(self, event: Event) -> None:
        self._bridge.world.make_happen(event)

    def command(self, robot: str, twist: Twist) -> None:
        link = self._bridge.robots[robot]
        link.obey(twist)
        message = messages.command_type(link.scope.settings)()
        if robot not in self._commands_out:
            self._commands_out[robot] = link.scope.publisher(type(message), "cmd_vel")
        messages.fill_command(message, twist, self._bridge.stamp, link.scope.base_frame)
        self._commands_out[robot].publish(message)

    def send_goal(self, robot: str, goal: Waypoint) -> bool:
        publisher = self._goals_out[robot]
        if not publisher.get_subscription_count():
            return False
        # A PoseStamped needs a heading, and gets that of the straight way there.
        x, y, _ = self._bridge.robots[robot].belief
        pose = Pose(goal.x, goal.y, math.atan2(goal.y - y, goal.x - x))
        message = PoseStamped()
        message.header.frame_id = MAP
        message.header.stamp = messages.time_message(self._bridge.stamp)
        messages.fill_pose(message.pose.position, message.pose.orientation, pose)
        publisher.publish(message)
        return True

    def has_driver(self, robot: str) -> bool:
        topic = self._node.resolve_topic_name(self._bridge.robots[robot].scope.topic("cmd_vel"))
        return self._node.count_publishers(topic) > (robot in self._commands_out)

    def snapshot(self) -> Snapshot:
        snapshot = self._bridge.latest_reading()
        for name, state in snapshot.robots.items():
            state.course = self._courses.get(name)
        return snapshot

    def _obey(self) -> None:
        with self._bridge.lock:
            self.view.obey()
