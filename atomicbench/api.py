"""Running a sweep from Python."""

import os
from pathlib import Path

from atomicbench.errors import UsageError
from atomicbench.measure.supervisor import Supervisor
from atomicbench.options.command import command_for
from atomicbench.options.sweep import Sweep, inputs_of
from atomicbench.report import render
from atomicbench.results.file import Saver, load
from atomicbench.results.run import Run

__all__ = ["Run", "Sweep", "UsageError", "load", "render", "run"]

Run._repr_markdown_ = render  # type: ignore[attr-defined]  # so that a notebook shows the table


def run(sweep: Sweep, *, output: str | os.PathLike[str] | None = None) -> Run:
    """Measure the sweep. With `output`, save the run there as its cases finish.

    Bad options or set-up raise `UsageError`. A backend that fails has that status in its result.
    """
    saver = Saver(Path(output), "output", inputs_of(sweep)) if output else None
    with Supervisor("sweep", sweep) as supervisor:
        supervisor.run.context["command"] = command_for("sweep", supervisor.run.options, sweep)
        for _ in supervisor.measure():
            if saver:
                saver.save(supervisor.run)
    return supervisor.run
