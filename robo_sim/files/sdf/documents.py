"""From an SDF file or text to its <sdf> element, through xacro, model.config or URDF."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import shown
from robo_sim.files.access import MEGABYTE, read_text
from robo_sim.files.sdf.errors import MAX_BYTES, LimitError, NotSdfError
from robo_sim.files.sdf.from_urdf import as_sdf
from robo_sim.files.sdf.lookup import Lookup
from robo_sim.files.xml_text import expanded, needs_xacro, parse_xml

# What else a file with a world's ending may hold, by a sign of it.
_OTHER_FORMATS = {
    r"<%": "not SDF yet, but an ERB template; use the output of 'erb FILE'",
    r"\{%": "not SDF yet, but a Jinja template",
    r"\Aversion https://git-lfs": "is only a Git LFS pointer; fetch the file with 'git lfs pull'",
    r"\A#VRML_SIM": "is a world of the Webots simulator, not Gazebo's SDF; give a Nav2 map of it",
    r'(?m)^[ \t]*(include[ \t]+"|define[ \t]+\w+[ \t]+\w+|resolution[ \t]+[\d.]|\w+\s?\()': (
        "is in the format of the Stage simulator, not Gazebo's SDF; give its floor plan's bitmap "
        "as the image of a Nav2 map"
    ),
}


class Documents:
    """Those of one world, which share the limit on bytes."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._bytes = lookup, 0
        self._chosen: dict[Path, Path] = {}

    def read(self, path: Path) -> Element:
        """The <sdf> of a file."""
        root = self._parsed_file(path)
        has_macros = path.suffix.lower() == ".xacro" or any(
            element.tag.startswith("xacro:") for element in root.iter()
        )
        if has_macros and needs_xacro(root):
            root = self._parsed(expanded(path), str(path))
        return _as_sdf(root, str(path))

    def parse(self, text: str, source: str) -> Element:
        """The <sdf> of a text."""
        root = self._parsed(text.removeprefix("\ufeff"), source)
        if any(element.tag.startswith("xacro:") for element in root.iter()):
            raise InputError(f"{source}: has xacro's macros; give the output of 'xacro FILE'")
        return _as_sdf(root, source)

    def model_file(self, uri: str, named_in: Path) -> Path | None:
        """Of the files that a model.config lists, the one in the newest version of SDF."""
        path = self._lookup.model(uri, named_in)
        if path and path.name == "model.config":
            if path not in self._chosen:
                listed = self._parsed_file(path).findall("sdf")
                name = max(listed, key=_version).text if listed else None
                self._chosen[path] = path.parent / (name or "model.sdf").strip()
            path = self._chosen[path]
        return path if path and self._lookup.is_file(path) else None

    def _parsed_file(self, path: Path) -> Element:
        return self._parsed(read_text(path, MAX_BYTES), str(path))

    def _parsed(self, text: str, source: str) -> Element:
        self._bytes += len(text)
        if self._bytes > MAX_BYTES:
            raise LimitError(
                f"{source}: takes the XML past the limit of {MAX_BYTES // MEGABYTE} MB"
            )
        try:
            return parse_xml(text, source)
        except InputError:
            for sign, cause in _OTHER_FORMATS.items():
                if ("<sdf" not in text or "%" in sign) and re.search(sign, text):
                    raise NotSdfError(f"{source}: {cause}") from None
            raise


def _as_sdf(root: Element, source: str) -> Element:
    if root.tag == "robot":
        return as_sdf(root)
    if root.tag != "sdf":
        raise NotSdfError(f"{source}: not SDF: it holds <{shown(root.tag, str)}>, not <sdf>")
    return root


def _version(listed: Element) -> list[int]:
    """1.10 is newer than 1.9."""
    return [int(number) for number in re.findall(r"\d{1,9}", listed.get("version", ""))]
