"""`scan`, as the shared code sees it."""

from collections.abc import Sequence

from atomicbench.commands.interface import Command
from atomicbench.commands.scan import table
from atomicbench.commands.scan.records import lined_up, scan_gate
from atomicbench.gate.conclusion import Conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.settings import Output
from atomicbench.report.markup import paragraphs
from atomicbench.results.run import Run


def _conclude(run: Run) -> Conclusion:
    if gate := scan_gate(run):
        return Conclusion(gate.passed, table.gate_line(gate))
    return Conclusion(passed=True)


def _markdown(runs: Sequence[Run], output: Output) -> str:
    return paragraphs(table.render(run, output.all_rows) for run in runs) + "\n"


COMMAND = Command(
    kind="scan",
    markdown=_markdown,
    conclude=_conclude,
    evidence=Evidence(has_checks=False, has_times=False),
    line_up=lined_up,
    max_cases=None,  # a sweep is refused before it has many, but a large library is not
)
