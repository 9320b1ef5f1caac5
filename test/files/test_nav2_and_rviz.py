"""The files that the launch files make for Nav2 and RViz."""

from pathlib import Path

import pytest
import yaml

from robo_sim import InputError
from robo_sim.files.maps import load_walls, read_map
from robo_sim.files.nav2 import is_stamped_by_default, prepare_bringup, read_stamped_cmd_vel
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.scenario import occupancy_grid
from robo_sim.view.rviz import write_rviz_config

from maps import write_map, write_world

STAMPED = "enable_stamped_cmd_vel"


@pytest.fixture
def bringup(write, tmp_path):
    def prepare(text="amcl: {ros__parameters: {alpha1: 0.1}}", **values):
        (folder := tmp_path / "made").mkdir()
        scenario, source = resolve_arguments({"map": "room", **values}), write("n.yaml", text)
        arguments = prepare_bringup(
            source,
            scenario.parameters,
            scenario.scene,
            occupancy_grid(scenario.scene, scenario),
            folder,
            slam=False,
            composed=True,
        )
        return arguments | {
            name: yaml.safe_load(Path(arguments[name]).read_text())
            for name in ("map", "params_file")
        }

    return prepare


def test_nav2s_blocks_merge_its_values_keep_their_types_and_amcl_gets_the_start(bringup):
    text = """
amcl: {ros__parameters: {alpha1: 0.1, set_initial_pose: false}}
planner_server:
  ros__parameters:
    GridBased: {plugin: first, plugin: second, tolerance: 1.0e-10}
    names: &names ["12", 'true', plain]
    empty: ""
planner_server:
  ros__parameters:
    GridBased: {use_astar: True, its: 1000}
    again: *names
"""
    written = bringup(text, initial_pose=(1, -0.5, 3))["params_file"]
    assert written["planner_server"]["ros__parameters"] == {
        "GridBased": {"plugin": "second", "tolerance": 1e-10, "use_astar": True, "its": 1000},
        "names": ["12", "true", "plain"],
        "empty": "",
        "again": ["12", "true", "plain"],
    }
    start = {"x": 1, "y": -0.5, "yaw": 3, "z": 0}
    amcl = {"alpha1": 0.1, "set_initial_pose": True, "initial_pose": start}
    assert written["amcl"]["ros__parameters"] == amcl


@pytest.mark.parametrize(
    ("sections", "stamped"),
    [
        ({"amcl": None}, None),
        ({"/**": True, "collision_monitor": None}, True),
        ({"/**": True, "/collision_monitor": False}, False),
        ({"controller_server": True}, True),
        ({"controller_server": True, "/**/collision_monitor": False}, False),
    ],
)
def test_the_type_of_cmd_vel_is_that_of_the_node_that_sends_it(write, sections, stamped):
    tree = {
        node: {"ros__parameters": {"other": 1} if value is None else {STAMPED: value}}
        for node, value in sections.items()
    }
    assert read_stamped_cmd_vel(write("a.yaml", yaml.safe_dump(tree))) is stamped


def test_the_robots_type_of_cmd_vel_reaches_all_of_nav2(bringup):
    text = f"velocity_smoother: {{ros__parameters: {{{STAMPED}: false}}}}"
    written = bringup(text, enable_stamped_cmd_vel=True)["params_file"]
    assert [written[node]["ros__parameters"][STAMPED] for node in ("/**", "velocity_smoother")] == [
        True,
        True,
    ]
    assert list(map(is_stamped_by_default, ("1.1.18", "1.3.11", "1.4.0"))) == [False, False, True]


def test_another_file_is_not_taken_for_nav2s_parameters(write):
    with pytest.raises(InputError, match="not a parameter file for Nav2"):
        read_stamped_cmd_vel(write("a.yaml", "image: a.pgm"))


def test_keepout_and_speed_zones_are_disabled(bringup):
    arguments = bringup()
    assert (arguments["use_keepout_zones"], arguments["use_speed_zones"]) == ("False", "False")


@pytest.mark.parametrize("image", ["/home/someone/lab.png", r"C:\maps\lab.png", "lab.png"])
def test_map_server_gets_the_map_as_we_read_it(bringup, tmp_path, image):
    keys = {"image": image, "negate": "true", "mode": "SCALE"}
    path = write_map(tmp_path / "lab.yaml", [[0]], "5e-2", (1, 2, "-nan"), **keys)
    written = bringup(map=path)["map"]
    assert Path(written.pop("image")) == (tmp_path / "lab.png").resolve()
    assert written == {"mode": "scale", "resolution": 0.05, "origin": [1, 2, 0], "negate": 1} | {
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }


@pytest.mark.parametrize(("walls", "at_the_wall"), [("room", 100), ("", 0)])
def test_map_server_gets_the_static_obstacles(bringup, write, tmp_path, walls, at_the_wall):
    text = "obstacles: {crate: {box: [0.4, 0.4], pose: [1, 0]}}"
    bringup(map=walls, scenario_file=str(write("s.yaml", text)))
    grid = load_walls(read_map(str(tmp_path / "made/map.yaml"))).grid
    values = [grid.value_at(x, 0.01) for x in (0.79, 0.81, -2.02)]
    assert values == [0, 100, at_the_wall]


def rviz_view(tmp_path, under_nav2=False, **values):
    write_rviz_config(tmp_path / "a.rviz", resolve_arguments(values), under_nav2=under_nav2)
    view = yaml.safe_load((tmp_path / "a.rviz").read_text())["Visualization Manager"]
    topics = {item.get("Topic", {}).get("Value") for item in view["Displays"] if item["Enabled"]}
    return topics, view["Views"]["Current"]


def test_rviz_enables_only_the_grids_that_are_published(tmp_path):
    nav2 = {"global_costmap/costmap", "local_costmap/costmap", "particle_cloud"}
    for values, expected in (
        ({"map": "room"}, {"map"}),
        ({"floor": "puddle"}, {"floor"}),
        ({"scenario_file": "corridor"}, {"map"}),
        ({"scenario_file": "crossing"}, set()),
        ({"map": "room", "floor": "puddle", "under_nav2": True}, {"map", "floor", *nav2}),
    ):
        assert rviz_view(tmp_path, **values)[0] & {"map", "floor", *nav2} == expected


@pytest.mark.parametrize("world", [{}, {"map": "room"}])
def test_rviz_looks_at_a_robot_that_starts_far_away(tmp_path, world):
    camera = rviz_view(tmp_path, initial_pose=(6, 4, 0), frame_prefix="a/", **world)[1]
    assert camera["Target Frame"] == "a/base_link_truth"
    assert camera["Focal Point"] == {"X": 0, "Y": 0, "Z": 0}
    assert "Target Frame" not in rviz_view(tmp_path)[1]


def test_rviz_shows_a_small_world_whole_and_follows_the_robot_in_a_large_one(tmp_path):
    camera = rviz_view(tmp_path, map=write_world(tmp_path / "a.world", far=(12, 4, 0.5, 1, 1, 1)))[
        1
    ]
    assert "Target Frame" not in camera
    assert (camera["Focal Point"], camera["Distance"]) == ({"X": 6.25, "Y": 2.25, "Z": 0}, 18.75)
    large = write_world(tmp_path / "b.world", far=(120, 4, 0.5, 1, 1, 1))
    assert rviz_view(tmp_path, map=large)[1]["Target Frame"] == "base_link_truth"
