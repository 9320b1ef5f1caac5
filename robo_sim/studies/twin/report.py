"""A twin as JSON, and as text."""

import math
import textwrap
from typing import Any

from robo_sim.studies.twin.proof import Match, Proof
from robo_sim.studies.twin.sources import as_text
from robo_sim.studies.twin.twin import Twin
from robo_sim.view.terminal import WIDTH, print_table

_WIDEST_VALUE = 24  # characters in the table; the file has a footprint in full


def figures_of(twin: Twin, warnings: list[str]) -> dict[str, Any]:
    """For --json."""

    def errors(match: Match) -> dict[str, float]:
        return {"speed_rms": match.speed_rms, "turn_rate_rms": match.turn_rate_rms}

    proof = twin.proof
    match = {"before": errors(proof.before), "after": errors(proof.after)} if proof else None
    return {
        "verdict": "unreliable" if twin.reason else "use",
        "reason": twin.reason or None,
        "parameters": twin.values,
        "sources": twin.sources,
        "match": match,
        "warnings": warnings,
    }


def print_twin(twin: Twin, defaults: str) -> None:
    """The verdict, the values with their sources, what stayed a default, and the proof."""
    basis = (
        "the proof is below" if twin.proof else "no drive under commands has checked these values"
    )
    print(f"unreliable: {twin.reason}. No file is written." if twin.reason else f"use: {basis}.")
    rows = [("", "value", "source")]
    for name, value in twin.values.items():
        text = textwrap.shorten(as_text(value), _WIDEST_VALUE, placeholder=" ...")
        rows.append(
            (name, text if isinstance(value, tuple) else as_text(value), twin.sources[name])
        )
    print_table(rows)
    if defaults:
        print(f"\n{textwrap.fill(defaults.capitalize(), WIDTH)}.")
    if twin.proof:
        _print_proof(twin.proof)


def _print_proof(proof: Proof) -> None:
    print("\nThe simulator against the real robot, on commands that were left out of the fit:")
    rows = [["", "speed (mm/s rms)", "turn rate (deg/s rms)", "worst heading (deg)"]]
    for name, (speed, *angles) in (("before", proof.before), ("the twin", proof.after)):
        rows.append([name, f"{speed * 1e3:.1f}", *(f"{math.degrees(a):.1f}" for a in angles)])
    print_table(rows, numbers_right=True)
