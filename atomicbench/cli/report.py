"""`atomicbench report`."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.options.settings import Output
from atomicbench.results.file import load


@with_flags(Output, without=("output",))
def report(files: Annotated[list[str], typer.Argument(metavar="FILE...")], **flags: Any) -> None:
    """Print or plot saved runs. Several go side by side."""
    output = make(Output, given(flags))
    console.require_usable(output, files)
    gc.disable()  # it would walk millions of samples again and again, and this process is brief
    runs = [load(name) for name in files]
    if len(runs) > 1 and output.format != "json":
        for name, run in zip(files, runs, strict=True):
            run.options["label"] = run.options.get("label") or Path(name).stem
    console.deliver(runs, output)
