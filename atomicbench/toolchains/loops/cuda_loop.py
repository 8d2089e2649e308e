"""The Numba CUDA loop. cuda_loop.cuh is the same in C++, and a test compares their opcodes.

Numba widens every integer result to 64 bits. The casts back to `uint32` keep the loops equal.
"""

from typing import Any

from atomicbench.toolchains.interface import COUNTED, GOLDEN, RECORDED, SIGN
from atomicbench.toolchains.loops.numba_step import Step, loop_switches, rare_value
from atomicbench.workload.work import Shape


def make_kernel(cuda: Any, step: Step, shape: Shape, entry: str) -> tuple[Any, Any]:
    """The kernel as a Python function, and its signature. `cuda` is either Numba's module."""
    if entry == RECORDED:
        return _recorded(cuda, step, shape)
    return _loop(cuda, step, shape, entry == COUNTED)


def _recorded(cuda: Any, made: Step, shape: Shape) -> tuple[Any, Any]:
    step, element, shared, types = made.function, made.element, shape.shared, made.types
    uint32, uint64 = types.uint32, types.uint64

    def recorded(
        slots: Any, tape: Any, first: int, turns: int, loads: int, array_size: int
    ) -> None:
        thread, threads = uint32(cuda.threadIdx.x), uint32(cuda.blockDim.x)
        if shared:
            array = cuda.shared.array(0, element)
            if array_size != 0:  # the model passes 0, and fills shared memory itself
                j = thread
                while j < array_size:
                    array[j] = slots[j]
                    j = uint32(j + threads)
                cuda.syncthreads()
        else:
            array = slots
        row = uint32(4 * (first + cuda.blockIdx.x * threads + thread) * turns)
        end = uint32(row + 4 * turns)
        while row < end:
            value, expected = tape[uint32(row + 1)], tape[uint32(row + 2)]
            ours = tape[uint32(row + 3)] != 0
            before, _, seen = step(array, uint32(tape[row]), value, expected, loads != 0, ours)
            tape[uint32(row + 2)], tape[uint32(row + 3)] = seen, before
            row = uint32(row + 4)
        if shared:  # noqa: SIM102, since Numba drops a branch only on a bare constant
            if array_size != 0:
                cuda.syncthreads()
                j = thread
                while j < array_size:
                    slots[j] = array[j]
                    j = uint32(j + threads)

    return recorded, types.void(element[::1], uint64[::1], *[uint32] * 4)


def _loop(cuda: Any, made: Step, shape: Shape, counted: bool) -> tuple[Any, Any]:
    step, (loads, ours) = made.function, loop_switches(shape, counted)
    element, types, spread = made.element, made.types, shape.element.spread
    word, uint32, uint64 = getattr(types, shape.element.counter.name), types.uint32, types.uint64
    shift, undoes, rare = shape.element.counter_shift, shape.undoes, rare_value(shape)
    shifts = shift > 0
    indexed, shared, used = shape.indexed, shape.shared, shape.consumes and not counted

    def loop(
        slots: Any, indices: Any, counts: Any, size: int, span: int, stride: int, first: int,
        period: int, advance: int, array_size: int, operand: int, operand_step: int,
    ) -> None:  # fmt: skip
        if period == 0:  # never so, but it lets the compiler drop Numba's check before `%`
            return
        block, thread = uint32(cuda.blockIdx.x), uint32(cuda.threadIdx.x)
        i = uint32(block * span + thread)
        if shared:
            array = cuda.shared.array(0, element)
            base = uint32(block * array_size)
            end = min(size, uint32(block * span + span))
            j = thread
            while j < array_size:
                array[j] = slots[uint32(base + j)]
                j = uint32(j + uint32(cuda.blockDim.x))
            cuda.syncthreads()
        else:
            array, end = slots, size

        position = uint32(uint32(first + i) % period)
        bits = word(operand + word(i) * operand_step)
        bits_step = word(word(stride) * operand_step)
        if undoes:
            bits = word(bits ^ (i * GOLDEN & SIGN))
        consumed = word(0)
        done = changed = uint64(0)
        while i < end:
            index = indices[position] if indexed else position
            value = word((bits >> shift) * spread) if shifts else bits
            before, after, _ = step(array, index, value, value, loads, ours)
            if undoes:
                opposite = word(((bits ^ SIGN) >> shift) * spread)
                second = step(array, index, opposite, opposite, loads, ours)[0]
                if used:
                    consumed = word(consumed ^ second)
            if counted:
                done += uint64(1)
                changed += uint64(after != before)
            if used:
                consumed = word(consumed ^ before)
            bits = word(bits + bits_step)
            position = uint32(position + advance)
            if position >= period:
                position = uint32(position - period)
            i = uint32(i + stride)

        if counted:
            cuda.atomic.add(counts, 0, done)
            cuda.atomic.add(counts, 1, changed)
        if used and consumed == word(rare):  # keeps the value alive, and rarely stores
            counts[3] = consumed
        if shared:
            cuda.syncthreads()
            j = thread
            while j < array_size:
                slots[uint32(base + j)] = array[j]
                j = uint32(j + uint32(cuda.blockDim.x))

    return loop, types.void(element[::1], uint32[::1], uint64[::1], *[uint32] * 7, word, word)
