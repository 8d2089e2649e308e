"""What timed jobs share: a group goes through the protocol, and comes out as cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TypeVar

from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device, Pace
from atomicbench.errors import Failure
from atomicbench.measure.job import Job, on_device
from atomicbench.measure.protocol import Entry, Measurement, Rules
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import MIN_PATIENCE_S, Observer, Subject
from atomicbench.measure.watch import fail
from atomicbench.options import parsers
from atomicbench.options.settings import Settings, Unasked
from atomicbench.results.records import LaunchFacts
from atomicbench.results.run import Case, Result, attach
from atomicbench.results.statistics import over_visits, rounded

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Metric:
    name: str = "time_per_op"
    unit: str = "ns"
    per_op: float | None = None  # for a rate: how much of its unit an operation a nanosecond is
    rate_of: int | None = None  # for a time: bytes in an operation, to give a rate beside it
    operations: int = 1  # that one of the subject's stands for

    def of(self, ns_per_op: float) -> float:
        ns_per_op /= self.operations
        return ns_per_op if self.per_op is None or not ns_per_op else self.per_op / ns_per_op


class TimedJob(Job):
    device: Device
    pace: Pace
    notes: list[str]  # on the whole run
    patience_s: float = MIN_PATIENCE_S
    longer_pass = ""  # how a user gets one
    limit: float | None = None  # of a gate

    def resolved(self, settings: S) -> S:
        """`settings` with the defaults that depend on the device."""
        device = self.device
        settings, self.notes = on_device(settings, device.kind)
        threads = [machine.usable_cores() if t == "all" else t for t in settings.threads or ()]
        return replace(
            settings,
            threads=settings.threads and threads,
            budget=device.default_budget_s if settings.budget is None else settings.budget,
        )

    def prepared(
        self, group: int, subjects: Sequence[Subject], faults: Faults, observer: Observer
    ) -> Measurement:
        """`subjects` has one for each backend in each case of the group."""
        entries = [*map(Entry, cycle(self.labels), subjects, self.entries(group))]
        for entry in entries:
            if entry.number in faults and not faults[entry.number].may_narrow:
                entry.failure = Failure(faults[entry.number].reason)
        size = len(self.labels)
        cases = [entries[at : at + size] for at in range(0, len(entries), size)]
        measurement = Measurement(cases, self._rules(group), observer)
        measurement.prepare()
        return measurement

    def cases_of(self, group: int, measurement: Measurement, metric: Metric) -> list[Case]:
        return [
            Case(params, [_result(entry, metric) for entry in case])
            for params, case in zip(self.groups[group], measurement.cases, strict=True)
        ]

    def _rules(self, group: int) -> Rules:
        settings = self.settings
        assert settings.budget is not None
        return Rules(
            pace=self.pace,
            budget_s=settings.budget,
            timeout_s=settings.timeout,
            threshold=parsers.fraction(settings.threshold),
            limit=self.limit,
            iterations=settings.iterations,
            samples=settings.samples,
            spares_timeout=isinstance(settings.timeout, Unasked),
            seed=(settings.seed, group),
            longer_pass=self.longer_pass,
            patience_s=self.patience_s,
            clock=self.device.clock,
        )


def _result(entry: Entry, metric: Metric) -> Result:
    better = "lower" if metric.per_op is None else "higher"
    result = Result(entry.name, metric=metric.name, unit=metric.unit, better=better)
    if entry.failure:
        fail(result, entry.failure)
        return result
    typical = over_visits(entry.ns_per_op, entry.visits)
    result.value = rounded(metric.of(typical.median)) if typical else None
    result.samples = [rounded(metric.of(sample)) for sample in entry.ns_per_op]
    result.notes, result.operations = entry.notes, entry.operations * metric.operations
    result.changed, plan = entry.facts.changed, entry.plan
    rate = rounded(metric.rate_of / result.value) if metric.rate_of and result.value else None
    each = plan.launch_ops * metric.operations
    sizes = plan.iterations, each, entry.launch_bound, entry.facts.blocks
    clocks = ([min(seen), max(seen)] for seen in zip(*entry.clocks_mhz, strict=True))
    rated = rate, "GB/s" if rate else None
    attach(result, LaunchFacts(*sizes, entry.facts.bytes, *rated, entry.visits, *clocks))
    return result
