"""sim_node with use_sim_time, where it is not the one that publishes /clock."""

from rosgraph_msgs.msg import Clock

from robo_sim.core.timing import MAX_LAG
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.topics import best_effort


class ClockFollowerNode(SimNode):
    """Steps by a /clock that someone else owns, such as another robot's simulator."""

    def start_stepping(self) -> None:
        """Subscribe to /clock, instead of starting a thread."""
        self._has_joined = False
        self.create_subscription(Clock, "/clock", self.on_clock, best_effort(depth=1))

    def on_clock(self, message: Clock) -> None:
        """Step up to this time; or jump to it, if it is the first or too far off."""
        ahead = message.clock.sec * 10**9 + message.clock.nanosec - self.stamp
        longest = MAX_LAG * max(self.params.real_time_factor, 1.0) * 1e9
        if self.simulation.is_paused or not self._has_joined or not -1e6 < ahead < longest:
            self.stamp_offset += ahead
            self._has_joined = True
        else:
            self.step(int(ahead * 1e-9 * self.params.physics_rate + 1e-3))

    def update_status(self) -> None:
        super().update_status()
        if not self._has_joined and self.uptime >= 3.0:
            self.warn("publish_clock is false: waiting for another node's /clock")
