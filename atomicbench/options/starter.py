"""`init`: a short backend file that works as it is, and shows where the user's library goes."""

import shlex
from pathlib import Path
from string import Template

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.options.backends import DEFAULT, SUFFIXES, is_for_gpu_only

_TEMPLATES = Path(__file__).with_name("starters")


def usual_device(path: Path) -> str | None:
    """The device that a file's ending implies. A Python file could be for either."""
    if path.suffix.lower() == ".py":
        return None
    return "cuda" if is_for_gpu_only(str(path)) else "cpu"


def write(path: Path, device: str) -> list[str]:
    """Write the file, and return the words of a command to try it with."""
    if path.suffix.lower() not in SUFFIXES[device]:
        raise UsageError(
            f"init: {path} is no backend's name; end it in .cuh for a GPU, .hpp or .py"
        )
    files.require_writable(path, "init")
    if path.exists():
        raise UsageError(f"init: {path} already exists; name another file")
    is_python = path.suffix.lower() == ".py"
    template = _TEMPLATES / f"{device}.{'py' if is_python else 'hpp'}.in"
    name = shlex.quote(" ".join(path.name.splitlines()))
    files.replace(path, Template(template.read_text()).substitute(file=name).encode())

    if device == "cuda":
        return ["atomicbench", "check", "--device", "model", "--backends", str(path)]
    python_rival, cxx_rival = DEFAULT["cpu"]
    rival = python_rival if is_python else cxx_rival
    return ["atomicbench", "--device", "cpu", "--backends", f"{rival},{path}"]
