"""One backend in one case of a sweep, as the protocol sees it."""

from dataclasses import replace
from typing import Any

from atomicbench.devices.interface import Device, Shape, Timing
from atomicbench.measure import checks
from atomicbench.measure.plan import Limits, Plan
from atomicbench.measure.protocol import Launches
from atomicbench.sweep.backends import Backend
from atomicbench.workload.byte_counts import count_bytes
from atomicbench.workload.expected import check_slots
from atomicbench.workload.work import Work


class AtomicSubject:
    def __init__(self, device: Device, backend: Backend, shape: Shape, work: Work, n: int) -> None:
        self._device, self._backend, self._shape, self._work = device, backend, shape, work
        self._any_block_size = replace(work, block_size=1)  # so that cases share what is expected
        self._room = room = device.room(work)
        exact = work.exact_ops(n)
        if work.shared and work.op.counts:  # each block's copy gets only its share
            exact = max(exact, work.element.exact_count * (room.fill // work.block_size) // 2)
        # An index buffer over a small array is covered long before its end.
        cover = min(work.pattern.period, 64 * work.pattern.array_size)
        self.limits = Limits(n, room.most, exact, room.fill, cover)
        self._unreliable = backend.declares("unreliable", work.op.name, work.element.name)
        self._notes: list[str] = []

    def compile(self) -> None:
        self._timed = self._device.kernel(self._backend, self._shape, with_ledger=False)
        if self._unreliable is None:
            self._ledger = self._device.kernel(self._backend, self._shape, with_ledger=True)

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
        dealt = tuple((launch, device.spread(work, launch.size)) for launch in launches)
        check_slots(self._any_block_size, dealt, device.slots(), self._room.rivals)

    def facts(self, plan: Plan) -> tuple[dict[str, Any], list[str]]:
        device, work = self._device, self._work
        facts = device.launch_facts(work, plan.launch_ops) | {"bytes": self._bytes(plan)}
        if self._unreliable is None:
            launches = next(plan.samples())
            device.run(self._ledger, work, launches)
            ledger = checks.check_ledger(device, work, sum(launch.size for launch in launches))
            facts["changed"] = ledger.changed / ledger.operations
        notes = list(self._notes)
        viewed = self._backend.declares("integer-view", work.op.name, work.element.name)
        if viewed is not None and work.element.is_float and self._backend.is_python:
            notes.append("works on an integer view of the floats")
        if plan.launch_ops < self._room.fill:
            cause = "N is too small" if plan.slices == 1 else "a larger launch would take too long"
            notes.append(self._room.unfilled.format(cause=cause))
        pattern = work.pattern
        if plan.n < min(pattern.period, pattern.array_size):
            notes.append("N does not cover the array; raise --n or drop it")
        elif plan.launch_ops * plan.iterations < min(plan.n, self.limits.cover) * 0.99:
            notes.append("a sample had no time to cover the whole array")
        one_turn = work.threads * work.block_size
        if work.threads > 1 and pattern.indices is None and pattern.period % one_turn == 0:
            notes.append("the array is a multiple of threads × block size, so no slot is shared")
        return facts, notes

    def _bytes(self, plan: Plan) -> dict[str, Any]:
        work = self._work
        size = plan.launch_ops if work.shared else plan.n
        counts = count_bytes(work, size, self._device.spread(work, size))
        caches = self._device.caches().items()
        fits = next((level for level, room in caches if counts["touched"] <= room), "memory")
        # In shared memory the slots that a block gets depend on the slice; the first one stands in.
        return counts | {"fits": fits, "estimate": size != plan.n}
