"""SDF's shapes and mesh files, and the floor that they may make."""

import base64
import json
import math
import struct
import sys

import numpy as np
import pytest
from pytest import approx

from sdf_text import CUBE, box, include, link, middles, model, pose, size_of, thing

CORNERS = [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 4)]
FACES = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
TRIANGLES = np.array(CORNERS, "<f4")[FACES, :]
GROUND = include("model://ground_plane")


def words(rows):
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
  <source id="p"><float_array id="a" count="12">{words(CORNERS)}</float_array>
    <technique_common><accessor source="#a" count="4" stride="3"><param name="X" type="float"/>
    <param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common>
  </source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
  <polylist count="4" material="paint"><input semantic="VERTEX" source="#v" offset="0"/>
  <vcount>3 3 3 3</vcount><p>{words(FACES)}</p></polylist>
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


VERTICES = "".join(f"v {words(corner)}\r\n" for corner in CORNERS)
OBJ = f"mtllib lost.mtl\n{VERTICES}o whole\nf 1/1 3/1 2/1\nf 1//1 2//1 4//1\nf -4 -1 -2\nf 2 3 4"
FILES = {
    "binary.STL": b"solid".ljust(80)
    + struct.pack("<I", 4)
    + b"".join(bytes(12) + triangle.tobytes() + bytes(2) for triangle in TRIANGLES),
    "text.stl": "solid\n" + "".join(f" vertex {words(at)}\n" for at in TRIANGLES.reshape(-1, 3)),
    "a.obj": OBJ,
}


def volume_of(plan):
    """It is negative if the faces are inside out."""
    return sum(np.linalg.det(volume.triangles).sum() for volume in plan.shape.volumes) / 6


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
def test_a_shape_lies_about_its_middle(read, shape, size):
    found = read(thing("m", shape))
    assert found.models["m"].shape.bounds == approx(np.outer((-0.5, 0.5), size), rel=0.002)
    assert found.warnings == ()


def test_a_cones_tip_is_at_the_top(read):
    cone = read(thing("m", "<cone><length>2</length></cone>", 0, 0, 1)).models["m"]
    corners = [corner for side in cone.shape.cut(0.5).seen for corner in side.corners]
    assert np.abs(corners) == approx(0.75, rel=0.002)
    assert volume_of(cone) == approx(2 * math.pi / 3, rel=0.002)


@pytest.mark.parametrize("order", [1, -1])
def test_a_polyline_inside_another_is_a_hole(read, order):
    outer, inner = ([(-a, -a), (a, -a), (a, a), (-a, a), (-a, -a)][::order] for a in (3, 2))
    room = read(thing("m", polyline(*outer) + polyline(*inner))).models["m"]
    assert room.shape.bounds.tolist() == [[-3, -3, 0], [3, 3, 2]]
    assert [len(side.corners) for side in room.shape.cut(0.2).seen] == [2] * 8


@pytest.mark.parametrize("name", FILES)
def test_stl_and_obj_need_no_library_and_may_be_mirrored(read, save, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    save(f"worlds/{name}", FILES[name])
    found = read(thing("m", mesh(name, "<scale>-3 1 0.5</scale>")))
    assert found.models["m"].shape.bounds.tolist() == [[-3, 0, 0], [0, 2, 2]]
    assert volume_of(found.models["m"]) == approx(2)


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
    found = read(
        thing("all", mesh("a.dae")),
        thing("one", mesh("a.dae", "<submesh><name>moved</name></submesh>")),
        thing("centred", mesh("a.dae", "<submesh><name>moved</name><center>1</center></submesh>")),
        thing("none", mesh("a.dae", "<submesh><name>lost</name></submesh>")),
    )
    assert size_of(found.models["all"]) == approx([10, 2, 6])
    assert found.models["one"].shape.bounds == approx(np.array([[8, 1, 0], [10, 2, 6]]), abs=1e-6)
    assert middles(found.models["centred"]) == [(0, 0, 0)]
    assert [line.rpartition(": ")[2] for line in found.warnings] == ["lost of a.dae"]


@pytest.mark.long  # trimesh is slow to import
def test_gltf_has_its_nodes_transforms(read, save):
    pytest.importorskip("trimesh")
    save("worlds/a.gltf", gltf())
    found = read(thing("m", mesh("a.gltf")))
    assert found.warnings == ()
    assert found.models["m"].shape.bounds.tolist() == [[0, 0, 0], [1, 2, 2]]


def test_without_the_libraries_the_warning_says_how_to_get_them(read, save, monkeypatch):
    for library in ("trimesh", "collada"):
        monkeypatch.setitem(sys.modules, library, None)
    save("worlds/a.dae", collada(node("a")))
    save("worlds/b.gltf", gltf())
    (warning,) = read(thing("a", mesh("a.dae")), thing("b", mesh("b.gltf"))).warnings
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
def test_a_mesh_that_cant_be_read_is_named(read, save, name, content, cause):
    save(f"worlds/{name}", content)
    (warning,) = read(thing("m", mesh(name))).warnings
    assert warning.endswith(f"{cause}: {name}")


@pytest.mark.parametrize(
    ("ground", "height"),
    [
        (GROUND + thing("slab", box(10, 10, 0.2), 0, 0, 0.05), 0.15),
        (GROUND + thing("off the origin", box(10, 10, 0.2), 6, 0, 0.1), 0.2),
        ("".join(thing(f"tile {x}", box(1, 2, 0.1), x) for x in range(4)), 0.05),
        (thing("low", box(9, 9, 0.1)) + thing("high", box(8, 8, 0.2)), 0.1),
        (thing("sunk", box(10, 10, 1), 0, 0, -2.5), -2),
        (thing("plane", "<plane/>", 0, 0, 1), 1),
        (GROUND + thing("under the ground", box(10, 10, 1), 0, 0, -2.5), 0),
        (GROUND + thing("rug", box(10, 10, 0.02)), 0),
        (GROUND + thing("step", box(1, 1, 0.2)), 0),
        (GROUND + thing("platform", box(2, 3, 0.2), -5, 5), 0),
        (GROUND + thing("stage", box(10, 10, 1)), 0),
        (GROUND + thing("thick ground", box(20, 20, 1)), 0.5),
        (GROUND + thing("planter at the origin", box(2, 2, 0.5)), 0),
        (GROUND + "".join(thing(f"low wall {y}", box(8, 0.15, 0.5), 0, y) for y in range(5)), 0),
        (GROUND + thing("ceiling", "<plane/>", 0, 0, 2.5), 0),
        (thing("roofed hall", box(10, 10, 3), 0, 0, 1.5), 0),
    ],
    ids=range(16),
)
def test_heights_count_from_the_floor(read, ground, height):
    found = read(ground, thing("crate", CUBE, 3, 0, height + 0.5))
    assert found.floor == approx(height)
    assert middles(found.models["crate"]) == [(3, 0, 0.5)]
    said = [line.partition(": ")[2] for line in found.warnings]
    assert bool(said) == bool(height)
    if height:
        assert said[0] == f"the floor is at z = {height:.3f} m, so heights count from there"
        assert all(name in said[-1] for name in found.models if name != "crate")
        assert [name for name, plan in found.models.items() if plan.shape.cut(0.1).solid] == [
            "crate"
        ]


def ring(width, height, x=0):
    """Four walls round a square of 2 m."""
    middle, sizes = 1 + width / 2, (2 + 2 * width, width, height)
    return "".join(
        thing(f"wall {side}", box(*sizes), x, side * middle, height / 2)
        + thing(f"end {side}", box(width, 2, height), x + side * middle, 0, height / 2)
        for side in (-1, 1)
    )


def posts(*places):
    return "".join(thing(f"post {x} {y}", box(0.2, 0.2, 1), x, y, 0.5) for x, y in places)


RING_CORNERS = [(x, y) for x in (-1.3, 1.3) for y in (-1.3, 1.3)]


@pytest.mark.parametrize(
    ("things", "height"),
    [
        (ring(0.6, 0.2), 0),
        (ring(1, 0.3, x=1.5), 0),
        (ring(0.6, 0.2) + posts((0.5, 0), (-0.5, 0.4)), 0),
        (ring(0.6, 0.2) + posts(*RING_CORNERS), 0),
        (ring(0.6, 0.2, x=1.3) + posts((1.3, 0), (1.5, 0.4), (0, 1.3)), 0),
        (thing("bare slab", box(8, 8, 0.2)), 0.1),
        (ring(2, 0.1, x=2) + posts(*((x / 2, 2) for x in range(8))), 0.1),
        (ring(2, 0.1, x=2) + thing("crate", CUBE, 2, 2, 0.6), 0.1),
        (
            thing("stage", box(3, 3, 0.4), 3)
            + "".join(thing(f"chair {n}", box(0.2, 0.2, 1), 2 + n / 2, 0, 0.7) for n in range(5))
            + posts((-6, -6), (6, 6)),
            0,
        ),
    ],
    ids=range(9),
)
def test_a_slab_is_floor_only_where_something_stands_on_it(read, things, height):
    assert read(GROUND, things).floor == approx(height)


def test_a_building_keeps_its_own_slab_as_the_floor_beside_a_tree(read):
    walls = (thing(f"wall {y}", box(6, 0.2, 2), 20, y, 1.1) for y in (-3, 3))
    slab, tree = thing("slab", box(6, 6, 0.1), 20, 0, 0.05), thing("tree", CUBE, -20, 9, 0.5)
    assert read(GROUND, slab, tree, *walls).floor == approx(0.1)


def test_the_floor_pushes_out_a_loose_model_that_is_half_in_it(read):
    cube = link(box(0.3, 0.3, 0.3))
    found = read(
        model("loose", cube),
        model("hidden", pose(0, 0, -5), cube),
        thing("fixed", box(0.3, 0.3, 0.3)),
    )
    seen = {name: len(plan.shape.cut(0.29).seen) for name, plan in found.models.items()}
    assert seen == {"loose": 1, "hidden": 0, "fixed": 0}
