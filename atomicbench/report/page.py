"""The report that goes into a pull request: what was found, the table, the notes, the machine.

Each command fills this frame with its own sentences and its own table.
"""

from collections.abc import Callable, Iterable, Sequence

from atomicbench.report import build_errors, findings, footer, hint_lines
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import bullets, paragraphs, plain
from atomicbench.results.run import Run

Lines = Callable[[Run], Iterable[str]]


def render(
    runs: Sequence[Run],
    *,
    title: str,
    body: Sequence[str],
    first_lines: Sequence[str] = (),
    opening: Lines = findings.statuses,
    set_up: Lines = footer.lines,
) -> str:
    """`title` is followed by the device. `first_lines` are those of the runs' gates, if any.

    `opening` gives a run's sentences above the `body`, and `set_up` its lines below.
    """
    names = bold_names(runs)
    parts = [_named(name, [line]) for name, line in zip(names, first_lines, strict=False)]
    parts.append(_heading(title, runs))
    parts += [_named(name, opening(run)) for name, run in zip(names, runs, strict=True)]
    parts += [build_errors.render(runs), *body, hint_lines.render(runs)]
    for name, run in zip(names, runs, strict=True):
        parts += [name or "**Set-up**", bullets(set_up(run))]
    return paragraphs(parts) + "\n"


def bold_names(runs: Sequence[Run]) -> list[str]:
    """What each run's paragraphs begin with. A run on its own needs no name."""
    if len(runs) == 1:
        return [""]
    return [f"**{plain(name)}**" for name in phrases.run_names(runs)]


def _named(name: str, sentences: Iterable[str]) -> str:
    """The sentences after the run's name, or nothing if there are none."""
    said = [sentence for sentence in sentences if sentence]
    return " ".join([name, *said]).strip() if said else ""


def _heading(title: str, runs: Sequence[Run]) -> str:
    devices = "; ".join(dict.fromkeys(map(footer.device_title, runs)))
    heading = f"### {title} {devices}"
    if len(runs) == 1 and (label := runs[0].options.get("label")):
        heading += f" ({plain(label)})"
    return heading
