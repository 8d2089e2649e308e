"""What each memory order costs a backend, against the same backend at the first order.

A run that sweeps scopes and not orders gets the same for its scopes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import plain
from atomicbench.results import statistics
from atomicbench.results.run import (
    Case,
    Key,
    Result,
    Run,
    case_key,
    code_of,
    is_identical,
    launch_of,
)
from atomicbench.results.verdicts import ratio_between, threshold_of


class _Cost(NamedTuple):
    text: str
    has_interval: bool = False
    slower_by: float = 0  # the ratio of times, where the verdict is `slower`


class OrderCosts:
    """For a run that sweeps none of `axes`, every answer is empty."""

    def __init__(self, run: Run, axes: Sequence[str]) -> None:
        swept = axis_labels.swept(run)
        self._run = run
        self._axis = next((axis for axis in axes if axis in swept), "")
        self._firsts: dict[Key, Case] = {}
        for case in run.cases:
            if self._axis in case.params:
                self._firsts.setdefault(self._other_params(case), case)

    def _other_params(self, case: Case) -> Key:
        return case_key(case.params | {self._axis: ""})

    def _pairs(self, case: Case) -> Iterator[tuple[Result, Result]]:
        """Each backend's result at the first order, and its result in this case."""
        if self._axis not in case.params:
            return
        first_case = self._firsts[self._other_params(case)]
        for result in case.results:
            first = first_case.result(result.backend)
            if first and first.value and result.value:
                yield first, result

    def _cost(self, case: Case, first: Result, result: Result) -> _Cost:
        if first is result:
            return _Cost("baseline")
        if is_identical(result, first):
            return _Cost("identical code")
        if launch_of(first).launch_bound or launch_of(result).launch_bound:
            return _Cost("launch-bound")
        ratio = ratio_between(case, result, first)
        verdict = statistics.verdict(ratio, threshold_of(self._run))
        if not ratio:
            return _Cost(verdict)
        text = phrases.change(verdict, ratio.median, ratio.interval)
        return _Cost(
            text, bool(ratio.interval), slower_by=ratio.median if verdict == "slower" else 0
        )

    def cells(self, case: Case) -> dict[str, str]:
        """The case's cost column for each backend."""
        return {
            f"{self._axis} cost for {plain(result.backend)}": self._cost(case, first, result).text
            for first, result in self._pairs(case)
        }

    def has_interval(self, case: Case) -> bool:
        return any(self._cost(case, *pair).has_interval for pair in self._pairs(case))

    def cause(self, case: Case) -> str:
        """How this order changed each backend's machine code."""
        changes = {result.backend: _change(first, result) for first, result in self._pairs(case)}
        if len(set(changes.values())) == 1 and len(changes) == len(case.results):
            return next(iter(changes.values()))
        return "; ".join(f"{plain(name)}: {change}" for name, change in changes.items() if change)

    def largest(self, case: Case) -> float:
        """The most that this order slows any backend, as a ratio of times, or 0."""
        costs = (self._cost(case, first, result) for first, result in self._pairs(case))
        return max((cost.slower_by for cost in costs), default=0)

    def finding(self) -> str:
        """A sentence on how many results a later order slows, and on the worst of them."""
        costs = [
            (self._cost(case, first, result).slower_by, case, first, result)
            for case in self._run.cases
            for first, result in self._pairs(case)
            if first is not result
        ]
        if not costs:
            return ""
        slower = sum(1 for slower_by, *_ in costs if slower_by)
        text = f"A later {self._axis} is slower than the first in {slower} of {len(costs)} results."
        if not slower:
            return text
        most, case, first, result = max(costs, key=lambda cost: cost[0])
        axes = dict.fromkeys(["type", "op", *axis_labels.swept(self._run)])
        where = plain(axis_labels.case_name(case.params, axes))
        text += f" The most is {phrases.times(most)}, for {plain(result.backend)} in {where}"
        why = _change(first, result)
        return f"{text} ({why})." if why else f"{text}."


def _change(first: Result, result: Result) -> str:
    old, new = code_of(first), code_of(result)
    said = []
    if old.instruction and new.instruction and old.instruction != new.instruction:
        said.append(f"{plain(new.instruction)} in place of {plain(old.instruction)}")
    if new.fences != old.fences:
        said.append(f"fenced by {plain(new.fences)}" if new.fences else "no fence")
    if old.early_exit and new.early_exit is False:
        said.append("no early exit")
    return ", ".join(said)
