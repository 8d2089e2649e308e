"""`atomicbench report`."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.commands.runs import runs_in
from atomicbench.options.settings import Output
from atomicbench.report import other_json
from atomicbench.results import file


@with_flags(Output, without=("output",))
def report(files: Annotated[list[str], typer.Argument(metavar="FILE...")], **flags: Any) -> None:
    """Print or plot saved runs. Several go side by side."""
    output = make(Output, given(flags))
    console.require_plottable(output, files)
    gc.disable()  # it would walk millions of samples again and again, and this process is brief
    may_hold_no_run = len(files) == 1 and not output.plot and output.format != "gbench"
    runs, default_labels = [], []
    for name in files:
        document = file.read_json(name)
        if may_hold_no_run and (text := other_json.render(document, output.format, name)):
            console.print_report(text, output.format)
            return
        in_file = runs_in(document, name)
        for run in in_file:
            runs.append(run)
            default_labels.append(Path(name).stem if len(in_file) == 1 else None)
    if len(runs) > 1 and output.format != "json":
        for run, label in zip(runs, default_labels, strict=True):
            run.options["label"] = run.options.get("label") or label
    console.deliver(runs, output)
