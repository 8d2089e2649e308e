"""One backend in one case of a sweep, as the protocol sees it."""

from dataclasses import replace

from atomicbench.checks.slots import check_slots
from atomicbench.checks.verify import Announce
from atomicbench.devices.interface import Timing
from atomicbench.errors import Unsupported, Wrong
from atomicbench.jobs.loaded_kernels import LoadedKernels
from atomicbench.results.records import ByteCounts
from atomicbench.timing.plan import FIRST_PILOT_OPS, Limits, Plan
from atomicbench.timing.subject import Launches, SubjectFacts
from atomicbench.toolchains.interface import Request
from atomicbench.units import ceil_div
from atomicbench.worker.job import CrashOrHang
from atomicbench.worker.watch import repeat_fault
from atomicbench.workload.byte_counts import count_bytes
from atomicbench.workload.work import Launch, Work


def calls_per_turn(work: Work) -> int:
    """Calls in one turn of the timed loop: two where each call is followed by its opposite."""
    return 2 if work.undoes else 1


class AtomicSubject:
    """A `Subject` whose kernel is the timed loop around one backend's function."""

    def __init__(
        self,
        kernels: LoadedKernels,
        request: Request,
        work: Work,
        n: int,
        seed: int,
        announce: Announce,
        fault: CrashOrHang | None,
    ) -> None:
        self._seed, self._announce, self._fault = seed, announce, fault
        self._kernels, self._request, self._work = kernels, request, work
        self._device = device = kernels.device
        self.pattern = work.pattern
        self._blocks_share_slots = request.shape.scope == "block" and not work.shared
        # The expected slots are cached by their work, and do not depend on the block size.
        self._any_block_size = replace(work, block_size=1)
        self._sizes = sizes = device.launch_limits(work)
        self._calls = calls = calls_per_turn(work)
        copies = sizes.fill // work.block_size if work.shared else 1  # of the array
        # An index buffer over a small array is covered long before its end.
        cover = min(work.pattern.period, 64 * work.pattern.array_size)
        self.limits = Limits(
            n=n,
            most_per_launch=sizes.most,
            most_per_sample=work.exact_ops(n, copies),
            fill=calls * sizes.fill,
            cover=calls * cover,
        )
        self._rounded = False  # whether a sample's sums were too large for its type to hold

    def compile(self) -> None:
        self._timed = self._kernels.timed(self._request)
        self._room = self._device.room_for(self._timed[0], self._work)
        if self._room == 0:
            raise Unsupported(
                f"it needs too many registers for a block of {self._work.block_size}; "
                "lower --block-size"
            )

    def verify(self) -> None:
        if self._fault:
            repeat_fault(self._fault, self._device, self._request, self._seed, self._announce)
        self.verified = self._kernels.verified(self._request, self._seed, self._announce)

    def arrive(self, visit: int) -> None:
        """Switch to the next copy of the kernel, and warm it with a short launch."""
        self._timed = self._kernels.timed(self._request, visit % self._device.code_copies)
        self.run([Launch(0, min(FIRST_PILOT_OPS, self.limits.n))])

    def run(self, launches: Launches) -> Timing:
        loop = self._timed[launches[0].padding]
        return self._device.run(loop, self._work, self._turns(launches))

    def _turns(self, launches: Launches) -> Launches:
        """The same launches, counted in turns of the loop and not in calls.

        The padding is dropped: it only chooses the loop, and the checks are cached by launch.
        """
        calls = self._calls
        return [
            Launch(launch.first // calls, ceil_div(launch.size, calls), launch.before)
            for launch in launches
        ]

    def check_sample(self, launches: Launches) -> None:
        device, work = self._device, self._work
        if self._blocks_share_slots:
            return
        turns = self._turns(launches)
        split_launches = tuple((launch, device.split(work, launch.size)) for launch in turns)
        try:
            check_slots(self._any_block_size, split_launches, device.slots(), self._sizes.rivals)
        except Wrong:
            if not work.undoes or self._rivals_of_one_slot(launches) <= work.element.exact_count:
                raise
            self._rounded = True

    def _rivals_of_one_slot(self, launches: Launches) -> int:
        """The most threads that can be at the busiest slot at the same time.

        On a 16-bit float, a thread adds 1 and then subtracts it. If enough threads are between
        those two calls, the sum is too large to be exact, and a wrong slot proves nothing.
        """
        work, pattern = self._work, self._work.pattern
        turns = self._turns(launches)[0].size
        threads = work.block_size if work.shared else min(self._sizes.fill, turns + 1)
        return min(threads, pattern.most_visits * ceil_div(threads, pattern.period))

    def facts(self, plan: Plan) -> SubjectFacts:
        turns = ceil_div(plan.launch_ops, self._calls)
        return SubjectFacts(
            changed=self._changed(plan),
            notes=self._notes(plan),
            blocks=self._device.blocks(self._work, turns),
            bytes=self._bytes(plan),
        )

    def _notes(self, plan: Plan) -> list[str]:
        work, notes = self._work, []
        if self._rounded:
            notes.append(
                f"some timed calls were lost, as they are once a slot passes "
                f"±{work.element.exact_count}, so it may look fast; raise --array-size"
            )
        if self._blocks_share_slots:
            notes.append("it was checked within one block, and its timed slots were not checked")
        if self._room:
            note = f"its registers or shared memory let only {self._room:,} blocks run at once"
            notes.append(note if work.full_grid else f"{note}, so no backend has more in this case")
        if plan.launch_ops < self.limits.fill:
            cause = "N is too small" if plan.slices == 1 else "a larger launch would take too long"
            notes.append(self._sizes.unfilled.format(cause=cause))
        pattern = work.pattern
        if plan.n < self._calls * min(pattern.period, pattern.array_size):
            notes.append("N does not cover the array; raise --n or drop it")
        elif plan.launch_ops * plan.iterations < min(plan.n, self.limits.cover) * 0.99:
            notes.append("a sample had no time to cover the whole array")
        one_turn = work.threads * work.block_size
        if work.threads > 1 and pattern.indices is None and pattern.period % one_turn == 0:
            notes.append("the array is a multiple of threads × block size, so no slot is shared")
        return notes

    def _changed(self, plan: Plan) -> float | None:
        """The share of calls that changed their slot, or None if that cannot be known."""
        work = self._work
        can_count = self.verified.returns_old or not work.op.returns
        counted = self._count_changes(plan) if can_count else None
        if work.undoes:  # the timed slots show it better than a count does
            return None if self._rounded or self._blocks_share_slots else 1.0
        return counted

    def _count_changes(self, plan: Plan) -> float:
        """Run one sample through the counting copy of the loop."""
        launches = self._turns(next(plan.samples()))
        self._device.run(self._kernels.counting(self._request), self._work, launches)
        counts, operations = self._device.counts(), sum(launch.size for launch in launches)
        if counts.operations != operations:
            raise Wrong(f"{counts.operations:,} operations ran, not {operations:,}")
        return counts.changed / operations

    def _bytes(self, plan: Plan) -> ByteCounts:
        work = self._work
        size = plan.launch_ops if work.shared else plan.n
        turns = ceil_div(size, self._calls)
        counts = count_bytes(work, turns, self._device.split(work, turns))
        levels_that_hold_it = [
            level
            for level, nbytes in self._device.caches().items()
            if counts["touched"] <= nbytes and level not in self._device.caches_without_atomics
        ]
        fits = levels_that_hold_it[0] if levels_that_hold_it else "memory"
        # In shared memory the slots that a block gets depend on the slice; the first one stands in.
        return ByteCounts(**counts, fits=fits, estimate=size != plan.n)
