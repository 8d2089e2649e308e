"""What a hint rule may know about an atomic."""

from dataclasses import dataclass

from atomicbench.machine_code.classifier.cas_loop import MIN_OR_MAX, Extreme
from atomicbench.machine_code.sass import capability

CUDA, NUMBA, MLIR, TRITON = "cuda", "numba", "numba_cuda_mlir", "triton"
HOST_CXX, HOST_NUMBA = "host-c++", "host-numba"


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
    extreme: Extreme | None = None  # what a loop for a min or a max does, if that was followed
    may_order_other_data: bool = True  # False only where the code shows that its fences cannot
    is_ordered_itself: bool = False  # whether a CPU's atomic acquires or releases, with no fence
    # What --order and --scope asked for. No hint takes that away.
    asked_order: str | None = None
    asked_scope: str | None = None

    @property
    def on_host(self) -> bool:
        return self.language in (HOST_CXX, HOST_NUMBA)

    @property
    def is_min_or_max(self) -> bool:
        return self.op in ("min", "max", MIN_OR_MAX)

    @property
    def is_float(self) -> bool:
        return self.element in ("float32", "float64")

    @property
    def has_fences(self) -> bool:
        """A timed loop's facts count a barrier as a fence, but it may have another purpose."""
        fences = self.fences.split(" + ") if self.fences else []
        return any(not fence.startswith("BAR") for fence in fences)

    @property
    def has_system_scope(self) -> bool:
        return "system" in (self.scope or "")

    @property
    def has_numbas_own_scope(self) -> bool:
        """`cuda.atomic` takes no scope, and from sm_100 on it compiles to system scope."""
        return self.language in (NUMBA, MLIR) and capability(self.arch) >= 100
