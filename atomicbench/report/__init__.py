"""Runs as text and as pictures. Nothing here knows how a figure was measured."""

from collections.abc import Sequence
from pathlib import Path

from atomicbench import files
from atomicbench.errors import UsageError


def require_picture_file(name: str, taken: Sequence[str | None] = ()) -> None:
    """Refuse a name that a plot cannot be saved under. `taken` are the command's other files."""
    files.require_writable(Path(name), "--plot", taken)
    if Path(name).suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--plot: {name} is no .png or .svg; give it one of those endings")
