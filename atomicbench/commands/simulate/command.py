"""`simulate`, as the shared code sees it."""

from collections.abc import Sequence

from atomicbench.commands.interface import Command
from atomicbench.commands.simulate import table
from atomicbench.gate.conclusion import Conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.settings import Output
from atomicbench.report.markup import paragraphs
from atomicbench.results.run import Run


def _conclude(run: Run) -> Conclusion:
    return Conclusion(passed={result.status for result in run.results()} == {"ok"})


def _markdown(runs: Sequence[Run], output: Output) -> str:
    return paragraphs(table.render(run, output.all_rows) for run in runs) + "\n"


COMMAND = Command(
    kind="simulate",
    markdown=_markdown,
    conclude=_conclude,
    evidence=Evidence(has_checks=True, has_times=False),
)
