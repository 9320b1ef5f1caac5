"""Isolates a test's ROS traffic: on this machine, and on a domain that no other test is using."""

import contextlib
import fcntl
import itertools
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_DOMAINS = range(215, 232)  # their ports are safe on Linux, and people rarely pick them
# Each of these can name other machines, or an interface that clashes with the loopback.
_NETWORK_VARIABLES = (
    "FASTDDS_ENVIRONMENT_FILE",
    "ROS_DISCOVERY_SERVER",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
    "ROS2_EASY_MODE",
    "ZENOH_CONFIG_OVERRIDE",
    "ZENOH_SESSION_CONFIG_URI",
)
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_REMOTE_SETTING = re.compile(
    rb"<address>\s*(?!127\.|\s)|<interface|<discoveryProtocol>\s*(?!SIMPLE|\s)"
)
# Without multicast, Cyclone DDS has room for 9 processes on Humble and 32 on Jazzy.
# 119 is the last index whose ports lie among its own domain's 250.
_CYCLONE_CONFIG = "<Discovery><MaxAutoParticipantIndex>119</MaxAutoParticipantIndex></Discovery>"
# A new node often misses Fast DDS's discovery announcement, and would wait 3 s for the next one.
_FAST_DISCOVERY_PROFILE = """<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="robo_sim" is_default_profile="true">
    <rtps><builtin><discovery_config>
      <leaseAnnouncement><sec>0</sec><nanosec>200000000</nanosec></leaseAnnouncement>
    </discovery_config></builtin></rtps>
  </participant>
</profiles>
"""


class Domain(NamedTuple):
    """A ROS domain, reserved for as long as any process keeps the file descriptor `lock` open."""

    id: int
    lock: int


@contextlib.contextmanager
def private_domain() -> Iterator[Domain]:
    """Reserve a domain with a file lock, and wait if all are taken."""
    for attempt in itertools.count(os.getpid()):
        domain = _DOMAINS[attempt % len(_DOMAINS)]
        path = Path(tempfile.gettempdir(), f"robo_sim-domain-{domain}")
        lock = os.open(path, os.O_CREAT | os.O_RDONLY, 0o644)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
                continue
            yield Domain(domain, lock)
            return
        finally:
            os.close(lock)


def environment(domain: Domain, folder: Path) -> dict[str, str | None]:
    """Return this domain's environment variables (None to unset); may write a DDS profile."""
    variables = localhost_environment() | {"ROS_DOMAIN_ID": str(domain.id)}
    if not any(map(_is_local_profile, _PROFILE_VARIABLES)):
        (profile := folder / "fastdds.xml").write_text(_FAST_DISCOVERY_PROFILE)
        variables[fastdds_profile_variable()] = str(profile)
    return variables


def localhost_environment() -> dict[str, str | None]:
    """Return the environment variables that keep ROS on this machine. None means to unset one."""
    changes: dict[str, str | None] = dict.fromkeys(_NETWORK_VARIABLES)
    changes |= {name: None for name in _PROFILE_VARIABLES if not _is_local_profile(name)}
    changes["CYCLONEDDS_URI"] = _CYCLONE_CONFIG  # the user's own can name other machines
    changes["SKIP_DEFAULT_XML_FILE"] = "1"  # Fast DDS's profile in the working directory
    changes["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    changes["ROS_LOCALHOST_ONLY"] = "1" if os.environ.get("ROS_DISTRO") == "humble" else None
    return changes


def fastdds_profile_variable() -> str:
    """Return the environment variable that names an XML profile to the installed Fast DDS."""
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    is_version_3 = any(Path(prefix, "share/fastdds").is_dir() for prefix in prefixes)
    return _PROFILE_VARIABLES[is_version_3]


def _is_local_profile(variable: str) -> bool:
    """Whether the variable names a Fast DDS profile that keeps traffic on this machine."""
    file = os.environ.get(variable, "")
    return os.path.isfile(file) and not _REMOTE_SETTING.search(Path(file).read_bytes())
