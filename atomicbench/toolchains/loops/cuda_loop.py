"""The Numba CUDA loop. cuda_loop.cuh is its twin, and a test holds the two to the same opcodes.

Numba widens every integer result to 64 bits. The casts back to `uint32` keep the loops equal.
"""

from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.cuda.extending import intrinsic

from atomicbench.options.backends import Backend
from atomicbench.toolchains.interface import LEDGER
from atomicbench.toolchains.loops.numba_step import Target, make_step
from atomicbench.workload.work import Shape

uint32, uint64 = types.uint32, types.uint64


class _VolatileLoad(ir.LoadInstr):  # type: ignore[misc]
    def descr(self, parts: list[str]) -> None:
        plain: list[str] = []
        super().descr(plain)
        parts.append("".join(plain).replace("load", "load volatile", 1))


def _load_relaxed(builder: Any, pointer: Any) -> Any:
    """NVVM has no atomic load, and llvmlite no volatile one; PTX treats the two alike."""
    load = _VolatileLoad(builder.block, pointer)
    builder._insert(load)
    return load


_TARGET = Target(cuda.jit(device=True, inline="always"), intrinsic, _load_relaxed)


def make_loop(backend: Backend, shape: Shape, entry: str) -> tuple[Any, Any]:
    """The kernel as a Python function, and its signature."""
    with_ledger, step = entry == LEDGER, make_step(_TARGET, backend, shape)
    element = getattr(types, shape.element.name)
    word = getattr(types, shape.element.bits.name)
    indexed, shared, used = shape.indexed, shape.shared, shape.used and not with_ledger

    def loop(
        slots: Any, indices: Any, ledger: Any, size: int, span: int, stride: int, first: int,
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
        consumed = word(0)
        total = done = changed = uint64(0)
        while i < end:
            before, after = step(array, indices[position] if indexed else position, bits)
            if with_ledger:
                total += uint64(after) - uint64(before)
                done += uint64(1)
                changed += uint64(after != before)
            if used:
                consumed = word(consumed ^ before)
            bits = word(bits + bits_step)
            position = uint32(position + advance)
            if position >= period:
                position = uint32(position - period)
            i = uint32(i + stride)

        if with_ledger:
            cuda.atomic.add(ledger, 0, total)
            cuda.atomic.add(ledger, 1, done)
            cuda.atomic.add(ledger, 2, changed)
        if used and consumed == word(0x5BD1E995):  # keeps the value alive, and rarely stores
            ledger[3] = consumed
        if shared:
            cuda.syncthreads()
            j = thread
            while j < array_size:
                slots[uint32(base + j)] = array[j]
                j = uint32(j + uint32(cuda.blockDim.x))

    return loop, types.void(element[::1], uint32[::1], uint64[::1], *[uint32] * 7, word, word)
