"""`check`, as the shared code sees it."""

from collections.abc import Sequence
from functools import partial

from atomicbench.commands.check import table
from atomicbench.commands.interface import Command, InWorker
from atomicbench.gate import conclusion
from atomicbench.gate.rules import Evidence, terms_of
from atomicbench.options.command_line import command_line
from atomicbench.options.settings import Output
from atomicbench.results.run import Run

_EVIDENCE = Evidence(has_checks=True, has_times=False)


def _conclude(run: Run) -> conclusion.Conclusion:
    if terms_of(run, _EVIDENCE):
        return conclusion.of_backends(run, _EVIDENCE)
    has_failed = any(result.failed for result in run.results())
    return conclusion.Conclusion(passed=not has_failed and not table.unchecked_backends(run))


def _markdown(runs: Sequence[Run], output: Output) -> str:
    return table.markdown(runs, [_conclude(run) for run in runs])


COMMAND = Command(
    kind="check",
    markdown=_markdown,
    conclude=_conclude,
    evidence=_EVIDENCE,
    work=InWorker(
        module="atomicbench.commands.check.work",
        repeat_with=partial(command_line, ["check"]),
        progress_row=table.progress_row,
    ),
)
