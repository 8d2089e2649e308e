"""What each memory order, or else each scope, costs relative to the first. They took turns."""

from collections.abc import Iterator
from typing import NamedTuple

from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import plain
from atomicbench.results import statistics
from atomicbench.results.run import Case, Result, Run, case_key, code_of, is_identical, launch_of
from atomicbench.results.verdicts import estimate_of, threshold_of


class _Cost(NamedTuple):
    text: str
    slower_by: float = 0


class OrderCosts:
    def __init__(self, run: Run) -> None:
        swept = axis_labels.swept(run) if run.kind == "sweep" else []
        self._run, self.axis = run, next((a for a in ("order", "scope") if a in swept), None)
        firsts: dict[object, Case] = {}
        self._first = {
            id(case): firsts.setdefault(case_key(case.params | {self.axis: ""}), case)
            for case in run.cases
            if self.axis and self.axis in case.params
        }

    def _pairs(self, case: Case) -> Iterator[tuple[Result, Result]]:
        for result in case.results if id(case) in self._first else ():
            first = self._first[id(case)].result(result.backend)
            if first and first.value and result.value:
                yield first, result

    def _cost(self, case: Case, first: Result, result: Result) -> _Cost:
        if first is result:
            return _Cost("baseline")
        if is_identical(result, first):
            return _Cost("identical code")
        if any(launch_of(one).launch_bound for one in (first, result)):
            return _Cost("launch-bound")
        ratio = estimate_of(case, result, first)
        verdict = statistics.verdict(ratio, threshold_of(self._run))
        if not ratio or verdict in ("same", "unclear"):
            return _Cost(verdict + phrases.span(ratio.interval if ratio else None))
        span = phrases.span(ratio.interval, turn=ratio.median < 1)
        text = f"{phrases.times(ratio.median)} {verdict}{span}"
        return _Cost(text, ratio.median * (verdict == "slower"))

    def cells(self, case: Case) -> dict[str, str]:
        return {
            f"{self.axis} cost for {plain(result.backend)}": self._cost(case, first, result).text
            for first, result in self._pairs(case)
        }

    def cause(self, case: Case) -> str:
        said = {result.backend: _change(first, result) for first, result in self._pairs(case)}
        if len({*said.values()}) == 1 and len(said) == len(case.results):
            return next(iter(said.values()))
        return "; ".join(f"{plain(name)}: {change}" for name, change in said.items() if change)

    def weight(self, case: Case) -> float:
        return max((self._cost(case, *pair).slower_by for pair in self._pairs(case)), default=0)

    def finding(self) -> str:
        costs = [
            (self._cost(case, first, result).slower_by, case, first, result)
            for case in self._run.cases
            for first, result in self._pairs(case)
            if first is not result
        ]
        if not costs:
            return ""
        slower = sum(bool(cost[0]) for cost in costs)
        text = f"A later {self.axis} is slower than the first in {slower} of {len(costs)} results."
        if not slower:
            return text
        most, case, first, result = max(costs, key=lambda cost: cost[0])
        where = axis_labels.case_name(
            case.params, dict.fromkeys(["type", "op", *axis_labels.swept(self._run)])
        )
        why = _change(first, result)
        return (
            f"{text} The most is {phrases.times(most)}, for {plain(result.backend)} in "
            f"{plain(where)}{f' ({why})' if why else ''}."
        )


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
