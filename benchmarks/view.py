"""The page: its size, how fast it opens and plays, and what it costs sim_node. Needs Chromium.

scripts/env python benchmarks/view.py            (about six minutes)
scripts/env python benchmarks/view.py --no-ros
"""

import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from playwright.sync_api import Browser, Page, sync_playwright

from robo_sim.view.terminal import print_table

ROUNDS = 11
NOISY = "--map room --set scan_noise_std=0.01 --set slip_probability=0.002"
SCREEN = {"width": 1280, "height": 720}

# Frames a second over ten seconds, and in the worst of those.
FRAME_RATE = """() => new Promise((resolve) => {
    const [counts, start] = [Array(10).fill(0), performance.now()];
    requestAnimationFrame(function count() {
        const second = Math.floor((performance.now() - start) / 1000);
        if (second > 9) return resolve([counts.reduce((a, b) => a + b) / 10, Math.min(...counts)]);
        counts[second]++;
        requestAnimationFrame(count);
    });
})"""


def replay(folder: Path, name: str, line: str, seconds: int, **scenario: object) -> Path:
    """Of laps that go on for this long."""
    file, page = folder / f"{name}.yaml", folder / f"{name}.html"
    file.write_text(yaml.safe_dump({"laps": 1000, "expect": {"within": seconds}, **scenario}))
    words = ["robo_sim", "run", "--scenario", file, *line.split(), "--plot", page]
    subprocess.run(words, check=True, capture_output=True, timeout=600)
    return page


def crowd() -> dict:
    """Twenty robots, each on a small square of its own."""
    robots = {}
    for number in range(20):
        x, y = -1.2 + 0.9 * (number % 5), -0.5 + 0.42 * (number // 5)
        square = [x + 0.25, y, x + 0.25, y + 0.25, x, y + 0.25, x, y]
        robots[f"r{number}"] = {
            "initial_pose": [x, y, 0],
            "waypoints": square,
            "robot_radius": 0.05,
        }
    return robots


def opened(browser: Browser, file: Path) -> tuple[Page, float]:
    """Also the seconds until its first picture."""
    page = browser.new_page(viewport=SCREEN)
    began = time.perf_counter()
    page.goto(file.as_uri())
    page.wait_for_function("document.getElementById('scale').textContent")
    return page, time.perf_counter() - began


def replays(browser: Browser, folder: Path) -> None:
    files = {
        "a minute": replay(folder, "minute", NOISY, 60),
        "a minute, 720 beams": replay(folder, "dense", f"{NOISY} --set scan_beams=720", 60),
        "an hour": replay(folder, "hour", NOISY, 3600),
        "20 robots for a minute": replay(folder, "crowd", NOISY, 60, robots=crowd()),
    }
    blank = browser.new_page(viewport=SCREEN)
    rows = [("", "MB", "opens (s)", "against the first", "frames a second", "worst", "following")]
    rows.append(("an empty page", "", "", "", *(f"{n:.0f}" for n in blank.evaluate(FRAME_RATE))))
    blank.close()
    first = math.nan
    for name, file in files.items():
        times = []
        for _ in range(3):
            page, seconds = opened(browser, file)
            times.append(seconds)
            page.close()
        seconds = statistics.median(times)
        first = seconds if math.isnan(first) else first
        page, _ = opened(browser, file)
        page.keyboard.press("End")  # late in the run the paths are longest
        page.fill("#time", str(int(float(page.input_value("#time"))) - 25))
        page.keyboard.press(" ")
        rates = page.evaluate(FRAME_RATE)
        page.keyboard.press("f")
        rates.append(page.evaluate(FRAME_RATE)[0])
        assert page.text_content("#play") == "Pause"
        figures = (file.stat().st_size / 1e6, seconds, seconds / first)
        rows.append((name, *(f"{n:.2f}" for n in figures), *(f"{n:.0f}" for n in rates)))
        print(f"{name}: {page.text_content('#verdict')}")
        page.close()
    print_table(rows, numbers_right=True)


def sim_node(browser: Browser) -> None:
    """Two graphs drive laps in a map at once, and Chromium watches one."""
    import rclpy
    from nodes import ALL, SIM, baseline, cpu_shares, next_report, nodes, ratio_row, running

    def graph(namespace: str, **parameters: object) -> dict[str, list[str]]:
        commands = nodes(*ALL, map="room", **parameters)
        return {namespace + name: [*commands[name], "-r", f"__ns:=/{namespace}"] for name in ALL}

    rclpy.init()
    probe, rounds = rclpy.create_node("probe"), []
    for _ in range(ROUNDS):
        page = browser.new_page(viewport=SCREEN)
        with running(graph("seen", web_view=True) | graph("unseen") | baseline("bare_loop")) as run:
            seen = run[f"seen{SIM}"]
            page.goto(next(line for line in seen.stdout if "watch at" in line).split()[-1])
            shares = cpu_shares(seen, run[f"unseen{SIM}"])
            assert page.text_content("#connection") == "Live"
            jitter = float(next_report(probe, f"seen/{SIM}")["step_p99_jitter"])
            rounds.append([shares, [jitter, float(run["bare_loop"].stdout.read())]])
        page.close()
    rows = [("", "watched", "baseline", "ratio", "middle half of the rounds")]
    names = ("CPU, against no view (%)", "p99 jitter, against a bare loop (ms)")
    for name, factor, pairs in zip(names, (100, 1000), zip(*rounds, strict=True), strict=True):
        rows.append(ratio_row(name, pairs, factor, ""))
    print_table(rows, numbers_right=True)


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        replays(chromium, Path(scratch))
        if "--no-ros" not in sys.argv:
            sim_node(chromium)
