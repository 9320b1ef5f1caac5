"""A replay in Chromium: what is drawn where, and its controls."""

import json
import math

import numpy as np
import pytest
from pytest import approx

from robo_sim import World, load_parameters, run_mission
from robo_sim.core.geometry import confidence_ellipse
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.simulation import Simulation
from robo_sim.view.replay import ReplayPage

from helpers import sets
from maps import write_box
from worlds import write_scenario

MAZE = "#######\n#S    #\n#   ###\n#######\n"


def covariance_at(result, row):
    return next(result.recording.first.estimates([result.time[row]])).covariance


@pytest.fixture
def eventful(cli, tmp_path, tab):
    """The robot meets the crate after 5 s; the walker is at y = 1 after 2 s."""
    obstacles = {
        "crate": {"box": [0.2, 0.6], "pose": [1.2, 0]},
        "walker": {"circle": 0.15, "path": [[0.5, 0.6], [0.5, 1.4]], "speed": 0.2},
    }
    events = [{"at": 3, "fail": "scan", "for": 1}, {"at": 7, "remove": "crate"}]
    file = write_scenario(
        tmp_path / "s.yaml",
        obstacles=obstacles,
        events=events,
        waypoints=[1.8, 0],
        slip_probability=0,
    )
    cli("run", "--scenario", file, "--plot", "run.html")
    tab.open("run.html")
    return tab


def test_the_square_is_drawn_where_it_was_driven_and_believed(tab, tmp_path):
    result = run_mission(parameters=load_parameters(right_wheel_scale=1.04))
    result.show().save(tmp_path / "square.html")
    tab.open(tmp_path / "square.html")
    tab.scrub(22)
    row = 22 * 50
    (x, y, yaw), (believed_x, believed_y, _) = result.true_path[row], result.odom_path[row]

    def on_the_body(ahead, left):
        point = complex(x, y) + complex(ahead, left) * np.exp(1j * yaw)
        return tab.shows(point.real, point.imag, radius=1)

    assert on_the_body(-0.05, 0) == {"truth"}
    assert on_the_body(0, 0.075) == on_the_body(0, -0.075) == {"ink"}  # the wheels
    assert "belief" in tab.shows(believed_x + 0.09, believed_y, radius=6)
    assert tab.shows(*result.true_path[800, :2]) == {"truth"}
    assert "belief" in tab.shows(0.5, 1, radius=6)
    assert tab.shows(*result.true_path[-1, :2]) == tab.shows(0.5, 0.25) == set()  # yet to come
    assert "ink" in tab.shows(0, 0, radius=1)  # the waypoint that it is making for

    error, bound = tab.chart("Error")
    assert error == approx(100 * math.hypot(x - believed_x, y - believed_y), abs=0.06)
    assert bound == approx(100 * confidence_ellipse(covariance_at(result, row))[0], abs=0.06)
    assert tab.chart("Speed") == approx([0.2, 0.2, 0.2], abs=0.02)
    width = tab.page.locator("#scale").bounding_box()["width"]
    assert tab.text("scale").endswith(" cm")
    assert width / tab.scale == approx(tab.numbers("#scale")[0] / 100, rel=0.01)

    tab.press("End")  # where the ellipse lies askew
    long, _, direction = confidence_ellipse(covariance_at(result, -1))
    for share, is_inside in ((0.85, True), (1.15, False)):
        away = share * long * np.exp(1j * direction) * np.sign(math.sin(direction))
        red, _, blue = np.median(tab.colours(away.real, away.imag, radius=2), axis=0)
        assert (blue - red > 15) == is_inside


def test_scrubbing_shows_obstacles_scans_and_collisions_of_that_moment(eventful):
    tab = eventful
    tab.scrub(2)
    assert (tab.shows(0.5, 1), tab.shows(0.5, 0.6, 2)) == ({"mover"}, set())
    assert tab.shows(1.2, 0.2) == {"obstacle"}
    assert "scan" in tab.shows(1.1, 0.2)
    assert "scan" not in tab.shows(1.3, 0.2)
    tab.scrub(3.5)
    assert "scan" not in tab.shows(1.1, 0.2)
    assert tab.text("caption") == "robot: scan failed"
    assert "collision" not in tab.shows(0.92, 0)
    tab.scrub(8)
    assert tab.shows(1.2, 0.2) == set()
    assert "collision" in tab.shows(0.92, 0)


def test_a_sweep_in_a_fast_turn_is_drawn_on_the_wall_and_zeros_are_no_hits(tab, tmp_path):
    habits = {"scan_sweep_time": 0.5, "scan_dropout": 0.3, "scan_no_return": "zero"}
    room = write_box(tmp_path / "box.yaml")
    scenario = resolve_arguments(load_parameters(map=room, scan_beams=700, **habits))
    simulation = Simulation(scenario)
    simulation.enable_lidars(["robot"])
    simulation.robots["robot"].set_duty(-0.3, 0.3)
    simulation.advance_to(200)
    simulation.read_sensors()
    ReplayPage(simulation.finish_recording()).save(tmp_path / "turn.html")
    tab.open(tmp_path / "turn.html")
    for place in ((2, 1), (1, 2), (-1, 1), (-1, -0.6), (1, -1)):
        assert "scan" in tab.shows(*place), place
    assert "scan" not in tab.shows(0, 0)


def test_the_time_bar_marks_what_happened_and_the_keys_step_and_play(eventful):
    tab, page = eventful, eventful.page
    events = page.locator("#events button:not(.unmet)")
    titles = [event.get_attribute("title") for event in events.all()]
    assert titles == [
        "3.0 s: robot: scan failed",
        "4.0 s: robot: scan restored",
        "5.4 s: robot collided",
        "7.0 s: crate removed",
    ]
    bar, end = page.locator("#events").bounding_box(), tab.numbers("#clock")[1]
    box = events.last.bounding_box()
    assert (box["x"] + box["width"] / 2 - bar["x"]) / bar["width"] == approx(7 / end, abs=0.01)
    events.last.click()
    assert tab.time == 7
    for key, time in (
        ("[", 5.4),
        ("[", 4),
        ("ArrowRight", 4.1),
        ("Shift+ArrowLeft", 3.1),
        ("]", 4),
        ("End", end),
        ("Home", 0),
    ):
        tab.press(key)
        assert tab.time == time, key
    page.click("#time")  # in its middle
    assert tab.time == approx(end / 2, abs=0.2)
    tab.press(" ")
    tab.until(lambda: tab.time > end / 2 + 0.3)
    for _ in range(3):
        tab.press(">")
    assert page.input_value("#speed") == "16"
    tab.until(lambda: tab.text("play") == "Play")
    assert tab.time == end


def test_layers_pan_zoom_and_follow(eventful):
    tab, page = eventful, eventful.page
    tab.scrub(2)
    for label, place, colour in (("Movers", (0.5, 1), "mover"), ("Scan", (1.1, 0.2), "scan")):
        page.get_by_label(label, exact=True).focus()
        tab.press(" ")
        assert colour not in tab.shows(*place)
    assert tab.time == 2
    assert not page.get_by_label("Walls").is_visible()

    fitted, scale = tab.pixel(1, 1), tab.scale
    tab.drag((1, 1), (0.8, 1))
    assert tab.pixel(1, 1) == approx((fitted[0] - 0.2 * scale, fitted[1]), abs=2)
    tab.press("+")
    held = tab.pixel(1, 0.5)
    assert tab.scale == approx(1.5 * scale, rel=0.01)
    page.mouse.move(*held)
    page.mouse.wheel(0, 200)
    tab.until(lambda: tab.pixel(1, 0.5) and tab.scale < 1.2 * scale)
    assert tab.pixel(1, 0.5) == approx(held, abs=2)
    tab.press("f")
    tab.scrub(6)
    box = page.locator("#scene").bounding_box()
    assert tab.pixel(1.01, 0) == approx((box["width"] / 2, box["y"] + box["height"] / 2), abs=3)
    tab.press("0")
    assert tab.pixel(1, 1) == approx(fitted, abs=1)


def test_walls_and_floor_lie_where_the_robot_meets_them_also_on_a_phone(cli, write, tab):
    cli(
        "run",
        "--map",
        write("maze.txt", MAZE),
        *sets(waypoints="0.2,0", floor="puddle"),
        "--plot",
        "maze.html",
    )
    tab.open("maze.html")
    assert tab.shows(2, -0.5) == tab.shows(0, 0.5) == {"wall"}
    assert tab.shows(2, 0) == set()
    assert "scan" in tab.shows(2.25, 0)
    red, _, blue = tab.colours(0.5, -0.25)[0]
    assert red - blue > 50

    tab.page.set_viewport_size({"width": 360, "height": 640})
    tab.settle()
    for control in tab.page.locator("button:visible, input:visible, canvas:visible").all():
        box = control.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 360
        assert 0 <= box["y"] < box["y"] + box["height"] <= 640
    assert tab.page.locator("#scene").bounding_box()["height"] > 280


@pytest.mark.parametrize("page", ["run.html", "log.html"])
@pytest.mark.long
def test_a_robot_that_is_teleported_leaves_no_path_on_the_way(cli, tmp_path, tab, page):
    events = [{"at": 2, "move": "robot", "to": [0.4, 0.6]}]
    file = write_scenario(
        tmp_path / "s.yaml", events=events, waypoints=[0.9, 0], slip_probability=0.005
    )
    cli("run", "--scenario", file, "--plot", "run.html", "--log", "log.csv")
    cli("replay", "log.csv", "--plot", "log.html")
    tab.open(page)
    tab.scrub(2)
    assert tab.chart("Speed")[1] is None
    tab.press("End")
    assert (tab.shows(0.36, 0.3, radius=25), tab.shows(0.6, 0.6, radius=8)) == (set(), {"truth"})


def test_names_stay_text_in_a_file_and_in_a_notebook(cli, tmp_path, tab):
    names = [
        '</script><img src="http://localhost:1/x" onerror="throw 1">',
        "__proto__",
        "$recording",
    ]
    obstacles = {name: {"circle": 0.1, "pose": [n, 1]} for n, name in enumerate(names)}
    obstacles["toString"] = {"circle": 0.1, "path": [[0, -1], [1, -1]], "speed": 0.1}
    robots = {"constructor": {}, "valueOf": {"initial_pose": [1, 0, 0]}}
    events = [{"at": 1, "remove": names[0]}]
    file = write_scenario(
        tmp_path / "<b>&amp;.yaml",
        robots=robots,
        obstacles=obstacles,
        events=events,
        expect={"within": 2},
    )
    cli("run", "--scenario", file, "--plot", "names.html")
    tab.open("names.html")
    assert [tab.shows(x, 1) for x in range(3)] == [{"obstacle"}] * 3
    tab.press("]")
    tab.click(1, 0)
    assert tab.page.input_value("#robot") == "valueOf"
    assert (tab.text("title"), tab.text("caption")) == ("<b>&amp;.yaml", f"{names[0]} removed")
    assert tab.page.locator("img, h1 *").count() == 0

    world = World(file, record=True)
    world.step(1.5)
    tab.page.goto("about:blank")
    tab.page.set_content(world.show()._repr_html_())
    frame = tab.page.frame_locator("iframe")
    tab.until(lambda: frame.locator("#clock").text_content() == "0.0 / 1.5 s")
    assert frame.locator("#events button").get_attribute("title") == f"1.0 s: {names[0]} removed"


@pytest.mark.parametrize("truth", ["", ",x,y"])
@pytest.mark.long
def test_a_log_without_a_truth_or_without_its_heading_is_shown(cli, write, tab, truth):
    rows = [
        f"{row / 10},{100 * row},{100 * row}" + f",{500_000 + row / 60},5000000" * bool(truth)
        for row in range(101)
    ]
    cli(
        "replay",
        write("log.csv", "\n".join([f"time,left,right{truth}", *rows])),
        "--plot",
        "log.html",
    )
    tab.open("log.html")
    tab.press("End")
    x, y = (500_000, 5_000_000) if truth else (0, 0)
    assert "belief" in tab.shows(x + 1.44, y + 0.09, radius=6)
    assert ("truth" in tab.shows(x + 100 / 60, y)) == bool(truth)
    assert tab.page.get_by_label("Truth").is_visible() == bool(truth)


def test_a_failure_opens_at_its_first_moment_with_its_robot_marks_and_charts(cli, write, tab):
    write(
        "a.yaml",
        """
slip_probability: 0
robots: {parked: {autostart: false}, rover: {initial_pose: [0, 2, 0], waypoints: [2, 2]}}
obstacles: {post: {circle: 0.1, pose: [0.5, 2.29]}, crate: {box: [0.2, 0.6], pose: [1.3, 2]}}
events: [{at: 99, fail: scan}]
expect: {robot: rover, reach: [2, 2], within: 9}
""",
    )
    figures = json.loads(cli("run", "--scenario", "a.yaml", "--plot", "a.html", "--json").out)
    times = [item["time"] for item in figures["expectations"] if not item["met"]]
    tab.open("a.html")
    assert (tab.text("result"), tab.page.title()) == ("failed", "failed: a.yaml")
    assert (tab.time, tab.page.input_value("#robot")) == (approx(min(times), abs=0.06), "rover")
    assert ("it hit crate" in tab.text("findings"), "never fired" in tab.text("findings")) == (
        True,
        True,
    )
    bar = tab.page.locator("#events").bounding_box()
    boxes = [mark.bounding_box() for mark in tab.page.locator("#events .unmet").all()]
    marked = [9 * (box["x"] + box["width"] / 2 - bar["x"]) / bar["width"] for box in boxes]
    assert marked == approx(sorted(times), abs=0.1)
    tab.scrub(7)
    assert (tab.chart("Speed")[:2], tab.chart("Gap")) == ([0.2, 0], [0])
    tab.scrub(2.8)
    assert tab.chart("Gap") == approx([0.1], abs=0.011)


def test_the_figure_of_a_failure_charts_speed_and_gap_and_marks_the_moment():
    result = run_mission(None, load_parameters(map="room", waypoints=[4.5, 0], slip_probability=0))
    charts = {axes.get_ylabel(): axes.lines for axes in result.plot().axes}
    commanded, true, mark = charts["speed (m/s)"]
    (time,) = (item.time for item in result.verdict.failures)
    assert mark.get_xdata()[0] == time
    assert [np.interp(time + 1, *line.get_data()) for line in (commanded, true)] == approx([0.2, 0])
    gap = charts["gap to the nearest thing (m)"][0]
    assert np.interp(time - 1, *gap.get_data()) == approx(0.2, abs=0.01)
