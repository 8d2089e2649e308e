"""Turning the protocol's samples into results, with a note for every doubt about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from atomicbench import units
from atomicbench.results.records import LaunchFacts
from atomicbench.results.run import Result, attach
from atomicbench.results.statistics import estimate, rounded
from atomicbench.timing.entry import Entry
from atomicbench.timing.protocol import Measurement
from atomicbench.timing.rules import PRECISION
from atomicbench.worker.job import Key
from atomicbench.worker.watch import fail


@dataclass(frozen=True)
class Metric:
    """How nanoseconds for each operation become the figure that is reported."""

    name: str = "time_per_op"
    unit: str = "ns"
    per_op: float | None = None  # for a rate: its value at one operation in each nanosecond
    rate_of: int | None = None  # for a time: bytes in an operation, to give a rate beside it
    operations: int = 1  # reported operations in one operation of the subject

    def of(self, ns_per_op: float) -> float:
        ns_per_op /= self.operations
        if self.per_op is None or not ns_per_op:
            return ns_per_op
        return self.per_op / ns_per_op


TIME_PER_OP = Metric()


class TimingDoubt(NamedTuple):
    code: str  # for programs, which must not read the note. docs/format.md lists them.
    note: str


def results_of(batch: Iterable[Measurement], metric: Metric = TIME_PER_OP) -> dict[Key, Result]:
    """A result for each subject of these finished measurements."""
    return {
        entry.key: _result(entry, measurement, metric)
        for measurement in batch
        for entry in measurement.entries
    }


def _result(entry: Entry, measurement: Measurement, metric: Metric) -> Result:
    better = "lower" if metric.per_op is None else "higher"
    result = Result(entry.key.backend, metric=metric.name, unit=metric.unit, better=better)
    if entry.failure:
        fail(result, entry.failure)
        return result
    typical = entry.own_estimate(measurement.rules.paddings)
    result.value = rounded(metric.of(typical.median)) if typical else None
    result.samples = [rounded(metric.of(sample)) for sample in entry.ns_per_op]
    result.operations = entry.operations * metric.operations
    result.changed = entry.facts.changed
    doubts = list(_doubts(entry, measurement))
    result.notes = [*entry.facts.notes, *(doubt.note for doubt in doubts)]
    rate = rounded(metric.rate_of / result.value) if metric.rate_of and result.value else None
    launch = LaunchFacts(
        iterations=entry.plan.iterations,
        launch_operations=entry.plan.launch_ops * metric.operations,
        launch_bound=entry.launch_bound,
        blocks=entry.facts.blocks,
        bytes=entry.facts.bytes,
        rate=rate,
        rate_unit="GB/s" if rate else None,
        visits=entry.visits,
        paddings=measurement.rules.paddings if measurement.rules.paddings > 1 else None,
        timing_doubts=list(dict.fromkeys(doubt.code for doubt in doubts)) or None,
        sm_clock_mhz=_extremes(entry.sm_clocks_mhz),
        memory_clock_mhz=_extremes(entry.memory_clocks_mhz),
    )
    attach(result, launch)
    return result


def _extremes(values: set[int]) -> list[int] | None:
    return [min(values), max(values)] if values else None


def _doubts(entry: Entry, measurement: Measurement) -> Iterator[TimingDoubt]:
    rules = measurement.rules
    if entry.launch_bound:
        note = "launch-bound, so there is no winner"
        has_cure = entry.plan.slices == 1 and rules.longer_pass
        yield TimingDoubt("launch-bound", f"{note}; {rules.longer_pass}" if has_cure else note)
    if entry.operations < entry.plan.n:
        cure = "--samples" if len(entry.ns_per_op) == rules.samples else "--timeout"
        typical = estimate(entry.ns_per_op)
        whole = units.duration(entry.plan.n * (typical.median if typical else 0) / 1e9)
        yield TimingDoubt(
            "short-of-n",
            f"stopped after {units.rough_count(entry.operations)} of "
            f"{units.count(entry.plan.n)} operations, which would take it {whole}; "
            f"raise {cure} to reach N",
        )
    for name, seen in (("SM", entry.sm_clocks_mhz), ("memory", entry.memory_clocks_mhz)):
        if seen and max(seen) > (1 + PRECISION) * min(seen):
            note = f"the GPU's {name} clock changed while this was timed"
            yield TimingDoubt("clock-changed", note)
    for doubt, times in entry.doubts.items():
        if times > len(entry.ns_per_op) / 4:
            yield TimingDoubt("late-samples", f"in many samples {doubt}")
    for disturbance in measurement.disturbances():
        yield TimingDoubt("disturbed", disturbance)
