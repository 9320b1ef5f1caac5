"""From a description's text to its XML elements, through xacro where it needs that."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import shown
from robo_sim.files.access import MEGABYTE

MAX_BYTES = 10 * MEGABYTE
XACRO_SECONDS = 5  # public robots take under a tenth of it
_PROGRAM = "robo_sim.files.descriptions.xacro_program"
_LONGEST_CAUSE = 300  # characters
_LARGEST = 1e40  # files write 1e30 for no limit, and products of larger numbers could overflow
# A comment, a declaration, or CDATA, which may hold what looks like either.
_REMARK = re.compile(
    r"<!--.*?(?:-->|\Z)|<\?xml\s.*?(?:\?>|\Z)|(?P<data><!\[CDATA\[.*?(?:]]>|\Z))", re.DOTALL
)
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_UNQUOTED = re.compile(
    r"""(<[\w:]+(?:\s+[\w:]+=(?:"[^"<]*"|'[^'<]*'))*\s+[\w:]+=)"""  # a tag, up to a value
    r"""([^\s<>/"']+(?=[\s/>])|(?=/?>))"""  # a bare word, or nothing
)


def expanded_robot(text: str, path: Path) -> Element:
    """The <robot> of a URDF or xacro file, whatever its name ends in."""
    robot = parse_robot(text, str(path))
    return parse_robot(expanded(path), str(path)) if needs_xacro(robot) else robot


def parse_robot(text: str, source: str) -> Element:
    """The <robot> of a URDF's text."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // MEGABYTE} MB")
    robot = parse_xml(text, source)
    if robot.tag != "robot":
        raise InputError(f"{source}: not a URDF: it holds <{shown(robot.tag, str)}>, not <robot>")
    return robot


def parse_xml(text: str, source: str) -> Element:
    """As the parsers of ROS and Gazebo, this takes some things that XML forbids.

    They are undeclared prefixes, a declaration that doesn't come first, -- in a comment, a
    bare &, and one value without quotes in a tag.
    """

    def refuse_entity(*_: object) -> None:
        raise InputError(f"{source}: declares XML entities, which are not read; use xacro's macros")

    def blanked(remark: re.Match[str]) -> str:
        is_kept = remark["data"] or not remark[0].endswith(("-->", "?>"))
        return remark[0] if is_kept else "\n" * remark[0].count("\n")

    text = _BARE_AMPERSAND.sub("&amp;", _REMARK.sub(blanked, text))
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    try:
        parser.Parse(_UNQUOTED.sub(r'\1"\2"', text), True)
    except expat.ExpatError as error:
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


def expanded(path: Path) -> str:
    """What xacro makes of a file."""
    try:
        done = subprocess.run(
            [sys.executable, "-m", _PROGRAM, path.resolve()],
            cwd=Path(__file__).parents[3],  # where this robo_sim is, and none of the user's modules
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
    return done.stdout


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
