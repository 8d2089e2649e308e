"""Progress on stderr: a bar with the time left, and each row as it finishes."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from atomicbench import units
from atomicbench.cli.console import say
from atomicbench.commands.execution import CommandInWorker
from atomicbench.report import axis_labels, footer
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.results.run import Case, context_of, device_of, named

LONG_RUN_S = 60
SET_UP_S = 0.1  # checking one case, until a measured figure replaces the guess


class Progress:
    """Cases are measured in groups, and groups in batches. The time left is reckoned by group."""

    @contextmanager
    def showing(self, execution: CommandInWorker) -> Iterator[None]:
        """Announce the run, and on a terminal keep a bar on screen while it lasts."""
        self._run = run = execution.run
        self._pending, self._groups_left = execution.pending, len(execution.pending())
        self._total = sum(map(len, execution.groups))
        every = (named(params) for group in execution.groups for params in group)
        self._axes = list(dict.fromkeys([*axis_labels.NAMING_AXES, *axis_labels.varying(every)]))
        self._durations: list[float] = []  # seconds, for each finished group
        self._expected: list[float] = []  # seconds, for each group of the batch in hand
        self._work = execution.work
        self._warned = not self._work.quicker
        self._started = self._last = time.monotonic()
        self._bar = _bar(self._total, len(run.cases)) if sys.stderr.isatty() else None
        device = device_of(run)
        where = f"the {phrases.device_word(run)} ({device.name or device.arch})"
        say(f"{units.plural(self._total, 'case')} for {where}: {', '.join(execution.labels)}")
        for note in context_of(run).notes:
            say(note)
        for name, facts in (context_of(run).index_files or {}).items():
            say(footer.index_file(name, facts, str))
        with self._bar or nullcontext():
            yield

    def hear(self, kind: str, content: Any) -> None:
        """Take the worker's message: a line to print, an expected time, or what it is doing."""
        if kind == "detail":
            self._print(f"  {content}")
        elif kind == "expect":
            self._expected.append(content + SET_UP_S)
            self._update()
        elif kind == "checking":
            self._update(f"{content}, ")
        else:
            self._update(f"visit {content}, ")

    def finished(self, cases: list[Case]) -> None:
        """Print a line for each case of the batch that has just ended."""
        now, groups = time.monotonic(), self._groups_left - len(self._pending())
        if self._durations:
            self._durations += [(now - self._last) / groups] * groups
        else:  # the first batch also paid for starting the compilers, so its own time would mislead
            self._durations += self._expected[-groups:] or [SET_UP_S]
        self._last, self._expected = now, []
        self._groups_left -= groups
        left = self._update()
        for number, case in enumerate(cases, len(self._run.cases) - len(cases) + 1):
            tail = f" ({units.duration(left)} left)" if left >= 10 and not self._bar else ""
            name = axis_labels.case_name(case.params, self._axes)
            row = self._work.progress_row(self._run, case)
            self._print(f"[{number}/{self._total}] {name}: {row}{tail}")

    def _update(self, doing: str = "") -> float:
        """Redraw the bar, and warn once of a long run. Returns the seconds left."""
        typical = statistics.fmean(self._durations or self._expected or [0])
        left = typical * max(0, self._groups_left - len(self._expected))
        left += max(0, sum(self._expected) - (time.monotonic() - self._last))
        if self._bar:
            (task,) = self._bar.task_ids
            text = f"{doing}about {units.duration(left)} left"
            self._bar.update(task, completed=len(self._run.cases), description=text, refresh=True)
        whole = time.monotonic() - self._started + left
        if not self._warned and whole > LONG_RUN_S and left > LONG_RUN_S / 2:
            self._warned = True
            quicker = self._work.quicker.format_map(self._run.options)
            self._print(f"This will take about {units.duration(left)} more. Quicker: {quicker}")
        return left

    def _print(self, line: str) -> None:
        if self._bar:
            self._bar.console.out(printable(line), highlight=False)  # no markup, no wrapping
        else:
            say(line)


def _bar(total: int, done: int) -> Any:
    """A bar that is redrawn only when asked, since a refresh thread would disturb the timing."""
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}"
    bar = progress.Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True
    )
    bar.add_task("compiling", total=total, completed=done)
    return bar
