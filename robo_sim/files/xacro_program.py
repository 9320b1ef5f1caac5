"""A program that expands a xacro file: xacro_program.py FILE [NAME:=VALUE...]

It prints JSON with the XML and the files that were included, or else one line on why it can't.

Macros can loop without end, so they run in a process that can be stopped.
"""

import contextlib
import io
import json
import re
import sys
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from robo_sim.files.access import pip_command
from robo_sim.files.packages import Checkout, find_package, in_package

_MOST_MEMORY = 2**30  # bytes; real descriptions need a twentieth of it


def expanded(file: Path, arguments: dict[str, str]) -> tuple[str, list[str]]:
    """The XML and the included files. $(find) looks in unbuilt checkouts too."""
    import xacro
    from xacro import substitution_args

    packages: list[Path] = []
    located: list[str] = []  # includes, and what load_yaml reads
    checkout, as_written = Checkout(file), xacro.abs_filename_spec

    def find(name: str) -> str:
        # A missing package matters only if a file is included from it, and not for a mesh.
        packages.append(find_package(name, file) or Path("/missing-package", name))
        return str(packages[-1])

    def locate(name: str) -> str:
        path = Path(as_written(name))
        package = next((folder for folder in reversed(packages) if folder in path.parents), None)
        path = in_package(package, str(path.relative_to(package))) if package else path
        if not (path.exists() or "/missing-package/" in path.as_posix()):
            path = checkout.find(str(path), Path(xacro.filestack[-1])) or path
        located.append(str(path))
        return str(path)

    xacro.abs_filename_spec = locate
    substitution_args._eval_find = substitution_args._eval_dict["find"] = find
    try:
        return xacro.process_file(str(file), mappings=arguments).toxml(), located
    except ExpatError as error:
        raise ExpatError(f"{xacro.filestack[-1]} is not valid XML: {error}") from None


def explained(error: Any) -> str:
    """xacro wraps the first error in others."""
    text = " ".join(str(error).split())
    while getattr(error, "exc", None):
        error = error.exc
    if isinstance(error, ModuleNotFoundError) and error.name == "xacro":
        return f"needs xacro; install it with: {pip_command('xacro')}"
    if isinstance(error, RecursionError):
        return "its macros or includes call each other without end"
    if isinstance(error, MemoryError):
        return "its macros need more than the limit of 1 GB"
    if missing := re.search(r"missing-package[/\\]+([^/\\\s]+)", text):
        return (
            f"includes a file of the package {missing[1]}, which is neither near nor installed; "
            "clone it beside this one, or take the include and its macros out of a copy"
        )
    if isinstance(error, FileNotFoundError):
        return f"includes {error.filename}, which is missing"
    if type(error).__name__ == "ArgException":
        return (
            f"its argument {error} has no default; add {error}:=VALUE to robo_sim twin's files, or "
            f"use the output of 'xacro FILE {error}:=VALUE'"
        )
    return f"xacro can't expand it: {text}"


if __name__ == "__main__":
    with contextlib.suppress(ImportError, ValueError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        _given = dict(word.split(":=", 1) for word in sys.argv[2:])
        # xacro warns about style, and a macro may print.
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            _result = expanded(Path(sys.argv[1]), _given)
        print(json.dumps(_result))
    except Exception as failure:  # an expression in a macro can raise anything
        sys.exit(explained(failure))
