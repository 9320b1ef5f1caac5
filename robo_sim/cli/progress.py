"""A progress bar for work that turns out to take a while."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int | None, unit: str) -> "tqdm[Any]":
    """On standard error; in a log, only every few seconds."""
    pace = 0.1 if sys.stderr.isatty() else 5.0
    return tqdm(total=total, unit=unit, delay=2.0, mininterval=pace, leave=False)
