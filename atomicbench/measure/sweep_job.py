"""A sweep, in the worker."""

import math
from dataclasses import replace
from itertools import cycle, product

from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device
from atomicbench.measure import job
from atomicbench.measure.atomic_subject import AtomicSubject
from atomicbench.measure.kernel_facts import attach_checks, read_code
from atomicbench.measure.protocol import Entry, Observer
from atomicbench.measure.pulse import Faults
from atomicbench.measure.timed_job import Metric, TimedJob
from atomicbench.measure.watch import announcer
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep, backends_of
from atomicbench.results.records import Context
from atomicbench.results.run import Case
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import COUNTED, RECORDED, TIMED, Request


class SweepJob(TimedJob):
    longer_pass = "raise --n"

    def __init__(self, sweep: Sweep) -> None:
        self.device = device = select.open_device(sweep.device)
        self.pace = device.pace
        sweep, left_out = job.with_backends(sweep, device.kind)
        sweep = self.resolved(sweep)
        self.notes += left_out
        self._backends = backends_of(sweep, device.kind)
        self.labels = [backend.label for backend in self._backends]
        self.groups = cases.groups_of(sweep, capacity_of(device))
        first = [group[0] for group in self.groups]
        sizes, counts = ({params[axis] for params in first} for axis in ("array_size", "n"))
        self.settings = self._sweep = replace(
            sweep,
            n=sweep.n or (tuple(counts) if len(counts) == 1 else None),
            array_size=sweep.array_size or (tuple(sizes) if len(sizes) == 1 else None),
        )

    def context(self) -> Context:
        self.device.warm_up()
        return job.describe(
            self.device.describe(), job.describe_backends(self._backends), self.notes
        )

    def measure(self, group: int, faults: Faults, observer: Observer) -> list[Case]:
        members, device, sweep = self.groups[group], self.device, self._sweep
        shape = cases.shape_of(members[0], sweep)
        requests = [
            Request(b, shape, device.arch, (TIMED, COUNTED, RECORDED)) for b in self._backends
        ]
        for request in [] if faults else requests:
            builds.start(request)
        subjects = []
        for number, (params, request) in enumerate(product(members, requests)):
            work, announce = (
                cases.work_of(params, sweep),
                announcer(observer, number, sweep.timeout),
            )
            checking = sweep.seed, announce, faults.get(number)
            subjects.append(AtomicSubject(device, request, work, params["n"], *checking))
        entries = [Entry(*pair) for pair in zip(cycle(self.labels), subjects)]
        by_case = [entries[at : at + len(requests)] for at in range(0, len(entries), len(requests))]
        found = self.time_group(group, by_case, Metric(), faults, observer)
        for result, subject in zip((r for c in found for r in c.results), subjects, strict=True):
            if result.status == "ok":
                attach_checks(result, subject.verified)
        read_code(found, requests * len(found))
        return found


def capacity_of(device: Device) -> cases.Capacity:
    facts, free = device.describe(), (device.free_bytes(), machine.free_bytes())
    limits = facts.max_block_size or math.inf, facts.max_shared_bytes or 0
    return cases.Capacity(device.kind, device.default_n, device.caches(), *free, *limits)
