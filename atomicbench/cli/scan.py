"""`atomicbench scan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from atomicbench.cli import console, step_progress
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.commands import runs
from atomicbench.commands.registry import command_of
from atomicbench.commands.scan.options import Scan
from atomicbench.options.settings import Output
from atomicbench.results.file import Saver


@with_flags(Scan, Output, without=("plot", "bytes"))
def scan(files: Annotated[list[str], typer.Argument(metavar="FILE...")], **flags: Any) -> None:
    """List the atomics in your own kernels, with fixes. This needs no GPU.

    \b
      atomicbench scan kernels.cu
      atomicbench scan package.whl --arch sm_90 --fail-on native-exists

    A FILE is .cu, .ptx, a cubin, a fatbin, an object, a library, an executable, a wheel, a folder,
    or a .py with Numba, CuPy or Triton kernels. A Python file is run, but only if you name it.
    """
    from atomicbench.commands.scan import saved, work

    settings, output = make(Scan, given(flags)), make(Output, given(flags))
    runs.require_exportable(command_of("scan"), output)
    saver = Saver(Path(output.output), "--output", files) if output.output else None
    with step_progress.shown() as progress:
        run = work.scan(files, settings, progress)
    console.deliver([run], output)
    if output.format == "csv" and saved.inventory_of(run).has_gaps:
        console.say("Some code was not read, which CSV cannot show; see `--format markdown`.")
    if saver:
        saver.save(run)
    raise typer.Exit(console.exit_status(runs.conclude(run), output.format))
