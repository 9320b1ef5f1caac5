"""Finding and reading SDF's files, naming what is left out, refusing bad ones, and spawning."""

import math
import re

import numpy as np
import pytest
from pytest import approx

from robo_sim.files.maps import is_world_file
from robo_sim.files.model_errors import NotFoundError, NotSdfError, ParseError
from robo_sim.files.robots.frames import transform_from_rpy
from robo_sim.files.sdf import bodies
from robo_sim.files.sdf.worlds import (
    load_model,
    load_world,
    parse_model,
    parse_world,
)

from sdf_text import (
    CUBE,
    STATIC,
    box,
    centers,
    include,
    link,
    model,
    model_size,
    pose,
    sdf,
    static_model,
    world,
)

CRATE = static_model("crate", CUBE, 2, 0, 0.5)
WORLD = world(CRATE)
FUEL = "https://fuel.gazebosim.org/1.0/OpenRobotics/models"
DRIVE = "<plugin name='drive' filename='libgazebo_ros_diff_drive.so'/>"
VISUAL = f"<link name='look'><visual name='v'><geometry>{CUBE}</geometry></visual></link>"


def joints(*names):
    return "".join(f"<joint name='{name}' type='revolute'/>" for name in names)


def test_is_world_goes_by_the_extension():
    assert all(map(is_world_file, ["a.world", "A.SDF", "a.sdf.xacro", "a.world.erb", "a.model"]))
    assert not any(map(is_world_file, ["world", "a.yaml", "a.sdf.txt"]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + WORLD.replace("\n", "\r\n"),
        "\n  <!-- Licence -- see below -->\n" + WORLD,
        world(f"<!------ {static_model('old')} ------>", CRATE, "<gz:gui a='b & c'/>"),
        world("<gui><![CDATA[ <!-- ]]></gui>", CRATE, "<!-- ${HOME} <% -->"),
        WORLD.replace("'1.0'", "'1.0' encoding='ISO-8859-1'")
        .replace("default", "é")
        .encode("latin1"),
        WORLD.replace("'crate'", "crate").replace("<pose>", "<pose degrees='0' frame=>"),
        sdf(CRATE),
        world("<?ignore>", CRATE, "<?>", "<! a note>", f"<?ignore {static_model('old')} ?>"),
        world("<gui a=1 b=2 c='x < y'd='&nbsp;'/>\x1b", CRATE) + "saved on Monday",
    ],
    ids=range(9),
)
def test_encodings_and_lenient_xml_give_the_same_world(save, text):
    loaded = load_world(save("a.world", text))
    assert {name: centers(obstacle) for name, obstacle in loaded.models.items()} == {
        "crate": [(2, 0, 0.5)]
    }
    assert loaded.warnings == ()


def test_a_xacro_world_is_expanded(save):
    pytest.importorskip("xacro")
    text = world(
        "<xacro:arg name='x' default='3'/>", static_model("crate", CUBE, "$(arg x)", "${2 * 2}")
    )
    text = text.replace("<sdf ", "<sdf xmlns:xacro='http://www.ros.org/wiki/xacro' ")
    assert load_world(save("a.sdf.xacro", text)).models["crate"].pose == (3, 4, 0)


@pytest.mark.parametrize(
    ("uri", "folder", "variable"),
    [
        ("model://crate", "worlds/models/crate", ""),
        ("model:///crate/", "models/crate", ""),
        ("model://set/crate", "models/set/crate", ""),
        ("model://crate", "home/.gazebo/models/crate", ""),
        ("model://crate", "far/crate", "GZ_SIM_RESOURCE_PATH"),
        ("model://crate", "far/crate", "IGN_GAZEBO_RESOURCE_PATH"),
        ("\n model://crate ", "far/crate", "GAZEBO_MODEL_PATH"),
        ("package://shop/crate", "far/share/shop/crate", "AMENT_PREFIX_PATH"),
        ("../parts/crate/model.sdf", "parts/crate", ""),
        ("file://parts/crate", "parts/crate", ""),
        ("/home/other/ws/src/shop/parts/crate", "parts/crate", ""),
        ("C:\\Users\\other\\Parts\\Crate\\model.sdf", "parts/crate", ""),
        ("model://Crate", "simulation/assets/crate", ""),
        ("model://Crate", "far/crate", "GZ_SIM_RESOURCE_PATH"),
        ("file://{root}/my%20parts/crate", "my parts/crate", ""),
        (f"{FUEL}/Crate", "far/Crate", "GZ_SIM_RESOURCE_PATH"),
        (
            f"{FUEL}/Big Crate",
            "home/.gz/fuel/fuel.gazebosim.org/openrobotics/models/big crate/2",
            "",
        ),
    ],
)
def test_model_uri_is_resolved(read, save, monkeypatch, tmp_path, uri, folder, variable):
    save(f"{folder}/model.sdf", sdf(CRATE))
    if variable:
        monkeypatch.setenv(variable, f":/none:{tmp_path}/far")
    assert list(read(include(uri.format(root=tmp_path))).models) == ["crate"]


def test_another_models_file_of_the_same_name_is_not_used(read, save):
    save("models/chair/model.sdf", sdf(CRATE))
    loaded = read(include("model://table/model.sdf"), include("/elsewhere/desk/model.sdf"))
    assert (loaded.models, "not found" in loaded.warnings[0]) == ({}, True)


def test_a_mesh_is_not_borrowed_from_another_model_or_package(read, save):
    save("package.xml", "<package><name>own</name></package>")
    for name in ("models/chair/meshes/model.obj", "meshes/body.obj"):
        save(name, "v 0 0 0\nv 1 0 0\nv 0 0 1\nf 1 2 3")
    save(
        "models/table/model.sdf",
        sdf(static_model("table", "<mesh><uri>meshes/model.obj</uri></mesh>")),
    )
    other = static_model("m", "<mesh><uri>package://other/meshes/body.obj</uri></mesh>")
    own = static_model("own", "<mesh><uri>package://own/Meshes/Body.obj</uri></mesh>")
    (warning,) = read(include("model://table"), other, own).warnings
    assert "not found: meshes/model.obj, package://other/meshes/body.obj;" in warning


def test_an_unreadable_include_is_skipped(read, save):
    save("models/torn/model.sdf", sdf("<model>"))
    loaded = read(include("model://torn"), CRATE, include("model://torn"))
    assert list(loaded.models) == ["crate"]
    assert ["torn/model.sdf, line 4: not valid XML" in line for line in loaded.warnings] == [True]


def test_model_config_gives_the_newest_version(read, save):
    versions = ("1.4", "1.10", "1.9")
    listed = "".join(f"<sdf version='{version}'> {version}.sdf </sdf>" for version in versions)
    save("models/m/model.config", f"<model><description>R&D</description>{listed}</model>")
    for version in versions:
        save(f"models/m/{version}.sdf", sdf(static_model(version)))
    assert list(read(include("model://m")).models) == ["1.10"]


def test_a_world_is_read_again_only_when_something_changes(save, monkeypatch, tmp_path):
    path = save("a.world", world(include("model://m")))
    assert load_world(path) is load_world(path)
    for name in ("appeared", "edited"):
        save("models/m/model.sdf", sdf(static_model(name)))
        assert list(load_world(path).models) == [name]
    save("far/m/model.sdf", sdf(static_model("on the path")))
    monkeypatch.setenv("GAZEBO_MODEL_PATH", str(tmp_path / "far"))
    assert list(load_world(path).models) == ["on the path"]


def test_missing_sun_and_ground_plane_give_no_warning(read):
    uris = ("model://sun", "model://ground_plane", f"{FUEL}/Sun", f"{FUEL}/Ground%20Plane/2")
    loaded = read(
        *map(include, uris), static_model("floor", "<plane><normal>0 0 1</normal></plane>")
    )
    assert (loaded.models, loaded.warnings) == ({}, ())


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (include("model://lost", "<name>a</name>"), "not found: model://lost; .*RESOURCE_PATH"),
        (include(f"{FUEL}/Depot"), "nothing is fetched .*/Depot; .*gz fuel download.*"),
        (static_model("m", "<mesh><uri>lost.dae</uri></mesh>"), "not found: lost.dae; .*"),
        (static_model("hill", "<heightmap/>"), "not read: the heightmap of hill"),
        (static_model("m", "<plane/>", 0, 0, 0, 1.57), "the plane that isn't level of m"),
        ("<actor name='two&#10;lines'/>", "actors are not simulated: two lines"),
        (model("m", link("")), "no shape in a <geometry>: collisions of m::link"),
        (model("ghost", VISUAL), "no collision: ghost"),
        (model("house", link(), VISUAL), "no collision: house::look"),
        (model("m", link(), "<plugin filename='libmove.so'/>"), "stand still: m"),
        ("<plugin filename='librubble.so'/>", "not run: librubble.so"),
        (static_model("m", box(1, -1, 1)), r"unreadable: m \(the size of a box .*"),
        (model("m", "<pose>1 2 3</pose>"), r"unreadable: m \(the pose of m .*"),
        (model("m", pose(relative_to="lost")), r"unreadable: m \(.*'lost'.*"),
        ("</world><world name='second'>", "first world is read: second"),
    ],
)
def test_omitted_elements_give_a_warning(read, text, warning):
    loaded = read(CRATE, text)
    assert len(loaded.warnings) == 1
    assert re.fullmatch(f".*test.world: .*{warning}", loaded.warnings[0])
    assert "crate" in loaded.models


def test_experimental_params_give_a_warning(read, save):
    save("worlds/crate.sdf", sdf(CRATE))
    (warning,) = read(include("crate.sdf", "<experimental:params/>")).warnings
    assert warning.endswith("are not made to: crate.sdf")


def test_warnings_of_one_kind_are_merged_and_truncated(read):
    (warning,) = read(*(f"<actor name='a{index}'/>" for index in range(500))).warnings
    assert warning.endswith("a58, a59 and 440 more")


def test_a_non_static_model_falls_onto_what_is_under_it(read, save):
    save("worlds/loose.sdf", sdf(model("lamp", pose(9, 0, 2), link())))
    fixed_joint = "<joint name='j' type='fixed'><parent>world</parent><child>link</child></joint>"
    loaded = read(
        CRATE,
        model("third", pose(2, 0, 7), link()),
        model("second", pose(2.5, 0, 3), link()),
        model("dropped", pose(-3, 0, 2), link()),
        model("held", pose(5, 0, 2), link(), fixed_joint),
        include("loose.sdf", STATIC),
    )
    heights = {name: centers(obstacle)[0][2] for name, obstacle in loaded.models.items()}
    assert heights == {
        "crate": 0.5,
        "third": 2.5,
        "second": 1.5,
        "dropped": 0.5,
        "held": 2,
        "lamp": 2,
    }
    assert [line.rpartition(": ")[2] for line in loaded.warnings] == ["dropped, second, third"]


@pytest.mark.parametrize(
    "parts",
    [
        DRIVE,
        "<plugin filename='gz-sim-diff-drive-system'/>",
        joints("left_wheel", "right_wheel", "caster_wheel"),
        joints(*(f"wheel_{index}" for index in range(4))) + link(CUBE, "<sensor/>", "lidar"),
        model("base", DRIVE),
        "<plugin filename='libgazebo_ros_planar_move.so'/>",
        "<plugin filename='libgazebo_ros2_control.so'/>",
        joints("drivewhl_l_joint", "right_tire_joint"),
    ],
)
def test_a_robot_is_not_loaded_as_an_obstacle(read, parts):
    loaded = read(model("rover", pose(-2, 0.5, 0, 0, 0, 1.5), link(), parts))
    assert loaded.models == {}
    assert loaded.warnings[0].endswith(
        "rover (to start robo_sim's robot there, use initial_pose [-2.0, 0.5, 1.5])"
    )


def test_doors_carts_cameras_and_rooms_are_not_taken_for_robots(read):
    loaded = read(
        model("door", link(), joints("hinge", "handle")),
        model("cart", link(), joints(*(f"wheel_{index}" for index in range(4)))),
        model("camera", link(CUBE, "<sensor/>"), "<plugin filename='libgazebo_ros_camera.so'/>"),
        model("room", CRATE, model("rover", link(), DRIVE)),
    )
    assert list(loaded.models) == ["door", "cart", "camera", "room"]
    assert centers(loaded.models["room"]) == [(2, 0, 0.5)]
    assert ["room::rover" in warning for warning in loaded.warnings] == [True]


def test_a_fixed_model_with_a_nested_robot_is_kept(read):
    fixed_joint = "<joint name='j' type='fixed'><parent>world</parent><child>link</child></joint>"
    loaded = read(model("house", link(), fixed_joint, model("rover", link(), DRIVE)))
    assert centers(loaded.models["house"]) == [(0, 0, 0)]


def test_misplaced_elements_trigger_zones_and_reserved_names_give_warnings(save):
    save("two.sdf", sdf(static_model("first"), static_model("second")))
    zone = (
        "<surface><contact><collide_without_contact>1</collide_without_contact></contact></surface>"
    )
    inside = (
        include("two.sdf"),
        model("zone", link(in_collision=zone)),
        static_model("robot"),
        model("bare", "<collision/>"),
    )
    loaded = load_world(save("a.world", sdf("<world>", *inside, "</world>", static_model("late"))))
    volumes = {name: len(obstacle.shape.volumes) for name, obstacle in loaded.models.items()}
    assert volumes == {"first": 1, "zone": 0, "robot_0": 1, "bare": 0}
    named = sorted(warning.split()[-1] for warning in loaded.warnings)
    assert named == ["bare", "late", "robot_0", "second", "zone::link"]


BAD = {
    ", line 4: not valid XML: mismatched tag": world("\n<model>"),
    "not valid XML: no element found": "",
    "not valid XML: unclosed token": world(CRATE, "<!-- never closed"),
    "declares XML entities": "<!DOCTYPE sdf [<!ENTITY a 'b'>]><sdf/>",
    "save it as UTF-8": WORLD.encode("utf-16"),
    "the pose of m is '1 2 3', but must be 6 numbers": world(model("m", "<pose>1 2 3</pose>")),
    "the pose of m is '1,5 0": world(static_model("m", CUBE, "1,5")),
    "beyond the limit of 1e\\+07": world(static_model("m", CUBE, 1e30)),
    "rotation_format 'xyz'": world(model("m", pose(rotation_format="xyz"))),
    "the size of a box of m::link is '1 nan 1'": world(static_model("m", box(1, "nan", 1))),
    "must not be negative": world(static_model("m", box(1, -1, 1))),
    "relative to 'lost', no frame of the world": world(model("m", pose(relative_to="lost"))),
    "frames of m form a cycle": world(model("m", link(CUBE, pose(relative_to="link")))),
    "has no <uri>": world("<include/>"),
    "the link 'link' lies outside any <model>": world(link()),
    "includes form a cycle": sdf(model("m", include("../bad/a.world"))),
    "limit of 20 levels": world("<model>" * 5000 + "</model>" * 5000),
    "limit of 2,000 models": world("<model/>" * 2001),
    "limit of 50,000 models, links": world(model("m", "<link/>" * 50_000)),
    "limit of 20 MB": WORLD + " " * 20_000_000,
}


@pytest.mark.parametrize("cause", BAD)
def test_an_invalid_file_gives_a_one_line_error(save, cause):
    path = save("bad/a.world", BAD[cause])
    with pytest.raises(ParseError, match=f"^{re.escape(str(path))}.*{cause}.*$"):
        load_world(path)


def test_includes_that_multiply_are_refused(read, save):
    for level in range(15):
        save(f"worlds/{level}.sdf", sdf(model("m", include(f"{level + 1}.sdf") * 10)))
    with pytest.raises(ParseError, match="limit of 50,000"):
        read(include("0.sdf"))


def test_a_large_file_counts_at_each_use(read, save):
    save("worlds/large.sdf", sdf(model("m", link(CUBE, "<visual/>" * 10_000))))
    with pytest.raises(ParseError, match="limit of 5,000,000 XML elements"):
        read(include("large.sdf") * 501)


def test_triangles_count_at_each_use(read, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_TRIANGLES", 200)
    assert len(read(static_model("a", "<cone/>")).models) == 1
    with pytest.raises(ParseError, match="limit of 200 triangles"):
        read(static_model("a", "<cone/>"), static_model("b", "<cone/>"))


def test_each_failure_has_its_own_exception_type(tmp_path):
    with pytest.raises(NotFoundError):
        load_world(tmp_path / "lost.world")
    with pytest.raises(NotFoundError):
        load_model("model://lost", np.eye(4))
    with pytest.raises(NotFoundError, match="model://lost"):
        parse_model(sdf(include("model://lost")), np.eye(4))
    with pytest.raises(NotSdfError, match="holds <html>"):
        parse_world("<html/>")
    with pytest.raises(NotSdfError, match="format of the Stage simulator"):
        parse_world('# a < b\ninclude "map.inc"\nfloorplan\n(\n  bitmap "cave.png"\n)')
    with pytest.raises(NotSdfError, match="ERB"):
        parse_world(world("<% 3.times do %>"))
    with pytest.raises(NotSdfError, match="holds 2 models"):
        parse_model(world(CRATE, static_model("other")), np.eye(4))


def test_a_spawned_models_pose_is_relative_to_the_frame_or_replaced(save):
    frame = transform_from_rpy((1, 1, 0), (0, 0, math.pi / 2))
    folder = save("crate/model.sdf", sdf(CRATE)).parent
    for spawned in (parse_model(sdf(CRATE), frame), load_model(folder, frame)):
        assert (spawned.name, spawned.warnings, spawned.is_robot) == ("crate", (), False)
        assert centers(spawned.spec) == [(1, 3, 0.5)]
    assert centers(load_model(f"file://{folder}", frame, replaces_pose=True).spec) == [(1, 1, 0)]
    assert parse_model(sdf(model("goal", VISUAL)), frame).spec.shape.bounds is None


def test_a_urdf_is_spawned_too():
    text = """<robot name="sign"><link name="foot"/>
      <link name="board"><collision><origin xyz="1 0 0"/>
        <geometry><box size="0.1 0.2 1"/></geometry></collision></link>
      <joint name="pole" type="fixed"><parent link="foot"/><child link="board"/>
        <origin xyz="0 0 0.5" rpy="0 0 1.57079632679"/></joint>{}</robot>"""
    sign = parse_model(text.format(""), np.eye(4))
    assert (sign.name, centers(sign.spec), sign.is_robot) == ("sign", [(0, 1, 0.5)], False)
    assert model_size(sign.spec) == approx([0.2, 0.1, 1])
    assert parse_model(text.format(f"<gazebo>{DRIVE}</gazebo>"), np.eye(4)).is_robot
