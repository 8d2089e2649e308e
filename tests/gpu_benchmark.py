"""Runs the benchmark's GPU parts on the test double, at sizes that it can interpret."""

import os
import sys

import bindings

bindings.install()

from cupy.cuda.compiler import nvrtc  # noqa: E402

from benchmarks import gpu  # noqa: E402
from benchmarks.__main__ import main  # noqa: E402


def keeping_ptx(program, get_cubin=nvrtc.getCUBIN):
    """This kernel is compiled by CuPy itself, unlike atomicbench's."""
    bindings.ptx_of_kernel["add"] = nvrtc.getPTX(program).decode()
    return get_cubin(program)


nvrtc.getCUBIN = keeping_ptx
gpu.N_FOR_SLOTS, gpu.REPEATS = {5: 600}, 2
gpu.BLOCK_SIZE = gpu.ACCURACY["block_size"] = 32
gpu.ACCURACY["samples"] = 1
gpu.CONTROL |= {"n": 64, "block_size": 32, "types": "int32", "ops": "add,max", "samples": 8}
gpu._nvcc_ns = lambda *_: 1.0  # the double cannot run a program that is linked with cudart
status = main(["gpu"])
sys.stdout.flush()
os._exit(status)  # CuPy would call into the double while Python shuts down
