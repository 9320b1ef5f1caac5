"""Imports each module that has a .pxd from its compiled build, if there is one of this very source.

All of them are linked into one library, whose name holds a hash of their sources. After an edit no
library has the right name, so Python runs the sources themselves until the next build.
"""

import functools
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

PACKAGE = Path(__file__).parent
DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,  # most locals then need no declaration
    "annotation_typing": False,  # the annotations are for mypy, and the .pxd is for Cython
    "nonecheck": True,  # a part that is None raises an exception, instead of crashing the process
    "binding": False,  # faster calls, and Cython 0.29 needs it
}
SWITCH = "ROBO_SIM_UNCOMPILED"  # this environment variable forces the sources, as for a debugger
NOTICE_GIVEN = "_ROBO_SIM_NOTICE_GIVEN"  # and this one keeps child processes from repeating it


def declarations() -> list[Path]:
    """Return all .pxd files."""
    return sorted(PACKAGE.glob("[a-z]*/**/*.pxd"), key=Path.as_posix)


def modules() -> list[Path]:
    """Return the sources that are compiled."""
    return [source for pxd in declarations() if (source := pxd.with_suffix(".py")).exists()]


def digest(files: list[Path]) -> str:
    return importlib.util.source_hash(b"".join(file.read_bytes() for file in files)).hex()


def library_name() -> str:
    return f"_robo_sim_{digest([Path(__file__), *declarations(), *modules()])}"


@functools.cache
def library() -> str | None:
    """Return the path of the compiled library, or None if the sources must run."""
    spec = None if os.environ.get(SWITCH) else importlib.util.find_spec(library_name())
    return spec.origin if spec else None


def warn_if_uncompiled() -> None:
    """Say once that the physics is slow, and how to mend that, unless it was asked for."""
    if not (library() or os.environ.get(SWITCH) or os.environ.get(NOTICE_GIVEN)):
        os.environ[NOTICE_GIVEN] = "1"
        print(
            "robo_sim: running uncompiled, with the same results but more slowly. For full speed, "
            "build or install it again with a C compiler, Cython and Python's headers at hand.",
            file=sys.stderr,
        )


class CompiledFinder:
    """An entry of `sys.meta_path`."""

    @staticmethod
    def find_spec(name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        is_declared = package == "robo_sim" and Path(f"{PACKAGE.joinpath(*parts)}.pxd").exists()
        if is_declared and library():
            return importlib.util.spec_from_file_location(name, library())
        return None
