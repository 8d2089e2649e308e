"""Numba and CuPy kernels, as a user's file would have them."""

import math

import cupy
import numpy as np
from numba import cuda


@cuda.jit(device=True)
def count(own, key):
    cuda.atomic.add(own, key, 1)


@cuda.jit
def histogram(keys, bins, waits):
    own = cuda.shared.array(8, np.int32)
    mine = cuda.threadIdx.x
    if mine < 8:
        own[mine] = 0
    cuda.syncthreads()
    for at in range(cuda.grid(1), keys.size, cuda.gridsize(1)):
        count(own, keys[at])
    if waits:
        cuda.syncthreads()
    if mine < 8:
        cuda.atomic.add(bins, mine, own[mine])


@cuda.jit
def checked(value):
    assert value >= 0
    return math.log(value + 1)


@cuda.jit
def transpose(out, table, terms):
    x, y = cuda.grid(2)
    out[y, x] = checked(table[x, y]) * terms[0] + terms[1]


@cuda.jit("void(int32[::1], int16)")
def rotate(values, by):
    at = cuda.grid(1)
    mine = values[at]
    cuda.cg.this_grid().sync()
    values[(at + by) % values.size] = mine


scale = cupy.RawKernel(
    r"""
extern "C" __global__ void scale(float* values, float by) {
  values[threadIdx.x] *= by;
}
""",
    "scale",
)
