"""`inspect`, as the shared code sees it."""

from collections.abc import Sequence
from functools import partial

from atomicbench.commands.inspect import table
from atomicbench.commands.interface import Command, InWorker
from atomicbench.gate import conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.command_line import command_line
from atomicbench.options.settings import Output
from atomicbench.results.run import Run

_EVIDENCE = Evidence(has_checks=False, has_times=False)


def _conclude(run: Run) -> conclusion.Conclusion:
    return conclusion.of_backends(run, _EVIDENCE)


def _markdown(runs: Sequence[Run], output: Output) -> str:
    return table.markdown(runs, [_conclude(run) for run in runs])


COMMAND = Command(
    kind="inspect",
    markdown=_markdown,
    conclude=_conclude,
    evidence=_EVIDENCE,
    work=InWorker(
        module="atomicbench.commands.inspect.work",
        repeat_with=partial(command_line, ["inspect"]),
        progress_row=table.progress_row,
    ),
)
