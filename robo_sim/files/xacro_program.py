"""A program that expands a xacro file: xacro_program.py FILE [NAME:=VALUE...]

It prints JSON with the XML and the included files, or else exits with a one-line error.
It is a process of its own so that a macro that loops forever can be stopped.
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
from robo_sim.files.packages import CheckoutIndex, find_package, package_file

_MAX_MEMORY = 2**30  # bytes; real descriptions need a twentieth of it


def expand_xacro(file: Path, arguments: dict[str, str]) -> tuple[str, list[str]]:
    """Expand a file to its XML and the list of its includes. $(find) needs no built package."""
    import xacro
    from xacro import substitution_args

    packages: list[Path] = []
    included: list[str] = []  # includes, and what load_yaml reads
    checkout, default_resolve = CheckoutIndex(file), xacro.abs_filename_spec

    def find(name: str) -> str:
        # A missing package matters only if a file is included from it, and not for a mesh.
        packages.append(find_package(name, file) or Path("/missing-package", name))
        return str(packages[-1])

    def locate(name: str) -> str:
        """Resolve and record the path of a file that xacro is about to read."""
        path = Path(default_resolve(name))
        package = next((folder for folder in reversed(packages) if folder in path.parents), None)
        path = package_file(package, str(path.relative_to(package))) if package else path
        if not (path.exists() or "/missing-package/" in path.as_posix()):
            path = checkout.find(str(path), Path(xacro.filestack[-1])) or path
        included.append(str(path))
        return str(path)

    xacro.abs_filename_spec = locate
    substitution_args._eval_find = substitution_args._eval_dict["find"] = find
    try:
        return xacro.process_file(str(file), mappings=arguments).toxml(), included
    except ExpatError as error:
        raise ExpatError(f"{xacro.filestack[-1]} is not valid XML: {error}") from None


def describe_error(error: Any) -> str:
    """A one-line message for an error of xacro, from the cause that it wraps."""
    text = " ".join(str(error).split())
    while getattr(error, "exc", None):
        error = error.exc
    if isinstance(error, ModuleNotFoundError) and error.name == "xacro":
        return f"needs xacro; install it with: {pip_command('xacro')}"
    if isinstance(error, RecursionError):
        return "its macros or includes recurse infinitely"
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

        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    try:
        _arguments = dict(word.split(":=", 1) for word in sys.argv[2:])
        # xacro warns about style, and a macro may print.
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            _result = expand_xacro(Path(sys.argv[1]), _arguments)
        print(json.dumps(_result))
    except Exception as failure:  # an expression in a macro can raise anything
        sys.exit(describe_error(failure))
