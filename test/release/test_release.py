"""The same seed gives the same run as in each release, and what users stored then still opens."""

import ast
import importlib.util
import json
from pathlib import Path

import pytest
from pytest import approx

import robo_sim

from release.first import cases as first
from release.second import cases as second
from release.third import cases as third

HERE = Path(__file__).parent
RELEASES = {"first": first, "second": second, "third": third}


def assert_keeps(now, then, where="", tolerance=1e-9):
    """Keys may be added to a result, but not changed."""
    if isinstance(then, dict):
        for key, value in then.items():
            if key != "warnings":  # more may be said
                assert_keeps(now[key], value, f"{where}.{key}", tolerance)
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_keeps(*pair, f"{where}[{index}]", tolerance)
    else:
        assert now == approx(then, abs=tolerance), where


def each(kind):
    """Each release's folder with each of its cases of this kind."""
    return [
        pytest.param(name, case, id=f"{name}-{getattr(case, '__name__', case)}")
        for name, cases in RELEASES.items()
        for case in getattr(cases, kind)
    ]


@pytest.fixture
def pinned(release, cli, monkeypatch):
    """The release's results. The test runs in its folder."""
    monkeypatch.chdir(HERE / release)
    return json.loads(Path("results.json").read_text())


def figures(cli, line):
    if "stored/drive" in line:
        pytest.importorskip("rosbags", reason="the optional rosbags is not installed")
    return cli.json(*line.split())


@pytest.mark.parametrize(("release", "line"), each("CALIBRATIONS"))
def test_a_calibration_keeps_its_keys_and_stays_within_the_released_intervals(cli, pinned, line):
    now, then = figures(cli, line), pinned[line]
    assert_keeps(now, then, tolerance=float("inf"))
    for name, (low, high) in then["intervals"].items():
        assert low < now[name] < high


@pytest.mark.parametrize(("release", "line"), each("COMMANDS"))
def test_a_command_gives_the_released_result(cli, pinned, line):
    if pinned[line].get("collisions"):  # the same run, which a collision now fails
        outcome = cli(*line.split(), "--json")
        assert outcome.status == 1
        assert_keeps(json.loads(outcome.out), pinned[line] | {"failed": True})
    else:
        assert_keeps(figures(cli, line), pinned[line])


@pytest.mark.parametrize(("release", "call"), each("CALLS"))
def test_a_call_gives_the_released_result(pinned, call):
    assert_keeps(call(), pinned[call.__name__])


@pytest.mark.parametrize("release", RELEASES)
def test_the_released_names_are_still_exported(pinned):
    assert set(pinned["exports"]) <= set(robo_sim.__all__)


def names_in(module):
    """Read from the source, because importing it may need launch."""
    tree = ast.parse(Path(importlib.util.find_spec(module).origin).read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


@pytest.mark.parametrize(
    "copy", sorted(HERE.glob("*/launch/*.py")), ids=lambda path: f"{path.parts[-3]}-{path.name}"
)
def test_what_a_copied_launch_file_imports_is_still_there(copy):
    imports = [
        node for node in ast.parse(copy.read_text()).body if isinstance(node, ast.ImportFrom)
    ]
    ours = [node for node in imports if node.module.startswith("robo_sim")]
    assert ours
    for node in ours:
        assert {alias.name for alias in node.names} <= set(names_in(node.module))
