"""The CPU as a device."""

import platform
import random
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cpu import machine
from atomicbench.devices.cpu.team import PAGE, Team, aligned
from atomicbench.devices.interface import (
    MAX_LAUNCH_OPS,
    ContestSize,
    Counts,
    LaunchLimits,
    Pace,
    Timing,
)
from atomicbench.results.records import DeviceFacts
from atomicbench.toolchains import host_numba
from atomicbench.toolchains.interface import PADDED, HostKernel
from atomicbench.workload.work import CopySplit, Launch, Shape, Work

# One thread soon pulls ahead in min and max, so many short contests collide more than one long one.
CONTEST = ContestSize(threads=2, turns=256, wanted=150)
CONTESTS = 16  # contests of contest.py, in one call of `forces_retries`
PLACES = 256  # the array starts on any of this many pages
ALIGNMENT = 256  # bytes, as on a GPU. On one thread it starts at any multiple of this in its page.
NAP_S = 0.002  # longer than a host keeps an idle core waiting
MIN_CORE_SHARE = 0.8  # below this, something else had our cores


@cache
def _contest() -> int:
    """The address of contest.py's kernel."""

    def function() -> Any:
        from atomicbench.devices.cpu import contest

        return contest.contest

    return host_numba.load_own("contest", function)


class CpuDevice:
    """See `interface.Device` for what each method must do."""

    kind, arch = "cpu", platform.machine()
    waited_for_retries_s = 0.0
    # The shorter two backends' samples are, the more alike the machine is during both.
    pace = Pace(shortest_s=0.0002, longest_s=0.0002, min_launches=1, pairs=25, gap_s=0.1)
    code_copies = 4
    paddings = len(PADDED)
    caches_without_atomics: Sequence[str] = ()
    default_n = 10**7
    default_budget_s = 0.4

    def __init__(self) -> None:
        self._team: Team | None = None
        self._caches = machine.reported_caches()
        self._memory = aligned(0)
        self._slots: NDArray[Any] = self._memory
        self._work: Work | None = None  # that `_slots` was placed for
        self.clock = time.perf_counter
        self._offset = 0  # of the slots in `_memory`
        self._due_to_past_teams_s = 0.0  # processor time that they should have had
        self._team_started_s = 0.0

    def describe(self) -> DeviceFacts:
        return DeviceFacts(
            kind=self.kind,
            name=machine.model(),
            arch=self.arch,
            cores=machine.usable_cores(),
            pinned=machine.can_pin(),
            caches=self.caches(),
            assumed_caches=[] if self._caches else list(self.caches()),
        )

    def warm_up(self) -> None:
        """Compile our own native code now. Later, the wait would be taken for a backend's hang."""
        Team(1).close()
        _contest()

    def caches(self) -> dict[str, int]:
        return self._caches or machine.ASSUMED_CACHES

    def free_bytes(self) -> int:
        return machine.free_bytes()

    def load(self, kernel: HostKernel) -> int:
        return kernel.load([kernel.name])[0]

    def load_timed(self, kernel: HostKernel) -> list[int]:
        return kernel.load(PADDED)

    def room_for(self, kernel: int, work: Work) -> None:
        return None

    def launch_limits(self, work: Work) -> LaunchLimits:
        fill = work.threads * work.block_size if work.threads > 1 else 1
        unfilled = "some threads got no block of this size: {cause}"
        return LaunchLimits(fill, MAX_LAUNCH_OPS, work.threads, unfilled)

    def split(self, work: Work, size: int) -> CopySplit:
        return CopySplit(1, max(1, size))

    def team(self, threads: int) -> Team:
        """The running team, which is replaced if it has another number of threads."""
        if self._team is None or self._team.threads != threads:
            self.rest()
            self._team, self._team_started_s = Team(threads), time.perf_counter()
        return self._team

    def run(self, kernel: int, work: Work, launches: Sequence[Launch]) -> Timing:
        team, pattern = self.team(work.threads), work.pattern
        if work is not self._work:
            self._place_slots(work)
        indices = 0 if pattern.indices is None else pattern.indices.ctypes.data
        rows = [  # each is the `Arguments` of host_loop.hpp
            (
                self._slots_address, indices, launch.size, work.block_size, work.threads,
                launch.first % pattern.period, pattern.period, pattern.array_size,
                work.first_operand(launch), work.step % 2**64,
            )
            for launch in launches
        ]  # fmt: skip
        self._slots.fill(work.initial)
        return team.time(kernel, rows)

    def _place_slots(self, work: Work) -> None:
        """Point `_slots` at this work's array. The samples of a visit then all use it."""
        nbytes = work.pattern.array_size * work.element.size
        if self._memory.nbytes < nbytes + PLACES * PAGE:
            self._memory = aligned(nbytes + PLACES * PAGE)
        offset = self._offset
        if work.threads > 1:  # a contended array always starts on a page
            offset -= offset % PAGE
        self._slots = self._memory[offset:][:nbytes].view(work.element.bits.name)
        self._slots_address, self._work = self._slots.ctypes.data, work

    def slots(self) -> NDArray[Any]:
        return self._slots[None, :]

    def counts(self) -> Counts:
        operations, changed = self._reported()
        return Counts(operations=operations, changed=changed)

    def _reported(self) -> list[int]:
        """The first two words of the threads' reports, each summed over the threads."""
        assert self._team
        sums: list[int] = self._team.reports[:, :2].sum(axis=0, dtype=np.uint64).tolist()
        return sums

    def contest_size(self) -> ContestSize | None:
        return CONTEST if len(machine.cores()) >= CONTEST.threads else None

    def forces_retries(self) -> bool:
        """Between distant cores, one keeps the line for so long that its second CAS always wins."""
        slot, turns = aligned(8), CONTEST.turns
        rows = [(slot.ctypes.data, contest * turns, turns) for contest in range(CONTESTS)]
        self.team(CONTEST.threads).time(_contest(), rows)
        third_tries, _ = self._reported()
        return third_tries >= CONTESTS / 2

    def record(
        self, kernel: int, slots: NDArray[Any], tape: NDArray[Any], shape: Shape, loads: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each contest is a launch, so its threads start from a barrier."""
        _, threads, turns, _ = tape.shape
        played = aligned(slots.nbytes).view(slots.dtype)
        played[:] = slots
        starts = range(tape.ctypes.data, tape.ctypes.data + tape.nbytes, tape.strides[0])
        rows = [(played.ctypes.data, start, turns, loads, len(slots)) for start in starts]
        self.team(threads).time(kernel, rows)
        return played, tape

    def blocks(self, work: Work, size: int) -> None:
        return None

    def move(self) -> None:
        """Put the slots in another place, and let several threads sleep briefly.

        A line's physical address decides which part of the last cache holds it. And a slot can be
        slower if it lies as far into its page as a word that the kernel keeps on the stack. The
        stack stays where it is, so slots that did too would be slower for a whole run.

        The host of a virtual machine places its cores anew when they have slept, and how near they
        are to each other can change a contended ratio threefold.
        """
        if self._team and self._team.threads > 1:
            self.pause(NAP_S)
        self._offset, self._work = random.randrange(0, PLACES * PAGE, ALIGNMENT), None

    def pause(self, seconds: float) -> None:
        self.rest()
        time.sleep(seconds)

    def watch(self) -> Callable[[], list[str]]:
        """A team never sleeps, so any processor time that it lacks went to someone else."""
        due_before_s, had_before_s = self._due_s(), time.process_time()

        def disturbances() -> list[str]:
            threads = self._team.threads if self._team else 0
            if threads > 1 and threads > machine.usable_cores():  # which is slow to ask
                return ["there were more threads than cores; lower --threads"]
            if threads > (alike := machine.alike_cores()):
                return [f"some threads ran on efficiency cores; use --threads {alike} at most"]
            had_s = time.process_time() - had_before_s
            if had_s < MIN_CORE_SHARE * (self._due_s() - due_before_s):
                return ["the CPU was busy with other work; stop it and run again"]
            return []

        return disturbances

    def _due_s(self) -> float:
        """The processor time that all teams so far would have had on an idle machine."""
        threads = self._team.threads if self._team else 0
        return self._due_to_past_teams_s + threads * (time.perf_counter() - self._team_started_s)

    def rest(self) -> None:
        self._due_to_past_teams_s = self._due_s()
        if self._team:
            self._team.close()
        self._team = None
