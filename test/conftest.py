"""Settings and fixtures for all tests."""

import importlib.util
import json
import os
import shutil
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from robo_sim import compiled
from robo_sim.cli.main import main
from robo_sim.testing.network import localhost_environment

from browser import Tab

for name, value in localhost_environment().items():
    os.environ.pop(name, None)
    os.environ.update({name: value} if value else {})
# A domain of its own for each test run, among those whose ports are safe on Linux.
# pytest-xdist's workers inherit the first, and take those after it.
FIRST_DOMAIN = os.environ.setdefault("ROBO_SIM_TEST_DOMAIN", str(20 + os.getpid() % 70))
WORKER = os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")
os.environ["ROS_DOMAIN_ID"] = str(int(FIRST_DOMAIN) + int(WORKER))

ROS = os.environ.get("ROBO_SIM_ROS") or ("sourced" if importlib.util.find_spec("rclpy") else "none")
collect_ignore = ["nodes", "testing"] if ROS == "none" else []
os.environ[compiled.NOTICE_GIVEN] = "1"  # the header says whether it is compiled

# Neither a deadline nor a check of speed, since a busy machine would fail them.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_report_header():
    mode = "compiled" if compiled.library() else "uncompiled"
    return f"robo_sim: {mode}; ROS 2: {ROS}; left out: {', '.join(collect_ignore) or 'nothing'}"


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class CommandLine:
    """Calls robo_sim's commands in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *words):
        status = main([str(word) for word in words])
        return Outcome(status, *self._capsys.readouterr())

    def json(self, *words):
        outcome = self(*words, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    def refusal(self, *words):
        """The one line with which bad input is refused."""
        outcome = self(*words)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1), outcome
        return outcome.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return CommandLine(capsys)


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program and importlib.util.find_spec("playwright")):
        (pytest.fail if os.environ.get("ROBO_SIM_NEEDS_BROWSER") else pytest.skip)(
            "needs Chromium and Playwright"
        )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def tab(chromium):
    """Each test with one also checks that the page has no error and asks no other site."""
    tab = Tab(chromium)
    yield tab
    tab.page.context.close()
    assert (tab.errors, tab.outside_requests) == ([], [])


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
