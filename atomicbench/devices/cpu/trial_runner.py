"""Racing scenarios on the CPU's cores. devices/trials.py says what each method is for."""

import ctypes
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cpu import guard_page, machine
from atomicbench.devices.cpu import trial_layout as layout
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.devices.cpu.team import aligned, c_function
from atomicbench.devices.trials import Played, Script
from atomicbench.toolchains import host_numba
from atomicbench.workload.work import Shape

# How far one thread is ahead of another must sweep across the time that a cache line takes to
# move, which differs a hundredfold between machines. So each delay has a scale of its own.
MAX_DELAY_BITS = 11
PATIENCE_NS = 10**9  # for one round
CLOCK_ID = time.CLOCK_MONOTONIC_RAW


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
    log: NDArray[np.int64]
    scratch: NDArray[np.uint8]


class CpuTrialRunner:
    trials = 2048
    wanted = 500
    wanted_for_rare = 5000  # on Ice Lake, one overlap in 200 lets a load pass a store
    has_blocks = False

    def __init__(self, device: CpuDevice) -> None:
        self._device = device
        self._loop = _native_loop()
        self._random = np.random.default_rng()
        self.notes: Sequence[str] = ()
        if len(machine.cores()) == 2:
            self.notes = ["With two cores, the scenario of three threads was not run."]

    def can_play(self, script: Script) -> bool:
        return len(script.places) <= len(machine.cores())

    def play(self, kernels: Sequence[int], shape: Shape, scripts: Sequence[Script]) -> list[Played]:
        table = np.array(kernels, np.uint64)
        memories = [self._memory(script, table) for script in scripts]
        deadline_ns = time.clock_gettime_ns(CLOCK_ID) + PATIENCE_NS
        rows_by_threads: dict[int, list[list[int]]] = {}
        for script, memory in zip(scripts, memories, strict=True):
            memory.plan[layout.DEADLINE] = deadline_ns
            rows_by_threads.setdefault(len(script.places), []).append([memory.plan.ctypes.data])
        for threads, rows in rows_by_threads.items():
            self._device.team(threads).time(self._loop, rows)
        return [_played(memory) for memory in memories]

    def _memory(self, script: Script, kernels: NDArray[np.uint64]) -> _Memory:
        threads, turns, _ = script.calls.shape
        slots = aligned(script.trials * script.slots.nbytes).view(script.slots.dtype)
        slots = slots.reshape(script.trials, -1)
        slots[:] = script.slots
        log = np.zeros((threads, script.trials, layout.RETURNED + turns), np.int64)
        scales = self._random.integers(MAX_DELAY_BITS, size=log.shape[:2], endpoint=True)
        log[..., layout.DELAY] = self._random.integers(1 << scales)
        log[..., layout.PRIMING] = self._primings(threads, script.trials)
        scratch_bytes = 8 * layout.SCRATCH_WORDS
        scratch = aligned(scratch_bytes * (1 + threads))  # the barrier comes first

        plan = np.zeros(layout.PLAN_WORDS, np.int64)
        plan[layout.SLOTS] = slots.ctypes.data
        plan[layout.WIDTH] = len(script.slots)
        plan[layout.SLOT_BYTES] = slots.itemsize
        plan[layout.CALLS] = script.calls.ctypes.data
        plan[layout.THREADS] = threads
        plan[layout.TURNS] = turns
        plan[layout.TRIALS] = script.trials
        plan[layout.KERNELS] = kernels.ctypes.data
        plan[layout.LOG] = log.ctypes.data
        plan[layout.BARRIER] = scratch.ctypes.data
        plan[layout.SCRATCH] = scratch.ctypes.data + scratch_bytes
        plan[layout.CLOCK] = c_function("clock_gettime")
        plan[layout.SLEEP] = c_function("usleep")
        plan[layout.CLOCK_ID] = CLOCK_ID
        return _Memory(plan, slots, log, scratch)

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

    def reaches_outside(self, kernels: Sequence[int], script: Script, at_end: bool) -> bool:
        table = np.array(kernels, np.uint64)
        calls = script.calls.copy()
        page_slots = guard_page.PAGE // script.slots.itemsize
        calls[..., 0] = page_slots - 1 if at_end else 0
        one_page = Script(np.full(page_slots, script.slots[0]), calls, script.places, trials=1)
        memory = self._memory(one_page, table)
        loop = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(self._loop)

        def make_calls(address: int) -> None:
            memory.plan[layout.SLOTS] = address
            row = np.array([memory.plan.ctypes.data], np.uint64)
            loop(row.ctypes.data, 0, 0)

        return guard_page.reaches_outside(one_page.slots.tobytes(), make_calls)


def _played(memory: _Memory) -> Played:
    began, ended = memory.log[..., layout.BEGAN], memory.log[..., layout.ENDED]
    # Two threads overlapped if the second to begin did so before any had ended, and so on.
    overlapped = np.any(np.sort(began, axis=0)[1:] < np.sort(ended, axis=0)[:-1], axis=0)
    returned = memory.log[..., layout.RETURNED :].swapaxes(0, 1).view(np.uint64)
    return Played(memory.slots, returned, overlapped)
