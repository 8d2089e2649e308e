"""`scan`, as the shared code sees it."""

from collections.abc import Sequence

from atomicbench.commands.interface import Command
from atomicbench.commands.scan import account, comparison_table, saved, table
from atomicbench.gate.conclusion import Conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.settings import Output
from atomicbench.report.markup import paragraphs
from atomicbench.results.run import Run, context_of


def _conclude(run: Run) -> Conclusion:
    return account.conclude(saved.inventory_of(run), saved.strings(run.options.get("fail_on")))


def _report(run: Run, output: Output) -> str:
    inventory = saved.inventory_of(run)
    gate = account.conclude(inventory, saved.strings(run.options.get("fail_on")))
    inputs = saved.strings(run.options.get("files"))
    return table.render(inventory, inputs, context_of(run), gate.first_line, output.all_rows)


def _markdown(runs: Sequence[Run], output: Output) -> str:
    return paragraphs(_report(run, output) for run in runs) + "\n"


COMMAND = Command(
    kind="scan",
    markdown=_markdown,
    conclude=_conclude,
    evidence=Evidence(has_checks=False, has_times=False),
    report_changes=comparison_table.report,
    max_cases=None,  # a sweep is refused before it has many, but a large library is not
)
