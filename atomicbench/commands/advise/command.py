"""`advise`, as the shared code sees it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from atomicbench.commands.advise import emit, table
from atomicbench.commands.advise.options import Advice
from atomicbench.commands.interface import Command, InWorker
from atomicbench.gate import conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.command_line import command_line
from atomicbench.report import progress_rows
from atomicbench.results.run import Run

_EVIDENCE = Evidence(has_checks=True, has_times=True)


def _own_files(advice: Advice, taken: Sequence[str | None]) -> Callable[[Run], str] | None:
    if not advice.emit:
        return None
    emit.require_free(advice.emit, taken)
    return partial(emit.write, path=Path(advice.emit))


COMMAND = Command(
    kind="advise",
    markdown=table.markdown,
    conclude=partial(conclusion.of_backends, evidence=_EVIDENCE),
    evidence=_EVIDENCE,
    work=InWorker(
        module="atomicbench.commands.advise.work",
        repeat_with=partial(command_line, ["advise"]),
        progress_row=progress_rows.figures,
    ),
    own_files=_own_files,
)
