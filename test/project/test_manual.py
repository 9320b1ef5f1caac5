"""The manual's examples, tables and links are true."""

import doctest
import json
import re
import shlex

import pytest

import robo_sim
from robo_sim.core.parameters import GROUPS, RULES

import manual

SHORT_NAMES = {"sim_node": "S", "odometry_node": "O", "waypoint_controller_node": "C"}
LONG_PAGES = {"lab.md", "calibration.md", "twin.md"}  # their commands drive or fit for long


def pages_with(*languages):
    texts = {page.name: page.read_text(encoding="utf-8") for page in manual.PAGES}
    return [
        pytest.param(text, id=name, marks=[pytest.mark.long] if name in LONG_PAGES else [])
        for name, text in texts.items()
        if any(language in languages for language, _ in manual.blocks(text))
        and name != "marking.md"  # which needs ROS: test/testing/test_check.py runs it
    ]


def parameter_row(name, rule):
    default = f"{rule.default:g}" if isinstance(rule.default, float) else json.dumps(rule.default)
    nodes = " ".join(short for node, short in SHORT_NAMES.items() if node in rule.nodes)
    allowed = re.sub("^a number from |^one of ", "", rule.allowed)
    live = ", live" * rule.live
    return f"| `{name}` | `{default}` | {allowed} | {nodes}{live} | {rule.description} |"


@pytest.mark.parametrize("text", pages_with("console"))
def test_commands_print_what_is_shown(text, cli, write):
    if " --bag " in text:
        pytest.importorskip("rosbags", reason="the optional rosbags is not installed")
    for name, content in manual.files(text).items():
        write(name, content)
    sessions = "".join(block for language, block in manual.blocks(text) if language == "console")
    for example in sessions.split("$ robo_sim ")[1:]:
        line, _, shown = example.partition("\n")
        outcome = cli(*shlex.split(line))
        assert outcome.status == bool(re.search(r"verdict +failed", shown)), outcome.err
        if not doctest.OutputChecker().check_output(shown, outcome.out, doctest.ELLIPSIS):
            assert outcome.out == shown, line


@pytest.mark.parametrize("text", pages_with("pycon", "python"))
def test_python_examples_run(text):
    if "import gymnasium" in text:
        pytest.importorskip("gymnasium", reason="the optional gymnasium is not installed")
    blocks, files = manual.blocks(text), manual.files(text).values()
    session = "".join(block for language, block in blocks if language == "pycon")
    examples = doctest.DocTestParser().get_doctest(session, {}, "manual", None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0
    for language, block in blocks:
        if language == "python" and block not in files:  # the files are nodes, run in nodes/
            exec(block, {})


def test_the_parameter_table_is_the_codes():
    shown = re.findall(r"^\| `.*", manual.text_of("parameters.md"), re.MULTILINE)
    assert shown == [parameter_row(*item) for item in RULES.items()]
    sections = re.findall(
        r"^## (.*)\n\n.*\n.*\n\| `(\w+)`", manual.text_of("parameters.md"), re.MULTILINE
    )
    assert {first: title for title, first in sections} == GROUPS


def test_every_exported_name_is_described():
    text = manual.text_of("python.md")
    assert [name for name in robo_sim.__all__ if f"`{name}" not in text] == []


def test_every_json_key_is_listed(cli, write):
    write("law.py", "def steer(pose, goal, dt): return 0.2, 0")
    write("lab.yaml", "expect: {within: 1}")
    write("robot.yaml", "wheel_radius: 0.05")
    table = manual.text_of("commands.md").partition("## JSON keys")[2]
    for line in (
        "run --log run.csv",
        "route square",
        "map room",
        "parameters",
        "drift",
        "sweep kp 4",
        "check lab.yaml law.py:steer",
        "timing run.csv --rate 50",
        "budget --rate 50 --work 0.001",
        "replay run.csv",
        "calibrate run.csv",
        "twin robot.yaml",
    ):
        row = re.search(rf"^\| `{line.split()[0]}` \|(.*)", table, re.MULTILINE)[1]
        listed = re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", row))
        assert sorted(listed) == sorted(cli.json(*line.split())), line


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:]\(|src=")([^)"]+)', page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
