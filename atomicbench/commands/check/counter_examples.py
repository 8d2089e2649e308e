"""The schedules by which the model of a GPU showed results to be wrong, and the model's limits."""

from collections.abc import Sequence

from tabulate import tabulate

from atomicbench import units
from atomicbench.commands.check.schedules import StepFacts, schedule_of
from atomicbench.report import axis_labels
from atomicbench.report.markup import block, folded, paragraphs, plain
from atomicbench.results.run import Run

MAX_OPEN, MAX_SHOWN = 2, 8  # counter-examples that are shown at once, and in all
FIRST_STEPS, LAST_STEPS = 12, 8  # of a long schedule
LIMITS = (
    "This ran on a model of a GPU, and nothing was timed. The model tries every schedule of two or "
    "three threads and some of a warp, so `ok` is evidence and no proof. It runs PTX, so it cannot "
    "see a fault that only the machine code has."
)


def render(runs: Sequence[Run]) -> str:
    """Results that have one schedule, as two operations that clash do, share its text."""
    axes = ["type", "op", *axis_labels.varying(case.params for run in runs for case in run.cases)]
    names: dict[str, list[str]] = {}  # by the text of the schedule
    for run in runs:
        for case in run.cases:
            for result in case.results:
                if steps := schedule_of(result):
                    where = axis_labels.case_name(case.params, list(dict.fromkeys(axes)))
                    names.setdefault(_text(steps), []).append(plain(f"{result.backend}, {where}"))
    parts = []
    for number, (text, whose) in enumerate(list(names.items())[:MAX_SHOWN]):
        title = f"How {' and '.join(whose[:2])} went wrong"
        if number < MAX_OPEN:
            parts += [f"**{title}:**", block(text)]
        else:
            parts.append(folded(title, block(text)))
    if len(names) > MAX_SHOWN:
        parts.append(
            f"`--format json` has {units.plural(len(names) - MAX_SHOWN, 'more schedule')}."
        )
    return paragraphs(parts)


def _text(steps: Sequence[StepFacts]) -> str:
    rows = [
        [
            f"thread {step.thread}",
            step.action or "",
            step.instruction or "",
            f"{step.file}:{step.line}" if step.file else "",
        ]
        for step in steps
    ]
    left_out = len(rows) - FIRST_STEPS - LAST_STEPS
    if left_out > 1:
        rows[FIRST_STEPS:-LAST_STEPS] = [["", f"({left_out:,} more steps)", "", ""]]
    return tabulate(rows, tablefmt="plain", disable_numparse=True)
