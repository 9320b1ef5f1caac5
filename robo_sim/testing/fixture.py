"""The fixture itself: it makes the bench, reports on a failure, and tidies up."""

import os
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from robo_sim.nodes.main import require_ros
from robo_sim.testing.processes import private_domain

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE = """<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="robo_sim" is_default_profile="true">
    <rtps><builtin><discovery_config>
      <leaseAnnouncement><sec>0</sec><nanosec>200000000</nanosec></leaseAnnouncement>
    </discovery_config></builtin></rtps>
  </participant>
</profiles>
"""


class _FailureReport:
    """A plugin of its own, so that importing the fixture is all that a user has to do."""

    def __init__(self, item: Any, describe: Callable[[], str]) -> None:
        self._item, self._describe = item, describe

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if item is self._item and call.when == "call" and report.failed:
            # With the failure itself, so that it also reaches colcon's test results.
            add = getattr(
                report.longrepr, "addsection", lambda *section: report.sections.append(section)
            )
            add("robo_sim", self._describe())


def profile_variable() -> str:
    """The environment variable that names a profile to the installed Fast DDS."""
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    is_version_3 = any(Path(prefix, "share/fastdds").is_dir() for prefix in prefixes)
    return _PROFILE_VARIABLES[is_version_3]


def _hasten_discovery(monkeypatch: pytest.MonkeyPatch, folder: Path) -> None:
    """A new node often misses Fast DDS's greeting, and would wait 3 s for the next one."""
    if not any(map(os.environ.get, _PROFILE_VARIABLES)):
        (profile := folder / "fastdds.xml").write_text(_PROFILE)
        monkeypatch.setenv(profile_variable(), str(profile))


@pytest.fixture
def sim(
    request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Any]:
    """A simulator and an odometry in lock-step, on a ROS domain of their own on this machine."""
    require_ros()
    from robo_sim.testing.bench import Bench

    with private_domain() as domain:
        monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        if os.environ.get("ROS_DISTRO") == "humble":
            monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
        for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
            monkeypatch.delenv(name, raising=False)
        _hasten_discovery(monkeypatch, tmp_path)
        bench = Bench(tmp_path, domain)
        report = _FailureReport(request.node, bench.describe_failure)
        request.config.pluginmanager.register(report)
        try:
            yield bench
        finally:
            request.config.pluginmanager.unregister(report)
            bench.close()
