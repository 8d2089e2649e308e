"""What can be done with a run of any command: load it, print it, draw it, or compare it."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from atomicbench.commands.interface import Command
from atomicbench.commands.registry import command_of
from atomicbench.errors import UsageError
from atomicbench.gate import changes, comparison
from atomicbench.gate.conclusion import Conclusion
from atomicbench.gate.rules import Terms
from atomicbench.options.settings import Output
from atomicbench.report import exports
from atomicbench.results import figures, file
from atomicbench.results.run import Run

if TYPE_CHECKING:
    from atomicbench.report.plot import Picture


def load(path: str | os.PathLike[str]) -> Run:
    """Read a saved run. Raises `UsageError` if it is damaged or from a newer release."""
    run, *more = load_all(path)
    if more:
        raise UsageError(
            f"{path} holds {1 + len(more)} runs, and one is needed here; give one of the files "
            "that it was made from, or give it alone to `report` or `compare`"
        )
    return run


def load_all(path: str | os.PathLike[str]) -> list[Run]:
    return runs_in(file.read_json(path), path)


def runs_in(document: Any, path: object) -> list[Run]:
    """The runs in parsed JSON. `path` is for messages."""
    return file.runs_in(document, path, lambda kind: command_of(kind).max_cases)


def conclude(run: Run) -> Conclusion:
    return command_of(run.kind).conclude(run)


def render(runs: Sequence[Run], output: Output) -> str:
    """One run, or several side by side, in the format that `output` names."""
    if output.format == "json":
        return exports.as_json(runs)
    runs = [figures.as_shown(run) for run in runs]
    if output.format == "csv":
        return exports.as_csv(runs)
    if output.format == "gbench":
        for run in runs:
            require_exportable(command_of(run.kind), output)
        return exports.as_gbench(runs)
    if len({run.kind for run in runs}) != 1:
        raise UsageError("these runs are not of one kind; report each command's runs apart")
    return command_of(runs[0].kind).markdown(runs, output)


def require_exportable(command: Command, output: Output) -> None:
    if output.format == "gbench" and not command.evidence.has_times:
        raise UsageError(f"--format: `{command.kind}` has no times for gbench; use json or csv")


def draw(runs: Sequence[Run]) -> "Picture":
    from atomicbench.report import plot  # Matplotlib is slow to import

    runs = [figures.as_shown(run) for run in runs if run.cases]
    if not runs or not command_of(runs[0].kind).evidence.has_times:
        raise UsageError("--plot: there are no timings to draw; give a run that was timed")
    return plot.draw(runs, command_of(runs[0].kind).plot_axes)


def compare(
    before: Run, after: Run, control: str | None, fail_above: float | None, strict: bool = False
) -> comparison.Comparison:
    """Of two runs that have backends."""
    comparison.require_comparable(before, after, control)
    return comparison.compare(before, after, _terms(after, fail_above, strict), control)


def report_changes(
    before: Run,
    after: Run,
    control: str | None,
    fail_above: float | None,
    strict: bool = False,
    format: str = "markdown",
) -> tuple[str, Conclusion]:
    """What `compare` prints, and how it ends."""
    if own_report := command_of(after.kind).report_changes:
        if control:
            raise UsageError(f"--control: a run of `{after.kind}` has no backends; drop it")
        comparison.require_comparable(before, after, control)
        return own_report(before, after, _terms(after, fail_above, strict), format)
    found = compare(before, after, control, fail_above, strict)
    return changes.render(found, format), found.conclusion


def _terms(run: Run, fail_above: float | None, strict: bool) -> Terms:
    evidence = command_of(run.kind).evidence
    return Terms(evidence, fail_above, is_gate=strict or fail_above is not None)
