"""sim_node: cmd_vel in; encoder_ticks, imu, scan and ground_truth out, for each robot.

Its parameters are the rows of core/parameters.py that name SIM. Its loop steps the Simulation on
the wall clock. Two tricks keep it light: the loop is a thread that sleeps to absolute deadlines,
which is cheaper and more punctual than an rclpy timer, and it polls cmd_vel on each pass, so that
no command has to wake the executor. main.py attaches the services, the page and lock-step.
"""

import math
import sys
import threading
import time
from array import array
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState, LaserScan
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from robo_sim.core.frames import MAP_FRAME, TRUTH_FRAME
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.parameters import Values, has_lidar
from robo_sim.core.planar import wheel_motion
from robo_sim.core.timing import MAX_LAG, Deadlines, LoopStatistics, steps_per_period
from robo_sim.files.urdf import wheel_links
from robo_sim.nodes.sim.monitors import Now, OdometryMonitor, ScenarioReporter
from robo_sim.nodes.sim.visualization import RobotStatePublisher, WorldPublisher
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode, Diagnostics
from robo_sim.nodes.support.topics import RELIABLE, PolledSubscription, Scope, best_effort
from robo_sim.physics.readings import NOISELESS_VARIANCE, ScanLayout, imu_covariances
from robo_sim.physics.sensor_data import LidarScan
from robo_sim.simulation.entities import Editor
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import RunState, Simulation

SWITCH_INTERVAL = 1e-4  # s that a step waits for the GIL; the default is a whole step


class RobotTopics:
    """One robot's publishers. Messages are reused, and those without a subscriber are not built."""

    def __init__(
        self, node: BaseNode, scope: Scope, simulation: Simulation, name: str, now: Now
    ) -> None:
        params = scope.params
        self.scope, self.onboard = scope, simulation.onboard[name]
        self.label = f"{name}: " if [*simulation.scenario.robots] != [name] else ""  # for the log
        self.before_ticks: Callable[[int], None] | None = None  # for lock-step
        self._node, self._has_warned_of_speed = node, False

        self._ticks_publisher = scope.create_publisher(JointState, "encoder_ticks")
        self._imu_publisher = scope.create_publisher(Imu, "imu")
        self._joints_publisher = scope.create_publisher(JointState, "joint_states")
        self._truth_publisher = self._scan_publisher = self._bumper_publisher = None
        if node.publishes_truth:
            self._truth_publisher = scope.create_publisher(Odometry, "ground_truth")
        self.restart_route: Any = node.create_client(Trigger, scope.topic("restart_route"))
        body = self.onboard.robot.body
        self.state_publisher = RobotStatePublisher(scope, body, node.publishes_truth)
        self.odometry_monitor = OdometryMonitor(node, scope, self.onboard, simulation.clock, now)
        self.onboard.external_odometry = self.odometry_monitor

        wheels = wheel_links(params)
        self._is_right = [link.pose.y < 0.0 for link in wheels]
        joints = [link.joint for link in wheels]
        self._ticks, self._joints = JointState(name=joints), JointState(name=joints)
        self._truth = messages.odometry_message(MAP_FRAME, scope.frame(TRUTH_FRAME))
        variances = (NOISELESS_VARIANCE,) * 3
        messages.fill_covariances(self._truth, np.diag(variances), variances)
        rate = params.control_rate if params.lockstep else params.publish_rate
        imu_frame = scope.frame(params.imu_frame_id or params.base_frame_id)
        self._imu = messages.imu_message(imu_frame, imu_covariances(params, rate))
        self._scan_layout: ScanLayout | None = None
        self._touches, self._scan_stamp = 0, -1
        if has_lidar(params):
            self.enable_lidar()

    def enable_lidar(self) -> None:
        """Add scan and bumper. On an empty plane there are none, until something is spawned."""
        if not self._bumper_publisher:
            self.onboard.robot.is_scanning = True
            self.state_publisher.add_lidar()
            self._bumper_publisher = self.scope.create_publisher(Bool, "bumper")
            if self.scope.params.scan_rate:
                self._scan_publisher = self.scope.create_publisher(LaserScan, "scan")

    def publish(self, stamp: int) -> None:
        """Read the sensors, and publish them and the truth."""
        self.onboard.read_sensors(stamp)
        sensor_data, robot = self.onboard.sensor_data(), self.onboard.robot
        motors, body = robot.motors, robot.body
        time, pose, radius = messages.time_message(stamp), body.pose, self.scope.params.wheel_radius
        angles = self._per_wheel_joint(motors.left_rolled / radius, motors.right_rolled / radius)
        if sensor_data.gyro_rate is not None and self._imu_publisher.get_subscription_count():
            messages.fill_imu(self._imu, time, sensor_data.gyro_rate, sensor_data.inertial)
            self._imu_publisher.publish(self._imu)
        if reading := sensor_data.reading:
            if self.before_ticks:
                self.before_ticks(stamp)
            self._ticks.header.stamp = time
            self._ticks.position = self._per_wheel_joint(reading.left, reading.right)
            self._ticks_publisher.publish(self._ticks)
        if reading and self._joints_publisher.get_subscription_count():
            self._joints.header.stamp, self._joints.position = time, angles
            speeds = motors.left_speed / radius, motors.right_speed / radius
            self._joints.velocity = self._per_wheel_joint(*speeds)
            self._joints_publisher.publish(self._joints)
        if self._truth_publisher and self._truth_publisher.get_subscription_count():
            messages.fill_odometry(self._truth, time, pose, body.twist)
            self._truth_publisher.publish(self._truth)
        self.state_publisher.publish(stamp, time, pose, angles)
        if self._bumper_publisher:
            # A touch that is over by the next reading counts too.
            before, self._touches = self._touches, body.bumper.touches
            if self._bumper_publisher.get_subscription_count():
                is_touching = body.bumper.touching or self._touches > before
                self._bumper_publisher.publish(Bool(data=is_touching))
            self._publish_scan(stamp, sensor_data.scan)
        self.odometry_monitor.on_reading(stamp, pose)

    def announce_teleport(self, stamp: int, odometry_pose: Pose | None) -> None:
        """Publish a reading from the new place, and then move the odometry to `odometry_pose`."""
        if self.state_publisher.true_path:
            self.state_publisher.true_path.clear()
        self.publish(stamp)  # the last ticks go first, or the odometry would add them to its pose
        self.odometry_monitor.on_teleport(stamp, odometry_pose)

    def on_reset(self) -> None:
        self._touches, self._scan_stamp = 0, -1

    def warn_if_too_fast(self, command: Twist) -> None:
        params = self.scope.params
        fastest = max(map(abs, wheel_motion(*command, params.wheel_separation)))
        if fastest > 1.001 * params.max_wheel_speed and not self._has_warned_of_speed:
            self._has_warned_of_speed = True
            self._node.warn(
                f"{self.label}cmd_vel asks a wheel for {fastest:.3g} m/s, but max_wheel_speed is "
                f"{params.max_wheel_speed:g}: such commands are scaled down, keeping their curve"
            )

    def check_cmd_vel_type(self) -> None:
        """Warn of a publisher whose commands have the wrong type, and so never arrive."""
        expected = messages.cmd_vel_type(self.scope.params).__name__
        setting = str(self.scope.params.enable_stamped_cmd_vel).lower()
        for publisher in self._node.get_publishers_info_by_topic(self.scope.full_name("cmd_vel")):
            if (sent := publisher.topic_type.rpartition("/")[2]) != expected:
                self._node.warn(
                    f"{self.label}cmd_vel is published as {sent}, but {expected} is expected "
                    f"because enable_stamped_cmd_vel is {setting}"
                )

    def _publish_scan(self, stamp: int, scan: LidarScan | None) -> None:
        """Publish a new scan; or the same again, if lock-step repeats its reading."""
        if scan:
            if scan.layout is not self._scan_layout:
                self._scan, self._scan_layout = LaserScan(**scan.layout._asdict()), scan.layout
                self._scan.header.frame_id = self.scope.frame(self.scope.params.scan_frame_id)
            self._scan.header.stamp = messages.time_message(scan.stamp(stamp))
            self._scan_stamp = stamp
            self._scan.ranges = array("f", scan.ranges.astype(np.float32).tobytes())
        if stamp == self._scan_stamp:
            # An event may have turned on a lidar that began with a scan_rate of 0.
            if not self._scan_publisher:
                self._scan_publisher = self.scope.create_publisher(LaserScan, "scan")
            self._scan_publisher.publish(self._scan)

    def _per_wheel_joint(self, left: float, right: float) -> list[float]:
        return [right if is_right else left for is_right in self._is_right]


@dataclass
class Hooks:
    """Where the services and the page attach. All but `shutdown` are called under the lock."""

    loop_pass: list[Callable[[float], None]] = field(default_factory=list)  # with its wake-up time
    progress: list[Callable[[], None]] = field(default_factory=list)  # of single steps and resets
    reading: list[Callable[[], None]] = field(default_factory=list)
    status: list[Callable[[], None]] = field(default_factory=list)
    shutdown: list[Callable[[], None]] = field(default_factory=list)
    accepts_command: Callable[[str, float], bool] | None = None  # by robot and time of sending


class SimNode(BaseNode):
    """A Simulation behind ROS topics. `lock` guards it, since it steps in a thread of its own."""

    def __init__(
        self, scenario: Scenario, record: Record = Record.CLEARANCE, **options: Any
    ) -> None:
        params = scenario.parameters
        super().__init__("sim_node", params, **options)
        self.simulation = Simulation(scenario, record)
        self.lock, self.hooks = threading.RLock(), Hooks()
        for warning in scenario.warnings:
            self.get_logger().warning(warning)
        # Simulated time begins whole periods late, so that no first scan starts before zero.
        sweep = max(robot.scan_sweep_time for robot in scenario.robots.values())
        lead_in = math.ceil(sweep * params.control_rate) / params.control_rate
        self._first_stamp = round(1e9 * lead_in)
        self.stamp_offset = self._first_stamp  # ns from the simulation's own time to the stamps
        self.statistics: LoopStatistics | None = None
        self._thread, self._is_stopping = threading.Thread(target=self._run, daemon=True), False

        self.ignore_clock_topic()
        self.clock_publisher = None
        if self.uses_sim_time and params.publish_clock:
            self.clock_publisher = self.create_publisher(Clock, "/clock", RELIABLE)
        self.robots: dict[str, RobotTopics] = {}
        self.cmd_vel: dict[str, PolledSubscription] = {}
        for name in scenario.robots:
            self.add_robot(name, scenario.namespace_of(name))
        self.world_publisher = WorldPublisher(self, self.simulation)
        monitors = {name: robot.odometry_monitor for name, robot in self.robots.items()}
        self.reporter = ScenarioReporter(self, self.simulation, monitors)

    def add_robot(self, name: str, namespace: str) -> None:
        """Create the publishers of one of the simulation's robots."""
        scope = Scope(self, self.simulation.initial_robots()[name], namespace)
        self.robots[name] = RobotTopics(self, scope, self.simulation, name, lambda: self.stamp)

    def subscribe_to_cmd_vel(self, name: str) -> None:
        scope = self.robots[name].scope
        message_type, topic = messages.cmd_vel_type(scope.params), scope.topic("cmd_vel")
        self.cmd_vel[name] = PolledSubscription(self, message_type, topic, best_effort())

    # The loop

    def start_loop(self) -> None:
        """Subscribe to each robot's cmd_vel, and start stepping."""
        params = self.params
        self._steps_per_reading, self._readings = steps_per_period(params, "publish_rate"), 0
        # Far above real time, a /clock message for every step would swamp the other nodes.
        control_steps = params.physics_rate / params.control_rate
        is_sparse = params.real_time_factor > 2.0 and control_steps.is_integer()
        self._steps_per_clock = int(control_steps) if is_sparse else 1
        for name in self.robots:
            self.subscribe_to_cmd_vel(name)
        if params.real_time_factor != 1.0 and not self.uses_sim_time:
            self.warn("real_time_factor has no effect without use_sim_time")
        self.start_stepping()

    def start_stepping(self) -> None:
        """Start the thread that steps on the wall clock."""
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._thread.start()

    def _run(self) -> None:
        """Take each physics step at its deadline, and catch up after a short stall."""
        factor = self.params.real_time_factor if self.uses_sim_time else 1.0
        rate = self.params.physics_rate * factor
        self.statistics = LoopStatistics(rate)
        deadlines, woke_before = Deadlines(1.0 / rate, time.monotonic(), MAX_LAG), None
        try:
            while not self._is_stopping:
                time.sleep(min(max(deadlines.next - time.monotonic(), 0.0), MAX_LAG))
                if not (steps := deadlines.steps_due(woke := time.monotonic())):
                    continue
                with self.lock:
                    if not self.simulation.is_paused:
                        for hook in self.hooks.loop_pass:
                            hook(woke)
                        if not self.uses_sim_time:
                            self._align_stamps(deadlines.next - (steps + 1) / rate, 1.0 / rate)
                        self.step(steps)
                if woke_before is not None:
                    self.statistics.add(woke - woke_before, time.monotonic() - woke)
                woke_before = woke
        finally:
            if not self._is_stopping:
                self.exit_status = 1  # a simulator without physics must not look alive

    def step(self, steps: int) -> None:
        """Take the commands that have come, run physics steps, and publish what falls due."""
        simulation, clock = self.simulation, self.simulation.clock
        accepts = self.hooks.accepts_command
        for name, subscription in self.cmd_vel.items():
            for message in subscription:
                if not accepts or accepts(name, subscription.sent_at):
                    self.on_cmd_vel(name, messages.read_twist(message))
        for _ in range(steps):
            if simulation.is_paused:
                return
            simulation.advance_to(clock.steps + 1)
            if clock.steps % self._steps_per_clock == 0 or simulation.steps_left:
                self.publish_clock()
            if clock.steps >= int(self._readings * self._steps_per_reading + 1e-6):
                self._readings += 1
                self.publish_readings()
                self.reporter.estimates.score(self.stamp)
            if simulation.steps_left:
                self.count_single_step()

    def on_cmd_vel(self, name: str, command: Twist) -> None:
        """Send a command to the robot. Warn if it is too fast, and drop it if not finite."""
        speed, turn_rate = command
        if math.isfinite(speed) and math.isfinite(turn_rate):
            self.robots[name].onboard.send_command(speed, turn_rate)
            self.robots[name].warn_if_too_fast(command)
        else:
            self.warn(f"dropped a command that is not finite (speed {speed}, turn {turn_rate})")

    def publish_readings(self, names: Iterable[str] | None = None) -> None:
        """Read and publish the sensors of these robots, or of all, and then `observe`."""
        for name in self.robots if names is None else names:
            self.robots[name].publish(self.stamp)
        self.observe()

    def observe(self) -> None:
        """Record the latest reading, report events and verdict, animate obstacles, call hooks."""
        self.simulation.observe()
        self.reporter.on_reading()
        if self.simulation.scenario.is_judged:
            self.world_publisher.animate_movers()
        for hook in self.hooks.reading:
            hook()

    def count_single_step(self) -> None:
        """Count off one of the steps that a service asked for during a pause."""
        self.simulation.steps_left -= 1
        for hook in self.hooks.progress:
            hook()

    # Time

    @property
    def stamp(self) -> int:
        """The time that the simulation's state belongs to, in nanoseconds."""
        return self.simulation.clock.stamp + self.stamp_offset

    @property
    def can_rewind(self) -> bool:
        """Whether the stamps may go back, which they can only on a /clock of our own."""
        return bool(self.clock_publisher)

    def now(self) -> int:
        return self.stamp if self.uses_sim_time else super().now()

    def publish_clock(self) -> None:
        """Publish /clock, if it is ours and has a subscriber."""
        if self.clock_publisher and self.clock_publisher.get_subscription_count():
            self.clock_publisher.publish(Clock(clock=messages.time_message(self.stamp)))

    def rewind(self) -> None:
        """Restart the stamps and /clock, and the odometry monitors. The simulation is unchanged."""
        self.reporter.before_rewind()
        self.stamp_offset = self._first_stamp - self.simulation.clock.stamp
        for robot in self.robots.values():
            robot.odometry_monitor.on_rewind()
        self.publish_clock()

    def _align_stamps(self, last_deadline: float, period: float) -> None:
        """Move the stamps to the wall clock after a pause, a stall or a clock change."""
        error = time.time_ns() - round((time.monotonic() - last_deadline) * 1e9) - self.stamp
        # Going back would upset every listener, so only a real change of the clock does that.
        if error > 0.5e9 * period or error < -MAX_LAG * 1e9:
            self.stamp_offset += error

    # Reset

    def reset(self) -> None:
        """Begin the scenario again, and have the odometries and the controllers do the same."""
        self.reset_simulation()
        for name, start in self.simulation.initial_robots().items():
            self.announce_teleport(name, Pose(*start.initial_pose))
            self.robots[name].odometry_monitor.on_reset()
        self.restart_peers()

    def reset_simulation(self) -> None:
        """Put the simulation back to its start, without telling the other nodes."""
        self.simulation.reset()
        self.reporter.on_reset(self.stamp)
        for robot in self.robots.values():
            robot.on_reset()

    @property
    def is_restarting(self) -> bool:
        """Whether a reset is still under way, as it can be in lock-step."""
        return False

    def restart_peers(self) -> None:
        """Ask each controller to drive its route again."""
        messages.call_triggers(robot.restart_route for robot in self.robots.values())

    def announce_teleport(self, name: str, odometry_pose: Pose | None) -> None:
        """Drop the robot's pending commands, publish where it is now, and move its odometry."""
        list(self.cmd_vel.get(name, ()))
        self.robots[name].announce_teleport(self.stamp, odometry_pose)

    # Status

    def on_parameters_changed(self, values: Values) -> None:
        with self.lock:
            self.simulation.set_scenario_parameters(self.simulation.scenario.with_values(values))
            for name in values.keys() - {"seed"}:
                Editor(self.simulation).note_intervention(name, "set")

    def update_status(self) -> None:
        """Check the odometries and the exit status, and publish the obstacles and true paths."""
        with self.lock:
            for robot in self.robots.values():
                robot.odometry_monitor.update()
            self.reporter.update()
            self.world_publisher.update()
            for hook in self.hooks.status:
                hook()
        for robot in self.robots.values():
            if robot.state_publisher.true_path:
                robot.state_publisher.true_path.publish()

    def diagnostics(self) -> Diagnostics:
        robots, state = self.robots.values(), self.simulation.run_state
        values: dict[str, object] = {"simulated_time": self.simulation.clock.stamp * 1e-9}
        values["collisions"] = sum(len(robot.onboard.robot.body.collisions) for robot in robots)
        for name in self.cmd_vel:
            self.robots[name].check_cmd_vel_type()
        worst = max(robots, key=lambda robot: robot.odometry_monitor.error or ())
        if worst.odometry_monitor.error:
            values["position_error"], values["heading_error"] = worst.odometry_monitor.error
        if self.statistics:
            timing = asdict(self.statistics.summary())
            values |= {f"step_{key}": value for key, value in timing.items()}
        summary = worst.label + worst.odometry_monitor.describe_error()
        return Diagnostics(True, summary if state is RunState.PLAYING else state.value, values)

    def on_shutdown(self) -> None:
        """Stop the loop, run the shutdown hooks, and log each robot's distance and error."""
        self._is_stopping = True
        if self._thread.is_alive():
            self._thread.join()
        for hook in self.hooks.shutdown:
            hook()
        self.reporter.update()
        for robot in self.robots.values():
            robot.odometry_monitor.poll()
            self.get_logger().info(self.describe_drive(robot))

    def describe_drive(self, robot: RobotTopics) -> str:
        """Return the log line on how far a robot has driven, and how far off its odometry is."""
        body, error = robot.onboard.robot.body, robot.odometry_monitor.describe_error()
        text = f"{robot.label}after {body.travelled:.2f} m: {error}"
        is_scanning = robot.onboard.robot.is_scanning
        return f"{text}, {len(body.collisions)} collision(s)" if is_scanning else text
