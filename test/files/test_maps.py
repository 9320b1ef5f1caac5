import math

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from robo_sim import Parameters, Robot
from robo_sim.files.maps import load_walls, read_map

from maps import write_map

GRAYS = np.array([[0, 89, 90, 204], [205, 206, 255, 128]], np.uint8)
TRINARY = [[0, 0, 0, -1], [100, 100, -1, 0]]  # lowest row first; the thresholds are inclusive


def cells(path):
    return load_walls(read_map(path)).grid.cells.tolist()


@pytest.mark.parametrize(
    ("suffix", "image"),
    [
        (".pgm", Image.fromarray(GRAYS)),
        (".bmp", Image.fromarray(GRAYS).convert("RGB")),
        (".png", Image.fromarray(GRAYS).convert("RGBA")),
        (".png", Image.fromarray(GRAYS).convert("P")),
        (".png", Image.fromarray(GRAYS.astype(np.uint16) * 257)),
    ],
)
def test_any_image_gives_the_same_cells(tmp_path, suffix, image):
    path = write_map(
        tmp_path / "a.yaml", image, suffix=suffix, occupied_thresh=166 / 255, free_thresh=0.2
    )
    assert cells(path) == TRINARY


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"negate": 1}, [[100, 100, 100, -1], [0, -1, -1, 100]]),
        ({"negate": "true", "mode": "RAW"}, [[-1, -1, -1, -1], [0, 89, 90, -1]]),
        (
            {"mode": "scale", "occupied_thresh": 0.7, "free_thresh": 0.2},
            [[0, 0, 0, 60], [100, 90, 89, 0]],
        ),
    ],
)
def test_negate_and_mode_set_the_cell_values(tmp_path, keys, expected):
    assert cells(write_map(tmp_path / "a.yaml", GRAYS, **keys)) == expected


@pytest.mark.parametrize("kind", ["P2", "P3", "P5", "P6"])
@pytest.mark.parametrize("white", [15, 100, 255, 1023])
def test_a_pgm_or_ppm_of_any_depth_as_text_or_bytes(tmp_path, write, kind, white):
    values = np.repeat([0, white // 2, white, white, 0, 0], 3 if kind in ("P3", "P6") else 1)
    if kind in ("P2", "P3"):
        body = "\r\n".join(map(str, values)).replace("\r", " # first\r", 1).encode()
    else:
        body = values.astype(">u2" if white > 255 else np.uint8).tobytes()
    write("b.pgm", f"{kind}\n# by hand, 1 2 3\n3 2\n{white}\n".encode() + body)
    path = write_map(tmp_path / "a.yaml", GRAYS, image="b.pgm")
    assert cells(path) == [[0, 100, 100], [100, -1, 0]]


def test_a_pixel_that_is_not_opaque_is_unknown(tmp_path):
    assert cells(write_map(tmp_path / "a.yaml", [[(0, 0, 0, 255), (0, 0, 0, 254)]])) == [[100, -1]]


def test_a_map_with_a_stale_image_path_and_nan_yaw_is_read(cli, write):
    write("lab.pgm", "P2\n# by hand\n3 2\n255\n0 254 254\n254 205 254\n")
    text = "image: /home/someone/lab.pgm\nresolution: 5e-2\norigin: [-1, 2.5, -nan]\nnegate: 0\n"
    path = write("lab.yaml", text + "occupied_thresh: 0.65\nfree_thresh: 0.196\nowner: [me]\n")
    summary = cli.json("map", path, "--plot", "lab.png")
    assert ["beside it" in warning for warning in summary.pop("warnings")] == [True]
    assert list(summary.values()) == [3, 2, 0.05, [-1, 2.5, 0], 1, 4, 1]
    assert "is an input" in cli.refusal("run", "--map", path, "--log", "lab.pgm")


def test_the_origins_yaw_is_applied_with_a_warning(cli, tmp_path):
    path = write_map(tmp_path / "a.yaml", [[254, 254, 0]], 1.0, (0.5, 0, math.pi / 2))
    assert "AMCL" in cli.json("map", path)["warnings"][0]
    assert Robot(Parameters(map=path, scan_beams=4)).scan().tolist() == approx(
        [math.inf, 2, math.inf, math.inf]
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"resolution": None}, "has no resolution"),
        ({"resolution": "0,05"}, "resolution is 0,05"),
        ({"resolution": -1}, "resolution is -1"),
        ({"origin": [0, 0]}, "origin is"),
        ({"free_thresh": 0.9}, "not be above"),
        ({"mode": "colour"}, "trinary, scale, raw"),
        ({"image": "gone.pgm"}, "gone.pgm doesn't exist"),
        ({"image": "a.yaml"}, "not a whole, readable image"),
        ({"image": "half.pgm"}, "not a whole, readable image"),
        ({"image": "short.pgm"}, "header doesn't fit its pixels"),
        ({"image": "bright.pgm"}, "values outside 0 to 15"),
        ({"image": "words.pgm"}, "not a whole, readable image"),
        ({"image": "huge.pgm"}, "past the limit of 200,000,000"),
    ],
)
def test_a_bad_map_gets_a_one_line_error(cli, tmp_path, write, keys, cause):
    write("half.pgm", "P5 100 100 255\nabc"), write("huge.pgm", "P5 100000 100000 255\nabc")
    write("short.pgm", "P2 2 2 15\n0 0 0"), write("bright.pgm", "P2 2 1 15\n0 16")
    write("words.pgm", "P2 2 1 15\n0 white")
    assert cause in cli.refusal("map", write_map(tmp_path / "a.yaml", GRAYS, **keys))


def test_a_changed_image_is_read_again(tmp_path):
    assert cells(write_map(tmp_path / "a.yaml", [[0]])) == [[100]]
    assert cells(write_map(tmp_path / "a.yaml", [[255, 0]])) == [[0, 100]]
