"""A sweep, in the worker."""

from dataclasses import replace
from typing import Any

from atomicbench.devices.select import open_device
from atomicbench.errors import UsageError
from atomicbench.measure.atomic_subject import AtomicSubject
from atomicbench.measure.inspect_job import add_code_facts
from atomicbench.measure.job import Faults, Metric, TimedJob, describe, describe_backends
from atomicbench.measure.protocol import Entry, Observer
from atomicbench.results.run import Case
from atomicbench.sweep import cases
from atomicbench.sweep.sweep import Sweep, backends_of


class SweepJob(TimedJob):
    def __init__(self, sweep: Sweep) -> None:
        self.device = device = open_device(sweep.device)
        self.pace = device.pace
        sweep, self._notes = cases.with_backends(sweep, device.kind)
        sweep = self.resolved(sweep)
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
        context = describe(self.device.kind, self.device.describe(), self.notes + self._notes)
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
        self.run_session(group, entries, faults, observer)
        found = [self.case_of(*pair, Metric()) for pair in zip(members, entries, strict=True)]

        timed = [
            backend
            for backend in self._backends
            if any(r.backend == backend.label and r.value for case in found for r in case.results)
        ]
        try:
            listings = device.listings([device.code(backend, shape) for backend in timed])
        except UsageError as error:
            for case in found:
                for result in case.results:
                    result.notes.append(f"the code was not read: {error}")
        else:
            for case in found:
                add_code_facts(case, {b.label: x for b, x in zip(timed, listings, strict=True)})
        return found
