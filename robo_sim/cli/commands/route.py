"""Show how a route file is read, without driving it."""

import argparse
import math
from collections.abc import Sequence

from robo_sim.core.geometry import Stop
from robo_sim.files.routes import read_route
from robo_sim.view.terminal import print_json, print_table, print_warnings

_MAX_ROWS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a route file, or a shipped route's name")
    parser.add_argument("--columns", default="", metavar="C", help="the columns in order, as _,x,y")
    parser.add_argument("--json", action="store_true", help="print one object, in SI units")


def execute(args: argparse.Namespace) -> int:
    route = read_route(args.file, args.columns)
    print_warnings(route.warnings)
    if args.json:
        points = [point._asdict() | getattr(point, "__dict__", {}) for point in route.waypoints]
        print_json({"waypoints": points, "how": route.layout})
        return 0
    rows: list[Sequence[str]] = [("", "x (m)", "y (m)", "yaw (deg)")]
    for number, point in enumerate(route.waypoints, 1):
        x, y, yaw = point
        wait = [f"wait {point.wait:g} s"] if isinstance(point, Stop) else []
        if number < _MAX_ROWS or number == len(route.waypoints):
            heading = "-" if yaw is None else f"{math.degrees(yaw):.1f}"
            rows.append((str(number), f"{x:.4f}", f"{y:.4f}", heading, *wait))
        elif number == _MAX_ROWS:
            rows.append(("...", "", "", ""))
    print(route)
    print_table(rows, numbers_right=True)
    return 0
