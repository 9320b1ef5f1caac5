import pytest
from pytest import approx

PERIODS_MS = [10.1, 9.9, 10.0, 10.3, 14.2, 9.8, 10.1, 9.9]
LINES = "\n".join(map(str, PERIODS_MS))
STAMPS = [sum(PERIODS_MS[:count]) / 1e3 for count in range(9)]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LINES, ["--unit", "ms"]),
        ("period_ms\n" + LINES, []),
        ("My loop\n\nPeriod (ms)\r\n" + LINES.replace(".", ","), []),
        ("n;dt [ms]\n" + "\n".join(f"{n};{period}" for n, period in enumerate(PERIODS_MS)), []),
        ("time\n" + "\n".join(map(str, STAMPS)), []),
        ("\n".join(map(str, STAMPS)), []),
        ("elapsed_ms\n" + "\n".join(str(1e3 * stamp + 500) for stamp in STAMPS), []),
        ("\n".join(f"7 {period}" for period in PERIODS_MS), ["--columns", "_,period_ms"]),
    ],
)
def test_the_published_periods_in_any_layout(cli, write, text, options):
    statistics = cli.json("timing", write("loop.csv", text), "--rate", 100, *options)
    expected = {"count": 8, "mean": 0.0105375, "std": 0.001488, "max": 0.0142, "missed": 0}
    expected |= {"max_jitter": 0.0042, "p99_jitter": 0.0042, "rate": 94.9}
    assert {key: statistics[key] for key in expected} == approx(expected, rel=4e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("period\n0.01\n", "at least 2"),
        (LINES, "--unit"),
        ("\n".join(str(1e3 * stamp) for stamp in STAMPS), "--columns time"),
        ("0.01\n-0.01\n0.01\n", "line 2"),
        ("0.01\n0.0l\n0.01\n", "line 2"),
        ("1,0.01\n2,0.01\n3,0.01\n", "--columns"),
    ],
)
def test_a_bad_timing_file_is_refused(cli, write, text, cause):
    assert cause in cli.refusal("timing", write("loop.csv", text), "--rate", 100)


def test_work_without_a_unit_takes_the_unit_of_the_periods(cli, write):
    log = write("loop.csv", "period_ms,work\n10,1\n10,3\n")
    assert cli.json("timing", log, "--rate", 100)["work_mean"] == approx(0.002)


def test_the_published_budget(cli):
    budget = cli.json("budget", "--rate", 100, "--work", 0.0011, 0.0004, 0.0003, 0.0007, 0.001)
    assert (budget["utilization"], budget["headroom"]) == approx((0.35, 0.0065))
    assert (budget["max_rate"], budget["rate_at_target"]) == approx((285.7, 142.9), abs=0.05)


def test_the_published_loss_of_a_loop_that_works_and_then_sleeps(cli):
    arguments = ("budget", "--rate", 100, "--work", 0.0018, "--duration", 300)
    budget = cli.json(*arguments)
    assert (budget["naive_passes"], budget["naive_time_lost"]) == (25_423, approx(45.77))
    assert "believes 254.23 s, 45.77 s (15.3%) behind" in cli(*arguments).out


@pytest.mark.parametrize(
    ("rate", "latency", "distance"), [(100, 0.105, 0.0315), (20, 0.145, 0.0435)]
)
def test_the_published_latencies(cli, rate, latency, distance):
    delays = ("--sensor-delay", 0.06, "--actuator-delay", 0.03)
    budget = cli.json("budget", "--rate", rate, "--work", 0.005, *delays, "--speed", 0.3)
    assert (budget["latency"], budget["reaction_distance"]) == approx((latency, distance))
