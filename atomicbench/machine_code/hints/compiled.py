"""What a hint rule may know about an atomic."""

from dataclasses import dataclass

CUDA, NUMBA, MLIR, TRITON = "cuda", "numba", "numba_cuda_mlir", "triton"
HOST_CXX, HOST_NUMBA = "host-c++", "host-numba"
MIN_OR_MAX = "min or max"  # a scan does not tell the two apart


@dataclass(frozen=True, kw_only=True)
class CompiledAtomic:
    """One operation of the source, as its machine code shows it. What is not known is None."""

    language: str  # one of the names above
    arch: str
    op: str | None
    element: str | None
    memory: str | None  # global or shared
    instruction: str | None
    mechanism: str | None
    scope: str | None
    fences: str | None
    waits: bool = False  # whether the thread then waits for another, as at a barrier

    @property
    def on_host(self) -> bool:
        return self.language in (HOST_CXX, HOST_NUMBA)

    @property
    def is_min_or_max(self) -> bool:
        return self.op in ("min", "max", MIN_OR_MAX)

    @property
    def is_float(self) -> bool:
        return self.element in ("float32", "float64")


def capability(arch: str) -> int:
    """90 for `sm_90` and for `sm_90a`."""
    return int(arch.removeprefix("sm_").rstrip("af"))
