"""A sweep, in the worker."""

from dataclasses import replace
from typing import Any

from atomicbench.devices.interface import Shape
from atomicbench.devices.select import open_device
from atomicbench.errors import UsageError
from atomicbench.measure.atomic_subject import AtomicSubject
from atomicbench.measure.job import Faults, add_code_facts, describe, describe_backends
from atomicbench.measure.protocol import Entry, Observer
from atomicbench.measure.timed_job import Metric, TimedJob
from atomicbench.results.run import Case
from atomicbench.sweep import cases
from atomicbench.sweep.sweep import Sweep, backends_of


class SweepJob(TimedJob):
    longer_pass = "raise --n"

    def __init__(self, sweep: Sweep) -> None:
        self.device = device = open_device(sweep.device)
        self.pace = device.pace
        sweep, left_out = cases.with_backends(sweep, device.kind)
        sweep = self.resolved(sweep)
        self.notes += left_out
        self._backends = backends_of(sweep, device.kind)
        self.labels = [backend.label for backend in self._backends]
        self.groups = cases.groups_of(sweep, device)
        first = [group[0] for group in self.groups]
        sizes, counts = ({params[axis] for params in first} for axis in ("array_size", "n"))
        self.settings = replace(
            sweep,
            n=sweep.n or (tuple(counts) if len(counts) == 1 else None),
            array_size=sweep.array_size or (tuple(sizes) if len(sizes) == 1 else None),
        )

    def context(self) -> dict[str, Any]:
        context = describe(self.device.kind, self.device.describe(), self.notes)
        return context | {"backends": describe_backends(self.device, self._backends)}

    def measure(self, group: int, faults: Faults, observer: Observer) -> list[Case]:
        members, device = self.groups[group], self.device
        shape = cases.shape_of(members[0])
        for backend in [] if faults else self._backends:
            device.start_compiling(backend, shape)
        entries = []
        for params in members:
            work = cases.work_of(params, self.settings.seed)
            entries.append(
                [
                    Entry(backend.label, AtomicSubject(device, backend, shape, work, params["n"]))
                    for backend in self._backends
                ]
            )
        found = self.time_group(group, entries, Metric(), faults, observer)
        self._read_code(found, shape)
        return found

    def _read_code(self, found: list[Case], shape: Shape) -> None:
        results = [result for case in found for result in case.results]
        timed = {result.backend for result in results if result.value}
        codes = {b.label: self.device.code(b, shape) for b in self._backends if b.label in timed}
        try:
            listings = dict(zip(codes, self.device.listings([*codes.values()]), strict=True))
        except UsageError as error:
            for result in results:
                result.notes.append(f"the code was not read: {error}")
        else:
            for case in found:
                add_code_facts(case, listings)
