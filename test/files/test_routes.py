import json
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from robo_sim import InputError, run_mission
from robo_sim.files.routes import read_route

reusing_files = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
)
WITHOUT_HEADING = [(2.5, -1.0, None), (0.25, 3.0, None)]
WITH_HEADING = [(2.5, -1.0, math.pi / 2), (0.25, 3.0, 0.0)]
SIN45 = math.sqrt(0.5)

TABLES = {
    "no header": "2.5,-1\n0.25,3",
    "byte-order mark and CRLF": "\ufeffx,y\r\n2.5,-1\r\n0.25,3\r\n",
    "old Mac line ends": "x,y\r2.5,-1\r0.25,3\r",
    "other order and case": "Y,X\n-1,2.5\n3,0.25\n",
    "tabs": "x\ty\n2.5\t-1\n0.25\t3\n",
    "aligned with spaces": "   x    y\n 2.5   -1\n0.25    3\n",
    "semicolons and decimal commas": "x;y\n2,5;-1\n0,25;3\n",
    "quoted decimal commas": '"x","y"\n"2,5","-1"\n"0,25","3"\n',
    "title and empty rows": "Lab route 2026,,\n,,\nx,y,\n2.5,-1,\n\n,,\n0.25,3,\n",
    "line breaks in cells": '"stop\nname",x,y\n"dock, ""A""\r\n\n1,2",2.5,-1\n5" pipe,0.25,3\n',
    "ditto marks": 'x,y,note\n2.5,-1,"\n0.25,3,"\n',
    "separator hint": "sep=;\nx;y\n2,5;-1\n0,25;3\n",
    "names beside the numbers": 'name,x,y\n"dock, east",2.5,-1\nP2,0.25,3\n',
    "commented header": "# x_m; y_m; psi_rad\n2.5; -1; 1\n0.25; 3; 2\n",
    "units in the header": "X (mm),Y [cm]\n2500,-100\n250,300\n",
    "units in a row": "x,y\nmm,mm\n2500,-1000\n250,3000\n",
    "typeset minus": "x,y\n2.5,\u22121\n0.25,3\n",
    "Windows-1252 title": "Büro\nx,y\n2.5,-1\n0.25,3\n".encode("cp1252"),
}
YAMLS = {
    "pairs": "waypoints:\n  - [2.5, -1]\n  - [25e-2, 3]\n",
    "bare list": "[[2.5, -1], [0.25, 3]]",
    "flat": "waypoints: [2.5, -1, 0.25, 3]",
    "named fields": "Route:\n  - {Y: -1, X: 2.5}\n  - {x: 0.25, y: 3, name: off}\n",
    "named waypoints": "waypoints:\n  zulu: {x: 2.5, y: -1}\n  alpha: {x: 0.25, y: 3}\n",
    "columns": "x: [2.5, 0.25]\ny: [-1, 3]\n",
    "in a parameter file": "/**:\n  ros__parameters:\n    waypoints: [2.5, -1.0, 0.25, 3.0]\n",
}
WITH_YAW = {
    "degrees.csv": "x,y,heading (deg)\n2.5,-1,90\n0.25,3,0\n",
    "quaternion.csv": f"id,x,y,z,qx,qy,qz,qw\n7,2.5,-1,0,0,0,{SIN45},{SIN45}\n8,0.25,3,0,0,0,0,1\n",
    "triples.yaml": f"- [2.5, -1, {math.pi / 2}]\n- [0.25, 3, 0]\n",
    "degrees.yml": "- {x: 2.5, y: -1, yaw_deg: 90}\n- {x: 0.25, y: 3, yaw_deg: 0}\n",
    "poses.json": json.dumps(
        [
            {
                "position": {"x": 2.5, "y": -1, "z": 0},
                "orientation": {"z": SIN45, "w": SIN45},
            },
            {"position": {"x": 0.25, "y": 3, "z": 0}, "orientation": {"z": 0, "w": 1}},
        ]
    ),
}


def read(path, columns=""):
    return read_route(str(path), columns).waypoints


def close_to(waypoints):
    return [approx(waypoint) for waypoint in waypoints]


@pytest.mark.parametrize("kind", TABLES)
def test_table_dialects_give_the_same_route(write, kind):
    assert read(write("route.csv", TABLES[kind])) == close_to(WITHOUT_HEADING)


@pytest.mark.parametrize("kind", YAMLS)
def test_yaml_forms_give_the_same_route(write, kind):
    assert read(write("route.yaml", YAMLS[kind])) == close_to(WITHOUT_HEADING)


@pytest.mark.parametrize("name", WITH_YAW)
def test_headings_are_read_from_angles_and_quaternions(write, name):
    assert read(write(name, WITH_YAW[name])) == close_to(WITH_HEADING)


def test_nav2s_panel_file_keeps_its_order_and_has_w_first(write):
    text = "waypoints:\n" + "".join(
        f"  waypoint{i}:\n    pose: [{i}, 1, 0]\n"
        f"    orientation: [{math.cos(i / 20)}, 0, 0, {math.sin(i / 20)}]\n"
        for i in range(13)
    )
    assert read(write("nav2.yaml", text)) == close_to((i, 1, i / 10) for i in range(13))


@pytest.mark.parametrize(
    ("name", "text", "columns", "expected"),
    [
        ("a.txt", "1 2.5 -1\n2 0.25 3\n", "_,x,y", WITHOUT_HEADING),
        ("a.csv", "2.5,-1,90\n0.25,3,0\n", "x,y,yaw_deg", WITH_HEADING),
        ("a.csv", "x,y,yaw\n2.5,-1,90\n0.25,3,0\n", "x,y,yaw_deg", WITH_HEADING),
        ("a.csv", "east,north\n2.5,-1\n0.25,3\n", "x,y", WITHOUT_HEADING),
        ("a.yaml", f"[2.5, -1, {math.pi / 2}, 0.25, 3, 0]", "x,y,yaw", WITH_HEADING),
    ],
)
def test_ambiguous_columns_need_the_columns_option(write, name, text, columns, expected):
    with pytest.raises(InputError, match="--columns"):
        read(write(name, text))
    assert read(write(name, text), columns) == close_to(expected)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "x,y\n1,2\n\n1.O,3\n", "line 4: '1.O' for x is not a number"),
        ("a.csv", "l,2\n1,3\n", "line 1"),
        ("a.csv", "x,y\n1,2\n3,\n", "line 3: y is missing"),
        ("a.csv", "x,y\n1,2\n3,inf\n", "line 3"),
        ("a.csv", "x,y\n1,2\n1,5,2,5\n", "line 3.*decimal comma"),
        ("a.csv", "x\ty\n1,500\t2\n", "thousands"),
        ("a.csv", "x;y\n1,5;2.5\n", "one decimal mark"),
        ("a.csv", "x,y,x\n1,2,3\n", "both"),
        ("a.csv", "x (furlongs),y\n1,2\n", "unit"),
        ("a.csv", "x,y\n", "no rows"),
        ("a.csv", "x,y\n1,2\n".encode("utf-16"), "UTF-8"),
        ("a.csv", "Lat,Lon\n48.1,11.5\n", "not metres"),
        ("a.yaml", "- {latitude: 48.1, longitude: 11.5}\n", "not metres"),
        ("a.yaml", "waypoints:\n  - [1, 2]\n  - [1, two]\n", "line 3"),
        ("a.yaml", "waypoints: [[1, 2]\n", "not valid YAML"),
        ("a.yaml", "waypoints:\n\t- [1, 2]\n", "line 2 has a tab"),
        ("a.yaml", "- x:\xa0 1\n  y: 2\n", "line 1 has a no-break space"),
        ("a.yaml", "a: [[1, 2]]\nb: [[3, 4]]\n", "several lists"),
        ("a.yaml", "- {x: 1, x: 2, y: 0}\n", "twice"),
        ("a.yaml", "units: mm\nwaypoints: [[1, 2]]\n", "not applied"),
        ("a.yaml", "", "no waypoints"),
    ],
)
def test_a_bad_route_names_its_cause(write, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(name, text))


@pytest.mark.long
@pytest.mark.parametrize(("name", "row"), [("a.csv", "1,2\n"), ("a.yaml", "- [1, 2]\n")])
def test_the_limit_is_a_hundred_thousand_waypoints(write, name, row):
    assert len(read(write(name, row * 100_000))) == 100_000
    with pytest.raises(InputError, match="100,000"):
        read(write(name, row * 100_001))


@pytest.mark.parametrize(
    "header", ["x_mm (mm),y [-],yaw_deg [degrees]", "x_mm,y,yaw_deg\nmm,-,deg"]
)
def test_a_unit_may_be_given_twice(write, header):
    assert read(write("a.csv", f"{header}\n500,2,90\n")) == [(0.5, 2, approx(math.pi / 2))]
    with pytest.raises(InputError, match="'rad or deg"):
        read(write("a.csv", f"{header.replace('_deg', '_rad')}\n500,2,1\n"))


def test_the_columns_option_may_name_more_columns_than_the_header(write):
    assert read(write("a.csv", "name,x\n1,2.5,-1\n2,0.25,3\n"), "_,x,y") == WITHOUT_HEADING


def test_unknown_header_labels_are_rejected(write):
    with pytest.raises(InputError, match=r"header has North, East.*--columns"):
        read(write("a.txt", "North East\n\n1 2\n"))


@reusing_files
@given(
    st.lists(st.tuples(*[st.floats(-1e4, 1e4).map(lambda v: round(v, 2))] * 2), min_size=1),
    st.sampled_from([(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
    st.sampled_from([(), ("x", "y"), ("X", "Y")]),
    st.sampled_from(["", "\ufeff", "Route\n\n", "# by hand\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_dialect_gives_the_same_route(write, points, marks, header, above, line_end):
    separator, decimal_mark = marks
    rows = [header, *([f"{value:.2f}".replace(".", decimal_mark) for value in p] for p in points)]
    text = above + line_end.join(separator.join(row) for row in rows)
    assert [point[:2] for point in read(write("a.csv", text))] == points


@settings(reusing_files, max_examples=400)
@given(
    st.sampled_from(["a.csv", "a.yaml"]),
    st.lists(st.sampled_from([*'xy12,;. \t\n-:[]{}#"*&', "yaw", "waypoints", "nan", "- ", ": "])),
)
def test_any_text_gives_finite_waypoints_or_a_one_line_error(write, name, pieces):
    try:
        waypoints, refusal = read(write(name, "".join(pieces))), ""
    except InputError as error:
        waypoints, refusal = [], str(error)
    assert bool(waypoints) != bool(refusal)
    assert "\n" not in refusal
    assert all(math.isfinite(x + y + (yaw or 0)) for x, y, yaw in waypoints)


FACING_Y = (1, 2, math.pi / 2)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.yaml",
            f"- {{pose: [1, 2, 0.3], orientation: {{z: {SIN45}, w: {SIN45}}}}}",
            [FACING_Y],
        ),
        ("a.yaml", "- {yaw_deg: 90, pose: [1, 2, 0.3]}", [FACING_Y]),
        (
            "a.yaml",
            "a: &a {yaw_deg: 90}\nb: &b {yaw_deg: 5, y: 2}\nroute: [{<<: [*a, *b], x: 1}]",
            [FACING_Y],
        ),
        ("a.json", json.dumps([{"name": "\U0001f916", "x": 1, "y": 2, "yaw_deg": 90}]), [FACING_Y]),
        ("a.csv", "x,y,note,yaw_deg\n1,2,gate 4 #north,90\n", [FACING_Y]),
        ("a.csv", "x,y,yaw_deg\n1,2,90 # then 3, 4\n#5,6,0\n", [FACING_Y]),
        ("a.csv", "name,x,y\nA,0,0\n#7 door,1,2\n", [(0, 0, None), (1, 2, None)]),
        ("a.csv", "x,y,,\n1,2,slow,beep\n", [(1, 2, None)]),
        ("a.csv", "x;y\n0;1.125\n1.500;2\n", [(0, 1.125, None), (1.5, 2, None)]),
    ],
)
def test_easily_misread_routes_are_read_correctly(write, name, text, expected):
    assert read(write(name, text)) == close_to(expected)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "x (mm),y (mm)\n750,0\n1.250,0\n", "line 3.*group thousands"),
        ("a.csv", "stop,x,y\nA,1,2\nB,3,4\nSUM:,4,6\n", "line 4.*totals"),
        ("a.csv", "x,y,,\n1,5,2,5\n", "decimal comma"),
        ("a.csv", "x,y,wait\n1,2,-3\n", "negative"),
        (
            "a.yaml",
            "a0: &a0 [1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}1]\n" for i in range(9)),
            "limit",
        ),
        (
            "a.yaml",
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} {{b: *a{i}}}\n" for i in range(900)),
            "limit",
        ),
    ],
    ids=range(6),
)
def test_ambiguous_or_oversized_routes_are_rejected(write, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(name, text))


@pytest.mark.parametrize("controller", [None, lambda pose, goal, _: (min(goal.x - pose.x, 0.2), 0)])
def test_the_robot_waits_where_the_route_says(write, controller):
    route = write("a.csv", "x,y,wait (min)\n0.5,0,0.1\n1,0,\n")
    result = run_mission(route, controller=controller)
    near = np.abs(result.odom_path[:, 0] - 0.5) < 0.02
    standing = near & (result.columns()["cmd_speed_mps"] == 0)
    assert (result.reached, standing.sum() * 0.02) == (2, approx(6, abs=0.2))


def test_every_command_warns_of_ignored_fields(cli, write, caplog):
    route = write("a.yaml", "laps: 3\nwaypoints: [{x: 0.2, y: 0, speed: 1, actions: [beep]}]")
    for words in (
        ["run", "--route"],
        ["drift", "--route"],
        ["sweep", "kp", 4, "--route"],
        ["route"],
    ):
        assert "ignored: speed, actions, laps" in cli(*words, route).err
    run_mission(route)
    assert "ignored: speed" in caplog.text


def test_a_row_read_as_a_comment_gets_a_warning(cli, write):
    assert (
        "line 3: taken for a comment" in cli("route", write("a.csv", "id,x,y\n1,0,0\n#2,1,0\n")).err
    )
