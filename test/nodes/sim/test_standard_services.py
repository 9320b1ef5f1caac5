"""simulation_interfaces over real DDS, in whichever generation is installed.

The short tests share one simulator, which each finds paused at the start of the same world.
"""

import math
from pathlib import Path

import pytest
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Twist, Vector3
from nav_msgs.msg import OccupancyGrid, Odometry
from pytest import approx
from rclpy.action import ActionClient
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from robo_sim.testing.network import fastdds_profile_variable

from graph import CONTROLLER, LATCHED, ODOMETRY, SIM, Graph, pose_of, seconds_of

srv = pytest.importorskip("simulation_interfaces.srv")
msg = pytest.importorskip("simulation_interfaces.msg")
SimulateSteps = pytest.importorskip("simulation_interfaces.action").SimulateSteps

# The standard's numbers, written out so that they check our generated package too.
UNSUPPORTED, OK, NOT_FOUND, INCORRECT_STATE, FAILED = range(5)
STOPPED, PLAYING, PAUSED, QUITTING, NO_WORLD = range(5)
TIME, STATE, SPAWNED = 1, 2, 4
BOX, HULL, SPHERE = 1, 2, 3
IS_SECOND_GENERATION = hasattr(srv.SetEntityState.Request(), "set_pose")
# Versions before 1.5.1 lack this code.
INVALID_STATE_POSE = 101 if hasattr(srv.SetEntityState.Response, "INVALID_POSE") else FAILED


def model(name, geometry="<box><size>0.4 0.2 1</size></box>", pose="0 0 0.5 0 0 0"):
    link = f"<link name='l'><collision name='c'><geometry>{geometry}</geometry></collision></link>"
    return f"<model name='{name}'><static>true</static><pose>{pose}</pose>{link}</model>"


def sdf(inside):
    return f"<sdf version='1.6'>{inside}</sdf>"


def world(*models):
    return sdf(f"<world name='w'>{''.join(models)}</world>")


CRATE = sdf(model("crate"))
YARD = world(model("shed", pose="2 0 0.5 0 0 0"), model("a" * 40, pose="0 -3 0.5 0 0 0"))
AT_START = ["robot", "shed", "a" * 40]
LOST_MESH = "<mesh><uri>model://nowhere/lost.dae</uri></mesh>"


def pose(x=0.0, y=0.0, z=0.0, yaw=0.0, turn=None):
    turn = turn or (0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    return Pose(
        position=Point(x=float(x), y=float(y), z=float(z)),
        orientation=Quaternion(**dict(zip("xyzw", map(float, turn), strict=True))),
    )


def vector(x=0.0, y=0.0, z=0.0):
    return Vector3(x=float(x), y=float(y), z=float(z))


def numbers(point):
    return [getattr(point, axis) for axis in "xyzw" if hasattr(point, axis)]


class Client:
    """Calls a service by its name, and hides the difference between the generations."""

    def __init__(self, graph):
        self.graph, self._clients = graph, {}

    def send(self, service, **fields):
        kind = getattr(srv, service.rpartition("/")[2].title().replace("_", ""))
        if service not in self._clients:
            self._clients[service] = self.graph.node.create_client(kind, service)
            self.graph.until(self._clients[service].service_is_ready)
        request = kind.Request()
        resource = getattr(request, "entity_resource", getattr(request, "world_resource", request))
        for key, value in fields.items():
            setattr(resource if key in ("uri", "resource_string") else request, key, value)
        return self._clients[service].call_async(request)

    def answer(self, future):
        self.graph.until(future.done)
        return future.result()

    def ask(self, service, **fields):
        response = self.answer(self.send(service, **fields))
        assert response.result.result == OK, response.result
        return response

    def code(self, service, **fields):
        result = self.answer(self.send(service, **fields)).result
        assert result.result == OK or 0 < len(result.error_message) < 1000
        return result.result

    def enter(self, state):
        return self.code("set_simulation_state", state=msg.SimulationState(state=state))

    def state(self):
        return self.ask("get_simulation_state").state.state

    def features(self):
        return set(self.answer(self.send("get_simulator_features")).features.features)

    def names(self, **filters):
        return list(self.ask("get_entities", filters=msg.EntityFilters(**filters)).entities)

    def entity(self, name="robot"):
        return self.ask("get_entity_state", entity=name).state

    def place(self, name="robot"):
        return numbers(self.entity(name).pose.position)

    def time(self):
        return seconds_of(self.entity())

    def everything(self):
        return self.ask("get_entities_states"), self.state(), self.ask("get_current_world")

    def put(self, name, where, frame="", **parts):
        state = msg.EntityState(pose=where, **parts)
        state.header.frame_id = frame
        flags = ("set_pose", "set_twist", "set_acceleration") if IS_SECOND_GENERATION else ()
        return self.code("set_entity_state", entity=name, state=state, **dict.fromkeys(flags, True))

    def spawn(self, name, where, frame="", **fields):
        stamped = PoseStamped(pose=where)
        stamped.header.frame_id = frame
        fields = {"resource_string": CRATE, **fields}
        return self.code("spawn_entity", name=name, initial_pose=stamped, **fields)


@pytest.fixture(scope="module")
def shared(ros, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standard")
    (yard := folder / "the yard.world").write_text(YARD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(fastdds_profile_variable(), str(Path(__file__).parents[1] / "loopback.xml"))
        graph = Graph(folder)
        fast = {"use_sim_time": True, "real_time_factor": 2, "cmd_vel_timeout": 0}
        remaps = ("-r", "/clock:=clock", "-r", "/tf:=tf")
        graph.start(SIM, *remaps, **fast, slip_probability=0, map=str(yard))
    yield Client(graph), yard
    graph.close()


@pytest.fixture
def sim(shared):
    client, yard = shared
    client.ask("load_world", uri=yard.as_uri())
    assert client.enter(PAUSED) == OK
    return client


def test_it_claims_its_features_under_both_names(sim):
    claimed = {0, 1, 5, 6, 8, 9, 10, 11, 12, 14, *range(20, 27), 31, 32, 33, 40, 41, 43, 44}
    features = sim.answer(sim.send("sim_node/get_simulator_features")).features
    assert set(features.features) == sim.features() == claimed
    assert features.spawn_formats == ["sdf"]


def test_states_follow_the_standard(sim):
    assert [sim.enter(state) for state in (PAUSED, NO_WORLD, 5, 200)] == [101, 103, 103, 103]
    assert (sim.spawn("crate", pose(0, 2)), sim.put("robot", pose(1))) == (OK, OK)
    assert (sim.enter(PLAYING), sim.enter(PLAYING), sim.state()) == (OK, 101, PLAYING)
    sim.graph.until(sim.time)
    assert sim.code("step_simulation") == FAILED
    assert (sim.enter(STOPPED), sim.enter(STOPPED), sim.state()) == (OK, 101, STOPPED)
    assert sim.code("step_simulation") == FAILED
    assert (sim.names(), sim.place(), sim.time()) == (AT_START, [0, 0, 0], 0)
    assert sim.graph.call("resume").success
    assert sim.state() == PLAYING


def test_steps_are_exact_and_can_be_ended_early(sim):
    ticks = sim.graph.listen(Clock, "clock")
    sim.ask("step_simulation")
    sim.ask("step_simulation", steps=0)
    sim.ask("step_simulation", steps=19)
    assert sim.code("step_simulation", steps=2**64 - 1) == FAILED
    assert (sim.time(), sim.state()) == (approx(0.1), PAUSED)

    long = sim.send("step_simulation", steps=1_000_000)
    sim.graph.until(lambda: ticks and sim.time() > 0.1)
    assert (sim.code("step_simulation"), sim.state()) == (FAILED, PAUSED)
    assert sim.enter(STOPPED) == OK
    assert sim.answer(long).result.result == FAILED
    assert sim.time() == 0


def test_the_action_reports_its_steps_and_can_be_cancelled(sim):
    action, heard = ActionClient(sim.graph.node, SimulateSteps, "simulate_steps"), []
    sim.graph.until(action.server_is_ready)

    def begin(steps):
        goal = SimulateSteps.Goal(steps=steps)
        return sim.answer(action.send_goal_async(goal, lambda item: heard.append(item.feedback)))

    done = sim.answer(begin(10).get_result_async())
    assert (done.status, done.result.result.result, sim.time()) == (4, OK, approx(0.05))
    goal = begin(100_000)
    sim.graph.until(lambda: heard and heard[-1].completed_steps > 10)
    assert heard[-1].completed_steps + heard[-1].remaining_steps == 100_000
    goal.cancel_goal_async()
    done = sim.answer(goal.get_result_async())
    assert (done.status, done.result.result.result, sim.state()) == (5, FAILED, PAUSED)
    sim.enter(PLAYING)
    done = sim.answer(begin(1).get_result_async())
    assert (done.status, done.result.result.result) == (6, FAILED)


@pytest.mark.parametrize("scope", [*range(8), 255])
def test_each_scope_resets_its_own_part(sim, scope):
    assert {sim.spawn("crate", pose(0, 2)), sim.put("crate", pose(0, 3))} == {OK}
    assert {sim.put("robot", pose(1)), sim.code("delete_entity", entity="shed")} == {OK}
    sim.ask("step_simulation", steps=2)
    sim.ask("reset_simulation", scope=scope)
    time, state, spawned = (bool((scope or 255) & bit) for bit in (TIME, STATE, SPAWNED))
    assert sim.time() == approx(0 if time else 0.01)
    assert (sim.place(), "shed" in sim.names()) == ([0 if state else 1, 0, 0], state)
    assert ("crate" not in sim.names(), sim.state()) == (spawned, PAUSED)
    assert spawned or sim.place("crate") == [0, 2 if state else 3, 0]


def test_a_reset_that_fails_changes_nothing(sim):
    assert {sim.put("robot", pose(1)), sim.spawn("crate", pose())} == {OK}
    sim.ask("step_simulation")
    before = sim.everything()
    assert sim.code("reset_simulation", scope=TIME | STATE) == FAILED
    assert sim.code("reset_simulation", scope=8 | SPAWNED) == UNSUPPORTED
    assert sim.everything() == before


def test_entities_are_filtered(sim):
    def within(kind, *points):
        return {"bounds": msg.Bounds(type=kind, points=[vector(*point) for point in points])}

    robots, things = ([msg.EntityCategory(category=number)] for number in (1, 5))
    assert sim.names(filter="o") == sim.names(categories=robots) == ["robot"]
    assert sim.names(filter="^[[:alpha:]]{4,5}$", categories=things) == ["shed"]
    assert sim.names(**within(SPHERE, (2, 1, 0), (0.91,))) == ["shed"]
    assert sim.names(**within(SPHERE, (2, 1, 0), (0.89,))) == []
    assert sim.names(**within(BOX, (1.81, 1, 1), (-math.inf, -1, 0))) == ["robot", "shed"]
    found = sim.ask("get_entities_states", filters=msg.EntityFilters(filter="shed"))
    assert (found.entities, found.states) == (["shed"], [sim.entity("shed")])
    for filters, code in [
        *(({"filter": text}, FAILED) for text in ("(", "a{99999999999}", "(" * 5000, "x" * 10**5)),
        ({"filter": "(a*)*b$"}, FAILED),
        ({"tags": msg.TagsFilter(tags=["red"])}, UNSUPPORTED),
        (within(HULL, (0, 0), (1, 0), (0, 1)), UNSUPPORTED),
        (within(SPHERE, (0,)), FAILED),
        (within(SPHERE, (0,), (-1,)), FAILED),
        (within(BOX, (math.nan,), (1,)), FAILED),
    ]:
        assert sim.code("get_entities", filters=msg.EntityFilters(**filters)) == code
    assert sim.code("get_entities_states", filters=msg.EntityFilters(filter="[")) == FAILED


def test_an_entity_has_a_state_info_and_bounds(sim):
    assert (sim.entity("shed").header.frame_id, sim.place("shed")) == ("world", [2, 0, 0.5])
    infos = [sim.ask("get_entity_info", entity=name).info for name in ("robot", "shed")]
    assert [info.category.category for info in infos] == [1, 5]
    bounds = sim.ask("get_entity_bounds", entity="shed").bounds
    assert bounds.type == BOX
    assert list(map(numbers, bounds.points)) == [
        approx([0.2, 0.1, 0.5]),
        approx([-0.2, -0.1, -0.5]),
    ]
    for service in ("get_entity_state", "get_entity_info", "get_entity_bounds", "delete_entity"):
        assert {sim.code(service, entity=name) for name in ("", "x" * 10**5)} == {NOT_FOUND}


def test_a_state_is_set_and_read_back(sim):
    leaning = pose(1, 2, 3, turn=(0.5, -0.5, 0.5, 0.5))
    assert sim.put("shed", leaning, "world") == OK
    assert sim.place("shed") == approx([1, 2, 3])
    assert numbers(sim.entity("shed").pose.orientation) == approx([0.5, -0.5, 0.5, 0.5])

    north = Twist(linear=vector(0, 0.2), angular=vector(z=0.5))
    assert sim.put("robot", pose(1, 0, 0.01, turn=(0, 0, 0.7, 0.7)), twist=north) == OK
    twist = sim.entity().twist
    assert numbers(twist.linear) + numbers(twist.angular) == approx([0, 0.2, 0, 0, 0, 0.5])
    sim.ask("step_simulation", steps=2)
    assert sim.place() == approx([1, 0.002, 0], abs=5e-4)
    assert sim.put("robot", pose(1, 0, yaw=math.pi / 2)) == sim.put("shed", pose(2), "robot") == OK
    assert sim.place("shed") == approx([1, 2, 0])


def test_a_mover_walks_on_after_its_state_is_read_and_set_back(graph):
    graph.start(SIM, scenario_file="crossing", use_sim_time=True)
    sim = Client(graph)
    assert sim.enter(PAUSED) == OK
    (name,) = set(sim.names()) - {"robot"}
    then = sim.entity(name)
    assert sim.put(name, then.pose, twist=then.twist) == OK
    sim.ask("step_simulation", steps=10)
    assert sim.entity(name).twist.linear.y == approx(then.twist.linear.y)
    assert sim.entity(name).pose.position.y != then.pose.position.y


@pytest.mark.skipif(not IS_SECOND_GENERATION, reason="the first generation has no flags")
def test_only_the_flagged_parts_of_a_state_are_set(sim):
    state = msg.EntityState(pose=pose(turn=(0, 0, 0, 0)), twist=Twist(linear=vector(0.1)))
    sim.ask("set_entity_state", entity="robot", state=state, set_twist=True)
    assert (sim.place(), sim.entity().twist.linear.x) == ([0, 0, 0], 0.1)
    state.pose = pose(3)
    sim.ask("set_entity_state", entity="shed", state=state, set_pose=True)
    assert sim.place("shed") == [3, 0, 0]


BAD_POSES = [
    pose(math.nan),
    pose(1, z=math.inf),
    pose(1e300),
    pose(1, turn=(0, 0, 0, 0)),
    pose(1, turn=(0, 0, 1, 1)),
    pose(1, turn=(0, 0, math.nan, 1)),
]
ON_ITS_SIDE = pose(1, turn=(math.sqrt(0.5), 0, 0, math.sqrt(0.5)))


def test_a_state_that_is_refused_changes_nothing(sim):
    before, pushed = sim.everything(), msg.EntityState().acceleration
    pushed.linear.x = 1.0
    codes = {sim.put(name, where) for where in BAD_POSES for name in ("robot", "shed")}
    codes |= {sim.put("robot", ON_ITS_SIDE), sim.put("robot", pose(1), "odom")}
    assert codes == {INVALID_STATE_POSE}
    assert sim.put("nobody", pose(1)) == NOT_FOUND
    assert {
        sim.put("robot", pose(2)),
        sim.put("shed", pose()),
        sim.put("shed", pose(3), twist=Twist(linear=vector(0.1))),
        sim.put("shed", pose(3), acceleration=pushed),
        *(
            sim.put("robot", pose(1), twist=Twist(linear=vector(*velocity)))
            for velocity in ((0, 0.1), (50,), (math.nan,), (1e308, 1e308))
        ),
        sim.code("delete_entity", entity="robot"),
    } == {FAILED}
    assert sim.everything() == before


def test_shapes_are_spawned_named_and_deleted(sim, tmp_path):
    (file := tmp_path / "ball.sdf").write_text(
        sdf(model("ball", "<sphere><radius>0.1</radius></sphere>"))
    )
    assert sim.spawn("", pose(0, 2)) == sim.spawn("", pose(0, 1), "shed", uri=str(file)) == OK
    assert (sim.place("crate"), sim.place("ball")) == ([0, 2, 0], [2, 1, 0.5])
    again = {"initial_pose": PoseStamped(pose=pose(3, 3)), "allow_renaming": True}
    assert sim.ask("spawn_entity", uri=file.as_uri(), **again).entity_name == "ball_1"
    sim.ask("delete_entity", entity="ball")
    assert sim.names() == [*AT_START, "crate", "ball_1"]


def test_a_spawn_that_is_refused_changes_nothing(sim):
    before, burger, free = sim.everything(), {"uri": "turtlebot3_burger"}, pose(0, 2)
    drive = "<plugin name='d' filename='libgazebo_ros_diff_drive.so'/></model>"
    for code, name, fields in [
        (101, "shed", {}),
        (101, "robot", burger),
        (102, "x" * 10**5, {"allow_renaming": True}),
        (102, "two\nlines", {}),
        (102, "2 fast", burger),
        (103, "a", {"resource_string": "<html/>"}),
        (103, "a", {"resource_string": CRATE.replace("</model>", drive)}),
        (104, "a", {"resource_string": ""}),
        (105, "a", {**burger, "entity_namespace": "no//way"}),
        (105, "a", {**burger, "entity_namespace": sim.graph.namespace}),
        (106, "a", {"resource_string": CRATE[:-20]}),
        (107, "a", {"resource_string": sdf(model("a", LOST_MESH))}),
        *((NOT_FOUND, "a", {"uri": uri}) for uri in ("model://x", "x" * 10**5, "file:///%00")),
    ]:
        assert sim.spawn(name, free, **fields) == code, (name[:9], str(fields)[:99])
    codes = {sim.spawn("a", where) for where in BAD_POSES}
    assert codes | {sim.spawn("a", free, "odom"), sim.spawn("a", ON_ITS_SIDE, **burger)} == {109}
    taken = {sim.spawn("a", pose(x), **burger) for x in (0, 2)}
    assert taken | {sim.spawn("a", pose())} == {FAILED}
    assert sim.everything() == before


def test_a_spawned_preset_is_a_whole_robot_until_it_is_deleted(sim):
    graph, listed = sim.graph, sim.ask("get_spawnables", sources=["elsewhere"])
    assert "elsewhere" in listed.result.error_message
    burger = listed.spawnables[0]
    assert numbers(burger.spawn_bounds.points[0]) == approx([0.038, 0.089, 0.182])
    uri = getattr(burger, "entity_resource", burger).uri
    assert sim.spawn("guest", pose(1), uri=uri, entity_namespace="tb") == OK

    odometry, scans = graph.listen(Odometry, "tb/odom"), graph.listen(LaserScan, "tb/scan")
    links, talker = graph.listen(TFMessage, "tf"), graph.talker(Twist, "tb/cmd_vel")
    sim.enter(PLAYING)
    graph.until(lambda: scans and odometry)
    assert scans[-1].header.frame_id == "tb/base_scan"
    assert scans[-1].ranges[0] == approx(0.832, abs=0.05)
    graph.repeat_until(
        lambda: talker.publish(Twist(linear=vector(0.2))), lambda: pose_of(odometry[-1]).x > 1.05
    )
    assert (sim.place("guest")[0] > 1.04, sim.place()) == (True, [0, 0, 0])
    graph.until(lambda: any(tf.transforms[0].child_frame_id == "tb/base_footprint" for tf in links))

    sim.ask("reset_simulation", scope=STATE)
    graph.until(lambda: pose_of(odometry[-1]).x < 1.01)
    sim.ask("delete_entity", entity="guest")
    topics = [f"{graph.namespace}/tb/{name}" for name in ("odom", "scan", "encoder_ticks")]
    graph.until(lambda: not any(map(graph.node.count_publishers, topics)))
    assert sim.spawn("tb", pose(1), uri=uri) == OK


def test_worlds_are_loaded_and_unloaded(sim, shared):
    maps, current = sim.graph.listen(OccupancyGrid, "map", LATCHED), sim.ask("get_current_world")
    assert (current.world.name, current.world.world_resource.uri) == ("the yard", str(shared[1]))
    sim.graph.until(lambda: maps)
    sim.spawn("crate", pose(0, 2))
    assert sim.ask("load_world", uri="room").world.name == "room"
    assert (sim.names(), sim.state()) == (["robot"], STOPPED)
    sim.graph.until(lambda: maps[-1].info.width != maps[0].info.width)

    loaded = sim.ask("load_world", resource_string=world(model("post")))
    assert "inside post, so it starts at" in loaded.result.error_message
    assert (sim.names(), 0.2 < math.hypot(*sim.place()) < 0.8) == (["robot", "post"], True)

    far = sim.ask("load_world", resource_string=world(model("far", pose="5000 5000 0.5 0 0 0")))
    assert "map is not published" in far.result.error_message
    sim.graph.until(lambda: list(maps[-1].data) == [-1])

    sim.ask("unload_world")
    assert sim.state() == NO_WORLD
    assert {sim.code("unload_world"), sim.code("get_current_world")} == {101}
    assert {sim.enter(state) for state in (PLAYING, PAUSED, STOPPED)} == {103}
    codes = {sim.code(service) for service in ("get_entities", "reset_simulation")}
    assert codes | {sim.spawn("a", pose(1), resource_string="?"), sim.put("robot", pose(1))} == {
        INCORRECT_STATE
    }
    assert not sim.graph.call("resume").success


def test_on_a_raised_floor_heights_are_those_of_the_worlds_file(sim, tmp_path):
    slab = model("slab", "<box><size>9 9 0.4</size></box>", "0 0 0 0 0 0")
    sim.ask("load_world", resource_string=world(slab, model("shed", pose="2 0 0.7 0 0 0")))
    assert (sim.place(), sim.place("shed")) == (approx([0, 0, 0.2]), approx([2, 0, 0.7]))
    low = sdf(model("low", "<box><size>0.1 0.1 0.1</size></box>"))
    assert sim.spawn("low", pose(0, 0, 0.25), resource_string=low) == FAILED  # on the robot
    assert sim.spawn("low", pose(1, 0, 0.25), resource_string=low) == OK
    assert sim.place("low") == approx([1, 0, 0.25])
    (picture := tmp_path / "crate.png").write_bytes(b"\x89PNG")
    assert sim.spawn("picture", pose(3), uri=str(picture), resource_string="") == 103


def test_a_world_that_is_refused_changes_nothing(sim, tmp_path):
    before, lacking = sim.everything(), world(model("a", LOST_MESH))
    with_actor = world("<actor name='walker'/>")
    for name in ("a.usd", "a.yaml", "a.ply"):
        (tmp_path / name).write_text("?")
    odd_mesh = world(model("a", f"<mesh><uri>{tmp_path / 'a.ply'}</uri></mesh>"))
    no_room = world(model("block", "<box><size>20 20 1</size></box>"))
    for code, fields in [
        (101, {"uri": str(tmp_path / "a.usd")}),
        (102, {}),
        (103, {"resource_string": YARD[:-9]}),
        (103, {"uri": str(tmp_path / "a.yaml")}),
        (104, {"resource_string": lacking}),
        (104, {"resource_string": world("<include><uri>model://lost</uri></include>")}),
        (105, {"resource_string": odd_mesh}),
        (106, {"resource_string": with_actor, "fail_on_unsupported_element": True}),
        (NOT_FOUND, {"uri": "nowhere.world"}),
        (FAILED, {"resource_string": no_room}),
    ]:
        assert sim.code("load_world", **fields) == code, fields
    assert sim.everything() == before
    assert "walker" in sim.ask("load_world", resource_string=with_actor).result.error_message
    lenient = {"resource_string": lacking, "ignore_missing_or_unsupported_assets": True}
    assert "lost.dae" in sim.ask("load_world", **lenient).result.error_message


@pytest.mark.long
def test_on_the_wall_clock_and_the_empty_plane(graph):
    node, sim = graph.start(SIM, web_view=True, scan_noise_std=0), Client(graph)
    graph.start(ODOMETRY)
    assert 21 not in sim.features()
    assert sim.code("reset_simulation", scope=TIME) == UNSUPPORTED
    assert sim.ask("get_current_world").world.name == "empty"

    scans, odometry = graph.listen(LaserScan, "scan"), graph.listen(Odometry, "odom")
    fixed = graph.listen(TFMessage, "/tf_static", LATCHED)
    assert sim.spawn("crate", pose(2)) == sim.spawn("tb", pose(0, 3), uri="turtlebot4") == OK
    graph.until(lambda: scans and odometry)
    assert min(scans[-1].ranges) == approx(1.8)
    lidar = scans[-1].header.frame_id
    graph.until(lambda: any(item.child_frame_id == lidar for tf in fixed for item in tf.transforms))
    graph.talker(Twist, "tb/cmd_vel").publish(Twist())
    graph.until(lambda: sim.put("robot", pose(1)) == OK and pose_of(odometry[-1]).x == 1)

    sim.enter(PAUSED)
    sim.ask("step_simulation", steps=20)
    sim.ask("load_world", uri="room")
    graph.until(lambda: pose_of(odometry[-1]).x == 0)
    stamps = list(map(seconds_of, odometry))
    assert stamps == sorted(stamps)
    assert (sim.enter(QUITTING), graph.exit_status(node)) == (OK, 0)


@pytest.mark.long
def test_the_route_is_driven_again_after_the_time_went_back(graph):
    route = {"waypoints": [0.5, 0], "slip_probability": 0, "max_odometry_error": 0.05}
    node, *_ = graph.start_all(use_sim_time=True, real_time_factor=2, **route)
    sim, odometry = Client(graph), graph.listen(Odometry, "odom")
    graph.until(lambda: odometry and pose_of(odometry[-1]).x > 0.3)
    before = seconds_of(odometry[-1])
    sim.ask("reset_simulation")
    graph.until(lambda: seconds_of(odometry[-1]) < before and pose_of(odometry[-1]).x < 0.1)
    graph.until(lambda: pose_of(odometry[-1]).x > 0.3)
    assert node.poll() is None


@pytest.mark.long
def test_in_lock_step_a_step_is_a_control_period(graph):
    settings = {"lockstep": True, "waypoints": [50, 0], "control_rate": 20}
    graph.start(SIM, **settings)
    sim = Client(graph)
    assert (21 in sim.features(), sim.enter(PAUSED)) == (False, OK)
    sim.ask("step_simulation", steps=3)  # with no node to answer
    assert sim.time() == approx(0.15)
    assert sim.spawn("tb", pose(0, 3), uri="turtlebot4") == FAILED

    for name in (ODOMETRY, CONTROLLER):
        graph.start(name, **settings)
    sim.enter(PLAYING)
    graph.until(lambda: sim.place()[0] > 0)
    sim.enter(PAUSED)
    ends = []
    for _ in range(2):
        sim.ask("reset_simulation")
        assert sim.spawn("crate", pose(0, 2)) == sim.put("crate", pose(0, 3)) == OK
        began = sim.time()
        sim.ask("step_simulation", steps=20)
        assert (sim.time() - began, sim.place("crate")) == (approx(1), [0, 3, 0])
        ends.append(sim.place())
    assert (ends[0][0] > 0.05, ends[1]) == (True, approx(ends[0], abs=1e-9))


@pytest.mark.long
def test_steps_follow_an_external_clock_and_gazebo_services_keep_their_names(graph):
    pytest.importorskip("gazebo_msgs")
    graph.start(SIM, use_sim_time=True, publish_clock=False, gazebo_services=True)
    sim, clock, tick = Client(graph), graph.talker(Clock, "/clock"), Clock()

    def send_tick():
        tick.clock.sec, tick.clock.nanosec = divmod(
            tick.clock.sec * 10**9 + tick.clock.nanosec + 15_000_000, 10**9
        )
        clock.publish(tick)

    reports = graph.diagnostics()
    assert (21 in sim.features(), sim.enter(PAUSED)) == (False, OK)
    graph.repeat_until(send_tick, sim.send("step_simulation", steps=10).done, 0.01)
    graph.until_more(reports[SIM], 2)
    assert float(reports[SIM][-1]["simulated_time"]) == approx(0.05)

    sim.ask("sim_node/reset_simulation")
    types = dict(graph.node.get_service_names_and_types_by_node(SIM, graph.namespace))
    assert types[f"{graph.namespace}/spawn_entity"] == ["gazebo_msgs/srv/SpawnEntity"]
    assert types[f"{graph.namespace}/reset_simulation"] == ["std_srvs/srv/Empty"]
