"""Calls emitted files on the GPU, or on the double, and prints the name of each that passes.

python -m emitted.on_gpu numba SIGNATURE MODULE...
python -m emitted.on_gpu cuda LIBRARY PTX NAME=SIGNATURE...
python -m emitted.on_gpu bench
"""

import ctypes
import importlib
import os
import re
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from emitted.agreement import GUARD, bad_keys, require_agreement, signature_of

IS_DOUBLE = "double" in os.environ.get("PYTHONPATH", "")
if IS_DOUBLE:
    import bindings

    bindings.install()
    bindings.keep_launched_numbas_ptx()

import cupy  # noqa: E402  (the double comes first)


def as_cupy_array(array):
    """As `cupy.asarray`, which asks the runtime for a pointer's device. The double cannot say."""
    address = array.__cuda_array_interface__["data"][0]
    memory = cupy.cuda.UnownedMemory(address, array.nbytes, array, device_id=0)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0))


if IS_DOUBLE:
    cupy.asarray = as_cupy_array


def agree(name, call, signature):
    """The double is slow, and a private copy must fit shared memory."""
    sizes = {"most": 500 if name.startswith("private") else 100_000}
    if IS_DOUBLE:  # only `sort` needs enough equal keys to fill one of its spans
        sizes = {"examples": 3, "most": 70, "hot_keys": 700 if name.startswith("sort") else 70}
    require_agreement(partial(through_device, call), signature, **sizes)


def upload(host):
    array = cupy.empty(host.shape, host.dtype)
    if host.size:
        array.data.copy_from_host(host.ctypes.data, host.nbytes)
    return array


def download(array):
    cupy.cuda.runtime.deviceSynchronize()
    return array.get()


def through_device(call, memory, out, keys, values, accumulate):
    held = upload(memory)
    inputs = upload(keys), upload(values)
    call(held[GUARD:-GUARD].reshape(out.shape), *inputs, accumulate)
    memory[:] = download(held)


def require_failure(call, signature, is_last):
    """A key out of range fails an assert. A real GPU is then lost, so it is tried only once."""
    row = () if signature.width == 1 else (signature.width,)
    out, values = (upload(np.zeros((n, *row), signature.element.name)) for n in (3, 6))
    tried = bad_keys(signature.key_dtype, 3)
    for at, bad in enumerate(tried if IS_DOUBLE else tried[:is_last]):
        keys = np.zeros(6, signature.key_dtype)
        keys[-1 - at % 6] = bad  # of `runs`, in a whole chunk and in what is left over
        on_device = upload(keys)
        with pytest.raises(Exception, match="assert"):
            call(out, on_device, values, False)
            (bindings.gpu.wait if IS_DOUBLE else cupy.cuda.runtime.deviceSynchronize)()
        if IS_DOUBLE:
            bindings.gpu.recover()


def check_streams(module, signature):
    """The values are still on their way, on the arrays' stream, which alone is waited for."""
    from numba import cuda

    producer, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    ones = np.ones((3, signature.width), signature.element.name)
    keys, found = upload(np.arange(3, dtype=signature.key_dtype)), np.empty_like(ones)
    for stream in (0, cuda.external_stream(other.ptr)):
        out, values = upload(0 * ones), upload(0 * ones)
        values.data.copy_from_host_async(ones.ctypes.data, ones.nbytes, producer)
        arrays = [foreign(array, stream=producer.ptr) for array in (out, keys, values)]
        module.scatter(*arrays, stream=stream)
        out.data.copy_to_host_async(found.ctypes.data, found.nbytes, producer)
        producer.synchronize()
        np.testing.assert_array_equal(found, ones)


def foreign(array, **changes):
    """An object that has nothing but the interface."""
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | changes)


def check_refusals(module, signature):
    shape, dtype = (3, signature.width), signature.element.name
    out, values = upload(np.full(shape, 9, dtype)), upload(np.ones(shape, dtype))
    keys, beyond = (upload(np.array(k, signature.key_dtype)) for k in ([0, -1, 2], [0, 3, 4]))
    for arguments, message in [
        ((np.zeros(shape, dtype), keys, values), "out is a ndarray on no GPU"),
        ((out, upload(np.zeros(3, np.int16)), values), "keys has dtype int16"),
        ((out, keys, values, True), "scratch is a bool"),
        ((out, keys[:2], values), "values has shape"),
        ((out, keys[::2], values[:2]), "keys is not C-contiguous"),
        ((foreign(out, data=(out.data.ptr, True)), keys, values), "out is read-only"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            module.scatter(*arguments)
    with pytest.raises(IndexError, match=r"keys\[1\] is 3, out of range for the 3 slots"):
        module.scatter(out, beyond, values, check_keys=True)
    assert (download(out) == 9).all()
    with pytest.raises(IndexError, match=r"keys\[0\] is 0, out of range for the 0 slots"):
        module.scatter(out[:0], keys, values)
    module.scatter(out, keys, values, accumulate=True, check_keys=True)
    assert download(out)[:, 0].tolist() == [9, 9, 9]  # its operation is max


def check_own_scratch(module, signature):
    """Keys of uint32, then the scratch memory and the stream by position. It overwrites `out`."""
    dtype = signature.element.name
    out = upload(np.full((3, signature.width), 9, dtype))
    keys = upload(np.array([2, 0, 2], np.uint32))
    values = upload(np.array([[1], [2], [3]], dtype).repeat(signature.width, axis=1))
    scratch = upload(np.zeros(module.scratch_size(3, 3), dtype))
    module.scatter(out, keys, values, scratch, 0)
    assert download(out)[:, 0].tolist() == [2, -np.inf, 3]
    with pytest.raises(ValueError, match="scratch has 1 elements"):
        module.scatter(out, keys, values, scratch[:1], 0)


def check_numba(words, *names):
    signature = signature_of(words)
    for name in names:
        module = importlib.import_module(name)

        def call(out, keys, values, accumulate, scatter=module.scatter):
            scatter(foreign(out), foreign(keys), foreign(values), accumulate=accumulate)

        agree(name, call, signature)
        if name == "direct":
            check_refusals(module, signature)
        if name in ("direct", "library"):
            check_streams(module, signature)
        if name == "replicated":
            check_own_scratch(module, signature)
        require_failure(call, signature, name == names[-1])
        print(name, flush=True)


def check_cuda(library, ptx, *wanted):
    if IS_DOUBLE:
        text = Path(ptx).read_text()
        bindings.ptx_of_kernel.update(dict.fromkeys(re.findall(r"\.entry (\w+)", text), text))
    loaded = ctypes.CDLL(library)
    for name, _, words in (one.partition("=") for one in wanted):

        def call(out, keys, values, accumulate, name=name):
            size = loaded[f"{name}_scratch_size"](len(out), len(keys))
            scratch = cupy.empty(size, out.dtype)
            pointers = [ctypes.c_void_p(a.data.ptr) for a in (out, keys, values, scratch)]
            error = loaded[f"{name}_scatter"](*pointers, len(out), len(keys), accumulate)
            assert not error, f"{name} returned CUDA's error {error}"
            cupy.cuda.runtime.deviceSynchronize()

        agree(name, call, signature_of(words))
        require_failure(call, signature_of(words), wanted[-1].startswith(f"{name}="))
        print(name, flush=True)


def check_bench():
    """What the timing of strategies does with the GPU's streams, queue and memory."""
    from atomicbench.commands.advise import gpu, libraries
    from atomicbench.commands.advise.problem import problem_of
    from atomicbench.devices.select import open_device

    device, pool = open_device("cuda"), cupy.get_default_memory_pool()
    pool.malloc(1 << 20)
    assert pool.free_bytes() >= 1 << 20
    device.free_bytes()
    assert pool.free_bytes() == 0

    problem = problem_of(signature_of("float32 add 1 int32"), np.arange(3, dtype=np.int32), 3, 0)
    bench = gpu.GpuBench(device, problem, "cuda", [32])
    libraries.torch_call = lambda signature, on_gpu: libraries.cupy_call(signature)
    (in_place_of_torch,) = bench.candidates("torch")  # it makes wide keys, as torch would get
    np.testing.assert_array_equal(in_place_of_torch.output(), problem.expected)

    (replicated, *_), queued, time = bench.candidates("replicated"), [], device.time
    gpu.MAX_ITERATIONS = 7
    device.time = lambda launches: queued.append(len(launches)) or time(launches)
    five_jobs = replicated.time(5)
    assert queued == [6, 6, 3]
    assert not IS_DOUBLE or five_jobs.seconds > 4 * replicated.time(1).seconds
    print("bench", flush=True)


if __name__ == "__main__":
    {"numba": check_numba, "cuda": check_cuda, "bench": check_bench}[sys.argv[1]](*sys.argv[2:])
    os._exit(0)  # the libraries' clean-up would call the double after Python has gone
