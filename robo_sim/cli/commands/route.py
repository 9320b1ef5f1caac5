"""Show how a route file is read, without driving it."""

import argparse
import math

from robo_sim.cli.report import print_json, print_table
from robo_sim.files.routes.route import read_route

_SHOWN = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The file, and how to read it."""
    parser.add_argument("file", metavar="FILE", help="a route file, or a shipped route's name")
    parser.add_argument("--columns", default="", metavar="C", help="the columns in order, as _,x,y")
    parser.add_argument("--json", action="store_true", help="print one object, in SI units")


def execute(options: argparse.Namespace) -> int:
    """List the waypoints; of a long route, the first and the last."""
    route = read_route(options.file, options.columns)
    if options.json:
        print_json({"waypoints": [point._asdict() for point in route.waypoints], "how": route.how})
        return 0
    rows = [("", "x (m)", "y (m)", "yaw (deg)")]
    for number, (x, y, yaw) in enumerate(route.waypoints, 1):
        if number < _SHOWN or number == len(route.waypoints):
            heading = "-" if yaw is None else f"{math.degrees(yaw):.1f}"
            rows.append((str(number), f"{x:.4f}", f"{y:.4f}", heading))
        elif number == _SHOWN:
            rows.append(("...", "", "", ""))
    print(route)
    print_table(rows, numbers_right=True)
    return 0
