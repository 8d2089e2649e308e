"""The results of one run that its gate did not pass, so that their rows can be marked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from atomicbench.results.run import Case, Key, Result, case_key


@dataclass(frozen=True)
class GateMarks:
    cells: Mapping[tuple[Key, str], str] = field(default_factory=dict)  # by case and backend

    def of(self, case: Case, result: Result) -> str:
        """The result's cell in the `gate` column."""
        return self.cells.get((case_key(case.params), result.backend), "")

    def has(self, case: Case) -> bool:
        return any(self.of(case, result) for result in case.results)
