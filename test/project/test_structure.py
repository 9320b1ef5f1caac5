import ast
import graphlib
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from robo_sim.cli.main import main
from robo_sim.compiled import library

from helpers import ROOT

ROOMS = "compiled core physics files simulation view studies nodes learning testing cli".split()
# The imports against the layers, inside the methods plot and show.
UPWARD = {
    ("robo_sim.simulation.result", "robo_sim.view.figures.mission"),
    ("robo_sim.simulation.result", "robo_sim.view.replay"),
    ("robo_sim.simulation.world", "robo_sim.view.replay"),
}
# These pick a module by its name at run time, within their own layer or from the top.
IMPORT_BY_NAME = {
    "robo_sim.__init__",
    "robo_sim.compiled",
    "robo_sim.cli.main",
    "robo_sim.nodes.main",
    "robo_sim.nodes.support.topics",
    "robo_sim.testing.node_site.sitecustomize",
    "robo_sim.testing.host",
}

PACKAGE = ROOT / "robo_sim"
MODULES = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}


def imported_by(module):
    """Also inside functions and under TYPE_CHECKING, which only hide a circle."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module, node.module) not in UPWARD:
            assert node.level == 0, f"{module} has a relative import"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def imports_of(layer):
    inside = [module for module in MODULES if module.split(".")[1] == layer]
    return [name.split(".") for module in inside for name in imported_by(module)]


def libraries_of(layer):
    return {parts[0] for parts in imports_of(layer)} - sys.stdlib_module_names - {"robo_sim"}


@pytest.mark.parametrize("room", ROOMS)
def test_imports_point_one_way(room):
    used = {parts[1] for parts in imports_of(room) if parts[0] == "robo_sim"}
    assert used <= set(ROOMS[: ROOMS.index(room) + 1])
    assert room in ("nodes", "testing") or "rclpy" not in libraries_of(room)


def test_no_import_hides_from_these_tests():
    sources = {module: path.read_text(encoding="utf-8") for module, path in MODULES.items()}
    by_name = re.compile(r"import_module|__import__|import importlib|\brunpy\b")
    assert {module for module in sources if by_name.search(sources[module])} == IMPORT_BY_NAME
    for module, above in UPWARD:
        assert sources[module].count(f"from {above} import") == 1


def test_no_imports_go_round_in_a_circle():
    graph = {module: set(imported_by(module)) & MODULES.keys() for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_the_manuals_paths_exist_and_the_tour_is_short():
    page = (ROOT / "docs/development.md").read_text(encoding="utf-8")
    models = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    paths = re.findall(rf"`((?:{'|'.join(ROOMS)})/[\w./]*)`", page + models)
    assert [path for path in paths if not (PACKAGE / path).exists()] == []
    lines = {}
    for path, names in re.findall(r"^\| `([\w/]+\.py)`[ a-z]* \| (`.*`) \|", page, re.MULTILINE):
        source = (PACKAGE / path).read_text(encoding="utf-8")
        assert all(f"def {name}(" in source for name in re.findall(r"(\w+)`", names)), path
        lines[path] = source.count("\n")
    assert len(lines) == 12
    assert sum(lines.values()) < 2000


def test_package_xml_names_every_dependency():
    declared = {item.text for item in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    optional = {"rosbags", "xacro", "trimesh", "collada", "nav2_msgs", "pytest"}
    optional |= {"gazebo_msgs", "simulation_interfaces", "gymnasium"}
    used = set().union(*map(libraries_of, ROOMS)) - optional
    assert {name for name in used if not {name, f"python3-{name.lower()}"} & declared} == set()


def test_the_version_is_new_and_the_same_everywhere(capsys):
    declared = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert re.findall(r'version="(.*)"', (ROOT / "setup.py").read_text()) == [declared]
    # The minor version counts the releases, and each earlier one has its folder of pinned results.
    assert int(declared.split(".")[1]) == len(list(ROOT.glob("test/release/*/results.json"))) + 1
    mode = "compiled" if library() else "uncompiled"
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"robo_sim {declared}, {mode}\n"


def test_help_loads_no_heavy_library():
    words = [sys.executable, "-X", "importtime", "-m", "robo_sim", "--help"]
    helped = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=True, timeout=60)
    assert "calibrate" in helped.stdout
    assert not re.search("numpy|scipy|matplotlib", helped.stderr)


def test_importing_robo_sim_needs_no_optional_package():
    optional = {"rclpy", "pytest", "gymnasium"}
    program = f"import sys; from robo_sim import *; assert not {optional} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, timeout=60)
