"""Finds the files that come with robo_sim, in a checkout or wherever it was installed."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from robo_sim.core.errors import InputError
from robo_sim.files.access import user_path


def config_folder() -> Path:
    """The folder with params.yaml, the RViz views and the folders of routes, robots and maps."""
    parents = Path(__file__).resolve().parents
    checkout = parents[2] / "config"
    for folder in (checkout, *(parent / "share/robo_sim/config" for parent in parents)):
        if (folder / "robo_sim.rviz").is_file():
            return folder
    raise InputError("robo_sim's config folder is missing: install the package again")


def version() -> str:
    """The release, from package.xml."""
    return ElementTree.parse(config_folder().parent / "package.xml").findtext("version", "")


def shipped(folder: str) -> dict[str, Path]:
    """The shipped routes, robots, maps, floors or scenarios, by name."""
    return {path.stem: path for path in sorted((config_folder() / folder).glob("*.yaml"))}


def file_or_shipped(kind: str, name: str) -> Path:
    """The file of this name, or else the shipped route, robot, map, floor or scenario."""
    path = user_path(name)
    if os.path.exists(path) and not path.is_dir():
        return path
    return shipped_file(kind, name)


def shipped_file(kind: str, name: str) -> Path:
    """For a name that has turned out to be no file's."""
    known = shipped(f"{kind}s")
    key = re.sub(r"[- ]", "_", name.lower()).removesuffix(".yaml")
    if key not in known:
        raise InputError(
            f"{kind} is {name}, but must be an existing file or one of {', '.join(known)}"
        )
    return known[key]


def is_file_or_shipped(kind: str, name: str) -> bool:
    """Whether `file_or_shipped` finds it."""
    try:
        return bool(file_or_shipped(kind, name))
    except InputError:
        return False
