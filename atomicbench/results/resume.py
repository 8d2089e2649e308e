"""Carrying on from an interrupted run, where that gives one honest table."""

from pathlib import Path

from atomicbench.errors import UsageError
from atomicbench.results.run import Run
from atomicbench.results.set_up import differences, set_up_of


def resume(run: Run, saved: Run, path: Path) -> None:
    """Give the fresh `run` the cases of `saved`."""
    # An option that a later release adds is missing from the file, and has its default.
    options = {key: value for key, value in run.options.items() if key in saved.options}
    found = differences(
        {"kind": saved.kind, "option": saved.options, **set_up_of(saved)},
        {"kind": run.kind, "option": options, **set_up_of(run)},
    )
    if found:
        key, old, new = found[0]
        raise UsageError(
            f"--resume: {key} was {old} in {path}, and is now {new}; repeat that run's command on "
            "its machine, or start again without --resume"
        )
    run.cases, run.context, run.extra = saved.cases, saved.context, saved.extra
