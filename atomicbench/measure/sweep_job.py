"""A sweep, in the worker."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device
from atomicbench.measure import job
from atomicbench.measure.atomic_subject import AtomicSubject, with_room_for
from atomicbench.measure.batch import BATCH_BYTES, BATCH_S, go_round
from atomicbench.measure.kernel_facts import attach_checks, read_code
from atomicbench.measure.protocol import Measurement
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import Observer
from atomicbench.measure.timed_job import Metric, TimedJob
from atomicbench.measure.watch import announcer
from atomicbench.options import cases, parsers
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context
from atomicbench.results.run import Case
from atomicbench.results.statistics import MIN_VISITS
from atomicbench.toolchains.interface import COUNTED, RECORDED, TIMED, Request


class SweepJob(TimedJob, job.BackendJob):
    kernels = TIMED, COUNTED, RECORDED
    longer_pass = "raise --n"

    def __init__(self, sweep: Sweep) -> None:
        self.device = device = select.open_device(sweep.device)
        self.pace = device.pace
        self.limit = parsers.fraction(sweep.fail_above) if sweep.fail_above else None
        sweep = self.choose_backends(self.resolved(sweep), device.kind)
        self.groups = cases.groups_of(sweep, capacity_of(device))
        first = [group[0] for group in self.groups]
        sizes, counts = ({params[axis] for params in first} for axis in ("array_size", "n"))
        self.settings = self.sweep = replace(
            sweep,
            n=sweep.n or (tuple(counts) if len(counts) == 1 else None),
            array_size=sweep.array_size or (tuple(sizes) if len(sizes) == 1 else None),
        )

    def context(self) -> Context:
        context = self.describe(self.device.describe(), [self.device.arch])
        self.device.warm_up()
        return context

    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        requests = self.requests(groups, self.device.arch)
        job.build_all(requests, faults, observer)
        batch: list[Measurement] = []
        subjects: list[AtomicSubject] = []
        for group in groups:
            own = [*self._subjects(group, requests, faults, observer)]
            subjects += own
            batch.append(self.prepared(group, own, faults, observer))
            if self._is_full(batch, subjects):
                break
        go_round(batch, self.device, observer)
        found = [self.cases_of(*pair, Metric()) for pair in zip(groups, batch, strict=False)]
        every = [case for some in found for case in some]
        results = (result for case in every for result in case.results)
        for result, subject in zip(results, subjects, strict=True):
            if result.status == "ok":
                attach_checks(result, subject.verified)
        read_code(every, [*requests.values()][: len(subjects)])
        return found

    def _subjects(
        self, group: int, requests: Mapping[int, Request], faults: Faults, observer: Observer
    ) -> Iterator[AtomicSubject]:
        sweep, numbers = self.sweep, iter(self.entries(group))
        for params in self.groups[group]:
            own = [*islice(numbers, len(self.backends))]
            sound = (requests[number] for number in own if number not in faults)
            work = with_room_for(self.device, sound, cases.work_of(params, sweep))
            for number in own:
                announce = announcer(observer, number, sweep.timeout)
                checking = sweep.seed, announce, faults.get(number)
                yield AtomicSubject(self.device, requests[number], work, params["n"], *checking)

    def _is_full(self, batch: Sequence[Measurement], subjects: Sequence[AtomicSubject]) -> bool:
        patterns = {subject.pattern for subject in subjects}
        indices = sum(pattern.period for pattern in patterns if pattern.indices is not None)
        return (
            sum(measurement.expected_s for measurement in batch) >= BATCH_S
            or cases.CHECK_BYTES_PER_ENTRY * indices >= BATCH_BYTES
            or (self.sweep.samples or MIN_VISITS) < MIN_VISITS  # so few give no interval
        )


def capacity_of(device: Device) -> cases.Capacity:
    facts, free = device.describe(), (device.free_bytes(), machine.free_bytes())
    limits = facts.max_block_size or math.inf, facts.max_shared_bytes or 0
    return cases.Capacity(device.kind, device.default_n, device.caches(), *free, *limits)
