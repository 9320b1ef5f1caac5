"""Gazebo Classic's services, called as its users call them."""

import math

import pytest
from geometry_msgs.msg import Pose as PoseMessage
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from pytest import approx
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, LaserScan
from std_srvs.srv import Empty

from robo_sim import Pose
from robo_sim.nodes.support.messages import fill_pose

from graph import ODOMETRY, RELIABLE, SIM, seconds_of

EXACT = {"gazebo_services": True, "slip_probability": 0, "scan_beams": 4, "scan_rate": 50}
FAR = math.inf
CUBE = "<geometry><box><size>0.2 0.2 1</size></box></geometry>"
ROBOT_SDF = (
    f'<sdf><model name="rover"><link name="base"><collision name="c">{CUBE}</collision></link>'
    '<plugin name="drive" filename="libgazebo_ros_diff_drive.so"/></model></sdf>'
)
ROBOT_URDF = (
    '<robot name="rover"><link name="base"><collision><geometry><box size="1 1 1"/></geometry>'
    '</collision></link><gazebo><plugin name="d" filename="libgazebo_ros_diff_drive.so"/></gazebo>'
    "</robot>"
)


def model(name="cube", x=0, part="collision", geometry=CUBE):
    link = f'<link name="l"><{part} name="p">{geometry}</{part}></link>'
    return f'<model name="{name}"><static>1</static><pose>{x} 0 0 0 0 0</pose>{link}</model>'


def sdf(*arguments, **keys):
    return f'<sdf version="1.6">{model(*arguments, **keys)}</sdf>'


class Client:
    """A simulator in a world that has a cube 3 m behind the origin."""

    def __init__(self, graph, folder, **values):
        self.services = pytest.importorskip("gazebo_msgs.srv")
        file = folder / "yard.world"
        file.write_text(f'<sdf version="1.6"><world name="w">{model("post", -3)}</world></sdf>')
        self.graph, values = graph, EXACT | {"map": str(file)} | values
        self.sim = graph.start(SIM, **values)
        self.start_odometry = lambda: graph.start(ODOMETRY, **values)
        self.scans = graph.listen(LaserScan, "scan")

    def spawn(self, name, xml, pose=(0, 0, 0), **request):
        message = PoseMessage()
        fill_pose(message, Pose(*map(float, pose)))
        request |= {"name": name, "xml": xml, "initial_pose": message}
        reply = self.graph.call("spawn_entity", self.services.SpawnEntity, **request)
        return reply.success, reply.status_message

    def delete(self, name):
        reply = self.graph.call("delete_entity", self.services.DeleteEntity, name=name)
        return reply.success, reply.status_message

    def sees(self, *ranges):
        """Ahead, to the left, behind and to the right."""
        self.scans.clear()
        self.graph.until(lambda: self.scans and [*self.scans[-1].ranges] == approx(ranges))

    def is_at(self, *pose, namespace=""):
        for topic in (f"{namespace}ground_truth", f"{namespace}odom"):
            self.graph.until(lambda t=topic: self.graph.pose_now(t) == approx(pose, abs=1e-6))


def drive_off(graph, speed=0.2, turn_rate=0.0):
    """Until the odometry is 5 cm from where it was."""
    command, start = Twist(), graph.pose_now("odom")
    command.linear.x, command.angular.z = speed, turn_rate
    talker = graph.talker(Twist, "cmd_vel", RELIABLE)
    graph.repeat_until(
        lambda: talker.publish(command),
        lambda: math.dist(graph.pose_now("odom")[:2], start[:2]) > 0.05,
    )
    graph.node.destroy_publisher(talker)


def test_models_are_spawned_deleted_and_kept_through_resets_as_in_gazebo(graph, tmp_path):
    client = Client(graph, tmp_path)
    client.start_odometry()
    done = "SpawnEntity: Successfully spawned entity"
    # The model's own pose counts from initial_pose, and that from the reference frame.
    assert client.spawn("left", sdf(x=1), (0, 1, math.pi / 2)) == (True, f"{done} [left]")
    assert client.spawn("", sdf(), (5, 0, 0), reference_frame="post") == (True, f"{done} [cube]")
    assert client.spawn("", sdf(), (0, -1, 0), reference_frame="/map") == (True, f"{done} [cube_1]")
    assert client.spawn("goal", sdf(part="visual"))[0]  # on the robot
    client.sees(1.9, 1.9, 2.9, 0.9)

    mesh = "<geometry><mesh><uri>model://nowhere/chair.stl</uri></mesh></geometry>"
    success, status = client.spawn("chair", sdf(geometry=mesh), (0.5, 0, 0))
    assert success
    assert "chair.stl" in status

    for name, xml, keys, cause in (
        ("left", sdf(x=1), {}, "Entity [left] already exists."),
        ("robot", sdf(x=1), {}, "Entity [robot] already exists."),
        ("new", sdf(x=1)[:-9], {}, "XML"),
        ("new", "", {}, "SDF"),
        ("new", "<sdf/>", {}, "holds no <model>"),
        ("new", sdf(x=1), {"reference_frame": "moon"}, "moon"),
        ("new", sdf(), {"pose": (math.nan, 0, 0)}, "finite"),
        ("new", sdf(), {}, "would be on robot"),
    ):
        success, status = client.spawn(name, xml, **keys)
        assert not success
        assert cause in status
    assert client.delete("new") == (False, "Entity [new] does not exist")
    assert not client.delete("robot")[0]
    client.sees(1.9, 1.9, 2.9, 0.9)

    for name in ("post", "cube_1"):
        assert client.delete(name) == (True, f"Successfully deleted entity [{name}]")
    for service in ("reset_world", "reset_simulation"):
        drive_off(graph)
        graph.call(service, Empty)
        client.is_at(0, 0, 0)
        client.sees(1.9, 1.9, FAR, FAR)

    drive_off(graph, 0.4)
    graph.until(lambda: graph.pose_now("ground_truth").x > 0.22)
    assert client.spawn("squatter", sdf())[0]
    graph.call("reset_world", Empty)
    graph.until_logged(client.sim, "reset_world failed: after a reset, at x 0, y 0 the robot would")


@pytest.mark.long
def test_a_spawned_robot_is_no_wall_but_where_ours_starts(graph, tmp_path):
    client = Client(graph, tmp_path)
    success, status = client.spawn("burger", ROBOT_SDF, (-3, 0, 0))
    assert not success
    assert "inside post" in status
    success, status = client.spawn("burger", ROBOT_SDF, (-1, 0, 3.14159265))
    assert success
    assert "own robot stands in for burger" in status
    client.sees(1.9, FAR, FAR, FAR)
    client.start_odometry()  # in a launch, the spawner may be the quicker
    client.is_at(-1, 0, 3.14159265)
    assert client.spawn("burger", ROBOT_SDF) == (False, "Entity [burger] already exists.")
    standard = pytest.importorskip("simulation_interfaces.srv")
    assert graph.call("get_entities", standard.GetEntities).entities == ["burger", "post"]
    state = graph.call("get_entity_state", standard.GetEntityState, entity="burger").state
    assert state.pose.position.x == -1
    assert "robot_namespace" in client.spawn("waffle", ROBOT_SDF)[1]
    assert client.spawn("behind", sdf(), (-1, 0, 0), reference_frame="burger")[0]
    client.sees(1.9, FAR, 0.9, FAR)

    # Scripts also reset a robot by deleting it and spawning it again.
    assert [client.delete("burger")[0] for _ in range(2)] == [True, False]
    assert client.spawn("burger", ROBOT_URDF, (1, 1, 0.5))[0]
    client.is_at(1, 1, 0.5)
    assert client.spawn("second", ROBOT_SDF, (2, 2, 0), robot_namespace="tb3_1/")[0]
    assert "robot_namespace" in client.spawn("third", ROBOT_SDF, robot_namespace="tb3_1")[1]
    drive_off(graph)
    graph.call("reset_simulation", Empty)
    client.is_at(1, 1, 0.5)
    client.is_at(2, 2, 0, namespace="tb3_1/")
    assert client.delete("second")[0]


@pytest.mark.long
def test_in_lock_step_what_follows_a_reset_is_not_undone_by_it(graph, tmp_path):
    client = Client(graph, tmp_path, lockstep=True)
    client.start_odometry()
    talker = graph.talker(Twist, "cmd_vel", RELIABLE)
    graph.node.create_subscription(Odometry, "odom", lambda _: talker.publish(Twist()), 1)
    assert client.spawn("burger", ROBOT_SDF, (1, 0, 0))[0]
    graph.call("reset_simulation", Empty)
    assert client.spawn("ahead", sdf(), (2, 0, 0))[0]
    client.sees(0.9, FAR, 3.9, FAR)
    client.is_at(1, 0, 0)


@pytest.mark.long
def test_pauses_and_resets_need_no_gazebo_msgs(graph, tmp_path):
    (tmp_path / "gazebo_msgs.py").write_text("raise ImportError")  # beside the node's script
    values = EXACT | {"use_sim_time": True, "imu_orientation": True, "initial_pose": [1, 2, 0.5]}
    sim = graph.start(SIM, "-r", "/clock:=clock", **values, cmd_vel_timeout=0)
    graph.start(ODOMETRY, **values)
    clock, imu = graph.listen(Clock, "clock"), graph.listen(Imu, "imu")

    def now():
        return clock[-1].clock.sec + 1e-9 * clock[-1].clock.nanosec

    drive_off(graph, 0.2, 1.0)
    graph.until(lambda: imu and imu[-1].linear_acceleration.y == approx(0.2, abs=0.002))
    assert imu[-1].linear_acceleration.z == approx(9.80665)
    before = now()
    graph.call("reset_world", Empty)
    graph.until(lambda: graph.pose_now("odom") == approx((1, 2, 0.5)))
    graph.until(lambda: imu[-1].orientation.z == approx(math.sin(0.25)))
    assert min(seconds_of(message) for message in imu[-2:]) >= before - 0.1

    reports = graph.diagnostics()
    graph.call("pause_physics", Empty)
    graph.call("reset_simulation", Empty)
    graph.until(lambda: now() == 0)
    reports.clear()
    graph.until(lambda: reports[SIM] and reports[SIM][-1]["message"] == "paused")
    assert now() == 0
    graph.call("unpause_physics", Empty)
    drive_off(graph)
    assert math.dist(graph.pose_now("odom")[:2], (1, 2)) < 0.5
    assert [warning for warning in sim.warnings if "gazebo" in warning] == [
        "gazebo_msgs is not installed: running without spawn_entity and delete_entity"
    ]
