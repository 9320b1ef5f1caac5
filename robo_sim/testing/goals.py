"""Tells the user's nodes where the scenario wants their robots to go."""

from collections.abc import Iterable

from geometry_msgs.msg import PoseStamped

from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.messages import pose_stamped
from robo_sim.nodes.support.topics import LATCHED
from robo_sim.testing.commands import BUILTIN_CONTROLLER
from robo_sim.testing.topics import GraphSnapshot

_REPEAT_PERIOD = 1.0  # s


class GoalSender:
    """Sends each robot's next `reach` on goal_pose, as a click in RViz would."""

    def __init__(self, simulator: SimNode, robots: Iterable[str]) -> None:
        self._simulator, self._simulation = simulator, simulator.simulation
        self._publishers = {
            name: simulator.robots[name].scope.create_publisher(PoseStamped, "goal_pose", LATCHED)
            for name in robots
            if self._simulation.judge.next_goal(name)
        }
        self._sent: dict[str, tuple[object, float]] = {}  # the run with its goal, and the time

    def update(self, graph: GraphSnapshot) -> None:
        """Send a new goal; and the same each second until the robot moves, in case it was early."""
        simulation = self._simulation
        for name, publisher in self._publishers.items():
            record, goal = simulation.recording.robots[name], simulation.judge.next_goal(name)
            sent, sent_at = self._sent.get(name, (None, 0.0))
            has_moved = record.true_pose != record.parameters.initial_pose
            is_repeat_due = not has_moved and simulation.clock.time >= sent_at + _REPEAT_PERIOD
            if not (goal and goal.reach and (is_repeat_due or sent != (record, goal))):
                continue
            self._sent[name] = ((record, goal), simulation.clock.time)
            # Someone else's goals come first, and our controller has the scenario's route.
            readers = graph.remote.subscriptions.get(publisher.topic_name, [])
            is_taken = graph.remote.publishers.get(publisher.topic_name)
            if not is_taken and all(item.node_name != BUILTIN_CONTROLLER for item in readers):
                pose = Pose(goal.reach.x, goal.reach.y)
                publisher.publish(pose_stamped(MAP_FRAME, self._simulator.stamp, pose))
                if readers:  # some plan only on a map that follows the goal, as SLAM's would
                    self._simulator.world_publisher.resend_map()
