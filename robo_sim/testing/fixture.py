"""The `sim` fixture. It imports ROS only when a test uses it."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from robo_sim.nodes.main import require_ros
from robo_sim.testing.network import environment, private_domain


class _FailureReport:
    """A pytest plugin that judges a test's end, and reports its failure."""

    def __init__(self, item: Any, handle: Any) -> None:
        self._item, self._handle = item, handle

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: Any) -> None:
        __tracebackhide__ = True
        if item is self._item:
            self._handle.finish()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if item is self._item and call.when == "call" and report.failed:
            # With the failure itself, so that it also reaches colcon's test results.
            add = getattr(
                report.longrepr, "addsection", lambda *section: report.sections.append(section)
            )
            add("robo_sim", self._handle.describe_failure(item.name))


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
        report = _FailureReport(request.node, handle)
        request.config.pluginmanager.register(report)
        try:
            yield handle
        finally:
            request.config.pluginmanager.unregister(report)
            handle.close()
