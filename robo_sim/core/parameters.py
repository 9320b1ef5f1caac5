"""The one table of parameters. It feeds the nodes, the command line and the manual."""

import copy
import dataclasses
import difflib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME, validate_frame_names
from robo_sim.core.parameter_rules import Rule, parameter

SIM = ("sim_node",)
ODOMETRY = ("odometry_node",)
CONTROLLER = ("waypoint_controller_node",)
ALL = SIM + ODOMETRY + CONTROLLER

MAX_COORDINATE = 1e7  # m; UTM coordinates fit
_MAX_SUGGESTIONS = 5
_EXCLUSIVE = {"route": "waypoints", "waypoints": "route"}
_EXCLUSIVE |= {"robot_radius": "footprint", "footprint": "robot_radius"}
# As YAML writes these numbers, and as ROS passes them on.
_NO_RETURN_SPELLINGS = {".inf": "inf", ".nan": "nan", "0": "zero", "0.0": "zero"}


Values = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Sources:
    """The stack from which parameters are resolved. A later source overrides an earlier one.

    In order: `defaults`, the preset that a source names as `robot`, `files`, the scenario that a
    source names as `scenario_file`, and `given`.
    """

    defaults: Values = dataclasses.field(default_factory=dict)
    files: Sequence[Values] = ()
    given: Sequence[Values] = ()  # as options, launch arguments or keyword arguments
    is_merged: bool = False  # in a Parameters: whether it holds its scenario's values already


# fmt: off
@dataclasses.dataclass(frozen=True, kw_only=True)
class Parameters:
    """Every setting, checked on construction. SI units and radians."""

    wheel_radius: float = parameter(
        0.033, ALL, "Nominal wheel radius. If wrong, every distance and turn is scaled.",
        "m", 0.001, 10)
    wheel_separation: float = parameter(
        0.150, ALL, "Nominal track between the wheels. If wrong, every turn is scaled.",
        "m", 0.001, 10)
    ticks_per_revolution: float = parameter(
        1440.0, ALL, "Encoder counts in one wheel turn; 6.283185307 for angles in radians.",
        "", 1, 1e9)
    encoder_modulus: float = parameter(
        0.0, ALL, "Where the counts wrap: 65536 for 16 bits, 6.283185307 for angles; 0 for never.",
        "", 0, 2**53)
    left_wheel_joint: str = parameter(
        "left_wheel_joint", ALL, "The left wheel's name in JointState messages.")
    right_wheel_joint: str = parameter(
        "right_wheel_joint", ALL, "The right wheel's name in JointState messages.")
    initial_pose: tuple[float, ...] = parameter(
        (0.0, 0.0, 0.0), ALL, "The x, y and yaw at which robot and odometry start.",
        "", -MAX_COORDINATE, MAX_COORDINATE)
    frame_prefix: str = parameter(
        "", ALL, "Put before every frame but map, as written: robot1/ gives robot1/odom.")
    enable_stamped_cmd_vel: bool = parameter(
        False, ALL, "Use TwistStamped on cmd_vel instead of Twist.")
    use_sim_time: bool = parameter(
        False, ALL, "Take the time from /clock, which the simulator then publishes.")
    lockstep: bool = parameter(
        False, ALL, "Advance one control period for each command. Implies use_sim_time.")

    physics_rate: float = parameter(
        200.0, SIM, "Physics steps a second. Without slip_length, more steps drift less.",
        "Hz", 1, 1e4)
    publish_rate: float = parameter(
        50.0, SIM, "Sensor readings a second. Lock-step and runs without ROS use control_rate.",
        "Hz", 1, 1e4)
    max_wheel_speed: float = parameter(
        0.40, SIM, "Rim speed at full power (duty 1). Faster commands are scaled down, keeping "
        "their curvature.", "m/s", 1e-6, 100)
    motor_time_constant: float = parameter(
        0.1, SIM, "The time a motor takes to make 63% of a change in speed.", "s", 0, 1000)
    slip_probability: float = parameter(
        0.05, SIM, "The chance that a wheel slips in one step or slip_length.", "", 0, 1, live=True)
    slip_loss: float = parameter(
        0.5, SIM, "The share of its distance that a slipping wheel loses.", "", 0, 1, live=True)
    seed: int = parameter(
        0, SIM + CONTROLLER, "Seeds all randomness. A new value applies from the next reset.",
        "", 0, 1e15, live=True)
    cmd_vel_timeout: float = parameter(
        0.5, SIM, "Stop when no command came for this long; 0 for never.", "s", 0, 3600)
    encoder_latency: float = parameter(
        0.0, SIM, "How old a reading (ticks and IMU) is when it is sent.", "s", 0, 10)
    command_latency: float = parameter(
        0.0, SIM, "How long a command takes to reach the motors.", "s", 0, 10)
    map_to_odom: str = parameter(
        "fixed", SIM, "map -> odom: fixed is the identity, truth a perfect localiser's, and none "
        "leaves it to others.",
        choices=("fixed", "truth", "none"))
    real_time_factor: float = parameter(
        1.0, SIM, "Simulated seconds for each real one, under use_sim_time.", "", 0.001, 1000)
    publish_clock: bool = parameter(
        True, SIM, "Publish /clock under simulated time. If false, follow another node's.")
    left_wheel_scale: float = parameter(
        1.0, SIM, "The true left wheel's radius over the nominal one.", "", 0.1, 10)
    right_wheel_scale: float = parameter(
        1.0, SIM, "The true right wheel's radius over the nominal one.", "", 0.1, 10)
    separation_scale: float = parameter(
        1.0, SIM, "The true track over the nominal one.", "", 0.1, 10)
    gyro_noise_density: float = parameter(
        1.75e-4, SIM + ODOMETRY, "The gyro's white noise; the default is 0.01 deg/s/sqrt(Hz).",
        "rad/s/sqrt(Hz)", 0, 1)
    gyro_bias_std: float = parameter(
        0.01, SIM + ODOMETRY, "Standard deviation of the gyro's bias between power-ons.",
        "rad/s", 0, 1)

    left_wheel_radius_multiplier: float = parameter(
        1.0, ODOMETRY, "Correction to the left radius. If wrong, straight lines bend. "
        "Negative for an encoder that counts down.", "", 0.1, 10, signed=True)
    right_wheel_radius_multiplier: float = parameter(
        1.0, ODOMETRY, "Correction to the right radius. If wrong, straight lines bend. "
        "Negative for an encoder that counts down.", "", 0.1, 10, signed=True)
    wheel_separation_multiplier: float = parameter(
        1.0, ODOMETRY, "Correction to the track. If wrong, turns are over- or underestimated.",
        "", 0.1, 10)
    enable_odom_tf: bool = parameter(
        True, ODOMETRY, "Publish odom -> base_link. Turn it off when a filter does.")
    wheel_variance: float = parameter(
        1.19e-5, ODOMETRY, "Variance that a wheel adds per metre rolled. Too low is overconfident.",
        "m^2/m", 0, 1)
    wheel_scale_std: float = parameter(
        0.025, ODOMETRY, "Standard deviation of a constant scale error that both wheels share.",
        "", 0, 1)
    max_plausible_wheel_speed: float = parameter(
        5.0, ODOMETRY, "Counts that change faster than this are taken for a counter reset.",
        "m/s", 0.001, 1e9)
    use_gyro: bool = parameter(
        False, ODOMETRY + CONTROLLER, "Fuse imu with the wheels. A mission first stands for 2 s.")
    gyro_scale: float = parameter(
        1.0, ODOMETRY, "Multiplies the gyro's rate: -1 if it is upside down, 0.0174533 for deg/s.",
        "", 1e-6, 1e6, signed=True)

    control_rate: float = parameter(
        50.0, CONTROLLER + SIM, "Control passes a second. Lock-step needs it to divide "
        "physics_rate.", "Hz", 1, 1e4)
    route: str = parameter(
        "", CONTROLLER, "A route file or a shipped name. With no route or waypoints: square.")
    route_columns: str = parameter(
        "", CONTROLLER, "The route file's columns in order, such as _,x,y,yaw.")
    waypoints: tuple[float, ...] = parameter(
        (), CONTROLLER, "x, y, x, y, ... instead of route.", "m", -MAX_COORDINATE, MAX_COORDINATE)
    laps: int = parameter(
        1, CONTROLLER, "How often to drive the route.", "", 1, 1e5)
    kp: float = parameter(
        4.0, CONTROLLER, "Turn rate per heading error. Too low cuts wide; too high weaves.",
        "1/s", 0, 1000, live=True)
    ki: float = parameter(
        0.5, CONTROLLER, "Integral gain: removes a steady pull. Too high swings slowly.",
        "1/s^2", 0, 1000, live=True)
    kd: float = parameter(
        0.1, CONTROLLER, "Derivative gain: damps slow motors. Too high chatters.",
        "", 0, 1000, live=True)
    max_linear_speed: float = parameter(
        0.2, CONTROLLER, "Cruising speed.", "m/s", 0.001, 100, live=True)
    max_angular_speed: float = parameter(
        2.0, CONTROLLER, "The fastest turn.", "rad/s", 0.001, 100, live=True)
    max_linear_acceleration: float = parameter(
        0.5, CONTROLLER, "The fastest change of speed.", "m/s^2", 0.001, 1000, live=True)
    max_angular_acceleration: float = parameter(
        8.0, CONTROLLER, "The fastest change of turn rate.", "rad/s^2", 0.001, 1000, live=True)
    lookahead_time: float = parameter(
        0.55, CONTROLLER, "Aim this far ahead on the route. Too short weaves; too long cuts.",
        "s", 0, 60, live=True)
    goal_tolerance: float = parameter(
        0.02, CONTROLLER, "How near counts as reaching a waypoint.", "m", 1e-4, 100, live=True)
    yaw_tolerance: float = parameter(
        0.03, CONTROLLER, "How near counts as facing a waypoint's yaw.",
        "rad", 1e-3, 3.2, live=True)
    stuck_timeout: float = parameter(
        10.0, CONTROLLER, "After this long without progress a waypoint is missed and the route "
        "ends.", "s", 0.1, 3600, live=True)
    odom_timeout: float = parameter(
        0.5, CONTROLLER, "Stop when no odometry came for this long.", "s", 0.01, 3600, live=True)
    timing_log: str = parameter(
        "", CONTROLLER, "A CSV file that gets one row for each control pass.")
    exit_when_done: bool = parameter(
        False, CONTROLLER + SIM, "Exit after the route or the scenario: with 0, or 1 if it failed.")

    base_frame_id: str = parameter(
        "base_link", ALL, "The frame on the ground between the wheels, which odom follows.")
    odom_frame_id: str = parameter(
        "odom", ALL, "The frame of the odometry's pose.")
    imu_frame_id: str = parameter(
        "", SIM, "The gyro's frame; empty for the base frame.")
    scan_frame_id: str = parameter(
        "base_scan", SIM, "The lidar's frame.")
    publish_description: bool = parameter(
        True, SIM, "Publish a URDF and its frames. Turn it off for your own robot_state_publisher.")
    left_wheel_names: tuple[str, ...] = parameter(
        (), ALL, "Several left wheels' joints, averaged. Replaces left_wheel_joint.", names=True)
    right_wheel_names: tuple[str, ...] = parameter(
        (), ALL, "Several right wheels' joints, averaged. Replaces right_wheel_joint.", names=True)

    robot_radius: float = parameter(
        0.0, SIM, "A round body about the axle's middle; 0 for one that just covers the wheels.",
        "m", 0, 20)
    footprint: tuple[float, ...] = parameter(
        (), SIM, "The body's corners, x, y, x, y, ... instead of robot_radius.", "m", -20, 20)
    motor_deadband: float = parameter(
        0.0, SIM, "A command below this share of max_wheel_speed doesn't turn a wheel.", "", 0, 1)
    motor_gain: float = parameter(
        1.0, SIM, "The wheels' speed over the commanded one. It scales their top speed too.",
        "", 0.1, 10)
    motor_turn_gain: float = parameter(
        1.0, SIM, "A further gain on turn rates alone, as a skid-steer's controller has.",
        "", 0.1, 10)
    max_wheel_acceleration: float = parameter(
        0.0, SIM, "The fastest change of a wheel's own speed, up or down; 0 for no limit.",
        "m/s^2", 0, 1000)
    left_motor_gain: float = parameter(
        1.0, SIM, "A further gain on the left wheel alone, as a calibrated controller has.",
        "", 0.1, 10)
    right_motor_gain: float = parameter(
        1.0, SIM, "A further gain on the right wheel alone, as a calibrated controller has.",
        "", 0.1, 10)
    cmd_vel_max_velocity: tuple[float, ...] = parameter(
        (0.0, 0.0), SIM, "A drive controller's limits on a command's speed and on its turn rate, "
        "each by itself; 0 for none.", "", 0, 1000)
    cmd_vel_max_acceleration: tuple[float, ...] = parameter(
        (0.0, 0.0), SIM, "The same for how fast each may change.", "", 0, 1000)
    slip_length: float = parameter(
        0.0, SIM, "Draw slip once per this distance rolled, at least 0.0001; 0 for once per "
        "physics step.", "m", 0, 10)
    floor: str = parameter(
        "", SIM, "A map file or a shipped name whose darkness is the slip probability there.")
    max_traction: float = parameter(
        0.0, SIM, "The fastest change of a wheel's speed over the ground; 0 for no limit.",
        "m/s^2", 0, 1000)

    map: str = parameter(
        "", SIM + CONTROLLER, "A Nav2 map, a Gazebo world, a text maze or a shipped name. "
        "Turns the lidar on.")
    allow_missing_models: bool = parameter(
        False, SIM, "Give a verdict although a Gazebo world's model or mesh can't be read.")
    publish_map: bool = parameter(
        True, SIM, "Publish the map on map. Turn it off when map_server or SLAM does.")
    teleport_on_initialpose: bool = parameter(
        True, SIM, "Move the robot to each initialpose. Turn it off when AMCL listens there.")

    scan_rate: float = parameter(
        10.0, SIM, "Scans a second, at most one for each reading; 0 for none.", "Hz", 0, 1000)
    scan_beams: int = parameter(
        360, SIM, "Beams in a scan.", "", 1, 20_000)
    scan_angle_min: float = parameter(
        0.0, SIM, "The first beam's direction in the lidar's frame.", "rad", -6.2832, 6.2832)
    scan_field_of_view: float = parameter(
        math.tau, SIM, "From the first beam to the last. A full turn doesn't repeat the first.",
        "rad", 1e-3, 6.2832)
    scan_range_min: float = parameter(
        0.05, SIM, "Nearer hits read -inf; see scan_no_return.", "m", 0, 200)
    scan_range_max: float = parameter(
        12.0, SIM, "Further hits read inf; see scan_no_return.", "m", 0.01, 200)
    scan_noise_std: float = parameter(
        0.0, SIM, "Standard deviation of each range's noise.", "m", 0, 10)
    scan_dropout: float = parameter(
        0.0, SIM, "The share of beams that drop out at random, and read as no return.", "", 0, 1)
    scan_no_return: str = parameter(
        "inf", SIM, "What a beam with no return reads. nan and zero also replace -inf.",
        choices=("inf", "nan", "zero"), spellings=_NO_RETURN_SPELLINGS)
    scan_beams_spread: int = parameter(
        0, SIM, "Each scan has up to this many beams more or fewer, over the same field of view.",
        "", 0, 20_000)
    scan_sweep_time: float = parameter(
        0.0, SIM, "The time that a scan takes, while the robot moves on. Its stamp is its start.",
        "s", 0, 1)
    scan_pose: tuple[float, ...] = parameter(
        (0.0, 0.0, 0.0), SIM, "The lidar's x, y and yaw in the base frame.", "", -20, 20)
    scan_height: float = parameter(
        0.08, SIM, "The lidar's height, at which it sees a Gazebo world's models.", "m", 0, 20)

    max_odometry_error: float = parameter(
        0.0, SIM, "A mission fails once the odometry is this far from the truth; 0 for never.",
        "m", 0, 1e6)
    lockstep_timeout: float = parameter(
        0.0, SIM + ODOMETRY, "Wall time that lock-step waits for a command; 0 for no limit. "
        "Nodes on a timer need it.", "s", 0, 3600)
    control_jitter: float = parameter(
        0.0, SIM + CONTROLLER, "Standard deviation of the control period, drawn from the seed.",
        "s", 0, 1)
    autostart: bool = parameter(
        True, CONTROLLER, "Drive the route at once. If false, stand until given a goal.")

    scenario_file: str = parameter(
        "", ALL, "A scenario file or a shipped name: robots, obstacles, events, what to expect.")
    namespaced_tf: bool = parameter(
        False, ALL, "Use tf and tf_static in the robot's namespace, and plain frames, for Nav2.")
    maze_cell: float = parameter(
        0.5, SIM + CONTROLLER, "The width of a character in a text maze.", "m", 0.01, 100)

    web_view: bool = parameter(
        False, SIM, "Serve the live page on this machine, and log its address.")
    web_port: int = parameter(
        0, SIM, "The live page's port; 0 for a free one.", "", 0, 65535)

    gazebo_services: bool = parameter(
        False, SIM, "Offer Gazebo Classic's services to reset, pause, spawn and delete.")
    imu_orientation: bool = parameter(
        False, SIM, "Give imu an orientation and linear accelerations beside the turn rate.")

    # No parameter: it tells a value that was given from one that was left at its default.
    sources: dataclasses.InitVar[Sources | None] = None

    def __new__(cls, **values: Any) -> "Parameters":
        parameters = super().__new__(cls)
        vars(parameters)["sources"] = list(values)  # only their names, until they are checked
        return parameters

    def __post_init__(self, sources: Sources | None) -> None:
        for name, rule in RULES.items():
            if (value := getattr(self, name)) is not rule.default:  # most are, and checks take time
                object.__setattr__(self, name, rule.check(name, value))
        _check_consistency(self)
        state = vars(self)
        state["sources"] = sources or Sources(given=[{key: state[key] for key in state["sources"]}])


# fmt: on
def _check_consistency(parameters: Parameters) -> None:
    """Refuse values that are each allowed, but don't go together."""
    for name, other in _EXCLUSIVE.items():
        if getattr(parameters, name) and getattr(parameters, other):
            raise InputError(
                f"{name} is {getattr(parameters, name)} and {other} is set too: set only one"
            )
    keys = ["odom_frame_id", "base_frame_id", "scan_frame_id"]
    keys += ["imu_frame_id"] if parameters.imu_frame_id else []
    frames = tuple([(key, getattr(parameters, key)) for key in keys])
    validate_frame_names(frames, parameters.frame_prefix, *wheel_joints(parameters))
    corners = list(zip(parameters.footprint[::2], parameters.footprint[1::2], strict=True))
    if corners and not 3 <= len(set(corners)) <= len(corners) <= 200:
        raise InputError(f"footprint has {len(set(corners))} corners, but must have 3 to 200")
    if 0.0 < parameters.slip_length < 1e-4:
        raise InputError(
            f"slip_length is {parameters.slip_length:g}, but must be 0 or at least 0.0001 m"
        )
    if parameters.scan_range_min >= parameters.scan_range_max:
        raise InputError("scan_range_min must be below scan_range_max")
    if parameters.scan_beams_spread >= parameters.scan_beams:
        raise InputError("scan_beams_spread must be below scan_beams")


def frame_name(parameters: Parameters, name: str) -> str:
    """Return the name with frame_prefix, which every frame but the map has."""
    return name if name == MAP_FRAME else parameters.frame_prefix + name


def wheel_joints(parameters: Parameters) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the joint names of the left wheels, and those of the right ones."""
    return (
        parameters.left_wheel_names or (parameters.left_wheel_joint,),
        parameters.right_wheel_names or (parameters.right_wheel_joint,),
    )


RULES: dict[str, Rule] = {
    field.name: field.metadata["rule"] for field in dataclasses.fields(Parameters)
}


# The manual's sections, each by its first parameter.
GROUPS = {
    "wheel_radius": "All nodes",
    "physics_rate": "The simulator",
    "left_wheel_radius_multiplier": "The odometry",
    "control_rate": "The controller",
    "base_frame_id": "Frames and joints",
    "robot_radius": "Body and ground",
    "map": "The world",
    "scan_rate": "The lidar",
    "max_odometry_error": "Testing controllers",
    "scenario_file": "Scenarios",
    "web_view": "The page",
    "gazebo_services": "In place of Gazebo",
}


def describe_unknown_parameter(name: str) -> str:
    """Return the message for a name that is not in the table, with the likeliest right ones."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    # Whole words say more than spelling does: speed is not a misspelt seed.
    guesses = [known for known in RULES if words and set(words) <= set(known.split("_"))]
    if "_".join(words) in RULES or not guesses:
        guesses = difflib.get_close_matches("_".join(words), [*RULES, "robot"], n=1)
    if not 0 < len(guesses) <= _MAX_SUGGESTIONS:
        command = f"robo_sim parameters {words[-1]}" if guesses else "robo_sim parameters"
        return f"unknown parameter {name}; '{command}' lists the names"
    return f"unknown parameter {name}; did you mean {' or '.join(guesses)}?"


def override_parameters(parameters: Parameters, values: Mapping[str, Any]) -> Parameters:
    """Return a checked copy of `parameters` in which `values` replace its own."""
    for name in values:
        if name not in RULES:
            raise InputError(describe_unknown_parameter(name))
    result = copy.copy(parameters)  # dataclasses.replace would check all the others again
    vars(result).update({name: RULES[name].check(name, value) for name, value in values.items()})
    _check_consistency(result)
    return result


def merge_layers(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge mappings of parameter values, of which a later one wins.

    Where two parameters exclude each other, setting one drops the other from earlier layers.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, other in _EXCLUSIVE.items():
            if name in layer and RULES[name].check(name, layer[name]):
                merged[other] = RULES[other].default
        merged |= layer
    return merged


def has_lidar(parameters: Parameters) -> bool:
    """Whether the parameters name a map or a scenario, without which the robot doesn't scan."""
    return bool(parameters.map or parameters.scenario_file)


# An event may change these. The others are nominal values or names, or belong to the world.
RUNTIME_PARAMETERS = (
    "max_wheel_speed", "motor_time_constant", "motor_deadband", "cmd_vel_timeout",
    "command_latency", "encoder_latency", "slip_probability", "slip_loss", "slip_length",
    "max_traction", "left_wheel_scale", "right_wheel_scale", "separation_scale",
    "gyro_noise_density", "gyro_bias_std", "robot_radius", "footprint", "scan_rate", "scan_beams",
    "scan_angle_min", "scan_field_of_view", "scan_range_min", "scan_range_max", "scan_noise_std",
    "scan_pose", "scan_dropout", "scan_no_return", "scan_beams_spread", "scan_sweep_time",
    "motor_gain", "motor_turn_gain", "max_wheel_acceleration", "left_motor_gain",
    "right_motor_gain", "cmd_vel_max_velocity", "cmd_vel_max_acceleration",
)  # fmt: skip
