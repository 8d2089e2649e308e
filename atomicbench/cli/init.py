"""`atomicbench init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from atomicbench.options import parsers, starter
from atomicbench.options.settings import Settings
from atomicbench.report.markup import printable

Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="cpu or cuda. [default: cuda for .cuh, cpu for .hpp, and this machine's for .py]",
    ),
]


def init(file: Annotated[str, typer.Argument(metavar="FILE")], device: Device = None) -> None:
    """Write a working .cuh, .hpp or .py backend to start from."""
    from atomicbench.devices.select import device_kind  # it brings NumPy

    path, asked = Path(parsers.path(file)), Settings(device=device or "auto").device
    kind = (starter.usual_device(path) if asked == "auto" else None) or device_kind(asked)
    command = starter.write(path, kind)
    print(printable(f"Wrote {path}. Put your own atomics in it, and run: {shlex.join(command)}"))
