"""Progress on stderr, for a command that works through its steps with no worker."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from atomicbench.cli import console
from atomicbench.report.markup import printable

SECONDS_BETWEEN_LINES = 2  # where there is no terminal to draw a bar on

Show = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much


def shown(announces_start: bool = True) -> AbstractContextManager[Show]:
    """A bar, or else lines. Without `announces_start`, work that ends soon prints no line."""
    return _bar() if sys.stderr.isatty() else _lines(announces_start)


@contextmanager
def _lines(announces_start: bool) -> Iterator[Show]:
    last = 0.0

    def show(doing: str, done: int, total: int) -> None:
        nonlocal last
        last = last or time.monotonic()  # what came before the first step does not count
        is_first_of_many = announces_start and done == 0 and total > 1
        if is_first_of_many or time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            console.say(f"[{done + 1}/{total}] {doing}" if total else doing)

    yield show


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, text, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("compiling", total=None)

        def show(doing: str, done: int, total: int) -> None:
            bar.update(task, description=printable(doing), completed=done, total=total or None)

        yield show
