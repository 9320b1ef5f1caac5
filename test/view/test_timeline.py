"""What a replay holds, however it was made."""

import copy
import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import InputError, Robot, World, load_parameters, run_mission
from robo_sim.simulation import recording
from robo_sim.view.timeline import Track

from helpers import ROOT, sets
from maps import write_world
from viewer import replay_in
from worlds import EVENTFUL


@pytest.fixture
def tracks_of(tmp_path):
    def saved(page):
        page.save(tmp_path / "page.html")
        return replay_in(tmp_path / "page.html")["tracks"]

    return saved


@given(st.lists(st.floats(0, 3), min_size=1, max_size=300), st.integers(20, 500))
def test_a_track_keeps_its_budget_and_an_entry_near_each_that_it_drops(steps, budget):
    track, times = Track(budget), np.cumsum([0, *steps]).tolist()
    for number, time in enumerate(times):
        track.add(time, f"{number:010}")
        assert track.since(number)[0].text == track.latest == f"{number:010}"
    kept = track.since(0)
    assert 10 * len(kept) <= budget
    for time in times:
        assert any(0 <= entry.time - time <= track.spacing for entry in kept)


def test_frames_come_ten_a_second_and_at_each_event_and_end_with_the_run(write, tracks_of):
    result = run_mission(
        None, load_parameters(scenario_file=str(write("s.yaml", EVENTFUL)), control_rate=50)
    )
    tracks = tracks_of(result.robots["second"].show())
    times = [time for time, _ in tracks["poses"]]
    assert set(times) == {n / 10 for n in range(121)} | {time for time, _ in tracks["events"]}
    for name, own in result.robots.items():
        rows = [round(time * 50) for time in times]
        for kind, path in (("truth", own.true_path), ("belief", own.odom_path)):
            shown = [frame["robots"][name][kind] for _, frame in tracks["poses"]]
            assert np.array(shown) == approx(path[rows], abs=1e-4)
    events = [event for _, together in tracks["events"] for event in together]
    assert sum("pose" in event for event in events) == result.collisions > 0
    for time, text in (
        (time, event["text"]) for time, events in tracks["events"] for event in events
    ):
        before = [entities["static"] for at, entities in tracks["entities"] if at < time][-1]
        after = [entities["static"] for at, entities in tracks["entities"] if at <= time][-1]
        assert (before != after) == text.startswith(("crate", "wedge")), text
    assert {len(scans["first"]["steps"]) for _, scans in tracks["scans"] if scans} == {360, 90}


def test_a_long_run_is_thinned_to_its_size_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("robo_sim.view.replay.MAX_SIZE", 50_000)
    result = run_mission("square", load_parameters(map="room"))
    result.show().save(tmp_path / "run.html")
    replay = replay_in(tmp_path / "run.html")
    assert replay["note"].endswith(" · thinned to poses every 0.4 s, scans every 1.6 s")
    assert len(json.dumps(replay["tracks"], separators=",:")) < 50_000
    assert replay["tracks"]["poses"][-1][0] == approx(result.duration)


def test_a_long_recording_keeps_fewer_frames_but_every_sample(monkeypatch, tmp_path):
    whole = run_mission("square")
    monkeypatch.setattr(recording, "MAX_FRAME_BYTES", 50_000)
    thinned = run_mission("square")
    times = [frame.time for frame in thinned.recording.frames]
    # Beside those on the period's grid, the frame stays that was the latest at the last thinning.
    on_grid = [time for time in times[:-1] if round(time / 0.8, 6).is_integer()]
    assert on_grid == approx(np.arange(0, whole.duration, 0.8))
    assert len(times) <= len(on_grid) + 2
    assert times[-1] == whole.duration
    assert np.array_equal(thinned.true_path, whole.true_path)
    thinned.show().save(tmp_path / "run.html")
    assert "poses every 0.8 s" in replay_in(tmp_path / "run.html")["note"]


def test_scans_and_ellipses_made_from_a_recording_are_those_that_the_run_saw(cli, write, tracks_of):
    path = write("s.yaml", f"scan_noise_std: 0.02{EVENTFUL}")
    cli("run", "--scenario", path, "--plot", "seen.html")
    result = run_mission(None, {"scenario_file": str(path)})
    assert not any(frame.robots["first"].scan for frame in result.recording.frames)
    assert tracks_of(result.show()) == replay_in("seen.html")["tracks"]


def test_a_replay_and_a_figure_read_no_file_again(tmp_path, tracks_of):
    world = write_world(tmp_path / "a.world", wall=(2, 0, 0.5, 0.1, 4, 1))
    result = run_mission([(0.2, 0)], load_parameters(map=world))
    os.remove(world)
    assert "wall" in tracks_of(result.show())["entities"][0][1]["static"]
    assert "obstacle" in result.plot().axes[0].get_legend_handles_labels()[1]


def test_many_laps_are_drawn_as_one(tracks_of):
    result = run_mission([(0.03, 0), (0.06, 0), (0.09, 0)], load_parameters(laps=3))
    assert tracks_of(result.show())["routes"] == [
        [0, {"robot": [[0.03, 0], [0.06, 0], [0.09, 0], [0.03, 0]]}]
    ]


def test_recording_changes_nothing_in_a_world_and_shows_its_scans(tracks_of):
    parameters = load_parameters(
        map="room", scan_noise_std=0.02, scan_pose=[0.1, 0, 1], scan_beams=1440
    )
    plain, recorded = Robot(parameters), Robot(parameters, record=True)
    for robot in (plain, recorded):
        robot.drive(0.5, 0.6, 1.03)
    assert (recorded.true_pose, recorded.odom_pose) == (plain.true_pose, plain.odom_pose)
    assert np.array_equal(recorded.scan(), plain.scan())

    tracks = tracks_of(copy.deepcopy(recorded).show())
    time, frame = tracks["poses"][-1]
    assert (time, frame["robots"]["robot"]["truth"]) == (1.03, approx(plain.true_pose, abs=1e-4))
    scan, (x, y, yaw) = tracks["scans"][-1][1]["robot"], plain.true_pose
    assert scan["origin"] == approx(
        [x + 0.1 * math.cos(yaw), y + 0.1 * math.sin(yaw), yaw + 1], abs=1e-4
    )
    assert scan["spacing"] == approx(math.tau / 720)
    assert np.cumsum(scan["steps"]) / 1000 == approx(plain.scan(plain.true_pose)[::2], abs=6e-4)

    recorded.world.reset()
    assert {time for time, _ in tracks_of(recorded.show())["poses"]} == {0}
    with pytest.raises(InputError, match="record=True"):
        World().show()


def test_what_a_program_does_to_a_world_is_shown_when_it_did_it(tracks_of):
    world = World(record=True)
    world.step(0.12)
    world.add("ball", circle=0.1, pose=[1, 0])
    world.robots["robot"].fail("scan", 0.02)
    world.step(0.06)
    world.remove("ball")
    tracks = tracks_of(world.show())
    assert [time for time, _ in tracks["events"]] == [0.12, 0.12, 0.14, 0.18]
    assert [(time, list(entities["static"])) for time, entities in tracks["entities"]] == [
        (0, []),
        (0.12, ["ball"]),
        (0.18, []),
    ]


def test_a_large_map_comes_coarsely_with_the_part_round_the_start_in_detail(cli, write):
    cells = np.full((20, 5000), 254, np.uint8)
    cells[:, 4001] = 0
    write("long.pgm", b"P5 5000 20 255\n" + cells.tobytes())
    place = "image: long.pgm, resolution: 0.1, origin: [-300, -1, 0]"
    write("long.yaml", f"{{{place}, negate: 0, occupied_thresh: 0.65, free_thresh: 0.2}}")
    cli("run", "--map", "long.yaml", *sets(waypoints="0.1,0"), "--plot", "run.html")
    scene = replay_in("run.html")["scene"]
    whole, detail = (scene["pictures"][0][part] for part in ("whole", "detail"))
    assert (whole["resolution"], whole["origin"]) == (approx(0.3), [-300, -1, 0])
    assert (detail["resolution"], detail["origin"]) == (0.1, approx([-102.4, -1, 0], abs=0.11))
    assert scene["walls"] == approx([100.1, -1, 100.2, 1])


def test_replay_of_a_bag_shows_what_run_does(cli):
    pytest.importorskip("rosbags")
    words = sets(robot="turtlebot4", map="room", initial_pose="0.2,0.1,1", use_gyro=True)
    cli(
        "run",
        *words,
        *sets(waypoints="0.3,0.3"),
        "--bag",
        "bag",
        "--plot",
        "run.HTML",
        "--plot",
        "run.png",
    )
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    cli("replay", "bag", *words, *sets(initial_pose="0,0,0"), "--plot", "again.html")
    first, again = (replay_in(name)["tracks"] for name in ("run.HTML", "again.html"))
    for key, values in again["poses"][-1][1]["robots"]["robot"].items():
        assert values == approx(first["poses"][-1][1]["robots"]["robot"][key], abs=2e-3), key
    scans = [tracks["scans"][-1][1]["robot"] for tracks in (first, again)]
    assert scans[1]["origin"] == approx(scans[0]["origin"], abs=2e-4)
    assert np.cumsum(scans[1]["steps"]) == approx(np.cumsum(scans[0]["steps"]), abs=1)


def test_scans_that_cannot_be_used_leave_a_replay_without_them(cli):
    pytest.importorskip("rosbags")
    cli("run", "--map", "room", *sets(waypoints="0.1,0"), "--bag", "bag")
    outcome = cli("replay", "bag", "--scan-topic", "rear", "--plot", "run.html")
    assert (outcome.status, "the scans are left out" in outcome.err) == (0, True)
    assert replay_in("run.html")["tracks"]["scans"] == [[0, {}]]


def test_only_missions_can_be_plotted_as_a_replay(cli):
    assert "must end in" in cli.refusal("drift", "--plot", "drift.html")
    assert "--plot run.html" in cli("run", *sets(web_view=True, waypoints="0.1,0")).err


@pytest.mark.skipif("ROBO_SIM_HOME" not in os.environ, reason="needs scripts/env's build")
def test_colcon_installs_the_page(tmp_path):
    words = ["robo_sim", "run", *sets(waypoints="0.1,0"), "--plot", "run.html"]
    subprocess.run(words, cwd=tmp_path, check=True, timeout=90)
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    assert all(f'"{file.name}": "data:' in page for file in ROOT.glob("robo_sim/view/page/*.js"))


def test_a_worlds_models_are_in_the_replay_once_however_often_they_move(tmp_path):
    boxes = {"wall": (2, 0, 0.5, 0.1, 4, 1), "step": (0, 2, 0.025, 1, 1, 0.05)}
    world = World(parameters={"map": write_world(tmp_path / "a.world", **boxes)}, record=True)
    for x in (3, 4):
        world.step(0.2)
        world.move("wall", (x, 0, 0))
    world.step(0.2)
    world.show().save(tmp_path / "a.html")
    replay = replay_in(tmp_path / "a.html")
    ((_, (wall, step)),) = replay["tracks"]["models"]
    assert wall == {"low": [], "seen": [[50, 2000, -50, 2000, -50, -2000, 50, -2000]]}
    assert (len(step["low"]), step["seen"]) == (1, [])
    assert [entities["static"]["wall"] for _, entities in replay["tracks"]["entities"]] == [
        {"model": 0, "pose": [x, 0, 0]} for x in (2, 3, 4)
    ]
    assert replay["scene"]["walls"] == approx([-0.5, -2, 2.05, 2.5])
