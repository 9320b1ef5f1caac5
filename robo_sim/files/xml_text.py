"""From a description's text to its XML elements, through xacro where it needs that."""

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
XACRO_SECONDS = 5  # public robots take under a tenth of it
_PROGRAM = "robo_sim.files.xacro_program"
_LONGEST_CAUSE = 300  # characters
_LARGEST = 1e40  # files write 1e30 for no limit, and products of larger numbers could overflow
_ATTRIBUTE = re.compile(r"""(\s*)([\w:.-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s<>/"']*)""")
_MARKUP = re.compile(
    r"(?P<kept><!\[CDATA\[.*?(?:]]>|\Z)|<!(?:DOCTYPE|ENTITY))"
    r"|<!--.*?(?:-->|(?P<open>\Z))|<\?(?:[\w:]*>|.*?(?:\?>|\Z))|<![^>]*>?"
    rf"|(?P<tag><[\w:.-]+)(?P<attributes>\s(?:{_ATTRIBUTE.pattern})+)",
    re.DOTALL,
)
_BARE_AMPERSAND = re.compile(r"&(?!(?:#\w+|amp|lt|gt|quot|apos);)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def expanded_robot(text: str, path: Path, arguments: Sequence[str] = ()) -> Element:
    """The <robot> of a URDF or xacro file, whatever its name ends in."""
    robot = parse_robot(text, str(path))
    return parse_robot(expanded(path, arguments), str(path)) if needs_xacro(robot) else robot


def parse_robot(text: str, source: str) -> Element:
    """The <robot> of a URDF's text."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // MEGABYTE} MB")
    robot = parse_xml(text, source)
    if robot.tag != "robot":
        raise InputError(f"{source}: not a URDF: it holds <{shown(robot.tag, str)}>, not <robot>")
    return robot


def parse_xml(text: str, source: str) -> Element:
    """The root element, read as leniently as TinyXML, the parser of Gazebo Classic, reads it.

    That skips any <?...> and <!...>, and text after the root. It takes undeclared prefixes, --
    in a comment, a bare &, control characters, and values without quotes or with a < in them.
    """

    def refuse_entity(*_: object) -> None:
        raise InputError(f"{source}: declares XML entities, which are not read; use xacro's macros")

    def quoted(attribute: re.Match[str]) -> str:
        space, name, value = attribute.groups()
        value = value if value.startswith(("'", '"')) else f'"{value}"'
        return f"{space or ' '}{name}={value.replace('<', '&lt;')}"

    def well_formed(markup: re.Match[str]) -> str:
        if markup["tag"]:
            return markup["tag"] + _ATTRIBUTE.sub(quoted, markup["attributes"])
        is_kept = markup["kept"] or markup["open"] is not None
        return markup[0] if is_kept else "\n" * markup[0].count("\n")

    text = _BARE_AMPERSAND.sub("&amp;", _CONTROL_CHARACTER.sub(" ", _MARKUP.sub(well_formed, text)))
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
    """Whether it has macros or expressions. A $(find) in a mesh's or a plugin's path is neither."""
    return any(
        element.tag.startswith("xacro:") or re.search(r"\$\{|\$\((?!find )", text)
        for element in root.iter()
        for text in (element.text or "", *element.attrib.values())
    )


def expanded(path: Path, arguments: Sequence[str] = ()) -> str:
    """What xacro makes of a file, with arguments as NAME:=VALUE."""
    try:
        done = subprocess.run(
            [sys.executable, "-m", _PROGRAM, path.resolve(), *arguments],
            cwd=Path(__file__).parents[2],  # where this robo_sim is, and none of the user's modules
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=XACRO_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(
            f"{path}: its macros run for over the limit of {XACRO_SECONDS} s"
        ) from None
    if done.returncode:
        cause = (done.stderr.splitlines() or ["xacro was stopped"])[-1]
        raise InputError(f"{path}: {textwrap.shorten(cause, _LONGEST_CAUSE)}")
    xml, included = json.loads(done.stdout)
    record_inputs(*map(Path, included))
    return str(xml)


def numbers(text: str | None, count: int, meaning: str) -> list[float]:
    """Exactly so many finite numbers."""
    try:
        values = [float(word) for word in (text or "").split()]
    except ValueError:
        values = []
    if len(values) != count or not all(abs(value) < _LARGEST for value in values):
        wanted = f"{count} numbers" if count > 1 else "a number"
        raise InputError(f"{meaning} is {shown(text or '')}, but must be {wanted}")
    return values


def number_in(element: Element, *paths: str) -> float | None:
    """The number in the first of these tags that has one. inf and nan mean none."""
    for path in paths:
        text = (element.findtext(path) or "").strip()
        if text.lower().lstrip("+-") not in ("", "inf", "nan"):
            return numbers(text, 1, f"<{path}>")[0]
    return None


def text_in(element: Element, *paths: str) -> str | None:
    """The name in the first of these tags that has one."""
    return next(
        filter(None, ((element.findtext(p) or "").strip().lstrip("/") for p in paths)), None
    )
