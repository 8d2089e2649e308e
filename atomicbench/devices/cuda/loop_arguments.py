"""What a launch of the timed loop is given, on a GPU or on the model. See cuda_loop.cuh."""

from typing import Any

import numpy as np

from atomicbench.units import ceil_div
from atomicbench.workload.work import CopySplit, Launch, Work


def split(work: Work, size: int, blocks: int) -> CopySplit:
    """In shared memory each block has a copy of the slots, and a run of operations to itself."""
    if not work.shared:
        return CopySplit(copies=1, span=max(1, size))
    turns = max(1, ceil_div(size, blocks * work.block_size))
    return CopySplit(copies=blocks, span=turns * work.block_size)


def scalars(work: Work, launch: Launch, blocks: int) -> list[Any]:
    """The arguments after the arrays, each in the exact type of its parameter."""
    if work.shared:
        span, stride = split(work, launch.size, blocks).span, work.block_size
    else:
        span, stride = work.block_size, blocks * work.block_size
    period, counter = work.pattern.period, np.dtype(work.element.counter.name).type
    return [
        np.uint32(launch.size),
        np.uint32(span),  # from one block's first operation to the next block's
        np.uint32(stride),  # from one of a thread's operations to its next
        np.uint32(launch.first % period),
        np.uint32(period),
        np.uint32(stride % period),
        np.uint32(work.pattern.array_size),
        counter(work.first_operand(launch)),
        counter(work.step & work.element.counter.mask),
    ]


def shared_bytes(work: Work) -> int:
    """The size of a block's slots in whole words, since an atomic on a half is one on its word."""
    if not work.shared:
        return 0
    return 4 * ceil_div(work.pattern.array_size * work.element.size, 4)
