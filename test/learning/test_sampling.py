"""Random starts and goals: there is room at both, and a path between."""

import math

import numpy as np
import pytest

from robo_sim import InputError, Parameters, Robot

from maps import write_map, write_world
from policies import make
from worlds import write_scenario

pytest.importorskip("gymnasium")


def drawn(count=60, options=None, **values):
    """Rows of starts, and rows of goals."""
    env = make(scan_beams=1, **values)
    infos = [env.reset(seed=seed, options=options)[1] for seed in range(count)]
    return (np.array([info[key] for info in infos]) for key in ("true_pose", "goal"))


def two_rooms(path, door, **keys):
    """Each is 3 m square. The wall between them is at x 1.5, and has a door of so many cells."""
    pixels = np.pad(np.full((60, 121), 254), 1)
    pixels[:, 61], pixels[25 : 25 + door, 61] = 0, 254
    return write_map(path, pixels, 0.05, **{"origin": (-1.55, -1.55, 0), **keys})


@pytest.mark.parametrize(("name", "radius"), [("room", 0.3), ("office", 0.09)])
def test_both_ends_have_room_to_turn_and_lie_all_over(name, radius):
    starts, goals = drawn(200, map=name, robot_radius=radius)
    robot = Robot(Parameters(map=name, robot_radius=radius))
    for place in [*starts[:, :2], *goals]:
        robot.world.move("robot", place)
        assert robot.clearance > 0.25 * radius
    assert np.hypot(*(starts[:, :2] - goals).T).min() >= 1 - 1e-9
    assert min(*np.ptp(starts, axis=0), *np.ptp(goals, axis=0)) > 3.5


@pytest.mark.parametrize(
    ("door", "values", "gets_through"),
    [
        (10, {}, True),
        (3, {}, False),
        (14, {"robot": "turtlebot3_waffle"}, True),
        (10, {"robot_radius": 0.26}, False),
        (10, {"randomize": {"robot_radius": (0.05, 0.26)}}, False),
    ],
)
def test_no_goal_lies_behind_a_door_that_is_too_narrow(tmp_path, door, values, gets_through):
    starts, goals = drawn(map=two_rooms(tmp_path / "a.yaml", door), **values)
    assert (starts[:, 0].max() > 1.5, goals[:, 0].max() > 1.5) == (gets_through, gets_through)


@pytest.mark.parametrize(
    "tree",
    [
        {"obstacles": {"door": {"circle": 0.3, "pose": [1.5, 0]}}},
        {"events": [{"at": 5, "add": {"door": {"circle": 0.3, "pose": [1.5, 0]}}}]},
        {
            "obstacles": {"door": {"circle": 0.3, "pose": [9, 9]}},
            "events": [{"at": 5, "move": "door", "to": [1.5, 0]}],
        },
        {
            "obstacles": {
                "a": {"circle": 0.3, "path": [[4, 0], [1.5, 0]], "speed": 1, "repeat": "once"}
            }
        },
        {"robots": {"a": {}, "b": {"initial_pose": [1.5, 0.05, 0], "autostart": False}}},
        {"robots": {"a": {}, "b": {"initial_pose": [4, 0, 0], "waypoints": [1.5, 0.05]}}},
    ],
)
def test_no_goal_lies_behind_a_door_that_an_obstacle_blocks_later(tmp_path, tree):
    walls = two_rooms(tmp_path / "walls.yaml", 10)
    _, goals = drawn(20, scenario=write_scenario(tmp_path / "a.yaml", map=walls, **tree))
    assert goals[:, 0].max() < 1.5


@pytest.mark.filterwarnings("ignore:.*not by AMCL")
def test_the_initial_pose_of_a_scenario_picks_the_room_in_a_turned_map(tmp_path):
    walls = two_rooms(tmp_path / "walls.yaml", 0, origin=(1.55, -1.55, math.pi / 2))
    path = write_scenario(tmp_path / "a.yaml", map=walls, initial_pose=[0, 3, 0])
    starts, goals = drawn(scenario=path)
    assert np.abs(np.vstack((starts[:, :2], goals)) - (0, 3.05)).max() < 1.5 - 0.09


def test_a_path_is_measured_round_the_walls(write):
    """The path into the far corridor is over 9 m long, though that is only 1 m off."""
    rows = ["#" * 21, "#S" + " " * 18 + "#", "#" * 19 + " #", "#" + " " * 19 + "#", "#" * 21]
    maze = write("maze.txt", "\n".join(rows))
    _, goals = drawn(map=maze, initial_pose=[0, 0, 0], robot="turtlebot3_burger")
    assert (goals[:, 1].min() > -0.25, goals[:, 0].max() > 5) == (True, True)


def test_nothing_starts_in_a_mover_or_in_a_pillar_at_the_origin(tmp_path):
    world = write_world(tmp_path / "a.world", pillar=(0, 0, 0.5, 0.6, 0.6, 1))
    mover = {"circle": 1, "path": [[1, 1], [1, -1]], "speed": 0.1}
    starts, _ = drawn(
        scenario=write_scenario(tmp_path / "a.yaml", map=world, obstacles={"a": mover})
    )
    assert np.abs(starts[:, :2]).max(axis=1).min() > 0.3 + 0.09
    assert np.hypot(*(starts[:, :2] - 1).T).min() > 1 + 0.09


@pytest.mark.parametrize("column", [59, 60])
def test_a_hollow_pillar_and_all_behind_an_unknown_strip_are_left_out(tmp_path, column):
    pixels = np.full((80, 80), 254)
    pixels[32:48, 32:48], pixels[33:47, 33:47], pixels[:, column] = 0, 254, 205
    with pytest.warns(UserWarning, match="so it starts further off"):
        starts, goals = drawn(map=write_map(tmp_path / "a.yaml", pixels, 0.05, (-2, -2, 0)))
    places = np.vstack((starts[:, :2], goals))
    assert (np.abs(places).max(axis=1).min() > 0.4, places[:, 0].max() < 1) == (True, True)


def test_an_end_that_is_given_stays_and_the_other_is_drawn_in_its_room(tmp_path):
    walls = two_rooms(tmp_path / "walls.yaml", 0)
    starts, goals = drawn(20, map=walls, initial_pose=[1.65, 0, 1])
    assert ({tuple(row) for row in starts}, goals[:, 0].min() > 1.5) == ({(1.65, 0, 1)}, True)
    starts, goals = drawn(20, map=walls, waypoints=[3, 0, -1, 1])
    assert {tuple(row) for row in goals} == {(3, 0), (-1, 1)}
    assert np.array_equal(starts[:, 0] > 1.5, goals[:, 0] > 1.5)
    starts, goals = drawn(3, {"goal": (0, 1)}, map=walls, route="square")
    assert (goals.tolist(), len(set(starts[:, 2]))) == ([[0, 1]] * 3, 3)


def test_a_listed_goal_is_never_the_start_and_an_empty_list_is_none():
    _, goals = drawn(30, route="square", initial_pose=[0, 0, 0])
    assert {tuple(row) for row in goals} == {(1, 0), (1, 1), (0, 1)}
    assert np.array_equal(*(list(drawn(3, **values))[1] for values in ({}, {"waypoints": []})))
    with pytest.raises(InputError, match="every goal is within"):
        make(waypoints=[0.1, 0], initial_pose=[0, 0, 0]).reset()


def test_too_little_time_or_floor_is_named(write):
    with pytest.raises(InputError, match="the time limit is too short"):
        make(scenario=write("a.yaml", "expect: {within: 5}")).reset()
    with pytest.raises(InputError, match="can reach no place 1 m or more away"):
        make(map=write("maze.txt", "####\n#S #\n####"), initial_pose=[0, 0, 0]).reset()


def test_a_place_without_room_is_refused_unless_both_ends_are_given(write, tmp_path):
    env = make(map=write("maze.txt", "#####\n#S  #\n#####"), robot_radius=0.24)
    with pytest.raises(InputError, match="no room to drive 1 m"):
        env.reset(seed=0)
    assert env.reset(options={"start": (0, 0), "goal": (1, 0)})[1]["distance"] == 1
    with pytest.raises(InputError, match="at x 30, y 0 the robot has no room"):
        make().reset(options={"goal": (30, 0)})
    far = write_scenario(tmp_path / "a.yaml", map="room", initial_pose=[900, 0, 0])
    with pytest.raises(InputError, match="within 50 m of initial_pose, x 900, y 0"):
        make(scenario=far).reset()
