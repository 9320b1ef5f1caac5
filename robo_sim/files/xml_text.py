"""Parses the XML of URDF and SDF files and the numbers in it, and expands xacro.

xacro runs in a subprocess, so that a macro that loops forever can be stopped. That runs this
module with the arguments FILE [NAME:=VALUE...], and prints the XML and its includes as JSON.
"""

import contextlib
import io
import json
import re
import subprocess
import sys
import textwrap
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.files.access import MEGABYTE, pip_command, record_inputs
from robo_sim.files.packages import CheckoutIndex, find_package, package_file

MAX_BYTES = 10 * MEGABYTE
XACRO_TIMEOUT = 5  # s; public robots take under a tenth of it
_MAX_MEMORY = 2**30  # bytes for xacro; real descriptions need a twentieth of it
_MAX_MAGNITUDE = 1e40  # files write 1e30 for no limit; products of larger numbers could overflow
_ATTRIBUTE = re.compile(r"""(\s*)([\w:.-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s<>/"']*)""")
_MARKUP = re.compile(
    r"(?P<kept><!\[CDATA\[.*?(?:]]>|\Z)|<!(?:DOCTYPE|ENTITY))"
    r"|<!--.*?(?:-->|(?P<open>\Z))|<\?(?:[\w:]*>|.*?(?:\?>|\Z))|<![^>]*>?"
    rf"|(?P<tag><[\w:.-]+)(?P<attributes>\s(?:{_ATTRIBUTE.pattern})+)",
    re.DOTALL,
)
_BARE_AMPERSAND = re.compile(r"&(?!(?:#\w+|amp|lt|gt|quot|apos);)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def parse_robot(text: str, source: str) -> Element:
    """Parse the <robot> of a URDF's text. `source` names the text in errors."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // MEGABYTE} MB")
    robot = parse_xml(text, source)
    if robot.tag != "robot":
        raise InputError(
            f"{source}: not a URDF: it holds <{abbreviate(robot.tag, str)}>, not <robot>"
        )
    return robot


def parse_xml(text: str, source: str) -> Element:
    """Parse XML as leniently as TinyXML, the parser of Gazebo Classic.

    That skips any <?...> and <!...>, and text after the root. It takes undeclared prefixes, --
    in a comment, a bare &, control characters, and values without quotes or with a < in them.
    """

    def refuse_entity(*_: object) -> None:
        raise InputError(f"{source}: declares XML entities, which are not read; use xacro's macros")

    def quote_attribute(attribute: re.Match[str]) -> str:
        space, name, value = attribute.groups()
        value = value if value.startswith(("'", '"')) else f'"{value}"'
        return f"{space or ' '}{name}={value.replace('<', '&lt;')}"

    def repair_markup(markup: re.Match[str]) -> str:
        """Well-formed markup. What is skipped leaves its line breaks, for the line numbers."""
        if markup["tag"]:
            return markup["tag"] + _ATTRIBUTE.sub(quote_attribute, markup["attributes"])
        is_kept = markup["kept"] or markup["open"] is not None
        return markup[0] if is_kept else "\n" * markup[0].count("\n")

    text = _CONTROL_CHARACTER.sub(" ", _MARKUP.sub(repair_markup, text))
    text = _BARE_AMPERSAND.sub("&amp;", text)
    builder, parser = TreeBuilder(), expat.ParserCreate()
    closed = deque[Element](maxlen=1)
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = lambda tag: closed.append(builder.end(tag))
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        # An element after the root would be lost, so that stays an error.
        rest = text.encode()[parser.ErrorByteIndex :]
        if closed and closed[-1] is builder.close() and not re.search(rb"<\w", rest):
            return closed[-1]
        cause = expat.ErrorString(error.code)
        raise InputError(f"{source}, line {error.lineno}: not valid XML: {cause}") from None
    return builder.close()


def needs_xacro(root: Element) -> bool:
    """Whether a document has macros or expressions, other than a $(find) in a path."""
    return any(
        element.tag.startswith("xacro:") or re.search(r"\$\{|\$\((?!find )", text)
        for element in root.iter()
        for text in (element.text or "", *element.attrib.values())
    )


def run_xacro(path: Path, arguments: Sequence[str] = ()) -> str:
    """Expand a xacro file in a subprocess, and return its XML. Arguments are NAME:=VALUE."""
    try:
        process = subprocess.run(
            [sys.executable, "-m", __name__, path.resolve(), *arguments],
            cwd=Path(__file__).parents[2],  # where this robo_sim is, and none of the user's modules
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=XACRO_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        cause = f"its macros run for over the limit of {XACRO_TIMEOUT} s"
        raise InputError(f"{path}: {cause}") from None
    if process.returncode:
        cause = (process.stderr.splitlines() or ["xacro was stopped"])[-1]
        raise InputError(f"{path}: {textwrap.shorten(cause, 300)}")
    xml, included = json.loads(process.stdout)
    record_inputs(*map(Path, included))
    return str(xml)


def parse_floats(text: str | None, count: int, label: str) -> list[float]:
    """Parse exactly `count` finite numbers. `label` names the text in the error."""
    try:
        values = [float(word) for word in (text or "").split()]
    except ValueError:
        values = []
    if len(values) != count or not all(abs(value) < _MAX_MAGNITUDE for value in values):
        wanted = f"{count} numbers" if count > 1 else "a number"
        raise InputError(f"{label} is {abbreviate(text or '')}, but must be {wanted}")
    return values


def find_float(element: Element, *paths: str) -> float | None:
    """The number in the first of these child elements that has one. inf and nan mean none."""
    for path in paths:
        text = (element.findtext(path) or "").strip()
        if text.lower().lstrip("+-") not in ("", "inf", "nan"):
            return parse_floats(text, 1, f"<{path}>")[0]
    return None


def find_text(element: Element, *paths: str) -> str | None:
    """The text of the first of these child elements that has any, without a leading slash."""
    names = (element.findtext(path, "").strip().lstrip("/") for path in paths)
    return next(filter(None, names), None)


def _expand_xacro(file: Path, arguments: dict[str, str]) -> tuple[str, list[str]]:
    """Expand a file to its XML and the list of its includes. $(find) needs no built package."""
    import xacro
    from xacro import substitution_args

    packages: list[Path] = []
    included: list[str] = []  # includes, and what load_yaml reads
    checkout, default_resolve = CheckoutIndex(file), xacro.abs_filename_spec

    def evaluate_find(name: str) -> str:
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
    substitution_args._eval_find = substitution_args._eval_dict["find"] = evaluate_find
    try:
        return xacro.process_file(str(file), mappings=arguments).toxml(), included
    except expat.ExpatError as error:
        raise expat.ExpatError(f"{xacro.filestack[-1]} is not valid XML: {error}") from None


def _describe_xacro_error(error: Any) -> str:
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
            _result = _expand_xacro(Path(sys.argv[1]), _arguments)
        print(json.dumps(_result))
    except Exception as failure:  # an expression in a macro can raise anything
        sys.exit(_describe_xacro_error(failure))
