"""Run by test/testing/test_fixture.py, in a pytest of its own as a user would."""

import json
from pathlib import Path

import pytest
from pytest import approx

from robo_sim.testing import sim  # noqa: F401

from release.second.stored.own_nodes import KeepOff, ToTheCorner

PINNED = json.loads(Path(__file__).with_name("results.json").read_text())


@pytest.mark.parametrize(
    ("node", "values"),
    [
        (ToTheCorner, {"robot": "turtlebot3_burger", "seed": 3}),
        (KeepOff, {"map": "room", "control_rate": 10, "scan_noise_std": 0.01, "seed": 5}),
    ],
)
def test_a_node_ends_at_its_released_pose(sim, node, values):  # noqa: F811
    sim.start(**values)
    sim.run(node)
    sim.wait(4)
    for name, then in PINNED[node.__name__].items():
        assert getattr(sim, name) == approx(then, abs=1e-9), name
