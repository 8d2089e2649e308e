"""Connects the stand-in driver, CuPy's runtime wrapper and both compilers to the device."""

import ctypes
import functools
import pkgutil
import re
import traceback
from pathlib import Path
from unittest.mock import patch

import ptx
from gpu import ATTRIBUTES, Gpu

from atomicbench.cache import cached
from atomicbench.toolchains import cuda_mlir, cuda_numba, cuda_triton

ILLEGAL_ADDRESS, NOT_READY, HOST_TO_DEVICE = 700, 600, 1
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
    return gpu.new(ptx.Kernel(gpu.objects[module] or ptx_of_kernel[name], name))


def _ptx_of_cubin(cubin, fresh=None):
    """It is kept on disk, since a cached cubin outlives the process that compiled it."""
    return cached(("ptx", cubin), lambda: fresh).decode()


def _load_file(path, *_):
    return gpu.new(_ptx_of_cubin(Path(ctypes.string_at(path).decode()).read_bytes()))


DRIVER = {
    "cuDeviceGetAttribute": _returning(lambda number, *_: ATTRIBUTES.get(number, 0), ctypes.c_int),
    "cuMemAlloc_v2": _returning(lambda size, *_: gpu.allocate(size)),
    "cuMemFree_v2": lambda address, *_: gpu.free(address),
    "cuCtxSynchronize": lambda *_: gpu.wait(),
    "cuStreamSynchronize": lambda *_: gpu.wait(),
    "cuModuleLoad": _returning(_load_file),
    "cuModuleLoadData": _returning(lambda *_: gpu.new()),
    "cuLibraryLoadData": _returning(lambda *_: gpu.new()),
    "cuModuleGetFunction": _returning(_function),
    "cuLibraryGetKernel": _returning(_function),
    "cuLaunchKernel": lambda *arguments: gpu.launch(*arguments[:6]),
}


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_size_t * 12))
def _driver_call(name, arguments):
    try:
        DRIVER[name.decode()](*arguments.contents)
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
    "deviceGetAttribute": lambda number, *_: ATTRIBUTES.get(number, 0),
    "deviceGetPCIBusId": lambda *_: "0000:00:00.0",
    "getDeviceProperties": lambda *_: {"name": b"test double, whose times are no measurements"},
    "memGetInfo": lambda *_: (1 << 30, 1 << 30),
    "malloc": lambda size, *_: gpu.allocate(size),
    "free": lambda address, *_: gpu.free(address),
    "memcpyAsync": lambda to, source, size, kind, stream, *_: gpu.copy(
        to, source, size, kind == HOST_TO_DEVICE, stream
    ),
    "memsetAsync": lambda address, byte, size, *_: gpu.set(address, byte, size),
    "memcpy": lambda to, source, size, kind, *_: (
        gpu.copy(to, source, size, kind == HOST_TO_DEVICE, 0) or gpu.wait()
    ),
    "streamCreateWithFlags": lambda *_: gpu.new(),
    "streamCreateWithPriority": lambda *_: gpu.new(),
    "streamIsCapturing": lambda *_: 0,
    "streamDestroy": _nothing,
    "streamSynchronize": lambda *_: gpu.wait(),
    "deviceSynchronize": lambda *_: gpu.wait(),
    "eventCreateWithFlags": lambda *_: gpu.new(),
    "eventDestroy": _nothing,
    "eventRecord": lambda event, stream, *_: gpu.record(event, stream),
    "eventQuery": lambda event, *_: 0 if gpu.has_happened(event) else NOT_READY,
    "eventSynchronize": lambda *_: gpu.wait(),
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
            gpu.wait()

    class Stream(cupy.cuda.Stream):
        def synchronize(self):
            gpu.wait()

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
    _keep_ptx_of(cuda_numba, "numba.cuda.codegen:CUDACodeLibrary", "get_cubin", of_numba)
    _keep_ptx_of(cuda_triton, "triton", "compile", lambda made, *_: made.asm)
    _keep_ptx_of(cuda_mlir, "numba_cuda_mlir.compiler", "compile_result", lambda m, *_: m.metadata)


def _keep_ptx_of(toolchain, owner, name, products):
    """These compilers are slow to import, so that waits until their toolchain needs them."""
    compile_request = toolchain._compile

    @functools.wraps(compile_request)
    def keeping(request):
        compile_kernel = getattr(pkgutil.resolve_name(owner), name)

        def compiled(*arguments, **more):
            made = compile_kernel(*arguments, **more)
            both = products(made, *arguments)
            _ptx_of_cubin(bytes(both["cubin"]), both["ptx"].encode())
            return made

        with patch.object(pkgutil.resolve_name(owner), name, compiled):
            return compile_request(request)

    toolchain._compile = keeping


def install():
    ctypes.CDLL("libcuda.so.1").double_connect(_driver_call)
    _replace_cupy_runtime()
    _raise_faults_at_waits()
    keep_ptx()
