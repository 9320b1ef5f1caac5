"""The judge against one by brute force, and whose fault a collision with a mover is."""

import json
import math
from collections import Counter

import pytest
from pytest import approx

from robo_sim import InputError, World, load_parameters, run_mission
from robo_sim.core.geometry import Pose
from robo_sim.physics.models import pose_to_transform
from robo_sim.simulation.entities import Editor
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.simulation import Simulation

from random_runs import RADIUS, random_run
from worlds import write_scenario

STEP = 0.005  # s


def drive_world(path, tree, law):
    """Return the World's verdict, and each thing's position after every physics step."""
    world, names = World(path), ["robot", *tree["obstacles"]]
    robot, steps = world.robots["robot"], round(1 / tree["control_rate"] / STEP)
    witness, module = World(path), {}  # it takes single steps, which would change the readings
    exec(law, module)
    places = [{name: complex(*witness.pose_of(name)[:2]) for name in names}]
    while not world.verdict().is_over:
        command = module["steer"](robot.odom_pose, None, steps * STEP) if world.time else (0, 0)
        robot.command(*command), witness.robots["robot"].command(*command)
        world.step(steps * STEP)
        for _ in range(steps):
            witness.step(STEP)
            places.append({name: complex(*witness.pose_of(name)[:2]) for name in names})
    return world.verdict(), places


def gap_to(keys, offset):
    if "circle" in keys:
        return abs(offset) - keys["circle"] - RADIUS
    outside = (
        abs(a) - side / 2 for a, side in zip((offset.real, offset.imag), keys["box"], strict=True)
    )
    return math.hypot(*(max(part, 0) for part in outside)) - RADIUS


def brute_force(tree, places):
    """Return the unmet keys, each collision's time and thing, and the clearance."""
    expect, obstacles, per_reading = tree["expect"], tree["obstacles"], 200 // tree["control_rate"]
    collisions, clearance, is_touching, encounters = [], math.inf, False, {}
    last_move, velocity = -99, 0j
    for step in range(1, len(places)):
        before, now = places[step - 1 : step + 1]
        for name, keys in obstacles.items():  # movers go first, so they meet the robot of before
            if gap_to(keys, before[name] - before["robot"]) > 0.1:
                encounters.pop(name, None)
            has_stopped = abs(now[name] - before[name]) < keys.get("speed", 0) * STEP - 1e-9
            if has_stopped and name not in encounters:
                way = complex(*keys["path"][1]) - complex(*keys["path"][0])
                ahead = velocity / abs(velocity) if velocity else 1
                theirs = keys["speed"] * way / abs(way) / ahead
                is_behind = ((now[name] - before["robot"]) / ahead).real < 0
                has_caught_up = is_behind and theirs.real > max(abs(theirs.imag), abs(velocity))
                is_counted = is_touching and collisions[-1][1] == name
                encounters[name] = step - 1 - last_move < 4 and not (has_caught_up or is_counted)
                collisions += [(step * STEP, name)] * encounters[name]
        if abs(now["robot"] - before["robot"]) > 0.01 * STEP:
            last_move, velocity = step, (now["robot"] - before["robot"]) / STEP
        gaps = {name: gap_to(keys, now[name] - now["robot"]) for name, keys in obstacles.items()}
        nearest = min(gaps, key=gaps.get)
        if gaps[nearest] < 2.9e-4 and not is_touching:
            collisions += [(step * STEP, nearest)] * (not encounters.get(nearest))
            encounters |= {nearest: False} if nearest in encounters else {}
        is_touching = gaps[nearest] < (2e-3 if is_touching else 2.9e-4)
        counted = [n for n in gaps if step - last_move < 4 or "path" not in obstacles[n]]
        clearance = min(clearance, *(gaps[name] for name in counted))
    goal = complex(*expect["reach"])
    distances = [abs(place["robot"] - goal) for place in places[::per_reading]]
    has_arrived = [distance <= expect["tolerance"] for distance in distances]
    assert not any(has_arrived[:-1])
    assert has_arrived[-1] or (len(places) - 1) * STEP == approx(expect["within"])
    is_met = {
        "reach": has_arrived[-1],
        "collisions": len(collisions) <= expect.get("collisions", 0),
        "clearance": clearance >= expect.get("clearance", 0),
    }
    return [key for key, met in is_met.items() if not met], collisions, clearance


@pytest.mark.parametrize(
    ("seeds", "checked"),
    [(range(30), range(4)), pytest.param(range(30, 200), range(30, 60), marks=pytest.mark.long)],
)
def test_every_door_gives_the_verdict_of_a_brute_force_judge(cli, write, tmp_path, seeds, checked):
    seen = Counter()
    for seed in seeds:
        tree, law = random_run(seed)
        path, _ = write_scenario(tmp_path / "a.yaml", **tree), write("law.py", law)
        verdict, places = drive_world(path, tree, law)
        unmet, collisions, clearance = brute_force(tree, places)
        found = {item.key: item for item in verdict.expectations}
        assert (set(verdict.unmet), verdict.passed) == (set(unmet), not unmet), seed
        assert found["collisions"].value == len(collisions), seed
        if "collisions" in unmet:
            time, name = collisions[found["collisions"].limit]
            assert found["collisions"][3::4] == (approx(time, abs=0.011), name), seed
        if "clearance" in unmet:
            assert found["clearance"].value == approx(clearance, abs=3e-4), seed
        seen.update(unmet or ["passed"]), seen.update(name for _, name in collisions)

        outcome = cli("run", "--scenario", path, "--controller", "law.py:steer", "--json")
        assert outcome.status == bool(unmet)
        doors = [json.loads(outcome.out)]
        if seed in checked:
            doors += json.loads(cli("check", path, "law.py:steer", "--json").out)["results"]
        for figures in doors:
            expected = [approx(item.to_json()) for item in verdict.expectations]
            assert figures["expectations"] == expected, seed
    assert all(seen[kind] for kind in "passed reach collisions clearance anna post".split()), seen


def meet(tmp_path, path, speed, commands, **expect):
    """Hold each (speed, turn rate, seconds) while a person follows the path."""
    person = {"circle": 0.2, "path": path, "speed": speed, "repeat": "once"}
    values = {"obstacles": {"person": person}, "cmd_vel_timeout": 0, "slip_probability": 0}
    world = World(write_scenario(tmp_path / "a.yaml", **values, expect={"within": 60, **expect}))
    for *command, seconds in commands:
        world.robots["robot"].command(*command), world.step(seconds)
    return world


@pytest.mark.parametrize(
    ("path", "speed", "commands", "collisions"),
    [
        ([[1, -5.3], [1, 3]], 1, [(0.2, 0, 9)], 1),
        ([[0.8, -5.3], [0.8, 3]], 1, [(0.2, 0, 9)], 1),
        ([[3, 0], [-3, 0]], 0.3, [(0.2, 0, 9)], 1),
        ([[-3, 0], [3, 0]], 0.5, [(-0.2, 0, 9)], 1),
        ([[-1, 0], [9, 0]], 0.5, [(0.2, 0, 9)], 0),
        ([[1, 0], [-9, 0]], 0.5, [(-0.2, 0, 9)], 0),
        ([[-1, 0], [9, 0]], 0.5, [(0.2, 0, 5), (0.2, 1, 1.5), (0.2, 0, 3)], 0),
        ([[0, -2], [0, 2]], 0.5, [(0, 0, 5), (0.2, 0, 4)], 0),
        ([[0, -2], [0, 2]], 0.5, [(0, 1, 9)], 0),
    ],
    ids=[
        "cuts in", "is met at its rear", "head-on, counted once", "backs into them",
        "is caught up with", "is caught up with in reverse", "turns while followed",
        "stands, and then leaves", "turns on the spot",
    ],
)  # fmt: skip
def test_a_moving_robot_is_at_fault_unless_caught_from_behind(
    tmp_path, path, speed, commands, collisions
):
    world = meet(tmp_path, path, speed, commands)
    assert world.robots["robot"].collisions == collisions
    assert [item.key for item in world.verdict().broken] == ["collisions"] * collisions


@pytest.mark.parametrize(
    ("body", "collisions"), [({}, 0), ({"footprint": [0.1, 0.1, -0.1, 0.1, 0, -0.1]}, 1)]
)
def test_only_a_round_robot_stands_while_it_spins_whatever_its_slips(write, body, collisions):
    path = write("a.yaml", "obstacles: {p: {circle: 0.2, path: [[0, -1], [0, 2]], speed: 0.5}}")
    for seed in range(10):
        robot = World(path, {"seed": seed, "slip_probability": 0.3, **body}).robots["robot"]
        robot.drive(-0.5, 0.5, 1.5)
        assert robot.collisions == collisions


def test_a_mover_that_was_cut_off_excuses_no_hit_on_its_namesake(tmp_path):
    world = meet(tmp_path, [[3, 0], [-3, 0]], 0.3, [(0.2, 0, 5.4), (0, 0, 1)])
    assert (world.robots["robot"].collisions, world.robots["robot"].clearance > 0.01) == (1, True)
    world.remove("person"), world.add("person", circle=0.2, pose=[2, 0])
    world.robots["robot"].drive(1, 1, 4)
    assert world.robots["robot"].collisions == 2


def test_a_time_to_last_is_unmet_until_it_is_over(write):
    world = World(write("a.yaml", "expect: {within: 2}"))
    assert (world.verdict().unmet, world.verdict().broken) == (["within"], [])
    world.step(2)
    assert world.verdict()


@pytest.mark.parametrize(("speed", "unmet"), [(0, []), (0.02, ["clearance", "collisions"])])
def test_movers_count_against_the_clearance_only_of_a_moving_robot(tmp_path, speed, unmet):
    world = meet(tmp_path, [[0, -2], [0, 2]], 0.5, [(speed, 0, 5)], clearance=0.1)
    assert world.robots["robot"].clearance == approx(0.05, abs=0.005)
    assert [item.key for item in world.verdict().broken] == unmet


def test_a_clearance_counts_between_two_readings(tmp_path):
    values = {"control_rate": 2, "cmd_vel_timeout": 0, "slip_probability": 0, "robot_radius": 0.1}
    obstacles = {"post": {"circle": 0.01, "pose": [0.68, 0.2]}}
    path = write_scenario(
        tmp_path / "a.yaml", **values, obstacles=obstacles, expect={"clearance": 0.1}
    )
    world = World(path)
    world.robots["robot"].drive(1, 1, 4)
    (finding,) = world.verdict().failures
    assert (finding.value, finding.subject) == (approx(0.09, abs=1e-4), "post")
    assert not world.verdict()


@pytest.mark.parametrize(
    "tree",
    [
        {"expect": {"reach": [1, 0]}, "stuck_timeout": 1},
        {"expect": {"reach": [1, 0]}, "autostart": False},
        {"expect": {"reach": [1, 0]}, "left_wheel_scale": 0.7, "right_wheel_scale": 0.7},
    ],
    ids=["it waits long", "no autostart", "the odometry arrives early"],
)
def test_a_law_is_judged_by_expect_alone_as_a_node_is(tmp_path, tree):
    calls = iter(range(10**6))
    parameters = load_parameters(
        scenario_file=write_scenario(tmp_path / "a.yaml", slip_probability=0, **tree)
    )
    assert not run_mission(None, parameters, lambda *_: (0.2 * (next(calls) > 150), 0)).failed
    idle = run_mission(None, parameters, lambda *_: (0, 0))
    assert (idle.unmet, idle.duration) == (["reach"], 120)


def test_a_law_is_held_to_a_route_that_is_its_only_task(write):
    parameters = load_parameters(
        scenario_file=write("a.yaml", "waypoints: [1, 0]\nexpect: {collisions: 0}")
    )
    assert run_mission(None, parameters, lambda *_: (0, 0)).verdict.reasons == [
        "waypoint 1 was missed"
    ]


def test_a_missing_model_is_refused_unless_allowed(cli, write):
    include = "<include><uri>model://kiosk</uri></include>"
    write("a.world", f"<sdf version='1.6'><world name='w'>{include}</world></sdf>")
    path = write("a.yaml", "map: a.world\nexpect: {reach: [0.5, 0]}")
    for words in (["--scenario", path], ["--map", "a.world"]):
        assert "model://kiosk" in cli.refusal("run", *words)
    assert "model://kiosk" in World(path).verdict().reasons[0]
    allowed = cli.json("run", "--scenario", path, "--set", "allow_missing_models=true")
    assert "model://kiosk" in allowed["warnings"][0]
    assert cli("map", path).status == 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda editor: editor.set_state("robot", pose_to_transform(Pose(1.9))), "robot was moved"),
        (
            lambda editor: editor.set_state("crate", pose_to_transform(Pose(1, 1))),
            "crate was moved",
        ),
        (lambda editor: editor.delete("crate"), "crate was deleted"),
        (lambda editor: editor.set_state("robot", pose_to_transform(Pose())), None),
    ],
)
def test_a_change_from_outside_fails_the_run_until_a_reset(write, change, reason):
    text = "obstacles: {crate: {box: [0.4, 0.4], pose: [1, 0]}}\nexpect: {within: 5}"
    simulation = Simulation(resolve_arguments({}, write("a.yaml", text)))
    change(Editor(simulation))
    expected = [f"{reason} from outside the scenario at 0 s"] if reason else []
    assert [item.text for item in simulation.judge.verdict().broken] == expected
    simulation.reset()
    assert not simulation.judge.verdict().broken


def test_a_start_that_was_moved_from_outside_fails_after_a_reset_too(write):
    simulation = Simulation(resolve_arguments({}, write("a.yaml", "expect: {within: 5}")))
    Editor(simulation).set_state("robot", pose_to_transform(Pose(1)))
    Editor(simulation).set_initial_pose("robot", Pose(1))
    simulation.reset()
    assert simulation.judge.verdict().broken


def test_run_mission_refuses_a_track(write):
    with pytest.raises(InputError, match="track scores"):
        run_mission(
            None, load_parameters(scenario_file=write("a.yaml", "expect: {track: {topic: p}}"))
        )


def test_a_run_has_one_account_and_no_figure_for_a_waypoint_that_it_never_reached(cli, write):
    write("a.yaml", "expect: {reach: [1, 0]}")
    shown = cli("run", "--scenario", "a.yaml").out
    assert [words for words in ("reached", "true miss") if words in shown] == []
    row = cli("sweep", "kp", 4, "--scenario", "a.yaml").out.splitlines()[-1].split()
    assert (row[1], row[-2]) == ("passed", "-")
