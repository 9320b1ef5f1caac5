"""Tells the user where the live page is, and opens it."""

import argparse
import os
import subprocess
import sys
from typing import TextIO


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """--no-browser."""
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def show(address: str, options: argparse.Namespace, stream: TextIO) -> None:
    """Without a desktop no browser is tried, since a text browser would take over the terminal."""
    print(f"Watch at {address}", file=stream)
    has_desktop = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if has_desktop and not options.no_browser:
        # Apart from us, or the browser would write into our output, and end with our Ctrl-C.
        words, nowhere = [sys.executable, "-m", "webbrowser", address], subprocess.DEVNULL
        subprocess.Popen(
            words, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
