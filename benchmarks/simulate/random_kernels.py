"""Seeded random kernels, whose results on every schedule must be those of NumPy.

A kernel is a row of stages. Each changes every thread's value `v`, or adds to the array `bins`.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from atomicbench.model.launch.description import SCHEDULES, Mismatch, Size
from atomicbench.model.launch.outcome import NoteCode, Simulation
from atomicbench.model.launch.simulation import run_schedules
from benchmarks.simulate.launches import Values, compiled, launch_on
from benchmarks.tools import Row

KERNELS, STAGES, BINS = 100, 6, 8
_GRIDS = [(1, 1, 1), (3, 1, 1), (2, 2, 1), (1, 2, 2)]
_BLOCKS = [(32, 1, 1), (8, 4, 1), (4, 4, 4), (16, 2, 2)]
_HEAD = """extern "C" __global__ void random_{seed}(
    unsigned* values, unsigned* bins, unsigned* scratch, unsigned* sync) {{
  __shared__ __align__(16) unsigned tile[64];
  const unsigned n = blockDim.x * blockDim.y * blockDim.z;
  const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  const unsigned t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const unsigned b = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  unsigned v = values[b * n + t];
"""


class Stage(NamedTuple):
    code: str  # K is a random number, and S is the stage's own
    # From `v` with a row for each block, the stage's bins and K, the new `v`.
    effect: Callable[[Values, Values, int], Values]


def _through_tile(read: str) -> str:
    return f"tile[t] = v; __syncthreads(); {read}; __syncthreads();"


def _by_warps(v: Values) -> Values:
    return v.reshape(len(v), -1, 32)


def _into_bins(update: np.ufunc) -> Callable[[Values, Values, int], Values]:
    def effect(v: Values, bins: Values, k: int) -> Values:
        update.at(bins, v % BINS, v)
        return v

    return effect


def _ballots(v: Values, bins: Values, k: int) -> Values:
    masks = ((_by_warps(v) & 1) << np.arange(32, dtype=v.dtype)).sum(axis=2, dtype=v.dtype)
    return v + masks.repeat(32, axis=1)


def _shared_counts(v: Values, bins: Values, k: int) -> Values:
    return v + np.array([np.bincount(row % 4, minlength=4)[row % 4] for row in v], v.dtype)


_STAGES = [
    Stage("v = v * K + (v >> 7);", lambda v, _, k: v * k + (v >> 7)),
    Stage("v = v % 3 ? v ^ K : v / K;", lambda v, _, k: np.where(v % 3, v ^ k, v // k)),
    Stage(_through_tile("v += tile[(t + K) % n]"), lambda v, _, k: v + np.roll(v, -k, axis=1)),
    Stage(
        _through_tile("v += ((unsigned char*)tile)[(t + K) % (4 * n)]"),
        lambda v, _, k: v + np.roll(v.view(np.uint8), -k, axis=1)[:, : v.shape[1]],
    ),
    Stage(
        _through_tile("uint4 four = ((uint4*)tile)[t / 4]; v ^= four.x + four.y + four.z + four.w"),
        lambda v, _, k: v ^ v.reshape(len(v), -1, 4).sum(axis=2, dtype=v.dtype).repeat(4, axis=1),
    ),
    Stage(
        "v += __shfl_xor_sync(~0u, v, K % 32);",
        lambda v, _, k: v + _by_warps(v)[:, :, np.arange(32) ^ k % 32].reshape(v.shape),
    ),
    Stage("v += __ballot_sync(~0u, v & 1);", _ballots),
    Stage(
        "v += __syncthreads_count(v & 2);",
        lambda v, _, k: v + (v >> 1 & 1).sum(axis=1, keepdims=True, dtype=v.dtype),
    ),
    Stage(
        """tile[t] = 0; __syncthreads(); atomicAdd(&tile[v % 4], 1); __syncthreads();
        v += tile[v % 4]; __syncthreads();""",
        _shared_counts,
    ),
    Stage("atomicAdd(&bins[S * 8 + v % 8], v);", _into_bins(np.add)),
    Stage("atomicMax(&bins[S * 8 + v % 8], v);", _into_bins(np.maximum)),
    Stage(
        """unsigned* bin = &bins[S * 8 + v % 8];
        for (unsigned old = *bin, seen; (seen = atomicCAS(bin, old, old ^ v)) != old;)
          old = seen;""",
        _into_bins(np.bitwise_xor),
    ),
    Stage(
        """while (atomicExch(&sync[S * 8 + v % 8], 1)) {} __threadfence();
        bins[S * 8 + v % 8] += v; __threadfence(); atomicExch(&sync[S * 8 + v % 8], 0);""",
        _into_bins(np.add),
    ),
    Stage(
        """unsigned* stage = scratch + S * blocks * n; stage[b * n + t] = v; __syncthreads();
        if (t == 0) {
          __threadfence(); atomicAdd(&sync[S * 8], 1);
          while (*(volatile unsigned*)&sync[S * 8] < blocks) {}
          __threadfence();
        }
        __syncthreads(); v += stage[(b * n + t + K) % (blocks * n)];""",
        lambda v, _, k: v + np.roll(v, -k),
    ),
]


class RandomKernel:
    def __init__(self, seed: int) -> None:
        chance = random.Random(seed)
        self._seed = seed
        self._grid: Size = chance.choice(_GRIDS)
        self._block: Size = chance.choice(_BLOCKS)
        self._stages = [
            (stage, chance.randrange(1, 200)) for stage in chance.sample(_STAGES, STAGES)
        ]

    def source(self) -> str:
        stages = (
            f"{{ const unsigned K = {k}, S = {at}; {stage.code} }}\n"
            for at, (stage, k) in enumerate(self._stages)
        )
        return f"{_HEAD.format(seed=self._seed)}{''.join(stages)} values[b * n + t] = v; }}\n"

    def simulated(self, ptx: str) -> Simulation:
        shape = prod(self._grid), prod(self._block)
        given = v = np.random.default_rng(self._seed).integers(0, 2**32, shape, np.uint32)
        bins = np.zeros((STAGES, BINS), np.uint32)
        arrays = {"values": given, "bins": bins.copy()}
        arrays |= {"scratch": np.zeros(STAGES * v.size, np.uint32), "sync": bins.copy()}
        for at, (stage, k) in enumerate(self._stages):
            v = stage.effect(v, bins[at], k)

        def test(left: Sequence[Values]) -> Mismatch | None:
            return None if (left[0] == v).all() and (left[1] == bins).all() else Mismatch()

        launch = launch_on(arrays, self._grid, self._block)
        return run_schedules(ptx, f"random_{self._seed}", launch, schedules=SCHEDULES, test=test)


def simulations(seeds: Sequence[int]) -> dict[int, Simulation]:
    kernels = {seed: RandomKernel(seed) for seed in seeds}
    ptx = compiled("".join(kernel.source() for kernel in kernels.values()))
    return {seed: kernel.simulated(ptx) for seed, kernel in kernels.items()}


def is_as_expected(simulation: Simulation) -> bool:
    """A grid barrier rightly gets its note."""
    notes = {note.code for note in simulation.notes} - {NoteCode.NEEDS_ALL_BLOCKS_AT_ONCE}
    return simulation.status == "ok" and not notes


def rows() -> Iterator[Row]:
    found: dict[int, Simulation] = {}
    for first in range(0, KERNELS, 20):
        found |= simulations(range(first, first + 20))
    failed = [str(seed) for seed, one in found.items() if not is_as_expected(one)]
    yield {
        "kernels": str(len(found)),
        "schedules": f"{sum(len(one.schedules) for one in found.values()):,}",
        "steps": f"{sum(one.steps for one in found.values()):,}",
        "ok, and as NumPy has it": str(len(found) - len(failed)),
        "seeds that were not": ", ".join(failed),
    }
