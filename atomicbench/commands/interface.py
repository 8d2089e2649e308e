"""What each command tells the code that all commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from atomicbench.gate.conclusion import Conclusion
from atomicbench.gate.rules import Evidence, Terms
from atomicbench.options.settings import MAX_CASES, Output, Settings
from atomicbench.results.run import Case, Run


@dataclass(frozen=True, kw_only=True)
class InWorker:
    """How a command runs in the worker."""

    module: str  # it has the functions of `worker.job.Steps`, and only the worker imports it
    # The command line that repeats a run, from its options, those given, and the config file.
    repeat_with: Callable[[dict[str, Any], Settings, str | None], str | None]
    progress_row: Callable[[Run, Case], str]  # what to say of a case that has just ended
    quicker: str = ""  # a command to suggest when a run will be long; it may name {options}


def _no_files(settings: Settings, taken: Sequence[str | None]) -> None:
    return None


@dataclass(frozen=True, kw_only=True)
class Command:
    """Each command's folder has one of these, as `COMMAND` in its `command.py`."""

    kind: str  # of its runs, and the name of its folder
    markdown: Callable[[Sequence[Run], Output], str]  # the report of one run, or of several
    conclude: Callable[[Run], Conclusion]  # its gate rule, which gives the exit status
    evidence: Evidence  # what its runs can show
    work: InWorker | None = None  # None if it needs no worker
    # Refuses any file of its own that it could not write, given the files that are taken. Returns
    # what writes them from the finished run and says so, if the settings ask for any.
    own_files: Callable[[Any, Sequence[str | None]], Callable[[Run], str] | None] = _no_files
    # What `compare` prints of two runs in a format, and concludes, if they do not have backends.
    report_changes: Callable[[Run, Run, Terms, str], tuple[str, Conclusion]] | None = None
    plot_axes: Sequence[str] = ()  # a plot goes along one of these if no axis was swept
    max_cases: int | None = MAX_CASES  # in a saved run
