"""Where SDF's poses, frames, includes and saved states put a shape."""

import math

import pytest
from pytest import approx

from sdf_text import (
    CUBE,
    STATIC,
    centers,
    include,
    link,
    model,
    model_size,
    pose,
    sdf,
    static_model,
)

QUARTER = math.pi / 2
TURNED = pose(1, 0, 0, 0, 0, QUARTER)


def test_poses_nest_from_the_model_to_the_collision(read):
    inner = model("inner", TURNED, link(CUBE, TURNED, in_collision=pose(2, 0, 0.5)))
    loaded = read(model("outer", STATIC, pose(10, 20, 0, 0, 0, QUARTER), inner))
    assert list(loaded.models) == ["outer"]
    assert loaded.models["outer"].pose == approx((10, 20, QUARTER))
    assert centers(loaded.models["outer"]) == [(9, 19, 0.5)]
    assert loaded.warnings == ()


@pytest.mark.parametrize(
    "text",
    [
        pose(1, 2, 0, 0, 0, 90, degrees="true"),
        pose(1, 2, 0, 0, 0, 1, 1, rotation_format="quat_xyzw"),
        pose(1, 2, 0, 0, 0, QUARTER, frame=""),
        pose(1, 2, 0, 0, 0, QUARTER, frame="map"),
        pose(1, 2, 0, 0, 0, QUARTER, relative_to="world", degrees="0"),
        f"<pose>\n 1\t2 0\n -0 +0 {QUARTER}e0 </pose>",
    ],
)
def test_pose_formats_are_equivalent(read, text):
    loaded = read(model("m", text, link(CUBE, "<pose/>", in_collision=pose(1))))
    assert centers(loaded.models["m"]) == [(1, 3, 0)]


def test_roll_comes_before_pitch_and_yaw(read):
    loaded = read(
        model(
            "m", "<static>1</static>", pose(0, 0, 0, QUARTER, 0, QUARTER), link(CUBE, pose(1, 2, 3))
        )
    )
    assert centers(loaded.models["m"]) == [(3, 1, 2)]


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        ("__model__", (1, 0, 0)),
        ("base", (1, 1, 0)),
        ("mark", (1, 3, 0)),
        ("hinge", (1, 1, 5)),
        ("inner", (8, 0, 0)),
        ("inner::__model__", (8, 0, 0)),
        ("inner::tip", (8, 4, 0)),
    ],
)
def test_a_pose_is_relative_to_any_frame_even_a_later_one(read, frame, expected):
    loaded = read(
        model(
            "m",
            "<static>1</static>",
            link(CUBE, pose(9, 9), in_collision=pose(1, relative_to=frame)),
            f"<link name='base'>{TURNED}</link>",
            f"<frame name='mark' attached_to='base'>{pose(2)}</frame>",
            f"<joint name='hinge' type='fixed'><child>base</child>{pose(0, 0, 5)}</joint>",
            model("inner", pose(7), f"<link name='tip'>{pose(0, 4)}</link>"),
        )
    )
    assert centers(loaded.models["m"]) == [expected]


def test_a_model_is_placed_by_the_worlds_frames_and_models(read):
    loaded = read(
        model("b", pose(1, relative_to="a"), link()),
        model("a", pose(2, relative_to="corner"), link()),
        f"<frame name='corner'>{TURNED}</frame>",
    )
    assert loaded.models["b"].pose == approx((1, 3, QUARTER))


@pytest.fixture
def _table(save):
    parts = (pose(5, 5), link(CUBE, pose(1)), f"<frame name='edge'>{TURNED}</frame>")
    save("models/table/model.sdf", sdf(model("desk", *parts)))


@pytest.mark.usefixtures("_table")
def test_an_include_replaces_the_name_and_the_pose(read):
    loaded = read(
        include("model://table"),
        include("model://table", "<name>moved</name>", pose(0, 2)),
        include("model://table", "<name>zero</name><pose/>"),
        include(
            "model://table", "<name>edge</name><placement_frame>edge</placement_frame>", pose(3)
        ),
    )
    assert {name: centers(obstacle) for name, obstacle in loaded.models.items()} == {
        "desk": [(6, 5, 0)],
        "moved": [(1, 2, 0)],
        "zero": [(1, 0, 0)],
        "edge": [(3, 0, 0)],
    }
    assert loaded.models["edge"].pose == approx((3, 1, -QUARTER))


@pytest.mark.usefixtures("_table")
def test_a_merged_models_frames_keep_their_names(read):
    merged = f"<include merge='true'><uri>model://table</uri>{pose(0, 2)}</include>"
    loaded = read(model("m", merged, link(CUBE, pose(1, relative_to="edge"), "own")))
    assert centers(loaded.models["m"]) == [(1, 3, 0), (1, 2, 0)]


def test_a_model_merged_into_the_world_gives_it_its_models(read, save):
    save("worlds/room.sdf", sdf(model("room", static_model("a"), static_model("b", CUBE, 2))))
    loaded = read(f"<include merge='true'><uri>room.sdf</uri>{TURNED}</include>")
    assert list(loaded.models) == ["a", "b"]
    assert centers(loaded.models["b"]) == [(1, 2, 0)]


@pytest.mark.parametrize("suffix", ["", "_state"])
def test_a_saved_state_wins_and_is_in_the_worlds_frame(read, suffix):
    def saved(tag, name, *inside):
        return f"<{tag}{suffix} name='{name}'>{''.join(inside)}</{tag}{suffix}>"

    inner = saved("model", "inner", pose(20), saved("link", "link", pose(21)))
    old = saved("link", "included::link", pose(30))
    loaded = read(
        "<state world_name='default'>",
        saved(
            "model", "m", pose(3, 4, 0, 0, 0, QUARTER), saved("link", "a", pose(8, 9)), inner, old
        ),
        saved("model", "long_gone", pose(1)),
        "</state>",
        model(
            "m",
            pose(100),
            *(link(CUBE, pose(1), name) for name in "ab"),
            *(model(name, link()) for name in ("inner", "included")),
        ),
    )
    assert list(loaded.models) == ["m"]
    assert loaded.models["m"].pose == approx((3, 4, QUARTER))
    assert centers(loaded.models["m"]) == [(8, 9, 0), (3, 5, 0), (21, 0, 0), (30, 0, 0)]


def test_a_saved_state_resizes_inserts_and_deletes(read):
    loaded = read(
        static_model("wall"),
        static_model("post", "<cylinder><radius>0.5</radius><length>1</length></cylinder>"),
        static_model("gone"),
        f"<state><insertions>{static_model('new')}</insertions><deletions><name>gone</name></deletions>",
        *(model(name, "<scale>4 0.2 2</scale>") for name in ("wall", "post")),
        "</state>",
    )
    sizes = {name: model_size(obstacle) for name, obstacle in loaded.models.items()}
    assert sizes == {"wall": approx([4, 0.2, 2]), "post": [4, 4, 2], "new": [1, 1, 1]}


def test_duplicate_model_names_are_numbered(read):
    state = f"<state>{model('a', pose(7))}</state>"
    loaded = read(
        static_model("a", CUBE, 1), static_model("a", CUBE, 2), static_model("a_0", CUBE, 3), state
    )
    assert {name: obstacle.pose.x for name, obstacle in loaded.models.items()} == {
        "a": 7,
        "a_1": 2,
        "a_0": 3,
    }
    assert loaded.warnings[0].endswith("renamed: a_1")


def population(distribution, region=""):
    return (
        f"<population name='cans'>{static_model('can')}{pose(10, 20)}<model_count>4</model_count>"
        f"<distribution>{distribution}</distribution>{region}</population>"
    )


def test_grid_and_linear_populations(read):
    grid = read(population("<type>grid</type><rows>2</rows><cols>3</cols><step>2 4 0</step>"))
    assert list(grid.models) == [f"can_clone_{index}" for index in range(6)]
    assert [obstacle.pose[:2] for obstacle in grid.models.values()] == [
        (x, y) for y in (18, 22) for x in (8, 10, 12)
    ]
    row = read(population("<type>linear-y</type>", "<box><size>1 8 1</size></box>"))
    assert [obstacle.pose[:2] for obstacle in row.models.values()] == [
        (10, y) for y in (16, 18, 20, 22)
    ]
    assert grid.warnings == row.warnings == ()


def test_a_random_population_stays_in_its_region_and_gives_a_warning(read):
    loaded = read(population("<type>random</type>", "<cylinder><radius>3</radius></cylinder>"))
    distances = {math.dist(obstacle.pose[:2], (10, 20)) for obstacle in loaded.models.values()}
    assert len(distances) == 4
    assert max(distances) < 3
    assert loaded.warnings[0].endswith("not as in Gazebo: cans")
