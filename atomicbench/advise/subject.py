"""One strategy in one case, as the protocol sees it. An operation is the whole job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.advise.problem import Problem
from atomicbench.devices.interface import Timing
from atomicbench.errors import Wrong
from atomicbench.measure.plan import Limits, Plan
from atomicbench.measure.subject import Findings, Launches

CEILING, LIBRARY = "ceiling", "library"
TRIALS = 3  # of each setting
POISON = 0xCD  # every byte of the array before a sample


@dataclass
class Candidate:
    """A strategy with one of its settings."""

    settings: Mapping[str, int | str]
    time: Callable[[int], Timing]  # of so many jobs
    output: Callable[[], NDArray[Any]]  # of the last one
    count_atomics: Callable[[], int] | None = None
    source: str | None = None
    notes: Sequence[str] = ()


@dataclass
class StrategySubject:
    problem: Problem
    name: str
    build: Callable[[str], Sequence[Candidate]]
    limits: Limits = Limits(1, 1, 2**62)  # noqa: RUF009
    chosen: Candidate = field(init=False)
    atomics: int | None = None

    def compile(self) -> None:
        self._candidates = self.build(self.name)

    def vet(self) -> None:
        """The settings take turns, on samples that count towards nothing else."""
        times: list[list[float]] = [[] for _ in self._candidates]
        for trial in range(TRIALS * (len(times) > 1)):
            for candidate, taken in zip(self._candidates, times, strict=True):
                self.chosen = candidate
                taken.append(candidate.time(1).seconds)
                if not trial:
                    self.check([])
        best = min(range(len(times)), key=lambda at: median(times[at] or [0]))
        self.chosen = self._candidates[best]

    def arrive(self, visit: int) -> None:
        """Each job starts from nothing."""

    def run(self, launches: Launches) -> Timing:
        """Its launches are part of what a strategy costs, so none counts as overhead."""
        return self.chosen.time(len(launches)) if launches[0].size else Timing(0)

    def check(self, launches: Launches) -> None:
        found, expected = self.chosen.output(), self.problem.expected
        if self.name == CEILING:
            if found.sum(dtype=np.uint32) != self.problem.checksum:
                raise Wrong("its checksum shows that it did not read everything")
        elif not np.array_equal(found, expected):
            wrong = np.flatnonzero(found != expected)
            raise Wrong(
                f"slot {wrong[0]} holds {found[wrong[0]]}, where NumPy has {expected[wrong[0]]} "
                f"({len(wrong):,} of {len(expected):,} slots are wrong)"
            )

    def facts(self, plan: Plan) -> Findings:
        self.atomics = self.chosen.count_atomics() if self.chosen.count_atomics else None
        return Findings(self.chosen.notes)
