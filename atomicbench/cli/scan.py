"""`atomicbench scan`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.commands import runs
from atomicbench.commands.registry import command_of
from atomicbench.commands.scan.options import Scan
from atomicbench.options.settings import Output
from atomicbench.report.markup import printable
from atomicbench.results.file import Saver

if TYPE_CHECKING:
    from atomicbench.commands.scan.work import Progress

SECONDS_BETWEEN_LINES = 2  # of progress, where there is no terminal to draw a bar on


@with_flags(Scan, Output, without=("plot", "bytes"))
def scan(files: Annotated[list[str], typer.Argument(metavar="FILE...")], **flags: Any) -> None:
    """List the atomics in your own kernels, with fixes. This needs no GPU.

    \b
      atomicbench scan kernels.cu
      atomicbench scan package.whl --arch sm_90 --fail-on native-exists

    A FILE is .cu, .ptx, a cubin, a fatbin, an object, a library, an executable, a wheel, a folder
    of those binaries, or a .py with Numba, CuPy or Triton kernels. A Python file is run.
    """
    from atomicbench.commands.scan import work

    settings, output = make(Scan, given(flags)), make(Output, given(flags))
    runs.require_exportable(command_of("scan"), output)
    saver = Saver(Path(output.output), "--output", files) if output.output else None
    with _bar() if sys.stderr.isatty() else _lines() as progress:
        run = work.scan(files, settings, progress)
    console.deliver([run], output)
    if saver:
        saver.save(run)
    raise typer.Exit(console.exit_status(runs.conclude(run), output.format))


@contextmanager
def _lines() -> Iterator["Progress"]:
    last = time.monotonic()

    def show(doing: str, done: int, total: int) -> None:
        nonlocal last
        is_first_of_many = done == 0 and total > 1
        if is_first_of_many or (total and time.monotonic() - last > SECONDS_BETWEEN_LINES):
            last = time.monotonic()
            console.say(f"[{done + 1}/{total}] {doing}")

    yield show


@contextmanager
def _bar() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, text, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("compiling", total=None)

        def show(doing: str, done: int, total: int) -> None:
            bar.update(task, description=printable(doing), completed=done, total=total or None)

        yield show
