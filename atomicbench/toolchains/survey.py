"""What a backend's file defines, and a fingerprint of each function's code for each type.

A kernel for each would take a compile for each. In C++, one unit calls them all.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from atomicbench.errors import Failure, Unsupported
from atomicbench.options.backends import Backend
from atomicbench.toolchains import builds, cxx_common, fingerprints, helper_process, python_file
from atomicbench.toolchains.builds import ReturnsNothing
from atomicbench.toolchains.interface import LOOPS, TIMED, HostKernel, Kernel
from atomicbench.workload.work import Shape

BROKEN = "broken"  # in place of the fingerprint of a function that is there and does not compile
Fingerprints = dict[Shape, str]  # without the shapes that the file lacks
_ENTRY = re.compile(r"atomicbench_probe_(\d+)_")
_BLOCK_SIZE = 256  # for a toolchain that compiles one in


def offered(backend: Backend, arch: str, shapes: Sequence[Shape]) -> set[Shape]:
    """Those that the file has a function for. Raises `Failure` if the file itself is broken."""
    if backend.language == "c++":
        return set(_of_cxx(backend, arch, shapes, with_calls=False))
    return helper_process.call_once(python_file.offered, backend, shapes)


def fingerprints_of(backend: Backend, arch: str, shapes: Sequence[Shape]) -> Fingerprints:
    """Raises `Failure` if Python's compiler crashes."""
    if backend.language == "c++":
        return _of_cxx(backend, arch, shapes, with_calls=True)
    return helper_process.call_once(_of_python, backend, arch, shapes)


def _of_cxx(backend: Backend, arch: str, shapes: Sequence[Shape], with_calls: bool) -> Fingerprints:
    by_preamble: dict[str, list[Shape]] = {}
    for shape in shapes:
        # With no call to compile, a half's header is not worth its time.
        stand_in = shape if with_calls else replace(shape, element=shape.element.bits)
        by_preamble.setdefault(cxx_common.preamble(backend, stand_in), []).append(shape)
    found: Fingerprints = {}
    for preamble, together in by_preamble.items():
        try:
            builds.compile_text(backend, arch, preamble)
        except Failure:  # a file may refuse one order, or clash with a half's header
            if not with_calls:
                raise
            found |= dict.fromkeys(together, BROKEN)
        else:
            found |= _of_unit(backend, arch, preamble, together, with_calls)
    return found


def _of_unit(
    backend: Backend, arch: str, preamble: str, shapes: Sequence[Shape], with_calls: bool
) -> Fingerprints:
    """Compile the calls together. If that fails, go on without those that the errors name."""
    if not shapes:
        return {}
    text = preamble + _calls(shapes, with_calls)
    try:
        assembly = builds.toolchain_for(backend).assembly(backend, arch, text)
    except Failure as failure:
        named = {shapes[int(number)] for number in _ENTRY.findall(failure.log.replace(text, ""))}
        rest = [shape for shape in shapes if shape not in named] if len(shapes) > 1 else []
        parts = [rest] if named else [rest[::2], rest[1::2]]
        found = {shape: BROKEN for shape in shapes if shape not in rest}
        for part in parts:
            found |= _of_unit(backend, arch, preamble, part, with_calls)
        return found
    if checkout := backend.compared_commit:
        assembly = checkout.without_folders(assembly)
    split = fingerprints.host_blocks if backend.device == "cpu" else fingerprints.ptx_blocks
    blocks, found = split(assembly), {}
    for number, shape in enumerate(shapes):
        reach = fingerprints.reach(blocks, f"atomicbench_probe_{number}_")
        if f"atomicbench_offers_{number}" in reach.names:
            found[shape] = reach.fingerprint
    return found


def _calls(shapes: Sequence[Shape], with_calls: bool) -> str:
    """A function for each shape, which sets a variable of its own if the backend has the shape.

    Each is in a file of its own name, as far as the compiler's messages go.
    """
    lines = [f'#include "{LOOPS / "survey.hpp"}"']
    for op in dict.fromkeys(shape.op for shape in shapes):
        arguments = ["slot", *(f"U(operands[{at}])" for at in range(len(op.takes)))]
        call = f"{op.function}({', '.join(arguments)})"
        lines.append(f"ATOMICBENCH_OPERATION(atomicbench_{op.function}, {call})")
    for number, shape in enumerate(shapes):
        operation, mark = f"atomicbench_{shape.op.function}", f"atomicbench_offers_{number}"
        c_type, entry = shape.c_type or shape.element.c_names[0], f"atomicbench_probe_{number}_"
        lines += [
            f'#line 1 "{entry}"',
            f'extern "C" {{ ATOMICBENCH_DEVICE int {mark}; }}',
            f'extern "C" ATOMICBENCH_ENTRY void {entry}({c_type}** slots, {c_type}* operands) {{',
            f"  if constexpr (sizeof({operation}::offers<{c_type}>(0)) == 1) {mark} = 1;",
            f"  {operation}::call(slots, operands); }}" if with_calls else "}",
        ]
    return "\n".join([*lines, ""])


def _of_python(backend: Backend, arch: str, shapes: Sequence[Shape]) -> Fingerprints:
    """Python has no such unit, so this builds each timed kernel."""
    found = {}
    for shape in shapes:
        try:
            kernel = _timed_kernel(backend, arch, shape)
        except Unsupported:
            continue
        except Failure:
            found[shape] = BROKEN
            continue
        if isinstance(kernel, HostKernel):
            blocks = fingerprints.host_blocks(kernel.assembly)
        else:
            blocks = fingerprints.ptx_blocks(kernel.ptx or "")
        found[shape] = fingerprints.reach(blocks, kernel.name).fingerprint
    return found


def _timed_kernel(backend: Backend, arch: str, shape: Shape) -> Kernel:
    """With its result in use, if it has one, so that a change to that shows too."""
    request = builds.request_for(backend, shape, arch, (TIMED,), _BLOCK_SIZE)
    request = replace(request, with_ptx=backend.device != "cpu")
    try:
        used = replace(request, shape=replace(shape, used=shape.op.returns))
        return builds.program(used).kernels[TIMED]
    except ReturnsNothing:
        return builds.program(request).kernels[TIMED]
