"""One backend in one case of a sweep, as the protocol sees it."""

from dataclasses import replace
from functools import cache
from typing import Any

from atomicbench.checks import ledger as checks
from atomicbench.checks.slots import check_slots
from atomicbench.devices.interface import Device, Timing
from atomicbench.measure.plan import Limits, Plan
from atomicbench.measure.protocol import Findings, Launches
from atomicbench.results.records import ByteCounts
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import LEDGER, TIMED, Request
from atomicbench.workload.byte_counts import count_bytes
from atomicbench.workload.work import Work


@cache
def _loaded(device: Device, request: Request, entry: str) -> Any:
    return device.load(builds.program(request).kernels[entry])


class AtomicSubject:
    def __init__(self, device: Device, request: Request, work: Work, n: int) -> None:
        self._device, self._request, self._work = device, request, work
        self._any_block_size = replace(work, block_size=1)  # so that cases share what is expected
        self._sizes = sizes = device.launch_limits(work)
        exact = work.exact_ops(n, copies=sizes.fill // work.block_size if work.shared else 1)
        # An index buffer over a small array is covered long before its end.
        cover = min(work.pattern.period, 64 * work.pattern.array_size)
        self.limits = Limits(n, sizes.most, exact, sizes.fill, cover)
        self._unreliable = request.backend.declares("unreliable", work.op.name, work.element.name)
        self._notes: list[str] = []

    def compile(self) -> None:
        self._timed, self._ledger = (
            _loaded(self._device, self._request, e) for e in (TIMED, LEDGER)
        )

    def vet(self) -> None:
        device, work = self._device, self._work
        checks.check_values(device, self._timed, work)
        if self._unreliable is None:
            reason = checks.check_atomicity(device, self._ledger, work)
        else:
            reason = self._unreliable or "its file says that the returned value is unreliable"
        if reason:
            self._notes.append(f"atomicity is unchecked: {reason}")

    def run(self, launches: Launches) -> Timing:
        return self._device.run(self._timed, self._work, launches)

    def check(self, launches: Launches) -> None:
        device, work = self._device, self._work
        dealt = tuple((launch, device.split(work, launch.size)) for launch in launches)
        check_slots(self._any_block_size, dealt, device.slots(), self._sizes.rivals)

    def facts(self, plan: Plan) -> Findings:
        device, work = self._device, self._work
        changed = None
        if self._unreliable is None:
            launches = next(plan.samples())
            device.run(self._ledger, work, launches)
            ledger = checks.check_ledger(device, work, sum(launch.size for launch in launches))
            changed = ledger.changed / ledger.operations
        notes = [*self._notes, *builds.program(self._request).notes]
        if plan.launch_ops < self._sizes.fill:
            cause = "N is too small" if plan.slices == 1 else "a larger launch would take too long"
            notes.append(self._sizes.unfilled.format(cause=cause))
        pattern = work.pattern
        if plan.n < min(pattern.period, pattern.array_size):
            notes.append("N does not cover the array; raise --n or drop it")
        elif plan.launch_ops * plan.iterations < min(plan.n, self.limits.cover) * 0.99:
            notes.append("a sample had no time to cover the whole array")
        one_turn = work.threads * work.block_size
        if work.threads > 1 and pattern.indices is None and pattern.period % one_turn == 0:
            notes.append("the array is a multiple of threads × block size, so no slot is shared")
        return Findings(notes, changed, device.blocks(work, plan.launch_ops), self._bytes(plan))

    def _bytes(self, plan: Plan) -> ByteCounts:
        work = self._work
        size = plan.launch_ops if work.shared else plan.n
        counts = count_bytes(work, size, self._device.split(work, size))
        caches = self._device.caches().items()
        fits = next((level for level, holds in caches if counts["touched"] <= holds), "memory")
        # In shared memory the slots that a block gets depend on the slice; the first one stands in.
        return ByteCounts(**counts, fits=fits, estimate=size != plan.n)
