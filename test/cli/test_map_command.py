"""`robo_sim map` for each kind of file, and a Gazebo world in the other commands."""

import numpy as np
import pytest
import yaml
from PIL import Image, ImageSequence
from pytest import approx

from robo_sim.files.maps import load_walls, read_map

from helpers import sets
from maps import write_map, write_world

GRID_KEYS = ("width", "height", "resolution", "origin", "occupied", "free", "unknown")


@pytest.fixture
def world(tmp_path):
    """A wall, a step below the lidar, a shelf above it, and a model that can't be found."""
    boxes = {"wall": (2, 0, 0.5, 0.1, 4, 1), "step": (0, 2, 0.025, 1, 1, 0.05)}
    write_world(path := tmp_path / "hall.world", **boxes, shelf=(0, -2, 1, 1, 1, 0.1))
    missing = "<include><uri>model://sofa</uri></include></world>"
    path.write_text(path.read_text().replace("</world>", missing))
    return path.name


def test_a_world_is_reported_with_its_models_and_what_was_left_out(cli, world):
    found = cli.json("map", world)
    assert found["models"] == {
        "wall": {"pose": [2, 0, 0], "seen": 1, "low": 0},
        "step": {"pose": [0, 2, 0], "seen": 0, "low": 1},
        "shelf": {"pose": [0, -2, 0], "seen": 0, "low": 0},
    }
    assert (found["occupied"], found["resolution"]) == (2 * 80 + 20 * 20, 0.05)
    assert "sofa" in found["warnings"][0]
    assert cli.json("map", world, *sets(scan_height=1))["occupied"] == 2 * 80 + 2 * 20 * 20
    outcome = cli("map", world, "--plot", "hall.png")
    assert ("1 below the lidar" in outcome.out, "sofa" in outcome.err) == (True, True)


@pytest.mark.parametrize("source", ["hall.world", "maze.txt", "room", "corridor", "s.yaml"])
def test_a_written_map_is_read_back_as_the_same_grid(cli, write, world, source):
    write("maze.txt", "####\n#S.#\n####")
    write("s.yaml", "map: office\nobstacles: {post: {circle: 0.1, pose: [-40, 0]}}")
    written = cli.json("map", source, "--output", "größe: 1.yaml")
    again = cli.json("map", "größe: 1.yaml", "--output", "again.yml")
    assert [written[key] for key in GRID_KEYS] == [again[key] for key in GRID_KEYS]
    assert (written["resolution"], written["occupied"] > 0) == (0.05, True)
    assert Image.open("größe: 1.pgm").tobytes() == Image.open("again.pgm").tobytes()


def test_the_files_are_those_that_map_saver_would_write(cli, write, tmp_path):
    write("s.yaml", "obstacles: {post: {box: [0.1, 0.05], pose: [1, 0.525]}}")
    cli.json("map", "s.yaml", "--output", "a.yaml")
    assert yaml.safe_load((tmp_path / "a.yaml").read_text()) == {
        "image": "a.pgm", "mode": "trinary", "resolution": 0.05, "origin": [-4, -4, 0], "negate": 0,
        "occupied_thresh": 0.65, "free_thresh": 0.196,
    }  # fmt: skip
    grey = np.array(Image.open("a.pgm"))
    assert (np.argwhere(grey != 254).tolist(), grey.min()) == ([[80, 99], [80, 100]], 0)


def test_a_maps_values_between_free_and_occupied_are_kept(cli, tmp_path):
    source = write_map(tmp_path / "a.yaml", [[0, 130], [180, 255]], origin=(1, 2, 3), mode="scale")
    cli.json("map", source, "--output", "b.yaml")
    before, after = (load_walls(read_map(name)).grid for name in ("a.yaml", "b.yaml"))
    assert before.cells.tolist() == after.cells.tolist() == [[22, 0], [100, 65]]
    assert after.origin == (1, 2, 3)


def test_no_input_is_overwritten(cli, write, tmp_path):
    write_map(tmp_path / "lab.yaml", [[0, 255]], suffix=".pgm")
    write("s.yaml", "map: lab.yaml")
    write("p.yaml", "/**: {ros__parameters: {seed: 1}}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for output in ("s.yaml", "p.yaml", "lab.yaml", "lab.yml"):
        assert "is an input" in cli.refusal(
            "map", "s.yaml", "--params", "p.yaml", "--output", output
        )
    assert "can't be written" in cli.refusal("map", "room", "--output", "absent/a.yaml")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_empty_world_and_a_vast_one_say_so(cli, tmp_path):
    assert "all free" in cli.json("map", write_world(tmp_path / "a.sdf"))["warnings"][0]
    vast = write_world(tmp_path / "b.sdf", far=(9000, 9000, 0, 1, 1, 1))
    assert "too much for a map" in cli.refusal("map", vast, "--output", "b.yaml")
    assert not list(tmp_path.glob("b.[yp]*"))


@pytest.mark.long
def test_a_drive_through_a_world_is_stopped_by_a_step_and_warned_of_what_is_missing(cli, world):
    words = ["--map", world, *sets(waypoints="0,2", robot_radius=0.2, allow_missing_models=True)]
    outcome = cli("run", *words, "--plot", "run.png")
    assert ("collisions     1" in outcome.out, "sofa" in outcome.err) == (True, True)
    colours = np.array(Image.open("run.png").convert("RGB")).reshape(-1, 3)
    assert (colours == (0xD9, 0xC7, 0xA3)).all(axis=1).sum() > 2000  # the step


@pytest.mark.long
def test_a_gif_shows_a_model_until_it_is_removed(cli, write, world):
    write("s.yaml", f"map: {world}\nwaypoints: [1, 0]\nevents: [{{at: 2, remove: step}}]")
    cli("run", "--scenario", "s.yaml", "--plot", "run.gif", *sets(allow_missing_models=True))
    areas = []
    for frame in ImageSequence.Iterator(Image.open("run.gif")):
        red, green, blue = np.array(frame.convert("RGB"), int).T
        areas.append(np.sum((red - blue > 25) & (green > 150)))  # an old Pillow shifts the colours
    assert areas[0] == approx(areas[5], rel=0.05)
    assert areas[0] > 2 * areas[-1]  # the legend and pale paths stay


@pytest.mark.long
@pytest.mark.parametrize("words", [("drift", "--runs", 2), ("sweep", "seed", 1, 2)])
def test_the_studies_take_a_world(cli, world, words):
    values = sets(waypoints="0.3,0", allow_missing_models=words[0] == "sweep")
    outcome = cli(*words, "--map", world, *values, "--jobs", 1, "--plot", "study.png")
    assert (outcome.status, outcome.err.count("sofa")) == (0, 1)


@pytest.mark.parametrize(
    ("words", "unnamed"),
    [("map room --output house.yaml", "house.pgm"), ("run --tum lap", "lap.truth.tum")],
)
def test_a_file_that_wasnt_named_is_replaced_only_if_we_wrote_it(cli, write, words, unnamed):
    theirs = write(unnamed, "someone's")
    assert f"{unnamed}: would be replaced" in cli.refusal(*words.split())
    assert ([path.name for path in theirs.parent.iterdir()], theirs.read_text()) == (
        [unnamed],
        "someone's",
    )
    theirs.unlink()
    assert [cli(*words.split()).status for _ in range(2)] == [0, 0]
