"""What a part has found so far, and the phrases that the parts' tables share."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TextIO

from atomicbench import Run, Sweep, render
from atomicbench.commands.execution import CommandInWorker
from atomicbench.commands.registry import command_of
from atomicbench.options.settings import Settings
from atomicbench.report import result_phrases as phrases
from atomicbench.results.run import Case, Result
from benchmarks.tools import Row, Unfinished

TINY = {"n": 203, "block_size": 32, "samples": 1}  # the options of a rehearsal
INT32_ADD = {"types": "int32", "ops": "add"}


@dataclass
class Record:
    """Every addition is sent to proof.py at once, since a part may be killed at any time."""

    tiny: bool  # whether this is a rehearsal
    pipe: TextIO
    rows: list[Row] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)

    def send(self, **changes: Any) -> None:
        print(json.dumps(changes), file=self.pipe, flush=True)

    def add(self, row: Row) -> None:
        self.rows.append(row)
        self.send(rows=self.rows)

    def extend_row(self, row: Row, cells: Row) -> None:
        """Add cells to a row that was added before."""
        row |= cells
        self.send(rows=self.rows)

    def cases(self, kind: str, settings: Settings) -> Iterator[Case]:
        """Run a command, and give each case as it is finished and saved.

        The command's worker holds the GPU until the last case has been taken.
        """
        with CommandInWorker(command_of(kind), settings) as execution:
            self.runs.append(execution.run)
            for finished in execution.measure():
                self.send(runs=[json.loads(render(run, "json")) for run in self.runs])
                yield from finished

    def sweep(self, **options: Any) -> Iterator[Case]:
        """The cases of a sweep on the GPU, which a rehearsal makes tiny."""
        if self.tiny:
            options |= TINY
        return self.cases("sweep", Sweep(device="cuda", **options))

    def require_right(self) -> None:
        """Fail the part if a backend was wrong, or had an error, in any run so far."""
        for run in self.runs:
            for result in run.results():
                if result.failed:
                    said = "; ".join(result.notes)
                    raise Unfinished(f"{result.backend} is {result.status}: {said}")


def rate(result: Result) -> str:
    return phrases.figure(result, "Gop/s", quote=str)


def rates(case: Case) -> Row:
    return {f"{result.backend} (Gop/s)": rate(result) for result in case.results}


def notes(case: Case) -> str:
    return "; ".join(f"{r.backend}: {note}" for r in case.results for note in r.notes)
