"""A sweep, in the worker."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device
from atomicbench.measure import job
from atomicbench.measure.atomic_subject import AtomicSubject
from atomicbench.measure.batch import BATCH_BYTES, BATCH_S, go_round
from atomicbench.measure.kernel_facts import attach_checks, read_code
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import Observer
from atomicbench.measure.timed_job import Metric, TimedJob
from atomicbench.measure.watch import announcer
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep, backends_of
from atomicbench.results.records import Context
from atomicbench.results.run import Case
from atomicbench.results.statistics import MIN_VISITS
from atomicbench.toolchains.interface import COUNTED, RECORDED, TIMED


class SweepJob(TimedJob, job.BackendJob):
    kernels = TIMED, COUNTED, RECORDED
    longer_pass = "raise --n"

    def __init__(self, sweep: Sweep) -> None:
        self.device = device = select.open_device(sweep.device)
        self.pace = device.pace
        sweep, left_out = job.with_backends(sweep, device.kind)
        sweep = self.resolved(sweep)
        self.notes += left_out
        self.backends = backends_of(sweep, device.kind)
        self.labels = [backend.label for backend in self.backends]
        self.groups = cases.groups_of(sweep, capacity_of(device))
        first = [group[0] for group in self.groups]
        sizes, counts = ({params[axis] for params in first} for axis in ("array_size", "n"))
        self.settings = self.sweep = replace(
            sweep,
            n=sweep.n or (tuple(counts) if len(counts) == 1 else None),
            array_size=sweep.array_size or (tuple(sizes) if len(sizes) == 1 else None),
        )

    def context(self) -> Context:
        self.device.warm_up()
        return job.describe(
            self.device.describe(), job.describe_backends(self.backends), self.notes
        )

    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        device, sweep = self.device, self.sweep
        requests = self.requests(groups, device.arch)
        job.build_all(requests, faults, observer)
        batch, subjects, periods = [], {}, {}
        for group in groups:
            numbers = iter(self.entries(group))
            for params in self.groups[group]:
                work = cases.work_of(params, sweep)
                periods[id(work.pattern)] = work.pattern.period * (work.pattern.indices is not None)
                for number in islice(numbers, len(self.backends)):
                    checking = (
                        sweep.seed,
                        announcer(observer, number, sweep.timeout),
                        faults.get(number),
                    )
                    subjects[number] = AtomicSubject(
                        device, requests[number], work, params["n"], *checking
                    )
            batch.append(
                self.prepared(group, [subjects[n] for n in self.entries(group)], faults, observer)
            )
            full = sum(measurement.expected_s for measurement in batch) >= BATCH_S
            full |= cases.CHECK_BYTES_PER_ENTRY * sum(periods.values()) >= BATCH_BYTES
            if full or (sweep.samples or MIN_VISITS) < MIN_VISITS:  # so few give no interval
                break
        go_round(batch, device, observer)
        found = [self.cases_of(*pair, Metric()) for pair in zip(groups, batch, strict=False)]
        every = [case for some in found for case in some]
        for result, subject in zip(
            (r for c in every for r in c.results), subjects.values(), strict=True
        ):
            if result.status == "ok":
                attach_checks(result, subject.verified)
        read_code(every, [requests[number] for number in subjects])
        return found


def capacity_of(device: Device) -> cases.Capacity:
    facts, free = device.describe(), (device.free_bytes(), machine.free_bytes())
    limits = facts.max_block_size or math.inf, facts.max_shared_bytes or 0
    return cases.Capacity(device.kind, device.default_n, device.caches(), *free, *limits)
