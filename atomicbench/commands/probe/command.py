"""`probe`, as the shared code sees it."""

from collections.abc import Iterator, Sequence
from typing import Any

from atomicbench.commands.interface import Command, InWorker
from atomicbench.gate import conclusion
from atomicbench.gate.rules import Evidence
from atomicbench.options.command_line import command_line
from atomicbench.options.settings import Output, Settings
from atomicbench.report import findings, footer, legend, page, progress_rows
from atomicbench.report.markup import plain
from atomicbench.report.timing_table import TimingTable
from atomicbench.results.run import Run

_EVIDENCE = Evidence(has_checks=True, has_times=True)


def _markdown(runs: Sequence[Run], output: Output) -> str:
    body, axes_in_table = [], []
    if tabled := [run for run in runs if run.cases]:
        table = TimingTable(tabled, output)
        body, axes_in_table = legend.with_legend(table), table.axes
    return page.render(
        runs,
        title=f"Probe {plain(runs[0].options.get('probe', 'probe'))} on the",
        body=body,
        opening=_opening,
        set_up=lambda run: footer.lines(run, footer.timing_cautions(run), axes_in_table),
    )


def _opening(run: Run) -> Iterator[str]:
    yield from findings.statuses(run)
    if run.cases:
        yield from findings.winners(run)
        yield from findings.best_block_size_sentences(run)


def _repeat_with(options: dict[str, Any], asked: Settings, config: str | None) -> str | None:
    words = ["probe", options["probe"]]
    return command_line(words, options, asked, config, always=("device", "n", "block_size"))


COMMAND = Command(
    kind="probe",
    markdown=_markdown,
    conclude=lambda run: conclusion.of_backends(run, _EVIDENCE),
    evidence=_EVIDENCE,
    work=InWorker(
        module="atomicbench.commands.probe.work",
        repeat_with=_repeat_with,
        progress_row=progress_rows.figures_and_verdicts,
        quicker="atomicbench probe {probe} --device {device} --samples 3 --timeout 2",
    ),
    plot_axes=("size_bytes", "threads", "blocks", "working_set_bytes", "scope"),
)
