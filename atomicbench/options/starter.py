"""A backend file to start from: a built-in one, under a comment on how to make it your own."""

import textwrap
from pathlib import Path

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.options.backends import (
    DEFAULT,
    SUFFIXES,
    TAKES,
    Build,
    find_backends,
    is_for_gpu_only,
)

_ADVICE = """\
A backend for atomicbench, on the {where}. It works as it is, as a copy of `{name}`.

To measure your library, {bring} it here and call it from the atomic_ functions below:

{example}

Each returns the value that the slot had. Delete those that you lack; their cases are then
`unsupported`. To race this against the built-in one, and to judge a change to your library:

    atomicbench --device {device} --backends {name},{file}
    atomicbench --device {device} --backends {file}{include} --against main --fail-above 10%
"""
_CXX = """\
#include <mylib/atomics.hpp>

template <class T> {qualifier} T atomic_add(T* slot, T value) {{
  return mylib::fetch_add(slot, value);
}}"""
_PYTHON = """\
import mylib

def atomic_add(array, index, value):
    return mylib.fetch_add(array, index, value)"""


def usual_device(path: Path) -> str | None:
    """None for Python, whose files look alike."""
    if path.suffix.lower() == ".py":
        return None
    return "cuda" if is_for_gpu_only(str(path)) else "cpu"


def write(path: Path, device: str) -> list[str]:
    """Returns a command that runs it."""
    if path.suffix.lower() not in SUFFIXES[device]:
        raise UsageError(
            f"init: {path} is no backend's name; end it in .cuh for a GPU, .hpp or .py"
        )
    files.require_writable(path, "init")
    if path.exists():
        raise UsageError(f"init: {path} already exists; name another file")
    python = usual_device(path) is None
    name = DEFAULT[device][not python]
    example = _CXX.format(qualifier="__device__" if device == "cuda" else "inline")
    advice = _ADVICE.format(
        where="GPU" if device == "cuda" else "CPU",
        bring="import" if python else "include",
        example=textwrap.indent(_PYTHON if python else example, "    "),
        include="" if python else " --include include",
        file=" ".join(path.name.splitlines()),
        name=name,
        device=device,
    )
    lines = (f"{'#' if python else '//'} {line}".rstrip() for line in advice.splitlines())
    (built_in,) = find_backends([name], device, Build(), {})
    # Once it is edited, only its owner can say that it takes an order.
    body = [line for line in built_in.path.read_text().split("\n") if not TAKES.search(line)]
    files.replace(path, "\n".join([*lines, "", *body]).encode())
    return ["atomicbench", "--device", device, "--backends", f"{name},{path}"]
