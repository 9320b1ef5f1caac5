"""The compiled code stays fast and safe. This reads the C that Cython writes."""

import ast
import re

import pytest

from robo_sim import compiled

pytest.importorskip("Cython")

# A declared function is hot if it returns a C type, unless its line says that it uses objects.
DECLARATION = re.compile(r"^ *cp?def (?P<type>.*?) ?(?P<name>\w+)\(.*\)(?P<rest>.*)$", re.MULTILINE)
C_TYPE = re.compile(
    r"void|double|bint|long long|u?int\w*|Py_ssize_t|\(.*\)|Covariance|HeadingError"
)
OBJECT_WORK = re.compile(
    r"Py(Float|Long|Int|Bool|Complex)_From\w*\(|PyNumber_|Py(Tuple|List)_New|GetModuleGlobalName"
    r"|[GS]etItemInt\(|PyObject_(GetAttr|SetAttr|\w*Call|RichCompare|[GS]etItem|GetIter|IsTrue)"
)
# Cython heads each piece of C with the line that it came from.
PIECE = re.compile(r'/\* "([^"]+)":(\d+)\n.*?\*/(.*?)(?=/\* "|\n}\n)', re.DOTALL)


def c_functions(pxd):
    return [found for found in DECLARATION.finditer(pxd) if C_TYPE.fullmatch(found["type"])]


def swallowing(pxd):
    """Without an except clause, Cython 0.29 prints an exception and goes on."""
    return [f["name"] for f in c_functions(pxd) if not f["rest"].strip().startswith("except")]


def hot_lines(source):
    pxd, tree = source.with_suffix(".pxd").read_text(), ast.parse(source.read_text())
    scopes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    for found in c_functions(pxd):
        is_method = found[0].startswith(" ")
        owner = scopes[re.findall(r"class (\w+)", pxd[: found.start()])[-1]] if is_method else tree
        function = next(node for node in owner.body if getattr(node, "name", "") == found["name"])
        if "# uses objects" not in found["rest"]:
            yield from range(function.body[0].lineno, function.end_lineno + 1)


def slow_lines(source, folder):
    from Cython.Compiler.Main import compile as translate

    hot = set(hot_lines(source))
    c_file = folder / "module.c"
    result = translate(
        str(source), output_file=str(c_file), compiler_directives=compiled.DIRECTIVES
    )
    assert not result.num_errors
    c_code = c_file.read_text()
    assert '__Pyx_WriteUnraisable("robo_sim' not in c_code
    pieces = [(int(n), c) for file, n, c in PIECE.findall(c_code) if file.endswith(source.name)]
    assert not hot or hot & dict(pieces).keys(), "Cython's output has changed its form"
    lines = source.read_text().splitlines()
    slow = sorted(hot & {line for line, code in pieces if OBJECT_WORK.search(code)})
    return [f"{source.name}:{line}: {lines[line - 1].strip()}" for line in slow]


@pytest.mark.parametrize("source", compiled.modules(), ids=lambda path: path.stem)
def test_no_declared_function_can_swallow_an_exception(source):
    assert swallowing(source.with_suffix(".pxd").read_text()) == []


@pytest.mark.long
@pytest.mark.parametrize("source", compiled.modules(), ids=lambda path: path.stem)
def test_no_hot_function_works_on_python_objects(source, tmp_path):
    assert slow_lines(source, tmp_path) == []


def test_both_checks_find_their_fault(tmp_path):
    pxd = "cdef class Wheel:\n    cdef double roll(self, double speed) except? -1\n"
    (tmp_path / "wheel.pxd").write_text(pxd)
    (tmp_path / "wheel.py").write_text(
        "GAIN = 2.0\nclass Wheel:\n    def roll(self, speed):\n"
        "        speed += 1\n        return GAIN * speed\n"
    )
    assert slow_lines(tmp_path / "wheel.py", tmp_path) == ["wheel.py:5: return GAIN * speed"]
    assert swallowing(pxd.replace(" except? -1", "")) == ["roll"]
