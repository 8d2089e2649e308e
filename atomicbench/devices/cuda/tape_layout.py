"""How the calls of a tape are dealt out to a GPU's threads, and gathered again.

A tape has the shape (contests, threads, turns, 4). The recording kernel takes a table of rows, in
which each GPU thread's calls follow each other.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.units import ceil_div
from atomicbench.workload.work import Shape

# Two contests share a launch and every warp, so that lanes collide with each other and with other
# blocks, and yet differ in their slots.
CONTESTS_AT_ONCE, CONTEST_BLOCKS = 2, 4


@dataclass(frozen=True)
class TapeGrid:
    """The shape of each launch that plays a part of a tape."""

    blocks: int
    block_size: int
    turns: int  # calls by each thread

    @property
    def threads(self) -> int:
        return self.blocks * self.block_size


def grid_for(tape: NDArray[Any], shape: Shape, fixed_block_size: int | None) -> TapeGrid:
    contests, threads, turns, _ = tape.shape
    wanted_threads = min(contests, CONTESTS_AT_ONCE) * threads
    in_one_block = shape.shared or shape.scope == "block"
    if fixed_block_size is None:
        blocks = 1 if in_one_block else math.gcd(wanted_threads, CONTEST_BLOCKS)
        return TapeGrid(blocks, wanted_threads // blocks, turns)
    if wanted_threads == 1:  # it cannot launch one thread, so a whole block shares the calls
        turns = ceil_div(turns, fixed_block_size)
    blocks = 1 if in_one_block else ceil_div(wanted_threads, fixed_block_size)
    return TapeGrid(blocks, fixed_block_size, turns)


def rows_of(tape: NDArray[Any], grid: TapeGrid, spare_slot: int) -> NDArray[np.uint64]:
    """The table for a whole number of launches. The calls that fill it up go to `spare_slot`."""
    contests, threads, turns, words = tape.shape
    by_launch = tape.reshape(-1, min(contests, CONTESTS_AT_ONCE), threads, turns, words)
    # Neighbouring lanes are in different contests.
    calls = by_launch.swapaxes(1, 2).reshape(-1, words)
    calls_in_launch = grid.threads * grid.turns
    rows = np.zeros((ceil_div(len(calls), calls_in_launch) * calls_in_launch, words), np.uint64)
    rows[:, 0] = spare_slot
    rows[: len(calls)] = calls
    return rows


def tape_of(rows: NDArray[np.uint64], tape_shape: tuple[int, ...]) -> NDArray[np.uint64]:
    """The inverse of `rows_of`."""
    contests, threads, turns, words = tape_shape
    calls = rows[: contests * threads * turns]
    by_launch = calls.reshape(-1, threads, min(contests, CONTESTS_AT_ONCE), turns, words)
    return by_launch.swapaxes(1, 2).reshape(tape_shape)
