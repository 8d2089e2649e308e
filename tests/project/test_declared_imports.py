"""Every package that the source imports is declared, and does not merely come with another."""

import ast
import re
import sys
import tomllib

from conftest import ROOT

# The distributions whose names do not follow from what is imported.
DISTRIBUTIONS = {"cupy": "cupy-cuda{major}x", "numba.cuda": "numba-cuda", "pynvml": "nvidia-ml-py"}
USED_ONLY_IF_PRESENT = {"torch"}


def imported_names():
    for path in (ROOT / "atomicbench").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def distribution_of(name, major):
    parts = name.split(".")
    package = ".".join(parts[:2]) if parts[0] == "cuda" or parts[1:2] == ["cuda"] else parts[0]
    known = DISTRIBUTIONS.get(package) or DISTRIBUTIONS.get(parts[0])
    if known:
        return known.format(major=major)
    return re.sub(r"[._]", "-", package if parts[0] == "cuda" else parts[0])


def test_each_cuda_extra_leaves_no_import_undeclared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    ours = {*sys.stdlib_module_names, "atomicbench", *USED_ONLY_IF_PRESENT}
    others = {name for name in imported_names() if name.partition(".")[0] not in ours}
    assert "cuda.bindings.nvrtc" in others
    for major in (12, 13):
        lines = project["dependencies"] + extras[f"cuda{major}"] + extras["triton"] + extras["mlir"]
        declared = {re.match(r"[\w-]+", line)[0] for line in lines}
        assert {distribution_of(name, major) for name in others} - declared == set()
