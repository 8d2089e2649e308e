"""The checks alone, in the worker. Nothing is timed."""

from collections.abc import Sequence
from dataclasses import replace

from atomicbench.checks.verify import HISTORIES, Announce, Verified
from atomicbench.devices import select
from atomicbench.errors import Wrong
from atomicbench.measure import job
from atomicbench.measure.atomic_subject import AtomicSubject
from atomicbench.measure.kernel_facts import attach_checks, read_code
from atomicbench.measure.pulse import Fault, Faults
from atomicbench.measure.subject import Observer
from atomicbench.measure.watch import announcer, blaming
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context
from atomicbench.results.run import Case, Result
from atomicbench.toolchains.interface import RECORDED, TIMED, Request
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import Launch, Work

BLOCKS, BLOCK_SIZE = 2, 64  # few threads, since a lock under a full grid can take minutes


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
            announce = announcer(observer, number, sweep.timeout)
            with blaming(result, observer, number):
                attach_checks(result, self._check(request, announce, faults.get(number)))
        device.rest()
        read_code(found, [*requests.values()])
        return [found]

    def _check(self, request: Request, announce: Announce, fault: Fault | None) -> Verified:
        """The timed loop runs briefly too, since a compiler can break that alone."""
        shape, slots = request.shape, Cyclic(cases.DEFAULT_ARRAY_SIZE)
        block_size = request.block_size or BLOCK_SIZE
        work = Work(
            shape.element, shape.op, slots, block_size, shared=shape.shared, most_blocks=BLOCKS
        )
        twice_round = 2 * (1 + work.undoes) * self._device.launch_limits(work).fill
        launches = [Launch(0, twice_round + slots.array_size + 1)]
        checking = self.sweep.seed, announce, fault
        subject = AtomicSubject(self._device, request, work, launches[0].size, *checking)
        subject.compile()
        subject.vet()
        announce(HISTORIES)
        subject.run(launches)
        try:
            subject.check(launches)
        except Wrong as wrong:
            raise Wrong(f"its calls are right one at a time, but after a loop {wrong}") from None
        return subject.verified
