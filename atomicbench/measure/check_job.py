"""The checks alone, in the worker. Nothing is timed."""

from dataclasses import replace

from atomicbench.checks.verify import verify
from atomicbench.devices import select
from atomicbench.measure import job
from atomicbench.measure.kernel_facts import attach_checks, read_code
from atomicbench.measure.protocol import Observer
from atomicbench.measure.pulse import Faults
from atomicbench.measure.watch import announcer, blaming, repeat_fault
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep, backends_of
from atomicbench.results.records import Context
from atomicbench.results.run import Case, Result
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, TIMED, Request


class CheckJob(job.Job):
    def __init__(self, sweep: Sweep) -> None:
        self._device = device = select.open_device(sweep.device)
        sweep, self._notes = job.on_device(sweep, device.kind)
        sweep, left_out = job.with_backends(sweep, device.kind)
        self._notes += left_out
        self.settings = self._sweep = replace(sweep, threads=(1,))
        self._backends = backends_of(sweep, device.kind)
        self.labels = [backend.label for backend in self._backends]
        # The checks bring their own slots and always use the result.
        self.groups = cases.kernel_groups(sweep, device.kind, without=("pattern", "result"))

    def context(self) -> Context:
        self._device.warm_up()
        backends = job.describe_backends(self._backends)
        return job.describe(self._device.describe(), backends, self._notes)

    def measure(self, group: int, faults: Faults, observer: Observer) -> list[Case]:
        device, sweep = self._device, self._sweep
        found = [Case(params, [*map(Result, self.labels)]) for params in self.groups[group]]
        pairs = [
            (result, Request(b, cases.shape_of(case.params, sweep), device.arch, (TIMED, RECORDED)))
            for case in found
            for result, b in zip(case.results, self._backends, strict=True)
        ]
        for number, (_, request) in enumerate(pairs):
            if number not in faults:
                builds.start(request)
        for number, (result, request) in enumerate(pairs):  # compilers would disturb the races
            with blaming(result, observer, number):
                if number not in faults or faults[number].may_narrow:
                    builds.program(request)
        for number, (result, request) in enumerate(pairs):
            announce = announcer(observer, number, sweep.timeout)
            with blaming(result, observer, number):
                if number in faults:
                    repeat_fault(faults[number], device, request, sweep.seed, announce)
                if result.status == "ok":
                    attach_checks(result, verify(device, request, sweep.seed, announce))
        device.rest()
        read_code(found, [request for _, request in pairs])
        return found
