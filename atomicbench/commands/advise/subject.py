"""One strategy in one case, as the timing protocol sees it. An operation is the whole job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from atomicbench.commands.advise.problem import Problem
from atomicbench.devices.interface import Timing
from atomicbench.errors import Wrong
from atomicbench.timing.plan import Limits, Plan
from atomicbench.timing.subject import Launches, SubjectFacts

CEILING = "ceiling"  # is timed beside the strategies, and only reads the keys and the values
TRIALS = 3  # of each setting
HOPELESS = 3  # a setting that takes this many times as long as another gets no third trial
POISON = 0xCD  # every byte of the array before a sample
_ONE_JOB_A_LAUNCH = Limits(n=1, most_per_launch=1, most_per_sample=2**62)

# What a run has compiled, by its source: the names of a Python file, or a C++ kernel's address.
Compiled = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A strategy with one of its settings, built and ready to run."""

    settings: Mapping[str, int | str]
    time: Callable[[int], Timing]  # runs so many jobs
    output: Callable[[], NDArray[Any]]  # what the last job left
    count_atomics: Callable[[], int] | None = None
    source: str | None = None  # what --emit would write
    notes: Sequence[str] = ()


class Bench(Protocol):
    """Builds the strategies for one case, on one device and in one language."""

    def candidates(self, strategy: str) -> Sequence[Candidate]:
        """One for each setting that is worth a try. Raises `Unsupported` if none can run."""


@dataclass
class StrategySubject:
    problem: Problem
    name: str
    bench: Bench
    limits: Limits = _ONE_JOB_A_LAUNCH
    chosen: Candidate = field(init=False)
    atomics: int | None = None

    def compile(self) -> None:
        self._candidates = self.bench.candidates(self.name)
        self.chosen = self._candidates[0]

    def verify(self) -> None:
        """Choose the fastest setting, on samples that count towards nothing else."""
        if len(self._candidates) == 1:
            return
        times: dict[int, list[float]] = {number: [] for number in range(len(self._candidates))}
        for trial in range(TRIALS):
            for number, taken in times.items():
                taken.append(self._candidates[number].time(1).seconds)
                if trial == 0:
                    self._require_right(self._candidates[number])
            if trial > 0:
                limit_s = HOPELESS * min(map(min, times.values()))
                times = {number: taken for number, taken in times.items() if min(taken) <= limit_s}
        self.chosen = self._candidates[min(times, key=lambda number: median(times[number]))]

    def arrive(self, visit: int) -> None:
        """There is nothing to prepare, since each job starts from nothing."""

    def run(self, launches: Launches) -> Timing:
        """An empty launch takes no time: launching is part of a strategy, and is no overhead."""
        return self.chosen.time(len(launches)) if launches[0].size else Timing(0)

    def check_sample(self, launches: Launches) -> None:
        self._require_right(self.chosen)

    def facts(self, plan: Plan) -> SubjectFacts:
        self.atomics = self.chosen.count_atomics() if self.chosen.count_atomics else None
        return SubjectFacts(self.chosen.notes)

    def _require_right(self, candidate: Candidate) -> None:
        found, expected = candidate.output().ravel(), self.problem.expected.ravel()
        if self.name == CEILING:
            if found.sum(dtype=np.uint32) != self.problem.checksum:
                raise Wrong("its checksum shows that it did not read everything")
        elif not np.array_equal(found, expected):
            differs = found != expected
            first, width = int(differs.argmax()), self.problem.signature.width
            wrong_slots = np.count_nonzero(differs.reshape(-1, width).any(axis=1))
            raise Wrong(
                f"slot {first // width} holds {found[first]}, where NumPy has {expected[first]} "
                f"({wrong_slots:,} of {self.problem.slots:,} slots are wrong)"
            )
