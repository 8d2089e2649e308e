"""Refusing a file that has no atomic_ function at all, such as a file of the user's own kernels."""

import re
import shlex
from collections.abc import Iterable, Sequence

from atomicbench.errors import Failure, UsageError
from atomicbench.options.backends import Backend
from atomicbench.toolchains import builds, cxx_common, helper_process, python_file
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*|(?<!\S)# [^\n]*", re.DOTALL)
_OWN_NAME = re.compile(r"(?<![\w:.])atomic_(?!ref\b)")  # and not `tl.atomic_add`
_KERNEL = re.compile(r"__global__|@(cuda|triton)\.jit")
# This compiles only where the name is free: no function, macro or `using` has given it a meaning.
_NAME_IS_FREE = """
#ifdef {name}
#error
#endif
struct {name}_is_free {{}};
extern {name}_is_free {name};
namespace atomicbench {{ static_assert(sizeof({name}) == 1, ""); }}
"""


def refuse_if_empty(backend: Backend, archs: Sequence[str], shapes: Iterable[Shape]) -> None:
    """Functions may come from an include, an import or a macro, so the compiler is asked."""
    if backend.is_built_in or backend.checkout or backend.takes:
        return
    if _OWN_NAME.search(_COMMENT.sub("", backend.text)):
        return
    try:
        if backend.language == "c++":
            preambles = {cxx_common.preamble(backend, shape) for shape in shapes}
            has_one = any(_declares_one(backend, arch, p) for arch in archs for p in preambles)
        else:
            has_one = helper_process.call_once(python_file.has_an_operation, backend)
    except Failure:  # a backend's rows will say why, but a program's error would only mislead
        has_one = not _KERNEL.search(backend.text)
    if not has_one:
        file = backend.build.file
        quoted = shlex.quote(file)
        raise UsageError(
            f"--backends: {file} has no atomic_ function, such as atomic_add; to find the races in "
            f"its kernels, run `atomicbench simulate {quoted}`; to list their atomics, "
            f"`atomicbench scan {quoted}`; or start a backend with `atomicbench init`"
        )


def _declares_one(backend: Backend, arch: str, preamble: str) -> bool:
    builds.compile_text(backend, arch, preamble)
    claims = "".join(_NAME_IS_FREE.format(name=op.function) for op in OPERATIONS.values())
    try:
        builds.compile_text(backend, arch, preamble + claims)
    except Failure:
        return True
    return False
