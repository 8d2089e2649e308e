"""Connects the stand-in driver, CuPy's runtime wrapper and both compilers to the device."""

import ctypes
import functools
import os
import pkgutil
import re
import traceback
from pathlib import Path
from unittest.mock import patch

from gpu import Gpu, attribute

from atomicbench.cache import cached
from atomicbench.commands.probe import kernels
from atomicbench.machine_code import sass
from atomicbench.model.grid import Grid
from atomicbench.model.kernel import Kernel
from atomicbench.toolchains import cuda_mlir, cuda_numba, cuda_triton

NO_BINARY_FOR_GPU, NOT_READY, ILLEGAL_ADDRESS = 209, 600, 700
HOST_TO_DEVICE = 1
gpu = Gpu()
ptx_of_kernel = {}  # we are handed machine code, and run the PTX that it came from
_keep_alive = []


def _returning(function, kind=ctypes.c_size_t):
    """A driver call that gives its result through its first argument."""

    def call(result, *arguments):
        kind.from_address(result).value = function(*arguments)

    return call


def _function(module, name, *_):
    name = ctypes.string_at(name).decode()
    cubin = gpu.objects[module]
    kernel = Kernel(_ptx_of_cubin(cubin) if cubin else ptx_of_kernel[name], name, approximate=True)
    handle = gpu.new(Grid(kernel, strict_masks=True))
    gpu.registers[handle] = sass.extract(cubin, name).registers if cubin else 0
    return handle


def _ptx_of_cubin(cubin, fresh=None):
    """It is kept on disk, since a cached cubin outlives the process that compiled it."""
    return cached(("ptx", cubin), lambda: fresh).decode()


class Refused(Exception):
    pass


def _load_file(path, *_):
    """A cubin that holds the text in $DOUBLE_REFUSES is refused."""
    cubin = Path(ctypes.string_at(path).decode()).read_bytes()
    if (text := os.environ.get("DOUBLE_REFUSES")) and text.encode() in cubin:
        raise Refused
    return gpu.new(cubin)


def _copy_now(target, source, size, to_device):
    gpu.copy(target, source, size, to_device, 0)
    gpu.wait(0)


DRIVER = {
    "cuDeviceGetAttribute": _returning(lambda number, *_: attribute(number), ctypes.c_int),
    "cuMemAlloc_v2": _returning(lambda size, *_: gpu.allocate(size)),
    "cuMemFree_v2": lambda address, *_: gpu.free(address),
    "cuMemcpyHtoD_v2": lambda to, source, size, *_: _copy_now(to, source, size, True),
    "cuMemcpyDtoH_v2": lambda to, source, size, *_: _copy_now(to, source, size, False),
    "cuCtxSynchronize": lambda *_: gpu.wait(),
    "cuStreamSynchronize": lambda stream, *_: gpu.wait(stream),
    "cuEventCreate": _returning(lambda *_: gpu.new()),
    "cuEventRecord": lambda event, stream, *_: gpu.record(event, stream),
    "cuStreamWaitEvent": lambda stream, event, *_: gpu.queue_wait(stream, event),
    "cuModuleLoad": _returning(_load_file),
    "cuModuleLoadData": _returning(lambda *_: gpu.new()),
    "cuLibraryLoadData": _returning(lambda *_: gpu.new()),
    "cuModuleGetFunction": _returning(_function),
    "cuLibraryGetKernel": _returning(_function),
    "cuFuncSetAttribute": lambda *arguments: gpu.allow_shared(*arguments[:3]),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": _returning(
        lambda *arguments: gpu.resident_per_sm(*arguments[:3]), ctypes.c_int
    ),
    "cuLaunchKernel": lambda *arguments: gpu.launch(*arguments[:6]),
}


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_size_t * 12))
def _driver_call(name, arguments):
    try:
        DRIVER[name.decode()](*arguments.contents)
    except Refused:
        return NO_BINARY_FOR_GPU
    except Exception:
        traceback.print_exc()
        return ILLEGAL_ADDRESS
    return 0


def _nothing(*_):
    return None


RUNTIME = {
    "getDevice": lambda *_: 0,
    "getDeviceCount": lambda *_: 1,
    "setDevice": _nothing,
    "_ensure_context": _nothing,
    "runtimeGetVersion": lambda *_: 13000,
    "driverGetVersion": lambda *_: 13000,
    "deviceGetAttribute": lambda number, *_: attribute(number),
    "deviceGetPCIBusId": lambda *_: "0000:00:00.0",
    "getDeviceProperties": lambda *_: {"name": b"test double, whose times are no measurements"},
    "memGetInfo": lambda *_: (1 << 30, 1 << 30),
    "malloc": lambda size, *_: gpu.allocate(size),
    "free": lambda address, *_: gpu.free(address),
    "memcpyAsync": lambda to, source, size, kind, stream, *_: gpu.copy(
        to, source, size, kind == HOST_TO_DEVICE, stream
    ),
    "memsetAsync": lambda address, byte, size, stream, *_: gpu.set(address, byte, size, stream),
    "memcpy": lambda to, source, size, kind, *_: _copy_now(
        to, source, size, kind == HOST_TO_DEVICE
    ),
    "streamCreateWithFlags": lambda *_: gpu.new(),
    "streamCreateWithPriority": lambda *_: gpu.new(),
    "streamIsCapturing": lambda *_: 0,
    "streamDestroy": _nothing,
    "streamSynchronize": lambda stream, *_: gpu.wait(stream),
    "deviceSynchronize": lambda *_: gpu.wait(),
    "eventCreateWithFlags": lambda *_: gpu.new(),
    "eventDestroy": _nothing,
    "eventRecord": lambda event, stream, *_: gpu.record(event, stream),
    "eventQuery": lambda event, *_: 0 if gpu.has_happened(event) else NOT_READY,
    "eventSynchronize": lambda event, *_: gpu.wait_for_event(event),
    "eventElapsedTime": lambda start, end, *_: gpu.elapsed_ms(start, end),
}
_C_TYPES = {
    "PyObject *": ctypes.py_object,
    "int": ctypes.c_int,
    "int __pyx_skip_dispatch": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "float": ctypes.c_float,
}


def _replace_cupy_runtime():
    """CuPy's Cython modules bind to these through a table of capsules, as they are imported."""
    from cupy_backends.cuda.api import runtime

    api, text, thing = ctypes.pythonapi, ctypes.c_char_p, ctypes.py_object
    capsule_name = ctypes.PYFUNCTYPE(text, thing)(("PyCapsule_GetName", api))
    new_capsule = ctypes.PYFUNCTYPE(thing, ctypes.c_void_p, text, ctypes.c_void_p)(
        ("PyCapsule_New", api)
    )
    for name, function in RUNTIME.items():
        signature = capsule_name(runtime.__pyx_capi__[name])
        returns, takes = re.fullmatch(r"(.*?) ?\((.*)\)", signature.decode()).groups()
        kinds = [
            _C_TYPES.get(k, ctypes.c_size_t) for k in [returns, *takes.split(", ")] if k != "void"
        ]
        callback = ctypes.PYFUNCTYPE(*kinds)(_deferring_errors(function))
        _keep_alive.append((signature, callback))
        runtime.__pyx_capi__[name] = new_capsule(
            ctypes.cast(callback, ctypes.c_void_p), signature, None
        )
        setattr(runtime, name, function)


def _deferring_errors(function):
    """An exception cannot cross a C callback. A fault is sticky, so a later wait raises it."""

    def call(*arguments):
        try:
            return function(*arguments)
        except Exception:
            return 0

    return call


def _raise_faults_at_waits():
    import cupy

    class Event(cupy.cuda.Event):
        def synchronize(self):
            gpu.wait_for_event(self.ptr)

    class Stream(cupy.cuda.Stream):
        def synchronize(self):
            gpu.wait(self.ptr)

    cupy.cuda.Event, cupy.cuda.Stream = Event, Stream
    cupy.cuda.set_allocator(None)  # its pool would hide accesses out of bounds


def keep_ptx():
    from cuda.bindings import nvrtc

    get_cubin = nvrtc.nvrtcGetCUBIN

    def nvrtc_cubin(program, cubin):
        status = get_cubin(program, cubin)
        text = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
        nvrtc.nvrtcGetPTX(program, text)
        _ptx_of_cubin(cubin, text.rstrip(b"\0"))
        return status

    def of_numba(cubin, library, cc=None):
        return {"cubin": cubin.code, "ptx": library.get_lto_ptx(cc)}

    nvrtc.nvrtcGetCUBIN = nvrtc_cubin
    _keep_ptx_of(cuda_numba, "_kernel", "numba.cuda.codegen:CUDACodeLibrary", "get_cubin", of_numba)
    _keep_ptx_of(cuda_triton, "_kernel", "triton", "compile", lambda made, *_: made.asm)
    mlir = "numba_cuda_mlir.compiler", "compile_result"
    _keep_ptx_of(cuda_mlir, "_compile", *mlir, lambda made, *_: made.metadata)


def keep_launched_numbas_ptx():
    """For a program that launches its own Numba kernels, which are known by name."""
    from numba.cuda.codegen import CUDACodeLibrary

    linked_ptx = functools.cache(CUDACodeLibrary.get_lto_ptx)  # or each launch would link again

    def keeping(library, get_cufunc=CUDACodeLibrary.get_cufunc):
        ptx_of_kernel[library._entry_name] = linked_ptx(library)
        return get_cufunc(library)

    CUDACodeLibrary.get_cufunc = keeping


def _keep_cupys_ptx():
    """Kernels that CuPy compiles itself are loaded straight afterwards, and known by name."""
    from cupy.cuda.compiler import nvrtc

    def keeping(program, get_cubin=nvrtc.getCUBIN):
        text = nvrtc.getPTX(program).decode()
        ptx_of_kernel.update(dict.fromkeys(re.findall(r"\.entry (\w+)", text), text))
        return get_cubin(program)

    # A kernel from CuPy's disk cache would have no PTX. A warm start replaces the environment.
    avoid_disk_cache = functools.partial(os.environ.update, CUPY_CACHE_IN_MEMORY="1")
    avoid_disk_cache()
    os.register_at_fork(after_in_child=avoid_disk_cache)
    nvrtc.getCUBIN = keeping


def _keep_ptx_of(toolchain, caller, owner, name, products):
    """These compilers are slow to import, so that waits until their toolchain needs them."""
    compile_request = getattr(toolchain, caller)

    @functools.wraps(compile_request)
    def keeping(*request, **options):
        compile_kernel = getattr(pkgutil.resolve_name(owner), name)

        def compiled(*arguments, **more):
            made = compile_kernel(*arguments, **more)
            both = products(made, *arguments)
            _ptx_of_cubin(bytes(both["cubin"]), both["ptx"].encode())
            return made

        with patch.object(pkgutil.resolve_name(owner), name, compiled):
            return compile_request(*request, **options)

    setattr(toolchain, caller, keeping)


def install():
    ctypes.CDLL("libcuda.so.1").double_connect(_driver_call)
    _replace_cupy_runtime()
    _raise_faults_at_waits()
    _keep_cupys_ptx()
    keep_ptx()
    kernels.GPU_BLOCK_SIZE = 32  # the probes' usual one is more than an SM holds here
