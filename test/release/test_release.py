"""The same seed gives the same run as in release 1, and what users stored then still opens."""

import ast
import importlib.util
import json
from pathlib import Path

import pytest
from pytest import approx

import robo_sim

from release.cases import CALLS, COMMANDS

HERE = Path(__file__).parent
PINNED = json.loads((HERE / "results.json").read_text())


def assert_keeps(now, then, where="", tolerance=1e-9):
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


BY_MOTIONS = "calibrate stored/mission.csv"


def test_calibrating_the_stored_log_keeps_its_keys_and_agrees_within_the_intervals(
    cli, monkeypatch
):
    monkeypatch.chdir(HERE)
    now, then = cli.json(*BY_MOTIONS.split()), PINNED[BY_MOTIONS]
    assert_keeps(now, then | {"warnings": now["warnings"]}, tolerance=float("inf"))
    for name, (low, high) in then["intervals"].items():
        assert low < now[name] < high


@pytest.mark.parametrize("line", [line for line in COMMANDS if line != BY_MOTIONS])
def test_a_command_gives_the_released_result(cli, monkeypatch, line):
    monkeypatch.chdir(HERE)
    # Where an optimiser stops depends on SciPy's version.
    tolerance = 1e-6 if line.startswith("calibrate") else 1e-9
    assert_keeps(cli.json(*line.split()), PINNED[line], tolerance=tolerance)


@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_the_released_result(monkeypatch, call):
    monkeypatch.chdir(HERE)
    assert_keeps(call(), PINNED[call.__name__])


def test_the_released_names_are_still_exported():
    assert set(PINNED["exports"]) <= set(robo_sim.__all__)


def names_in(module):
    """Read from the source, because importing it may need launch."""
    tree = ast.parse(Path(importlib.util.find_spec(module).origin).read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


@pytest.mark.parametrize("copy", sorted(HERE.glob("launch/*.py")), ids=lambda path: path.name)
def test_what_a_copied_launch_file_imports_is_still_there(copy):
    imports = [
        node for node in ast.parse(copy.read_text()).body if isinstance(node, ast.ImportFrom)
    ]
    ours = [node for node in imports if node.module.startswith("robo_sim")]
    assert len(ours) == 2
    for node in ours:
        assert {alias.name for alias in node.names} <= set(names_in(node.module))
