"""A progress bar for work that may take a while."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int | None, unit: str) -> "tqdm[Any]":
    """On standard error, if that is a terminal. It is wiped when the work ends."""
    return tqdm(total=total, unit=unit, leave=False, disable=not sys.stderr.isatty())
