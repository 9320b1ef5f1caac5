"""Parses the XML of URDF and SDF files and the numbers in it, and runs xacro."""

import json
import re
import subprocess
import sys
import textwrap
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import shown
from robo_sim.files.access import MEGABYTE, record_inputs

MAX_BYTES = 10 * MEGABYTE
XACRO_TIMEOUT = 5  # s; public robots take under a tenth of it
_PROGRAM = "robo_sim.files.xacro_program"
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
        raise InputError(f"{source}: not a URDF: it holds <{shown(robot.tag, str)}>, not <robot>")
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
            [sys.executable, "-m", _PROGRAM, path.resolve(), *arguments],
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
        raise InputError(f"{label} is {shown(text or '')}, but must be {wanted}")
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
