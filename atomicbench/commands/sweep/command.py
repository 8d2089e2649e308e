"""The plain command, as the shared code sees it."""

from collections.abc import Sequence
from typing import Any

from atomicbench.commands.interface import Command, InWorker
from atomicbench.commands.sweep import table
from atomicbench.gate import conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.command_line import command_line
from atomicbench.options.settings import Output, Settings
from atomicbench.report import progress_rows
from atomicbench.results.run import Run

_EVIDENCE = Evidence(has_checks=True, has_times=True)


def _conclude(run: Run) -> conclusion.Conclusion:
    return conclusion.of_backends(run, _EVIDENCE)


def _markdown(runs: Sequence[Run], output: Output) -> str:
    return table.markdown(runs, output, [_conclude(run) for run in runs])


def _repeat_with(options: dict[str, Any], asked: Settings, config: str | None) -> str | None:
    if asked.budget is None:  # one that is given is spent in full, and the default is not
        options = options | {"budget": None}
    return command_line([], options, asked, config, always=("device", "n", "block_size"))


COMMAND = Command(
    kind="sweep",
    markdown=_markdown,
    conclude=_conclude,
    evidence=_EVIDENCE,
    work=InWorker(
        module="atomicbench.commands.sweep.work",
        repeat_with=_repeat_with,
        progress_row=progress_rows.figures_and_verdicts,
        quicker="atomicbench --device {device} --n 1e7 --types int32,float32 --budget 0.2 "
        "--timeout 2",
    ),
)
