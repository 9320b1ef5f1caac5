"""List the parameters, or describe those that have a word in their name or description."""

import argparse
import json
import textwrap

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import GROUPS, RULES, describe_unknown_parameter
from robo_sim.view.terminal import WIDTH, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("word", nargs="?", default="", metavar="WORD", help="such as speed or slip")
    parser.add_argument("--json", action="store_true", help="print one object, in SI units")


def execute(args: argparse.Namespace) -> int:
    word = args.word.lower().strip()
    matches = {
        name: rule for name, rule in RULES.items() if word in f"{name} {rule.description}".lower()
    }
    if not matches:
        raise InputError(describe_unknown_parameter(args.word))
    if args.json:
        keys = ("default", "unit", "allowed", "nodes", "live", "description")
        described = {
            name: {key: getattr(rule, key) for key in keys} for name, rule in matches.items()
        }
        print_json({"parameters": described})
        return 0
    for name, rule in matches.items():
        if name in GROUPS and not word:
            print(f"\n# {GROUPS[name]}")
        default = f"{rule.default:g}" if type(rule.default) is float else json.dumps(rule.default)
        print(f"{name}: {default}  ({rule.allowed})")
        print(textwrap.indent(textwrap.fill(rule.description, WIDTH - 4), "    "))
    return 0
