"""The native loop of one thread over a scenario's trials. It serves every backend.

It is Numba's, so that it needs no C++ compiler, and it calls the backend through a pointer.
"""

from typing import Any

from llvmlite import ir
from numba import carray, njit, types
from numba.extending import intrinsic

from atomicbench.devices.cpu import trial_layout as layout
from atomicbench.toolchains.loops.host_intrinsics import (
    call,
    keep,
    load_acquire,
    pointer,
    take_ticket,
)
from atomicbench.toolchains.scenario_kernel import NO_CALL, OUR_EXCHANGE, OUR_LOAD, OUR_STORE

int64, uint64 = types.int64, types.uint64
POLLS_PER_CLOCK_READING = 4096
LONG_WAIT_NS, TICK_NS = 300_000, 2_000_000


@intrinsic
def _our_access(typing: Any, action: Any, address: Any, size: Any, value: Any) -> Any:
    """One native load, store or exchange of `size` bytes. Returns what it read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        asked_action, address, asked_size, value = arguments
        word = ir.IntType(64)
        seen = builder.alloca(word)
        builder.store(word(0), seen)
        for size in (1, 2, 4, 8):
            bits = ir.IntType(8 * size)
            slot, operand = builder.inttoptr(address, bits.as_pointer()), builder.trunc(value, bits)

            def when(action: int, size: int = size) -> Any:
                is_action = builder.icmp_unsigned("==", asked_action, word(action))
                is_size = builder.icmp_unsigned("==", asked_size, word(size))
                return builder.if_then(builder.and_(is_action, is_size))

            with when(OUR_LOAD):
                builder.store(builder.zext(builder.load_atomic(slot, "acquire", size), word), seen)
            with when(OUR_STORE):
                builder.store_atomic(operand, slot, "release", size)
            with when(OUR_EXCHANGE):
                old = builder.atomic_rmw("xchg", slot, operand, "acquire")
                builder.store(builder.zext(old, word), seen)
        return builder.load(seen)

    return int64(int64, int64, int64, int64), generate


@intrinsic
def _claim_line(typing: Any, address: Any) -> Any:
    """Take a word's cache line from the other cores, by a CAS that cannot change the word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        place = builder.inttoptr(arguments[0], word.as_pointer())
        builder.cmpxchg(place, word(0), word(0), "monotonic")
        return word(0)

    return uint64(uint64), generate


@njit(inline="always")
def _words(address: Any, count: Any) -> Any:
    return carray(pointer(uint64(address)), count, int64)


@njit(inline="always")
def _now_ns(plan: Any, scratch: Any) -> Any:
    timespec = scratch + 8 * layout.TIMESPEC
    call(uint64(plan[layout.CLOCK]), uint64(plan[layout.CLOCK_ID]), uint64(timespec), uint64(0))
    return _words(timespec, 2)[0] * 10**9 + _words(timespec, 2)[1]


@njit(inline="always")
def _meet(plan: Any, scratch: Any, trial: Any) -> Any:
    """Wait until every thread has arrived at this trial. Returns False if the deadline came first.

    On a busy machine, threads that spin can take turns with other work and never run together. So
    after a long wait each sleeps until the clock's next tick, and they wake at the same time.
    """
    barrier, goal = uint64(plan[layout.BARRIER]), (trial + 1) * plan[layout.THREADS]
    polls = since_ns = 0
    while int64(load_acquire(barrier)) < goal:
        polls += 1
        if polls % POLLS_PER_CLOCK_READING:
            continue
        now_ns = _now_ns(plan, scratch)
        if now_ns > plan[layout.DEADLINE]:
            return False
        if since_ns == 0:
            since_ns = now_ns
        elif now_ns - since_ns > LONG_WAIT_NS:
            sleep_us = (TICK_NS - now_ns % TICK_NS) // 1000
            call(uint64(plan[layout.SLEEP]), uint64(sleep_us), uint64(0), uint64(0))
            since_ns = 0
    return True


def play_trials(row: Any, me: Any, report: Any) -> None:
    """A kernel for a `Team`. Its row has the address of a plan: see trial_layout.py."""
    plan, me = _words(_words(row, 1)[0], layout.PLAN_WORDS), int64(me)
    trials, turns, size = plan[layout.TRIALS], plan[layout.TURNS], plan[layout.SLOT_BYTES]
    calls = _words(plan[layout.CALLS] + me * turns * 32, (turns, 4))
    log_words = layout.RETURNED + turns
    log = _words(plan[layout.LOG] + me * trials * log_words * 8, (trials, log_words))
    scratch = plan[layout.SCRATCH] + me * layout.SCRATCH_WORDS * 8
    arguments, tape = _words(scratch, 6), _words(scratch + 8 * layout.TAPE, 4)
    arguments[1], arguments[2], arguments[4] = scratch + 8 * layout.TAPE, 1, plan[layout.WIDTH]
    is_in_time = True
    for trial in range(trials):
        slots = plan[layout.SLOTS] + trial * plan[layout.WIDTH] * size
        arguments[0] = slots
        for turn in range(turns):
            word = uint64((slots + calls[turn, 0] * size) & ~7)
            if log[trial, layout.PRIMING] == layout.TO_READ:
                keep(load_acquire(word))
            elif log[trial, layout.PRIMING] == layout.TO_WRITE:
                _claim_line(word)
        delay = log[trial, layout.DELAY]
        take_ticket(uint64(plan[layout.BARRIER]))
        if is_in_time:
            is_in_time = _meet(plan, scratch, trial)
        for spin in range(delay):
            keep(uint64(spin))

        began = _now_ns(plan, scratch)
        for turn in range(turns):
            slot, value, action = calls[turn, 0], calls[turn, 1], calls[turn, 3]
            if action < NO_CALL:
                tape[0], tape[1], tape[2], tape[3] = slot, value, calls[turn, 2], 0
                arguments[5] = action
                kernel = _words(plan[layout.KERNELS], NO_CALL)[action]
                call(uint64(kernel), uint64(scratch), uint64(0), report)
                returned = tape[3]
            else:
                returned = _our_access(action, slots + slot * size, size, value)
            log[trial, layout.RETURNED + turn] = returned
        log[trial, layout.ENDED] = _now_ns(plan, scratch)
        log[trial, layout.BEGAN] = began
