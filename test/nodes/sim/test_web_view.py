"""The live page and the bag, beside the real nodes."""

import math
import re
import signal
import sys

import pytest
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from pytest import approx
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from graph import BEST_EFFORT, CONTROLLER, LATCHED, ODOMETRY, SIM, pose_of
from helpers import ROOT, sets
from maps import write_world
from viewer import Viewer, replay_in
from worlds import write_scenario


def address_in(graph, process):
    return graph.until(lambda: re.search(r"atch at (\S+)\n", process.log))[1]


def test_a_users_node_keeps_control_except_while_a_key_is_held(graph, tmp_path):
    file = write_scenario(tmp_path / "s.yaml", obstacles={"post": {"circle": 0.01, "pose": [3, 9]}})
    viewer = Viewer(
        address_in(graph, graph.start(SIM, web_view=True, scenario_file=file, slip_probability=0.0))
    )
    graph.start(ODOMETRY)
    graph.until(lambda: "ellipse" in viewer.robot() and viewer.latest("scans")[1])
    assert graph.node.count_publishers(f"{graph.namespace}/cmd_vel") == 0

    viewer.send("goal", x=-50)
    graph.until(lambda: "goal" in viewer.robot())
    turning, heard = Twist(), graph.listen(Twist, "cmd_vel", BEST_EFFORT)
    turning.angular.z = 0.2
    talker = graph.talker(Twist, "cmd_vel")
    graph.node.create_timer(0.05, lambda: talker.publish(turning))
    graph.until(lambda: "taken over" in viewer.first_message()["status"]["notice"][1])
    graph.until(lambda: "cmd_vel robot" in viewer.latest("jitter")[1])

    def drives_straight():
        frames = viewer.first_message()["tracks"]["poses"][-3:]
        first, _, last = (frame["robots"]["robot"]["truth"] for _, frame in frames)
        return math.dist(first[:2], last[:2]) > 0.05 and abs(last[2] - first[2]) < 0.002

    graph.repeat_until(lambda: viewer.send("drive", x=1), drives_straight)
    graph.repeat_until(
        lambda: viewer.send("drive", x=1), lambda: any(sent.linear.x > 0 for sent in heard)
    )
    yaw = viewer.robot()["truth"][2]
    graph.until(lambda: viewer.robot()["truth"][2] > yaw + 0.05)

    viewer.send("goal", x=1, y=1)
    graph.until(
        lambda: "none listens to goal_pose" in viewer.first_message()["status"]["notice"][1]
    )
    goals = graph.listen(PoseStamped, "goal_pose", BEST_EFFORT)
    graph.repeat_until(lambda: viewer.send("goal", x=1, y=2), lambda: goals)
    position = goals[0].pose.position
    assert (goals[0].header.frame_id, position.x, position.y) == ("map", 1, 2)
    graph.until(lambda: viewer.robot().get("goal") == [1, 2])
    viewer.send("reset")
    graph.until(lambda: viewer.robot().keys() & {"truth", "goal"} == {"truth"})


@pytest.mark.long
def test_the_page_shows_the_controllers_route_and_pauses_and_resets_the_graph(graph):
    simulator, *_ = graph.start_all(web_view=True, waypoints=[1.0, 0.0, 1.0, 1.0])
    viewer = Viewer(address_in(graph, simulator))
    graph.until(lambda: viewer.robot().get("goal") and viewer.robot()["belief"][0] > 0.2)
    assert viewer.latest("routes")[1] == {"robot": [[1, 0], [1, 1]]}
    viewer.send("pause")
    viewer.send("reset")
    graph.until(lambda: viewer.robot().get("truth") == [0, 0, 0])
    message = viewer.first_message()
    assert message["status"]["paused"]
    assert {time for time, _ in message["tracks"]["poses"]} == {0}
    viewer.send("resume")
    graph.until(lambda: viewer.robot()["truth"][0] > 0.05)


def test_sim_is_driven_from_a_browser_and_publishes_its_topics(graph, tab, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    words = [
        "sim",
        "--no-browser",
        "--robot",
        "turtlebot3_burger",
        *sets(enable_stamped_cmd_vel=True),
    ]
    simulator = graph.run(sys.executable, "-m", "robo_sim", *words)
    commands = graph.listen(TwistStamped, "/cmd_vel", BEST_EFFORT)
    tab.open(address_in(graph, simulator))
    tab.page.keyboard.down("ArrowUp")
    graph.until(lambda: any(command.twist.linear.x > 0.1 for command in commands))
    tab.page.keyboard.up("ArrowUp")
    tab.page.click("#reset")
    graph.until(lambda: graph.pose_now("/ground_truth").x == 0)
    tab.click(-0.3, 0.1)
    graph.until(lambda: math.dist(graph.pose_now("/odom")[:2], (-0.3, 0.1)) < 0.04)
    tab.until(lambda: "truth" in tab.shows(-0.3, 0.1, radius=10))
    simulator.signal_group(signal.SIGINT)
    assert graph.exit_status(simulator) == 0
    tab.until(lambda: tab.text("connection") == "The simulator has ended")


@pytest.mark.long
def test_a_bag_holds_what_the_nodes_publish(graph, cli):
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    values = {"robot": "turtlebot3_burger", "waypoints": [0.1, 0.1], "frame_prefix": "one/"}
    cli("run", "--bag", "drive.mcap", *sets(**values))
    kinds = {
        "odom": Odometry,
        "ground_truth": Odometry,
        "imu": Imu,
        "tf": TFMessage,
        "tf_static": TFMessage,
    }
    recorded = {topic: [] for topic in kinds}
    with rosbag2.Reader("drive.mcap") as reader:
        for connection, _, data in reader.messages():
            if (topic := connection.topic[1:]) in kinds:
                recorded[topic].append(deserialize_message(bytes(data), kinds[topic]))

    heard = {
        topic: graph.listen(kinds[topic], topic) for topic in ("odom", "ground_truth", "imu", "tf")
    }
    heard["tf_static"] = graph.listen(TFMessage, "tf_static", LATCHED)
    for node in (SIM, ODOMETRY, CONTROLLER):
        graph.start(node, lockstep=True, namespaced_tf=True, **values)
    end = recorded["odom"][-1]
    graph.until(lambda: all(heard.values()))

    for topic in ("odom", "ground_truth"):
        ours = recorded[topic][-1]
        theirs = graph.until(
            lambda topic=topic, ours=ours: [
                m for m in heard[topic][-1:] if math.dist(pose_of(m), pose_of(ours)) < 1e-9
            ]
        )[0]
        assert (ours.header.frame_id, ours.child_frame_id) == (
            theirs.header.frame_id,
            theirs.child_frame_id,
        )
        assert ours.pose.covariance == approx(theirs.pose.covariance)

    def measured(imu):
        felt = imu.linear_acceleration
        return imu.orientation.z, imu.orientation.w, felt.x, felt.y, felt.z

    ours = recorded["imu"][-1]
    theirs = graph.until(
        lambda: [imu for imu in heard["imu"] if measured(imu) == approx(measured(ours), abs=1e-6)]
    )[0]
    for field in ("orientation", "angular_velocity", "linear_acceleration"):
        setattr(ours, field, getattr(theirs, field))
    ours.header.stamp = theirs.header.stamp
    assert ours == theirs

    def links(messages):
        """The latest of each. An encoder's tick rounds a wheel's angle in the bag."""
        return {
            (link.header.frame_id, link.child_frame_id, part): getattr(
                getattr(link.transform, whole), part[-1]
            )
            for message in messages
            for link in message.transforms
            for whole, parts in (
                ("translation", ("x", "y", "z")),
                ("rotation", ("qx", "qy", "qz", "qw")),
            )
            for part in parts
        }

    assert links(recorded["tf_static"]) == links(heard["tf_static"])
    graph.until(lambda: links(heard["tf"][-20:]) == approx(links(recorded["tf"]), abs=2e-3))
    assert pose_of(end)[:2] == approx((0.1, 0.1), abs=0.02)


@pytest.mark.long
def test_the_replay_of_live_goes_on_when_no_controller_does(graph, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    events, expect = [{"at": 0.5, "fail": "encoders"}], {"within": 2}
    file = write_scenario(tmp_path / "blind.yaml", events=events, expect=expect)
    live = graph.run(
        sys.executable, "-m", "robo_sim", "live", "--scenario", file, "--plot", "a.html"
    )
    assert graph.exit_status(live) == 0
    assert replay_in(tmp_path / "a.html")["tracks"]["poses"][-1][0] == approx(2, abs=0.03)


@pytest.mark.long
def test_the_page_follows_to_a_world_that_is_loaded(graph, tmp_path):
    services = pytest.importorskip("simulation_interfaces.srv")
    viewer = Viewer(address_in(graph, graph.start(SIM, web_view=True, map="room")))
    assert viewer.first_message()["scene"]["title"] == "room"
    request = services.LoadWorld.Request()
    world = write_world(tmp_path / "a.world", wall=(2, 0, 0.5, 0.1, 4, 1))
    getattr(request, "world_resource", request).uri = world
    client = graph.node.create_client(services.LoadWorld, "load_world")
    graph.until(client.service_is_ready)
    graph.until(client.call_async(request).done)
    graph.until(lambda: viewer.latest("models"))
    setting = viewer.first_message()["scene"]
    assert (setting["title"], setting["pictures"]) == ("a.world", [])
    assert setting["walls"] == approx([1.95, -2, 2.05, 2])
