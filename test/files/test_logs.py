"""Logs as monitors, loggers and ROS's tools save them. Each drives 1 m straight."""

import datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from robo_sim import InputError, Parameters
from robo_sim.files.encoder_log import read_table_log
from robo_sim.files.table_layout import parse_time_of_day
from robo_sim.studies.log_replay import replay

from helpers import FIELD_ROBOT, TICK, ns, sets

ROBOT = Parameters(**FIELD_ROBOT)
ROWS = [(0.25 * row, round(row * 0.05 / TICK), row * 1.0) for row in range(21)]  # s, ticks, rad
BEFORE_MIDNIGHT = datetime.datetime(2026, 12, 31, 23, 59, 58)


def clock(seconds, form):
    return (BEFORE_MIDNIGHT + datetime.timedelta(seconds=seconds)).strftime(form)


def table(header, line):
    return header + "".join(line(*row) + "\n" for row in ROWS)


ROSTOPIC_HEADER = (
    ",field.".join("%time header.seq header.stamp name0 name1 position0 position1".split()) + "\n"
)
PLOTJUGGLER_HEADER = "__time,/joint_states/left_wheel_joint/position,/odom/pose/position/x,"
PLOTJUGGLER_HEADER += "/joint_states/right_wheel_joint/position\n"
LOGS = {
    "labels": table("boot v1.2\n", lambda t, n, _: f"t={t * 1000:.0f} L={n} R={n}"),
    "labels and units": table(
        "", lambda t, n, _: f"Time: {t} s, Left: {n} ticks | Right: {n} ticks"
    ),
    "arrival times": table(
        "Ready\n", lambda t, n, _: f"{clock(t, '%T.%f')} -> Left: {n} Right: {n}"
    ),
    "arrival times before a table": table(
        "left,right\n", lambda t, n, _: f"{clock(t, '%T.%f')} -> {n},{n}"
    ),
    "a ROS log": table(
        "", lambda t, n, _: f"[base-1] [INFO] [{t + 1.7e9:.9f}] [base2]: left: {n} right: {n}"
    ),
    "Python's logging": table(
        "", lambda t, n, _: f"{clock(t, '%F %T,%f')[:-3]} - base - INFO - left={n} right={n}"
    ),
    "millis": table("millis,left,right\n", lambda t, n, _: f"{t * 1000:.0f},{n},{n}"),
    "micros": table("micros\tL\tR\n", lambda t, n, _: f"{t * 1e6:.0f}\t{n}\t{n}"),
    "clock": table("time left right\n", lambda t, n, _: f"{clock(t, '%T.%f')} {n} {n}"),
    "American clock": table(
        "time,left,right\n", lambda t, n, _: f"{clock(t, '%m/%d/%Y %I:%M:%S.%f %p')},{n},{n}"
    ),
    "ISO": table("Timestamp;left;right\n", lambda t, n, _: f"{clock(t, '%FT%T,%f+01:00')};{n};{n}"),
    "ISO with a space": table(
        "left,right,time\n", lambda t, n, _: f"{n},{n},{clock(t, '%F %T.%f')}"
    ).strip(),
    "metres": table("time,left_m,right_mm\n", lambda t, _, a: f"{t},{a * 0.05},{a * 50}"),
    "rostopic": table(
        ROSTOPIC_HEADER,
        lambda t, _, a: (
            f"{ns(t * 2)},0,{ns(t + 1e9)},right_wheel_joint,left_wheel_joint,{a + 0.5},{a}"
        ),
    ),
    "PlotJuggler": table(PLOTJUGGLER_HEADER, lambda t, _, a: f"{t + 1.7e9},{a},9,{a}"),
}


def read(path, **options):
    log = read_table_log(path, ROBOT, **options)
    result = replay(log, ROBOT)
    return (*result.path[-1], log.time[-1]), " ".join(result.warnings)


@pytest.mark.parametrize("kind", LOGS)
def test_log_formats_give_the_same_odometry(write, kind):
    assert read(write("log.txt", LOGS[kind]))[0] == approx((1, 0, 0, 5), abs=2e-4)


@pytest.mark.parametrize("kind", ["rostopic", "PlotJuggler", "clock", "millis"])
def test_the_timing_command_reads_encoder_logs(cli, write, kind):
    assert cli.json("timing", write("log.txt", LOGS[kind]), "--rate", 4)["mean"] == approx(0.25)


def test_a_log_in_reverse_order_is_rejected(cli, write):
    rows = "".join(f"{t},{n},{n}\n" for t, n, _ in reversed(ROWS))
    assert "runs backwards" in cli.refusal("replay", write("log.csv", "time,left,right\n" + rows))


def test_a_log_without_times_needs_its_rate(cli, write):
    log = write("log.csv", table("left,right\n", lambda _, n, __: f"{n},{n}"))
    assert "--rate" in cli.refusal("replay", log)
    assert cli.json("replay", log, "--rate", 4, *sets(**FIELD_ROBOT))["odom_pose"][0] == approx(
        1, abs=2e-4
    )


@pytest.mark.parametrize("kind", ["millis", "labels"])
@pytest.mark.parametrize("cut", range(2, 12))
def test_a_truncated_last_line_is_skipped_with_a_warning(write, kind, cut):
    end, warnings = read(write("log.txt", LOGS[kind][:-cut]))
    assert (end, "cut off" in warnings) == (approx((0.95, 0, 0, 4.75), abs=2e-4), True)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.lists(st.integers(-300, 300), min_size=3, max_size=9),
    st.sampled_from(["=", ":", ": ", " = "]),
    st.sampled_from([" ", ", ", "\t", " | ", ";"]),
    st.permutations(["millis", "left", "right"]),
    st.sampled_from(["", "Starting up...\r\n\r\n"]),
)
def test_any_key_value_lines_give_their_counts(write, changes, sign, gap, order, banner):
    rows = [
        {"millis": 100 * i, "left": n, "right": -2 * n} for i, n in enumerate(np.cumsum(changes))
    ]
    lines = [gap.join(f"{name}{sign}{row[name]}" for name in order) + "\r\n" for row in rows]
    log = read_table_log(write("log.txt", banner + "".join(lines)), ROBOT)
    assert (log.left.tolist(), log.right.tolist()) == (
        [row["left"] for row in rows],
        [row["right"] for row in rows],
    )
    assert log.time == approx(0.1 * np.arange(len(rows)))


@given(
    st.datetimes(datetime.datetime(1990, 1, 1)),
    st.sampled_from(["%T.%f", "%FT%T.%fZ", "%d.%m.%Y %T,%f", "%I:%M:%S.%f %p"]),
)
def test_any_clock_time_gives_its_seconds(moment, form):
    midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    assert parse_time_of_day(moment.strftime(form)) == approx(
        (moment - midnight).total_seconds(), abs=1e-7
    )


def test_counts_with_points_between_thousands_are_refused(write):
    text = table("time;left;right\n", lambda t, n, _: f"{t:.2f};{n:,};{n:,}".replace(",", "."))
    with pytest.raises(InputError, match="group thousands"):
        read(write("log.csv", text))
