"""SDF's shapes and mesh files, and the floor that they may make."""

import base64
import json
import math
import struct
import sys

import numpy as np
import pytest
from pytest import approx

from robo_sim.files.robots.robot_files import read_robot_file
from robo_sim.files.sdf.worlds import load_model

from descriptions import LIDAR, robot
from sdf_text import CUBE, box, centers, include, link, model, model_size, pose, static_model

CORNERS = [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 4)]
FACES = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
TRIANGLES = np.array(CORNERS, "<f4")[FACES, :]
GROUND = include("model://ground_plane")


def join_values(rows):
    return " ".join(map(str, np.ravel(rows)))


def mesh(uri, inside=""):
    return f"<mesh><uri>{uri}</uri>{inside}</mesh>"


def polyline(*points):
    listed = "".join(f"<point>{x} {y}</point>" for x, y in points)
    return f"<polyline>{listed}<height>2</height></polyline>"


def collada(nodes, unit=1):
    """It names a material and a texture that don't exist, as exported files do."""
    return f"""<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="{unit}"/><up_axis>Y_UP</up_axis></asset><library_lights/>
<library_geometries><geometry id="g"><mesh>
  <source id="p"><float_array id="a" count="12">{join_values(CORNERS)}</float_array>
    <technique_common><accessor source="#a" count="4" stride="3"><param name="X" type="float"/>
    <param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common>
  </source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
  <polylist count="4" material="paint"><input semantic="VERTEX" source="#v" offset="0"/>
  <vcount>3 3 3 3</vcount><p>{join_values(FACES)}</p></polylist>
</mesh></geometry></library_geometries>
<library_materials><material id="m"><instance_effect url="#lost"/></material></library_materials>
<library_visual_scenes><visual_scene id="s">{nodes}</visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


def node(name, inside=""):
    return (
        f'<node id="{name}" name="{name}">{inside}<instance_geometry url="#g"><bind_material>'
        '<technique_common><instance_material symbol="paint" target="#m"/></technique_common>'
        "</bind_material></instance_geometry></node>"
    )


def gltf():
    data = TRIANGLES.tobytes() + np.arange(12, dtype="<u4").tobytes()
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    return json.dumps(
        {
            "asset": {"version": "2.0"},
            "scene": 0,
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0, "name": "part", "scale": [1, 1, 0.5]}],
            "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "mode": 4}]}],
            "buffers": [{"uri": uri, "byteLength": len(data)}],
            "bufferViews": [
                {"buffer": 0, "byteLength": 144},
                {"buffer": 0, "byteOffset": 144, "byteLength": 48},
            ],
            "accessors": [
                {"bufferView": 0, "componentType": 5126, "count": 12, "type": "VEC3"},
                {"bufferView": 1, "componentType": 5125, "count": 12, "type": "SCALAR"},
            ],
        }
    )


VERTICES = "".join(f"v {join_values(corner)}\r\n" for corner in CORNERS)
OBJ = f"mtllib lost.mtl\n{VERTICES}o whole\nf 1/1 3/1 2/1\nf 1//1 2//1 4//1\nf -4 -1 -2\nf 2 3 4"
FILES = {
    "binary.STL": b"solid".ljust(80)
    + struct.pack("<I", 4)
    + b"".join(bytes(12) + triangle.tobytes() + bytes(2) for triangle in TRIANGLES),
    "text.stl": "solid\n"
    + "".join(f" vertex {join_values(at)}\n" for at in TRIANGLES.reshape(-1, 3)),
    "a.obj": OBJ,
}


def signed_volume(obstacle):
    """It is negative if the faces are inside out."""
    return sum(np.linalg.det(volume.triangles).sum() for volume in obstacle.shape.volumes) / 6


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        (box(1, 2, 3), [1, 2, 3]),
        ("<box/>", [1, 1, 1]),
        ("<cylinder><radius>0.5</radius><length>3</length></cylinder>", [1, 1, 3]),
        ("<sphere><radius>2</radius></sphere>", [4, 4, 4]),
        ("<capsule><radius>0.5</radius><length>3</length></capsule>", [1, 1, 4]),
        ("<ellipsoid><radii>1 2 3</radii></ellipsoid>", [2, 4, 6]),
        ("<cone><radius>1</radius><length>3</length></cone>", [2, 2, 3]),
    ],
)
def test_primitives_are_centered_on_their_pose(read, shape, size):
    loaded = read(static_model("m", shape))
    assert loaded.models["m"].shape.bounds == approx(np.outer((-0.5, 0.5), size), rel=0.002)
    assert loaded.warnings == ()


def test_a_cones_tip_is_at_the_top(read):
    cone = read(static_model("m", "<cone><length>2</length></cone>", 0, 0, 1)).models["m"]
    corners = [corner for side in cone.shape.slice_at(0.5).visible for corner in side.corners]
    assert np.abs(corners) == approx(0.75, rel=0.002)
    assert signed_volume(cone) == approx(2 * math.pi / 3, rel=0.002)


@pytest.mark.parametrize("order", [1, -1])
def test_a_polyline_inside_another_is_a_hole(read, order):
    outer, inner = ([(-a, -a), (a, -a), (a, a), (-a, a), (-a, -a)][::order] for a in (3, 2))
    room = read(static_model("m", polyline(*outer) + polyline(*inner))).models["m"]
    assert room.shape.bounds.tolist() == [[-3, -3, 0], [3, 3, 2]]
    assert [len(side.corners) for side in room.shape.slice_at(0.2).visible] == [2] * 8


@pytest.mark.parametrize("name", FILES)
def test_stl_and_obj_need_no_library_and_may_be_mirrored(read, save, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    save(f"worlds/{name}", FILES[name])
    loaded = read(static_model("m", mesh(name, "<scale>-3 1 0.5</scale>")))
    assert loaded.models["m"].shape.bounds.tolist() == [[-3, 0, 0], [0, 2, 2]]
    assert signed_volume(loaded.models["m"]) == approx(2)


def test_collada_has_its_unit_and_its_nodes_but_z_stays_up(read, save):
    pytest.importorskip("collada")
    moved = node("moved", "<translate>10 0 0</translate><rotate>0 0 1 90</rotate>")
    save(
        "worlds/a.dae",
        collada(
            f"{node('plain')}<node><scale>2 2 3</scale><translate>0 1 0</translate>{moved}</node>",
            0.5,
        ),
    )
    loaded = read(
        static_model("all", mesh("a.dae")),
        static_model("one", mesh("a.dae", "<submesh><name>moved</name></submesh>")),
        static_model(
            "centred", mesh("a.dae", "<submesh><name>moved</name><center>1</center></submesh>")
        ),
        static_model("none", mesh("a.dae", "<submesh><name>lost</name></submesh>")),
    )
    assert model_size(loaded.models["all"]) == approx([10, 2, 6])
    assert loaded.models["one"].shape.bounds == approx(np.array([[8, 1, 0], [10, 2, 6]]), abs=1e-6)
    assert centers(loaded.models["centred"]) == [(0, 0, 0)]
    assert [line.rpartition(": ")[2] for line in loaded.warnings] == ["lost of a.dae"]


@pytest.mark.long  # trimesh is slow to import
def test_gltf_has_its_nodes_transforms(read, save):
    pytest.importorskip("trimesh")
    save("worlds/a.gltf", gltf())
    loaded = read(static_model("m", mesh("a.gltf")))
    assert loaded.warnings == ()
    assert loaded.models["m"].shape.bounds.tolist() == [[0, 0, 0], [1, 2, 2]]


def test_without_the_libraries_the_warning_says_how_to_get_them(read, save, monkeypatch):
    for library in ("trimesh", "collada"):
        monkeypatch.setitem(sys.modules, library, None)
    save("worlds/a.dae", collada(node("a")))
    save("worlds/b.gltf", gltf())
    (warning,) = read(static_model("a", mesh("a.dae")), static_model("b", mesh("b.gltf"))).warnings
    assert "a.dae, b.gltf; install" in warning
    assert warning.endswith("-m pip install trimesh pycollada")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.stl", FILES["binary.STL"][:-9], "broken or empty"),
        ("a.stl", FILES["text.stl"].replace("4.0", "nan"), "broken or empty"),
        ("a.obj", f"{VERTICES}f 1 2 9", "broken or empty"),
        ("a.obj", "version https://git-lfs.github.com/spec/v1\n", "broken or empty"),
        ("a.fbx", "", "not DAE, STL, OBJ or glTF"),
    ],
)
def test_an_unreadable_mesh_gives_a_warning(read, save, name, content, cause):
    save(f"worlds/{name}", content)
    (warning,) = read(static_model("m", mesh(name))).warnings
    assert warning.endswith(f"{cause}: {name}")


@pytest.mark.parametrize(
    ("uri", "name", "content", "is_accepted"),
    [
        *((name, f"src/cart/{name}", content, True) for name, content in FILES.items()),
        ("a.dae", "src/cart/a.dae", collada(node("a")), True),
        pytest.param("a.gltf", "src/cart/a.gltf", gltf(), True, marks=pytest.mark.long),
        ("package://parts/a.obj", "src/other_name/a.obj", OBJ, True),
        ("model://parts/a.obj", "src/other_name/a.obj", OBJ, True),
        ("model://shop/a.obj", "home/.gazebo/models/shop/a.obj", OBJ, True),
        ("file://my%20meshes/a.obj", "src/cart/my meshes/a.obj", OBJ, True),
        ("lost.obj", "src/cart/a.obj", OBJ, False),
        ("a.fbx", "src/cart/a.fbx", OBJ, False),
        ("a.obj", "src/cart/a.obj", OBJ.replace("v 0 0 4", "v 0 0 1e9"), False),
    ],
    ids=range(12),
)
def test_a_robots_urdf_and_a_spawned_urdf_accept_the_same_meshes(
    save, uri, name, content, is_accepted
):
    if library := {"a.dae": "collada", "a.gltf": "trimesh"}.get(uri):
        pytest.importorskip(library)
    save("src/other_name/package.xml", "<package><name>parts</name></package>")
    save(name, content)
    body = f'<collision><geometry><mesh filename="{uri}"/></geometry></collision>'
    path = save("src/cart/r.urdf", robot(LIDAR, body=body))
    values, _ = read_robot_file(path)
    spawned = load_model(path, np.eye(4))
    assert ("footprint" in values, not spawned.warnings) == (is_accepted, is_accepted)
    if is_accepted:
        footprint = np.reshape(values["footprint"], (-1, 2))
        assert np.ptp(footprint, axis=0).tolist() == model_size(spawned.spec)[:2] == [1, 2]


@pytest.mark.parametrize(
    ("ground", "height"),
    [
        (GROUND + static_model("slab", box(10, 10, 0.2), 0, 0, 0.05), 0.15),
        (GROUND + static_model("off the origin", box(10, 10, 0.2), 6, 0, 0.1), 0.2),
        ("".join(static_model(f"tile {x}", box(1, 2, 0.1), x) for x in range(4)), 0.05),
        (static_model("low", box(9, 9, 0.1)) + static_model("high", box(8, 8, 0.2)), 0.1),
        (static_model("sunk", box(10, 10, 1), 0, 0, -2.5), -2),
        (static_model("plane", "<plane/>", 0, 0, 1), 1),
        (GROUND + static_model("under the ground", box(10, 10, 1), 0, 0, -2.5), 0),
        (GROUND + static_model("rug", box(10, 10, 0.02)), 0),
        (GROUND + static_model("step", box(1, 1, 0.2)), 0),
        (GROUND + static_model("platform", box(2, 3, 0.2), -5, 5), 0),
        (GROUND + static_model("stage", box(10, 10, 1)), 0),
        (GROUND + static_model("thick ground", box(20, 20, 1)), 0.5),
        (GROUND + static_model("planter at the origin", box(2, 2, 0.5)), 0),
        (
            GROUND
            + "".join(static_model(f"low wall {y}", box(8, 0.15, 0.5), 0, y) for y in range(5)),
            0,
        ),
        (GROUND + static_model("ceiling", "<plane/>", 0, 0, 2.5), 0),
        (static_model("roofed hall", box(10, 10, 3), 0, 0, 1.5), 0),
    ],
    ids=range(16),
)
def test_heights_are_measured_from_the_floor(read, ground, height):
    loaded = read(ground, static_model("crate", CUBE, 3, 0, height + 0.5))
    assert loaded.floor == approx(height)
    assert centers(loaded.models["crate"]) == [(3, 0, 0.5)]
    warnings = [line.partition(": ")[2] for line in loaded.warnings]
    assert bool(warnings) == bool(height)
    if height:
        assert warnings[0] == f"the floor is at z = {height:.3f} m, so heights count from there"
        assert all(name in warnings[-1] for name in loaded.models if name != "crate")
        assert [
            name
            for name, obstacle in loaded.models.items()
            if obstacle.shape.slice_at(0.1).collidable
        ] == ["crate"]


def ring(width, height, x=0):
    """Four walls round a square of 2 m."""
    center, sizes = 1 + width / 2, (2 + 2 * width, width, height)
    return "".join(
        static_model(f"wall {side}", box(*sizes), x, side * center, height / 2)
        + static_model(f"end {side}", box(width, 2, height), x + side * center, 0, height / 2)
        for side in (-1, 1)
    )


def posts(*places):
    return "".join(static_model(f"post {x} {y}", box(0.2, 0.2, 1), x, y, 0.5) for x, y in places)


RING_CORNERS = [(x, y) for x in (-1.3, 1.3) for y in (-1.3, 1.3)]


@pytest.mark.parametrize(
    ("models", "height"),
    [
        (ring(0.6, 0.2), 0),
        (ring(1, 0.3, x=1.5), 0),
        (ring(0.6, 0.2) + posts((0.5, 0), (-0.5, 0.4)), 0),
        (ring(0.6, 0.2) + posts(*RING_CORNERS), 0),
        (ring(0.6, 0.2, x=1.3) + posts((1.3, 0), (1.5, 0.4), (0, 1.3)), 0),
        (static_model("bare slab", box(8, 8, 0.2)), 0.1),
        (ring(2, 0.1, x=2) + posts(*((x / 2, 2) for x in range(8))), 0.1),
        (ring(2, 0.1, x=2) + static_model("crate", CUBE, 2, 2, 0.6), 0.1),
        (
            static_model("stage", box(3, 3, 0.4), 3)
            + "".join(
                static_model(f"chair {n}", box(0.2, 0.2, 1), 2 + n / 2, 0, 0.7) for n in range(5)
            )
            + posts((-6, -6), (6, 6)),
            0,
        ),
    ],
    ids=range(9),
)
def test_a_slab_is_floor_only_where_something_stands_on_it(read, models, height):
    assert read(GROUND, models).floor == approx(height)


def test_a_building_keeps_its_own_slab_as_the_floor_beside_a_tree(read):
    walls = (static_model(f"wall {y}", box(6, 0.2, 2), 20, y, 1.1) for y in (-3, 3))
    slab, tree = (
        static_model("slab", box(6, 6, 0.1), 20, 0, 0.05),
        static_model("tree", CUBE, -20, 9, 0.5),
    )
    assert read(GROUND, slab, tree, *walls).floor == approx(0.1)


def test_a_non_static_model_is_pushed_out_of_the_floor(read):
    cube = link(box(0.3, 0.3, 0.3))
    loaded = read(
        model("loose", cube),
        model("hidden", pose(0, 0, -5), cube),
        static_model("fixed", box(0.3, 0.3, 0.3)),
    )
    seen = {
        name: len(obstacle.shape.slice_at(0.29).visible) for name, obstacle in loaded.models.items()
    }
    assert seen == {"loose": 1, "hidden": 0, "fixed": 0}
