"""The live page's link to ROS: keys go out on cmd_vel, goals on goal_pose, and routes come in."""

import math
from typing import Any

from geometry_msgs.msg import PoseStamped
from visualization_msgs.msg import MarkerArray

from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose, Twist, Waypoint
from robo_sim.nodes.services.operations import Operations
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.topics import LATCHED, PolledSubscription
from robo_sim.view.live import Backend, LiveView


class WebView(Backend):
    """Serves the page of a sim_node. All of it runs under the node's lock."""

    def __init__(self, node: SimNode, operations: Operations) -> None:
        super().__init__(node.simulation)
        self._node, self._operations, self.is_in_lockstep = node, operations, node.params.lockstep
        scopes = {name: robot.scope for name, robot in node.robots.items()}
        self._goal_publishers = {
            name: scope.create_publisher(PoseStamped, "goal_pose") for name, scope in scopes.items()
        }
        self._markers = {
            name: PolledSubscription(node, MarkerArray, scope.topic("waypoint_markers"), LATCHED)
            for name, scope in scopes.items()
        }
        self._cmd_vel_publishers: dict[str, Any] = {}  # made on demand, since lock-step counts them
        self._steps_at_status = -1
        # Commands come on the server's threads, and are carried out on the executor's.
        self.view = LiveView(self, node.create_guard_condition(self._process_commands).trigger)
        node.hooks.loop_pass.append(self.view.on_loop_pass)
        node.hooks.reading.append(self.view.on_reading)
        node.hooks.status.append(self._update_status)
        node.hooks.shutdown.append(self.view.close)
        node.hooks.accepts_command = lambda name, at: (
            name not in scopes or self.view.accepts_cmd_vel(name, at)
        )

    def set_paused(self, paused: bool) -> None:
        self._operations.pause() if paused else self._operations.resume()

    def reset(self) -> None:
        self._operations.reset()

    def send_twist(self, robot: str, twist: Twist) -> None:
        """Command the robot directly, and publish the same on cmd_vel."""
        self._node.on_cmd_vel(robot, twist)
        scope = self._node.robots[robot].scope
        message = messages.cmd_vel_type(scope.params)()
        if robot not in self._cmd_vel_publishers:
            self._cmd_vel_publishers[robot] = scope.create_publisher(type(message), "cmd_vel")
        messages.fill_cmd_vel(message, twist, self._node.stamp, scope.base_frame)
        self._cmd_vel_publishers[robot].publish(message)

    def send_goal(self, robot: str, goal: Waypoint) -> bool:
        """Publish the goal on goal_pose. Return False if that has no subscriber."""
        publisher = self._goal_publishers[robot]
        if not publisher.get_subscription_count():
            return False
        # A PoseStamped needs a heading, and gets that of the straight way there.
        x, y, _ = self.simulation.onboard[robot].belief
        pose = Pose(goal.x, goal.y, math.atan2(goal.y - y, goal.x - x))
        publisher.publish(messages.pose_stamped(MAP_FRAME, self._node.stamp, pose))
        return True

    def has_cmd_vel_publisher(self, robot: str) -> bool:
        """Whether the robot's cmd_vel has a publisher other than the page's own."""
        topic = self._node.robots[robot].scope.full_name("cmd_vel")
        return self._node.count_publishers(topic) > (robot in self._cmd_vel_publishers)

    def _update_status(self) -> None:
        """Read new routes, and send a frame if time is frozen, since no reading then brings one."""
        for name, subscription in self._markers.items():
            for message in subscription:
                self.simulation.onboard[name].active_route = _read_route(message)
        before, self._steps_at_status = self._steps_at_status, self.simulation.clock.steps
        if self._steps_at_status == before:
            self.view.send_frame()

    def _process_commands(self) -> None:
        with self._node.lock:
            self.view.process_commands()


def _read_route(message: MarkerArray) -> ActiveRoute:
    """Recover the route and its current waypoint from the controller's waypoint_markers."""
    markers = {marker.ns: marker for marker in message.markers}
    points = markers["waypoints"].points if "waypoints" in markers else []
    current = markers["current"].pose.position if "current" in markers else None
    waypoints = [Waypoint(point.x, point.y) for point in points]
    return ActiveRoute(waypoints, Waypoint(current.x, current.y) if current else None)
