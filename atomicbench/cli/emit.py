"""`advise --emit`."""

from pathlib import Path

from atomicbench.cli.console import say
from atomicbench.report import emit
from atomicbench.results.run import Run

require_free = emit.require_free


def write(run: Run, path: Path) -> None:
    say(emit.write(run, path))
