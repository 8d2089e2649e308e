"""Runs as text and as pictures. Nothing here knows how a figure was measured."""

from collections.abc import Sequence
from pathlib import Path

from atomicbench import files
from atomicbench.errors import UsageError

PLOT_MARK = "Drawn by atomicbench"  # in a picture's metadata, which is at the start of its file
_METADATA_BYTES = 4096


def require_picture_file(name: str, taken: Sequence[str | None] = ()) -> None:
    """Refuse a name that a plot cannot be saved under. `taken` are the command's other files."""
    files.require_writable(Path(name), "--plot", taken)
    if Path(name).suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--plot: {name} is no .png or .svg; give it one of those endings")
    if is_foreign_picture(Path(name)):
        raise UsageError(
            f"--plot: {name} holds something other than our plot; name another file, or delete "
            "it first"
        )


def is_foreign_picture(path: Path) -> bool:
    """Whether a plot saved here would replace anything but an earlier plot of ours."""
    if not files.holds_data(path):
        return False
    with path.open("rb") as file:
        return PLOT_MARK.encode() not in file.read(_METADATA_BYTES)
