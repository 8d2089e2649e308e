"""Whole launches of our kernels on the model: a tape of single calls, and the timed loop."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cuda import loop_arguments
from atomicbench.errors import Unknown
from atomicbench.model.addresses import Layout
from atomicbench.model.events import Fault
from atomicbench.model.grid import Allocations, Grid
from atomicbench.model.kernel import Kernel
from atomicbench.toolchains import fingerprints
from atomicbench.toolchains.interface import GpuKernel, HostKernel
from atomicbench.units import ceil_div
from atomicbench.workload.elements import WORD_BYTES
from atomicbench.workload.work import Launch, Shape, Work

SLOTS, TAPE, INDICES, COUNTS = (window << 32 for window in range(0x20, 0x24))  # their addresses
TAPE_ROW_BYTES = 32
MAX_EVENTS = 400_000  # in one launch
MAX_BLOCK_SIZE = 1024
_SMS, _THREADS_ON_AN_SM, _BLOCKS_ON_AN_SM = 132, 2048, 32  # as an H100 or H200 has


def blocks_in_grid(block_size: int) -> int:
    """As many as fill a large GPU."""
    return _SMS * min(_BLOCKS_ON_AN_SM, _THREADS_ON_AN_SM // block_size)


class Array(NamedTuple):
    address: int
    size: int
    itemsize: int


class ModelKernel(NamedTuple):
    code: Kernel
    built: GpuKernel
    digest: bytes  # of its PTX, with all the functions and variables that it reaches

    def arguments(self, arrays: Sequence[Array], scalars: Sequence[int]) -> list[int]:
        """As the kernel's toolchain takes them."""
        words = [word for array in arrays for word in self.built.array_words(*array)]
        return [*words, *scalars, *[0] * self.built.unused_pointers]


class TapeStopped(Exception):
    """A call of the last tape had a fault, or did not end."""

    def __init__(self, cause: Fault | Unknown, turn: int) -> None:
        super().__init__(cause)
        self.cause, self.turn = cause, turn


def in_whole_words(data: bytes) -> bytes:
    """An atomic on a narrow slot may touch the rest of its word, so an array owns that too."""
    return data.ljust(ceil_div(len(data), WORD_BYTES) * WORD_BYTES, b"\x5a")


class ModelDevice:
    """The kernels that one of these loads share their variables, as if they were linked."""

    def __init__(self) -> None:
        self.layout = Layout()
        self.last_tape: tuple[NDArray[Any], NDArray[Any]]  # its slots, and its rows as given

    def load(self, kernel: HostKernel | GpuKernel) -> ModelKernel:
        assert isinstance(kernel, GpuKernel) and kernel.ptx, "the request must ask for PTX"
        blocks = fingerprints.ptx_blocks(kernel.ptx)
        reached = sorted(fingerprints.reach(blocks, kernel.name).names & blocks.keys())
        code = repr([kernel.own_shared_bytes, *(blocks[name] for name in reached)])
        digest = hashlib.sha256(code.encode()).digest()
        return ModelKernel(Kernel(kernel.ptx, kernel.name, self.layout), kernel, digest)

    def record(
        self,
        kernel: ModelKernel,
        slots: NDArray[Any],
        tape: NDArray[Any],
        shape: Shape,
        loads: bool,
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Play the tape of one thread, and return the slots and the tape."""
        self.last_tape = slots, tape.reshape(-1, 4)
        turns, turn = len(self.last_tape[1]), 0
        memory = Allocations({SLOTS: in_whole_words(slots.tobytes()), TAPE: tape.tobytes()})

        def noting_the_turn(address: int, size: int) -> memoryview:
            nonlocal turn
            if TAPE <= address < TAPE + tape.nbytes:
                turn = (address - TAPE) // TAPE_ROW_BYTES
            return memory(address, size)

        arrays = Array(SLOTS, slots.size, slots.itemsize), Array(TAPE, tape.size, tape.itemsize)
        arguments = kernel.arguments(arrays, [0, turns, int(loads), slots.size])
        shared_bytes = len(memory.buffers[SLOTS]) if shape.shared else kernel.built.own_shared_bytes
        threads = kernel.built.block_size or 1
        try:
            Grid(kernel.code, MAX_EVENTS).run(
                1, threads, shared_bytes, arguments, noting_the_turn, running=1
            )
        except (Fault, Unknown) as cause:
            raise TapeStopped(cause, turn) from None
        final = np.frombuffer(memory.buffers[SLOTS], slots.dtype, slots.size)
        return final, np.frombuffer(memory.buffers[TAPE], tape.dtype).reshape(tape.shape)

    def run_loop_in_last_block(
        self, loaded: ModelKernel, work: Work, size: int, interleaves: bool
    ) -> NDArray[Any]:
        """Have the last block of a full grid make all the operations, and return its slots.

        The launch is moved back by the other blocks' share, so that this one's start at 0. It must
        be of more than two turns for the block, and of three at most.
        """
        blocks, block_size = blocks_in_grid(work.block_size), work.block_size
        skipped = (blocks - 1) * block_size * (3 if work.shared else 1)
        launch = Launch(-skipped, skipped + size, before=-skipped)
        # In global memory it must step through the operations as if it were the whole grid.
        copies, array_size = blocks if work.shared else 1, work.pattern.array_size
        scalars = [int(scalar) for scalar in loop_arguments.scalars(work, launch, copies)]

        count = copies * array_size
        slots = np.full(count + 1, work.initial, work.element.bits.name)  # one is spare
        memory = Allocations({SLOTS: in_whole_words(slots.tobytes()), COUNTS: bytes(32)})
        arrays = Array(SLOTS, slots.size, slots.itemsize), Array(INDICES, 0, 4), Array(COUNTS, 4, 8)
        shared_bytes = loop_arguments.shared_bytes(work) + loaded.built.own_shared_bytes
        Grid(loaded.code, 5 * MAX_EVENTS).run(
            blocks,
            block_size,
            shared_bytes,
            loaded.arguments(arrays, scalars),
            memory,
            only_blocks=[blocks - 1],
            interleaves=interleaves,
        )
        return np.frombuffer(memory.buffers[SLOTS], slots.dtype, count)[None, -array_size:]
