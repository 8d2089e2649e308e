"""`atomicbench simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from atomicbench.cli import console, step_progress
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.commands import runs
from atomicbench.commands.registry import command_of
from atomicbench.commands.simulate.options import Simulate
from atomicbench.options.settings import Output
from atomicbench.results.file import Saver


@with_flags(Simulate, Output, without=("plot", "bytes"))
def simulate(file: Annotated[str, typer.Argument(metavar="FILE")], **flags: Any) -> None:
    """Find the data races in your own kernel. This needs no GPU.

    \b
      atomicbench simulate sum.cu --grid 2 --block-size 32 --arg int32:64=1 --arg int32:1
      atomicbench simulate sum.cu       # prints its parameters, and a command to start from

    A FILE is .cu, .ptx, or a .py with a Numba, Triton or CuPy kernel. A Python file is run.
    """
    from atomicbench.commands.simulate import work

    settings, output = make(Simulate, given(flags)), make(Output, given(flags))
    runs.require_exportable(command_of("simulate"), output)
    saver = Saver(Path(output.output), "--output", [file]) if output.output else None
    with step_progress.shown(announces_start=False) as progress:
        run = work.simulate_file(file, settings, progress)
    console.deliver([run], output)
    if saver:
        saver.save(run)
    raise typer.Exit(console.exit_status(runs.conclude(run), output.format))
