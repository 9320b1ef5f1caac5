"""CPU, jitter and memory of the three nodes, beside baselines measured in the same run. Linux.

scripts/env python benchmarks/nodes.py          (about six minutes)
scripts/env python benchmarks/nodes.py --lidar  (the same in a map, with scans at 10 Hz)
scripts/env python benchmarks/nodes.py --soak   (ten minutes on the wall clock)
"""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu, JointState, LaserScan
from tf2_msgs.msg import TFMessage

from robo_sim.core.parameters import ALL
from robo_sim.view.terminal import print_table

os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID="93")
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

ROUNDS, SECONDS, WARM_UP = 15, 12.0, 3.0
SIM, ODOMETRY, CONTROLLER = ALL
BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


@contextlib.contextmanager
def running(commands: dict[str, list[str]]) -> Iterator[dict[str, subprocess.Popen]]:
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = {name: subprocess.Popen(words, **output) for name, words in commands.items()}
    try:
        yield processes
    finally:
        for process in processes.values():
            process.terminate()
            process.wait()


def nodes(*names: str, **parameters: object) -> dict[str, list[str]]:
    words = [word for item in parameters.items() for word in ("-p", "{}:={}".format(*item))]
    return {name: [name, "--ros-args", "-p", "laps:=1000", *words] for name in names}


def baseline(name: str) -> dict[str, list[str]]:
    script = Path(__file__).with_name("baselines.py")
    return {name: [sys.executable, str(script), name, str(WARM_UP + SECONDS)]}


def cpu_seconds(process: subprocess.Popen) -> float:
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) * 1e-9


def megabytes(process: subprocess.Popen) -> float:
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def cpu_shares(
    *processes: subprocess.Popen, meanwhile: Callable[[], object] = lambda: None
) -> list[float]:
    """Of one core, after the warm-up. `meanwhile` is called fifty times a second."""

    def after(seconds: float) -> list[float]:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            meanwhile()
            time.sleep(min(left, 0.02))
        return [cpu_seconds(process) for process in processes]

    pairs = zip(after(WARM_UP), after(SECONDS), strict=True)
    return [(end - start) / SECONDS for start, end in pairs]


def listen_to_all(node: Node, prefix: str = "") -> None:
    """sim_node skips what nobody hears, so every stream gets a listener, which is never read."""
    topics = {"joint_states": JointState, "ground_truth": Odometry, "imu": Imu, "scan": LaserScan}
    for topic, kind in topics.items():
        node.create_subscription(kind, prefix + topic, lambda _: None, BEST_EFFORT)
    node.create_subscription(TFMessage, "/tf", lambda _: None, BEST_EFFORT)


def next_report(probe: Node, name: str) -> dict:
    found = []
    listener = probe.create_subscription(
        DiagnosticArray, "/diagnostics", lambda array: found.extend(array.status), 10
    )
    deadline = time.monotonic() + 30
    while not (ours := [status for status in found if status.name == name]):
        assert time.monotonic() < deadline, f"no report from {name}"
        rclpy.spin_once(probe, timeout_sec=1)
    probe.destroy_subscription(listener)
    return {item.key: item.value for item in ours[0].values} | {"heard_at": time.monotonic()}


def one_round(probe: Node, world: dict[str, object]) -> list[float]:
    """sim_node's CPU; then pairs of ours and the baseline's jitter, simulator and controller."""
    with running(nodes(*ALL, **world) | baseline("bare_loop") | baseline("empty_timer")) as run:
        (cpu,) = cpu_shares(run[SIM])
        bare, empty = (float(run[name].stdout.read()) for name in ("bare_loop", "empty_timer"))
        step = float(next_report(probe, SIM)["step_p99_jitter"])
        control = float(next_report(probe, CONTROLLER)["p99_jitter"])
    return [cpu, step, bare, control, empty]


def lockstep_speed() -> float:
    """Between the first waypoint and the last of ten laps, so without the start-up."""
    with running(nodes(*ALL, lockstep=True, laps=10, exit_when_done=True)) as run:
        log = run[CONTROLLER].communicate(timeout=600)[0]
    seconds = [float(stamp) for stamp in re.findall(r"\[(\d+\.\d+)].*reached waypoint", log)]
    periods = int(re.findall(r"(\d+) periods", log)[-1])
    return periods / 50 * 39 / 40 / (seconds[-1] - seconds[0])


def ratio_row(name: str, pairs: list[list[float]], factor: float, unit: str) -> tuple[str, ...]:
    """The round with the median ratio, and the middle half of the ratios."""
    ratios = [ours / theirs for ours, theirs in pairs]
    middle = statistics.median_low(ratios)
    low, _, high = statistics.quantiles(ratios)
    shown = [f"{value * factor:.2f}{unit}" for value in pairs[ratios.index(middle)]]
    return name, *shown, f"{middle:.2f}", f"{low:.2f} to {high:.2f}"


def compare(probe: Node) -> None:
    world: dict[str, object] = {"map": "room"} if "--lidar" in sys.argv else {}
    listen_to_all(deaf := rclpy.create_node("listener"))
    with running(nodes(ODOMETRY, CONTROLLER) | baseline("plain_node")) as run:
        (plain,) = cpu_shares(run["plain_node"])
    rounds = [
        [cpu, plain, *rest] for cpu, *rest in (one_round(probe, world) for _ in range(ROUNDS))
    ]
    deaf.destroy_node()

    rows = [("", "robo_sim", "baseline", "ratio", "middle half of the rounds")]
    for index, (name, factor, unit) in enumerate(
        (
            ("sim_node CPU, against a plain node", 100, "%"),
            ("sim_node p99 jitter, against a bare loop", 1000, " ms"),
            ("controller p99 jitter, against an empty timer", 1000, " ms"),
        )
    ):
        pairs = [figures[2 * index : 2 * index + 2] for figures in rounds]
        rows.append(ratio_row(name, pairs, factor, unit))
    rows.append(("lock-step, against real time", "", "", f"{lockstep_speed():.1f}"))
    print_table(rows, numbers_right=True)


def soak(probe: Node) -> None:
    """How the readings' age changes, and the nodes' resident memory."""
    rows = [("minute", "behind the wall (ms)", *(f"{name} (MB)" for name in ALL))]
    lags: list[float] = []

    def note(ticks: JointState) -> None:
        lags.append(time.monotonic() - ticks.header.stamp.sec - ticks.header.stamp.nanosec * 1e-9)

    # Under use_sim_time the stamps are the step count itself.
    probe.create_subscription(JointState, "encoder_ticks", note, BEST_EFFORT)
    with running(nodes(*ALL, use_sim_time=True)) as run:
        start, first = time.monotonic(), None
        for minute in (0.25, *range(1, 11)):
            while time.monotonic() < start + 60 * minute:
                rclpy.spin_once(probe, timeout_sec=1)
            lag = statistics.median(lags[-250:])
            first = lag if first is None else first
            sizes = (f"{megabytes(run[name]):.1f}" for name in ALL)
            rows.append((f"{minute:g}", f"{(lag - first) * 1e3:.2f}", *sizes))
    print_table(rows, numbers_right=True)


if __name__ == "__main__":
    rclpy.init()
    (soak if "--soak" in sys.argv else compare)(rclpy.create_node("probe"))
