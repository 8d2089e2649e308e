"""The checks alone, in the worker. Nothing is timed."""

from collections.abc import Sequence
from dataclasses import replace

from atomicbench.checks.verify import verify
from atomicbench.devices import select
from atomicbench.measure import job
from atomicbench.measure.kernel_facts import attach_checks, read_code
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import Observer
from atomicbench.measure.watch import announcer, blaming, repeat_fault
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context
from atomicbench.results.run import Case, Result
from atomicbench.toolchains.interface import RECORDED, TIMED


class CheckJob(job.BackendJob):
    kernels = TIMED, RECORDED

    def __init__(self, sweep: Sweep) -> None:
        self._device = device = select.open_device(sweep.device)
        sweep, self.notes = job.on_device(sweep, device.kind)
        sweep = self.choose_backends(sweep, device.kind)
        self.settings = self.sweep = replace(sweep, threads=(1,))
        # The checks bring their own slots and always use the result.
        self.groups = cases.kernel_groups(sweep, device.kind, without=("pattern", "result"))

    def context(self) -> Context:
        context = self.describe(self._device.describe(), [self._device.arch])
        self._device.warm_up()
        return context

    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        device, sweep = self._device, self.sweep
        job.build_all(self.requests(groups, device.arch), faults, observer)
        found = [Case(params, [*map(Result, self.labels)]) for params in self.groups[groups[0]]]
        requests = self.requests(groups[:1], device.arch)
        results = (result for case in found for result in case.results)
        for result, (number, request) in zip(results, requests.items(), strict=True):
            checking = device, request, sweep.seed, announcer(observer, number, sweep.timeout)
            with blaming(result, observer, number):
                if number in faults:
                    repeat_fault(faults[number], *checking)
                attach_checks(result, verify(*checking))
        device.rest()
        read_code(found, [*requests.values()])
        return [found]
