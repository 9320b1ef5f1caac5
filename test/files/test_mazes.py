"""Mazes, as people type them."""

import json

import pytest
from pytest import approx

from robo_sim import Parameters, Robot
from robo_sim.files.maps import read_maze

from helpers import sets

MAZE = "######\n#  #G#\n#S   #\n## ###\n ###\n"


@pytest.mark.parametrize(
    "text",
    [
        MAZE,
        MAZE.replace(" ", "."),
        MAZE.lower().rstrip(),
        "\ufeff" + MAZE.replace("\n", "   \r\n"),
        f"\nLevel 1: the way out\n\n{MAZE}\n\n",
        f"# My maze\n{MAZE}",
    ],
)
def test_each_way_of_typing_gives_the_same_walls(write, text):
    path = write("maze.TXT", text)
    assert read_maze(path, 0.5).goal[:2] == (1.5, 0.5)
    assert (read_maze(path, 0.5).grid.cells[::-1] > 0).tolist() == [
        [character == "#" for character in line.ljust(6)] for line in MAZE.splitlines()
    ]
    robot = Robot(Parameters(map=str(path), maze_cell=1, scan_beams=4))
    assert robot.scan() == approx([3.5, 1.5, 0.5, 0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MAZE.replace("S", " "), "0 S"),
        (MAZE + "G", "2 G"),
        (MAZE.replace("S ", "S\t"), "line 3: character 3 is '\\t'"),
        (MAZE.replace("G", "E"), "line 2: character 5 is 'E'"),
        (MAZE.replace("G#\n", "G#\n\n"), "line 3: is empty"),
        ("###exit##\n" + MAZE, "line 1: character 4"),
        ("XXXXXX\n" + MAZE, "line 1: character 1"),
        ("\n", "holds no maze"),
        ("S" + "#" * 1000, "past the limit"),
    ],
)
def test_a_malformed_maze_is_rejected(cli, write, text, message):
    write("maze.txt", text)
    assert message in cli.refusal("map", "maze.txt")


@pytest.mark.parametrize(
    "text",
    [
        "expect: [{reach: [0.5, 0]}, {collisions: 0}]",
        "expect: {collisions: 0}\nrobots: {a: {}, b: {initial_pose: [3, 0, 0], autostart: false}}",
        "expect: {tolerance: 1.6}\nwaypoints: [0.5, 0]",
    ],
)
def test_the_maze_goal_applies_only_to_a_driving_robot_without_another_goal(cli, write, text):
    write("open.txt", "#S...G..#")
    assert not cli.json("run", "--scenario", write("a.yaml", f"map: open.txt\n{text}"))["failed"]
    assert "give it as the map" in cli.refusal("run", "--scenario", "open.txt")


def test_the_maze_goal_is_the_default_route_and_is_judged_by_ground_truth(cli, write):
    write("open.txt", "#######\n#######\n#S...G#\n#######\n#######")
    outcome = cli("run", "--map", "open.txt", "--json")
    assert (outcome.status, outcome.err) == (0, "")  # no warning that it is mostly wall
    assert json.loads(outcome.out)["true_pose"][:2] == approx((1.8, 0), abs=0.1)
    write("maze.txt", MAZE)
    assert json.loads(cli("run", "--map", "maze.txt", "--json").out)["unmet"] == [
        "reach",
        "collisions",
    ]
    assert cli.json("run", "--map", "maze.txt", *sets(waypoints="0.5,0"))["reached"] == 1
    assert cli.json("map", "maze.txt", *sets(maze_cell=0.2))["resolution"] == 0.2
