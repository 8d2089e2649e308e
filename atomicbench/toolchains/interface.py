"""What a toolchain takes and gives. Each toolchain is a module with what `Toolchain` lists."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import Shape

# The kernels around one function: the timed loop, that loop counting changes, and one that takes
# its calls from a tape. A tape has four words for a call: slot, value, expected and returned.
TIMED, COUNTED, RECORDED = "atomicbench_timed", "atomicbench_counted", "atomicbench_recorded"
# On the CPU the timed loop is built with 0 to 7 `nop`s in each turn: see results/paddings.py.
PADDED = (TIMED, *(f"atomicbench_padded_{nops}" for nops in range(1, 8)))
# A thread that adds halves alternates their sign. It starts with bit SIGN of its number × GOLDEN.
SIGN, GOLDEN = 1 << 31, 0x9E3779B9
LOOPS = Path(__file__).with_name("loops")
PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Callee:
    """One of the operations in a scenario kernel, with what its own build found out."""

    op: Operation
    c_type: str | None
    returns: bool


@dataclass(frozen=True)
class Request:
    """What to build: some kernels around one of a backend's functions."""

    backend: Backend
    shape: Shape
    arch: str
    entries: tuple[str, ...] = (TIMED,)  # the kernels' names
    block_size: int | None = None  # for a toolchain that sets COMPILES_BLOCK_SIZE
    callees: tuple[Callee, ...] = ()  # for the kernel that runs scenarios, and no other
    with_ptx: bool = False  # whether to keep the PTX, with source lines, for the model of a GPU
    respells: bool = True  # whether to build the element's other C name too, such as `long`


@dataclass(frozen=True)
class HostKernel:
    assembly: str
    name: str
    load: Callable[[Sequence[str]], list[int]]  # the functions' addresses in a fresh copy


def as_pointer(address: int, size: int, itemsize: int) -> tuple[int, ...]:
    """The kernel arguments that stand for an array in C++ and Triton."""
    return (address,)


@dataclass(frozen=True)
class GpuKernel:
    cubin: bytes
    name: str
    arch: str
    shared: bool  # whether its slots are in shared memory
    array_words: Callable[[int, int, int], tuple[int, ...]] = as_pointer  # how it takes an array
    block_size: int | None = None  # the only one that it can be launched with
    own_shared_bytes: int = 0  # shared memory that the compiler's own code needs
    unused_pointers: int = 0  # extra arguments that it takes after ours, which can be null
    ptx: str | None = None  # that the cubin was made from, if the request asked for it


Kernel = HostKernel | GpuKernel


@dataclass(frozen=True)
class Program:
    """The kernels of one request, and what building them found out."""

    kernels: Mapping[str, Kernel]  # by entry
    returns: bool = True  # whether the backend's function returns anything
    notes: tuple[str, ...] = ()
    c_type: str | None = None  # the C name of the element that it was compiled for
    respelt: Kernel | None = None  # the timed kernel for the element's other C name
    libcudacxx: str | None = None  # the version of its headers, if they were included
    unreliable: str | None = None  # why its returned value is known not to be the old one
    # Of all that the compiler made, with the data and the functions that its kernels use. None if
    # that may not be all of the user's code, as in Python or where flags can link a library.
    unit_digest: str | None = None

    @property
    def timed_kernels(self) -> list[Kernel]:
        return [kernel for kernel in (self.kernels.get(TIMED), self.respelt) if kernel]


@dataclass(frozen=True)
class Sources:
    """The files that a build reads, with their links resolved."""

    files: frozenset[Path]  # the backend's own, and its headers or modules
    # These two are listed only under --against.
    bundled: frozenset[Path] = frozenset()  # the headers that we give NVRTC from the CUDA toolkit
    linked: frozenset[Path] = frozenset()  # the libraries that the user's flags name

    @property
    def all_files(self) -> frozenset[Path]:
        return self.files | self.bundled | self.linked


class Toolchain(Protocol):
    def in_background(self, backend: Backend) -> bool:
        """Whether `build` may run in a thread, beside others."""

    def compiler_facts(self, backend: Backend) -> BuildFacts:
        """The compiler and the options that it takes. Raises `UsageError` if it is missing."""

    def sources(self, backend: Backend, arch: str, text: str) -> Sources:
        """Only for C++: compile `text`, and say what that read. Raises `Failure` if it cannot."""

    def assembly(self, backend: Backend, arch: str, text: str) -> str:
        """Only for C++: `text` as the host's assembly, or as PTX. Raises `Failure`."""

    def build(self, request: Request) -> Program:
        """Compile the request's kernels. Raises `Failure` if the backend does not compile."""


@cache
def own_sources() -> str:
    """For a cache key: a digest of all our code that can go into a kernel."""
    folders = (PACKAGE / name for name in ("toolchains", "devices", "workload"))
    paths = (path for folder in folders for path in folder.rglob("*"))
    texts = [path.read_bytes() for path in sorted(paths) if path.suffix in (".py", ".hpp", ".cuh")]
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
