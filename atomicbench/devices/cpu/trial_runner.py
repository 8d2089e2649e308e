"""Running scenarios on the CPU's cores. devices/trials.py says what each method is for."""

import ctypes
import time
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cpu import guard_page, machine
from atomicbench.devices.cpu import trial_layout as layout
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.devices.cpu.team import PAGE, aligned, c_function
from atomicbench.devices.trials import End, Played, Script
from atomicbench.toolchains import host_numba
from atomicbench.units import ceil_div
from atomicbench.workload.work import Shape

# How far one thread is ahead of another must sweep across the time that a cache line takes to
# move, which differs a hundredfold between machines. So each delay has a scale of its own.
MAX_DELAY_BITS = 11
PATIENCE_NS = 10**9  # for one round
CLOCK_ID = time.CLOCK_MONOTONIC_RAW
_SCRATCH_BYTES = 8 * layout.SCRATCH_WORDS


@cache
def _native_loop() -> int:
    def function() -> Any:
        from atomicbench.devices.cpu import trial_loop

        return trial_loop.play_trials

    return host_numba.load_own("trials", function)


class _Memory(NamedTuple):
    """All that the native loop uses for one script. trial_layout.py describes it."""

    plan: NDArray[np.int64]
    slots: NDArray[Any]
    log: NDArray[Any]


class CpuTrialRunner:
    trials = 2048
    wanted = 500
    wanted_for_rare = 5000  # on Ice Lake, one overlap in 200 lets a load pass a store
    has_blocks = False

    def __init__(self, device: CpuDevice) -> None:
        self._device = device
        self._loop = _native_loop()
        self._random = np.random.default_rng()
        self._arena = aligned(0)
        self.notes: Sequence[str] = ()
        if len(machine.cores()) == 2:
            self.notes = ["With two cores, the scenario of three threads was not run."]

    def can_play(self, script: Script) -> bool:
        return len(script.places) <= len(machine.cores())

    def play(self, kernels: Sequence[int], shape: Shape, scripts: Sequence[Script]) -> list[Played]:
        table = np.array(kernels, np.uint64)
        memories = self._memories(scripts, table)
        deadline_ns = time.clock_gettime_ns(CLOCK_ID) + PATIENCE_NS
        rows_by_threads: dict[int, list[list[int]]] = {}
        for script, memory in zip(scripts, memories, strict=True):
            memory.plan[layout.DEADLINE] = deadline_ns
            rows_by_threads.setdefault(len(script.places), []).append([memory.plan.ctypes.data])
        for threads, rows in rows_by_threads.items():
            self._device.team(threads).time(self._loop, rows)
        return [_played(memory) for memory in memories]

    def _memories(self, scripts: Sequence[Script], kernels: NDArray[np.uint64]) -> list[_Memory]:
        """They take the place of the last round's, since new pages cost more than the trials."""
        sizes = [size for script in scripts for size in _part_bytes(script)]
        starts = [0, *accumulate(ceil_div(size, PAGE) * PAGE for size in sizes)]
        if self._arena.nbytes < starts[-1]:
            self._arena = aligned(starts[-1])
        parts = (self._arena[start:][:size] for start, size in zip(starts, sizes, strict=False))
        new_log = cache(self._new_log)  # scripts of one size can share a round's random numbers
        memories = []
        for script in scripts:
            threads, turns, _ = script.calls.shape
            for_slots, for_log, scratch = islice(parts, 3)
            slots = for_slots.view(script.slots.dtype).reshape(script.trials, -1)
            log = for_log.view(np.int64).reshape(threads, script.trials, -1)
            slots[:], log[:], scratch[:] = script.slots, new_log(threads, script.trials, turns), 0
            plan = _plan(script, kernels, slots, log, scratch)
            memories.append(_Memory(plan, slots, log))
        return memories

    def _new_log(self, threads: int, trials: int, turns: int) -> NDArray[np.int64]:
        log = np.zeros((threads, trials, layout.RETURNED + turns), np.int64)
        scales = self._random.integers(MAX_DELAY_BITS, size=log.shape[:2], endpoint=True)
        log[..., layout.DELAY] = self._random.integers(1 << scales)
        log[..., layout.PRIMING] = self._primings(threads, trials)
        return log

    def _primings(self, threads: int, trials: int) -> NDArray[np.int64]:
        """Where the slots are cached decides which gaps in a call are wide, so it is varied.

        In half of the trials every thread has them, so that reads are quick and writes slow. That
        keeps a store longest in the store buffer. In the rest one thread has them, and the others
        are slow to read as well.
        """
        owner = self._random.integers(threads, size=trials)
        is_owner = np.arange(threads)[:, None] == owner
        primings = np.where(is_owner, layout.TO_WRITE, layout.NOT_AT_ALL)
        primings[:, ::2] = layout.TO_READ
        return primings

    def reaches_outside(self, kernels: Sequence[int], script: Script) -> End | None:
        """Each try takes a new process, so one end is tried alone only after both have failed."""
        last = guard_page.PAGE // script.slots.itemsize - 1
        if not self._crashes_on([0, last], kernels, script):
            return None
        return "last" if self._crashes_on([last], kernels, script) else "first"

    def _crashes_on(self, slots: Sequence[int], kernels: Sequence[int], script: Script) -> bool:
        """Whether the calls, made on each of these slots of a page, touch a page beside it."""
        calls = np.tile(script.calls, (1, len(slots), 1))
        calls[..., 0] = np.repeat(slots, script.calls.shape[1])
        page = np.full(guard_page.PAGE // script.slots.itemsize, script.slots[0])
        table, one_page = np.array(kernels, np.uint64), Script(page, calls, script.places, trials=1)
        (memory,) = self._memories([one_page], table)
        loop = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(self._loop)

        def make_calls(address: int) -> None:
            memory.plan[layout.SLOTS] = address
            row = np.array([memory.plan.ctypes.data], np.uint64)
            loop(row.ctypes.data, 0, 0)

        return guard_page.reaches_outside(page.tobytes(), make_calls)


def _part_bytes(script: Script) -> tuple[int, int, int]:
    """Of its slots, its log and its scratch, which begins with the barrier's."""
    threads, turns, _ = script.calls.shape
    log_bytes = 8 * threads * script.trials * (layout.RETURNED + turns)
    return script.trials * script.slots.nbytes, log_bytes, _SCRATCH_BYTES * (1 + threads)


def _plan(
    script: Script,
    kernels: NDArray[np.uint64],
    slots: NDArray[Any],
    log: NDArray[Any],
    scratch: NDArray[Any],
) -> NDArray[np.int64]:
    plan = np.zeros(layout.PLAN_WORDS, np.int64)
    plan[layout.SLOTS] = slots.ctypes.data
    plan[layout.WIDTH] = len(script.slots)
    plan[layout.SLOT_BYTES] = slots.itemsize
    plan[layout.CALLS] = script.calls.ctypes.data
    plan[layout.THREADS] = len(script.calls)
    plan[layout.TURNS] = script.calls.shape[1]
    plan[layout.TRIALS] = script.trials
    plan[layout.KERNELS] = kernels.ctypes.data
    plan[layout.LOG] = log.ctypes.data
    plan[layout.BARRIER] = scratch.ctypes.data
    plan[layout.SCRATCH] = scratch.ctypes.data + _SCRATCH_BYTES
    plan[layout.CLOCK] = c_function("clock_gettime")
    plan[layout.SLEEP] = c_function("usleep")
    plan[layout.CLOCK_ID] = CLOCK_ID
    return plan


def _played(memory: _Memory) -> Played:
    began, ended = memory.log[..., layout.BEGAN], memory.log[..., layout.ENDED]
    overlapped = np.zeros(began.shape[1], bool)
    for one, other in combinations(range(len(began)), 2):
        overlapped |= (began[one] < ended[other]) & (began[other] < ended[one])
    returned = memory.log[..., layout.RETURNED :].swapaxes(0, 1).view(np.uint64)
    return Played(memory.slots, returned, overlapped)
