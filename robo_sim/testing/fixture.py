"""The `sim` fixture. It imports ROS only when a test uses it."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from robo_sim.nodes.main import require_ros
from robo_sim.testing.network import environment, private_domain


class _FailureReport:
    """A pytest plugin that adds a report to a failed test. The fixture itself registers it."""

    def __init__(self, item: Any, describe: Callable[[str], str]) -> None:
        self._item, self._describe = item, describe

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if item is self._item and call.when == "call" and report.failed:
            # With the failure itself, so that it also reaches colcon's test results.
            add = getattr(
                report.longrepr, "addsection", lambda *section: report.sections.append(section)
            )
            add("robo_sim", self._describe(item.name))


@pytest.fixture
def sim(
    request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Any]:
    """A simulator and its odometry in lock-step, on a private ROS domain on this machine."""
    require_ros()
    from robo_sim.testing.sim_handle import SimHandle

    with private_domain() as domain:
        for name, value in environment(domain, tmp_path).items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, value)
        handle = SimHandle(tmp_path, domain)
        report = _FailureReport(request.node, handle.describe_failure)
        request.config.pluginmanager.register(report)
        try:
            yield handle
        finally:
            request.config.pluginmanager.unregister(report)
            handle.close()
