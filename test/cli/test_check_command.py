"""`robo_sim check` without ROS: functions, the reports, and bad input."""

import csv
import json
import signal
import time
from xml.etree import ElementTree

import pytest
from pytest import approx

from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.testing.check_reports import write_reports
from robo_sim.testing.check_run import CheckRun, RunResult, WallTimeLimit, run_function
from robo_sim.testing.processes import NodeError

from viewer import replay_in

LAB = "obstacles: {post: {circle: 0.1, pose: [0, 0.6]}}\nexpect: {reach: [1, 0], collisions: 0}"
LAWS = """
import os
def ahead(pose, goal, dt): return 0.2, -pose.yaw
def left(pose, goal, dt): return 0.2, 0.7
def typo(pose, goal, dt): print("thinking"); return pose.z
def leave(pose, goal, dt): os._exit(0)
def text(pose, goal, dt): return "fast"
def interrupt(pose, goal, dt):
    os.kill(os.getppid(), 2); hang(pose, goal, dt)
def hang(pose, goal, dt):
    while True: pass
"""
HOSTILE = '=1+1;"<img src=x onerror=alert(1)>\x1b[2J\udcff&.py'


@pytest.fixture(autouse=True)
def files(write):
    write("lab.yaml", LAB), write("laws.py", LAWS)


def test_a_function_ends_as_in_run_with_each_seed(cli, tmp_path):
    output = cli.json("check", "lab.yaml", "laws.py:ahead", "--seeds", 2, "--output", "a/b")
    for seed, result in enumerate(output["results"]):
        arguments = [
            "--scenario",
            "lab.yaml",
            "--controller",
            "laws.py:ahead",
            "--set",
            f"seed={seed}",
        ]
        run = cli.json("run", *arguments)
        assert result == {
            "node": "laws.py:ahead", "seed": seed, "passed": True, "unmet": [], "reason": "",
            "time": approx(run["duration"]), "true_pose": run["true_pose"], "collisions": 0,
            "clearance": run["clearance"], "track_error": None, "repeatable": True,
            "expectations": run["expectations"], "warnings": [],
        }  # fmt: skip
    replay = replay_in(tmp_path / "a/b/001-laws_py_ahead-seed1.html")
    assert (replay["verdict"]["passed"], bool(replay["tracks"]["scans"][-1][1])) == (True, True)


def test_each_bad_function_gets_its_reason_and_the_others_go_on(cli, tmp_path):
    names = [f"laws.py:{name}" for name in ("leave", "typo", "text", "absent", "left", "ahead")]
    outcome = cli("check", "lab.yaml", *names, "--output", "out")
    _, *rows, total = outcome.out.splitlines()
    reasons = [
        "ended its process",
        "crashed: AttributeError",
        "returned 'fast'",
        "no function absent",
    ]
    for row, reason in zip(rows, [*reasons, "unmet collisions", "1 of 1"], strict=False):
        assert reason in row
    assert (outcome.status, total) == (1, "1 of 6 passed; see out/index.html")
    assert outcome.err.splitlines()[-1] == "6 of 6: laws.py:ahead, seed 0: passed"
    assert "thinking\nTraceback" in (tmp_path / "out/002-laws_py_typo-seed0.txt").read_text()
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "5")
    assert [case.get("classname") for case in suite if case.find("failure") is None] == names[-1:]


def test_a_second_check_replaces_all_of_the_first_and_nothing_else(cli, write, tmp_path):
    cli("check", "lab.yaml", "laws.py:ahead", "--seeds", 2, "--output", ".")
    write("002-mine-seed0.txt", "notes")
    assert cli("check", "lab.yaml", "laws.py:left", "--output", ".").status == 1
    runs = sorted(path.name for path in tmp_path.glob("0*"))
    assert runs == [
        "001-laws_py_left-seed0.html",
        "001-laws_py_left-seed0.txt",
        "002-mine-seed0.txt",
    ]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_table_that_no_check_wrote_is_never_replaced(cli, write, is_edited):
    arguments = ("check", "lab.yaml", "laws.py:ahead", "--output", ".")
    assert not is_edited or cli(*arguments).status == 0
    marks = write("results.csv", "node,mark")
    assert "results.csv: would be replaced" in cli.refusal(*arguments)
    assert marks.read_text() == "node,mark"


def test_an_interrupted_check_keeps_its_finished_runs_and_none_of_the_last_checks(cli, tmp_path):
    cli("check", "lab.yaml", "laws.py:ahead", "--seeds", 2, "--output", "out")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    outcome = cli(
        "check", "lab.yaml", "laws.py:left", "laws.py:interrupt", "--jobs=1", "--output=out"
    )
    signal.signal(signal.SIGINT, handler)
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["passed"], row["reason"].split()[0]) for row in csv.DictReader(file)]
    assert (outcome.status, rows) == (130, [("False", "unmet"), ("False", "incomplete:")])
    assert "incomplete, with 1 run(s) missing" in (tmp_path / "out/index.html").read_text()
    assert [path.name for path in tmp_path.glob("out/0*.html")] == ["001-laws_py_left-seed0.html"]


def test_a_function_that_hangs_is_ended(tmp_path):
    scenario = resolve_arguments({}, tmp_path / "lab.yaml")
    result, _ = run_function(CheckRun(f"{tmp_path}/laws.py:hang", scenario, tmp_path, patience=1))
    assert result.reason == "the controller is still busy after 1 s"


def test_a_run_may_take_the_patience_and_ten_times_its_simulated_time(monkeypatch):
    monkeypatch.setattr(time, "monotonic", iter([100, 100, 149, 151]).__next__)
    limit = WallTimeLimit(30)
    limit.enforce(0), limit.enforce(2)
    with pytest.raises(NodeError, match="too slow: 2 simulated s took 51 s"):
        limit.enforce(2)


@pytest.fixture
def hostile_reports(tmp_path):
    result = RunResult(HOSTILE, 0, reason="@SUM(A1)\n<b>\0", last_lines="]]>\x08", time=1.5)
    write_reports(tmp_path, "<i>lab", [[result], [RunResult("-a.py", 0)]])


def test_names_and_reasons_stay_text_in_the_table_and_in_junit(hostile_reports, tmp_path):
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert first["node"] == "'" + HOSTILE.replace("\x1b", "\\x1b").replace("\udcff", "\\udcff")
    assert (first["reason"], first["time_s"]) == ("'@SUM(A1)\\n<b>\\x00", "1.5")
    assert (second["node"], second["passed"], second["time_s"]) == ("'-a.py", "True", "")
    failure = ElementTree.parse(tmp_path / "junit.xml").find(".//failure")
    assert failure.text.splitlines() == ["@SUM(A1)\\n<b>\\x00", "]]>\\x08"]


def test_names_and_reasons_stay_text_in_the_page(hostile_reports, tmp_path, tab):
    tab.visit(tmp_path / "index.html")
    assert tab.page.inner_text("h1") == "<i>lab: 1 of 2 passed"
    assert "<img src=x onerror=alert(1)>" in tab.page.inner_text("tbody th")
    assert tab.page.locator("img, b, i").count() == 0


def test_a_hostile_file_name_runs_and_stays_inside_the_folder(cli, write, tmp_path):
    write("$(touch x) #?.py", LAWS)
    outcome = cli(
        "check",
        "lab.yaml",
        f"../{tmp_path.name}/$(touch x) #?.py:ahead",
        "--output",
        "out",
        "--json",
    )
    assert json.loads(outcome.out)["results"][0]["passed"]
    (replay,) = (tmp_path / "out").glob("001-*_touch_x_py_ahead-seed0.html")
    assert f'href="{replay.name}"' in (tmp_path / "out/index.html").read_text()


@pytest.mark.parametrize(
    ("scenario", "arguments", "message"),
    [
        ("map: room", [], "has no expect"),
        ("expect: {track: {topic: p}}", [], "which a FILE:FUNCTION has not"),
        ("expect: {track: {tolerance: 1}}", [], "line 1: track needs a topic's name"),
        ("expect: {track: {topic: my pose}}", [], "track needs a topic's name"),
        ("expect: {track: my_pose}", [], "must hold 'key: value'"),
        ("expect: {track: {topic: p, tolerence: 1}}", [], "did you mean tolerance?"),
        ("map_to_odom: truth\nexpect: {track: {topic: p}}", [], "map_to_odom is truth"),
        (
            "robots: {a: {}, b: {initial_pose: [1, 1, 0]}}\nexpect: {track: {topic: p}}",
            [],
            "robot: a",
        ),
        (f"driver: robo_sim\n{LAB}", [], "any node would pass"),
        (f"driver: me\n{LAB}", [], "line 1: driver is"),
        (LAB, ["--with", "true"], "--with is for nodes"),
        (LAB, ["--output", "laws.py"], "can't be a folder"),
        (LAB, ["--seeds", 10_000, "laws.py:left"], "past the limit of 10,000 runs"),
        (LAB, ["--set", "initial_pose=[0,0.6,0]"], "would be inside post"),
    ],
)
def test_bad_input_is_refused_before_any_run(cli, write, scenario, arguments, message):
    assert message in cli.refusal("check", write("bad.yaml", scenario), "laws.py:ahead", *arguments)


@pytest.mark.parametrize("command", ["run", "sweep kp 4"])
@pytest.mark.parametrize("more", ["", ", reach: [1, 0]"])
def test_no_command_passes_a_track_that_it_cant_score(cli, write, command, more):
    scenario = write("a.yaml", f"expect: {{Track: {{Topic: my_pose}}{more}}}")
    assert "track scores a node's topic" in cli.refusal(*command.split(), "--scenario", scenario)


def test_every_report_has_the_findings_and_the_warnings(cli, write, tmp_path):
    write("lab.yaml", f"{LAB}\nevents: [{{at: 500, fail: scan}}]")
    outcome = cli("check", "lab.yaml", "laws.py:ahead", "laws.py:left", "--output", "out")
    (hit,) = (
        item
        for item in json.loads(cli("check", "lab.yaml", "laws.py:left", "--json").out)["results"][
            0
        ]["expectations"]
        if item["key"] == "collisions"
    )
    assert (hit["value"], hit["limit"], hit["subject"], hit["met"]) == (1, 0, "post", False)
    assert hit["speed"] == approx(0.2, abs=0.01)
    names = ("results.csv", "junit.xml", "index.html", "002-laws_py_left-seed0.txt")
    reports = [(tmp_path / "out" / name).read_text(encoding="utf-8") for name in names]
    reports += [
        outcome.out + outcome.err,
        str(replay_in(tmp_path / "out/002-laws_py_left-seed0.html")),
    ]
    for report in reports:
        assert f"it hit post at {hit['time']:g} s, at 0.20 m/s" in report
        assert "line 3: this event never fired" in report
    assert all("met reach: robot came 0." in report for report in reports[:3])


def test_a_function_in_a_package_imports_its_siblings(cli, write, tmp_path):
    (tmp_path / "hand_in/steering").mkdir(parents=True)
    write("hand_in/package.xml", ""), write("hand_in/steering/gains.py", "SPEED = 0.2")
    imports = "from .gains import SPEED\nfrom steering import gains\n"
    write("hand_in/steering/law.py", imports + "def go(pose, goal, dt): return SPEED, 0")
    assert cli("check", "lab.yaml", "hand_in/steering/law.py:go").status == 0
    write("hand_in/steering/__init__.py", ""), write("hand_in/steering/steering.py", "SPEED = 0.2")
    write("hand_in/steering/law.py", "from steering import SPEED\ngo = lambda *_: (SPEED, 0)")
    assert cli("check", "lab.yaml", "hand_in/steering/law.py:go").status == 0


def test_a_function_that_gets_lost_fails_as_it_does_in_run(cli):
    arguments = ("--set", "slip_probability=0.3", "--set", "max_odometry_error=0.05")
    driven = cli("run", "--scenario", "lab.yaml", "--controller", "laws.py:ahead", *arguments)
    checked = cli("check", "lab.yaml", "laws.py:ahead", *arguments)
    assert (driven.status, checked.status) == (1, 1)
    assert "past max_odometry_error" in checked.out
