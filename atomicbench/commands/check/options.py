"""The description of a check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.options.backends import is_for_gpu_only
from atomicbench.options.settings import axis, option
from atomicbench.options.sweep import Sweep, parse_arch

_GPU_IMPORT = re.compile(
    rb"^(from numba import .*\bcuda\b|(from|import) (numba\.cuda|numba_cuda_mlir|triton)\b)", re.M
)


@dataclass(frozen=True, kw_only=True)
class Check(Sweep):
    device: str = option(
        "auto",
        parsers.matching(r"auto|cpu|model|cuda(:[0-9]{1,3})?", "auto, cpu, model, cuda or cuda:1"),
        "NAME",
        "cpu, cuda, cuda:1, or model to check GPU code with no GPU. auto takes the model where "
        "a backend needs a GPU and there is none.",
    )
    arch: Sequence[str] | None = axis(
        None, parse_arch, "For the model, which this implies: sm_75 to sm_120. [default: sm_90]"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.arch and self.device not in ("auto", "model"):
            raise UsageError(
                f"--arch is for the model, and --device {self.device} has its own; drop one of them"
            )


def needs_gpu(sweep: Sweep) -> bool:
    """Whether a backend's name, its file or its compiler shows that it is GPU code."""
    for name in sweep.backends or sweep.backend:
        table = sweep.backend.get(name, {})
        file, compiler = table.get("file", name), table.get("compiler") or sweep.compiler or ""
        if is_for_gpu_only(file) or Path(compiler).name in ("nvcc", "nvrtc"):
            return True
        path = Path(file)
        if (
            path.suffix.lower() == ".py"
            and path.is_file()
            and _GPU_IMPORT.search(path.read_bytes())
        ):
            return True
    return False
