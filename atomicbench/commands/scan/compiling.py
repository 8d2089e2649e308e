"""Compiling the inputs of a scan that come as source: CUDA C++, and Python."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from atomicbench.commands.scan import kinds, python_source, source_text
from atomicbench.commands.scan.gathered import Gathered
from atomicbench.commands.scan.records import Skip, Unreadable
from atomicbench.errors import Failure, one_line
from atomicbench.files import require_temporary_room
from atomicbench.machine_code import cubin
from atomicbench.machine_code.hints.compiled import CUDA
from atomicbench.readers import python_kernels, sources
from atomicbench.readers.python_compilers import PythonKernel
from atomicbench.toolchains import helper_process

_MEND_CXX = "mend it, or give its build's options with `--include`, `--define` or `--flags`"


def gather_cxx(name: str, gathered: Gathered) -> None:
    path = Path(name).resolve()
    gathered.say(f"compiling {name}")
    compiler, arguments, notes = gathered.scan.compilation_of(name)
    binaries = {}
    for arch in gathered.source_archs:
        try:
            folder = gathered.new_folder()
            binaries[arch] = sources.cubin_of_file(compiler, path, arch, arguments, folder)
        except Failure as failure:
            require_temporary_room(f"{failure} {failure.log}")
            if source_text.is_for_amd(path):
                raise kinds.amd_code() from None
            reason = f"it does not compile for {arch}: {failure}"
            raise Unreadable("does-not-compile", reason, _MEND_CXX) from None
    gathered.notes += [*notes, f"CUDA C++ was compiled with {sources.version(compiler)}."]
    cubins = [gathered.add(name, arch, binary, CUDA) for arch, binary in binaries.items()]
    symbols = {symbol for cubin in cubins for symbol in cubin.functions.symbols}

    mentions = source_text.mentions_in(path)
    unused = [one for one in mentions.templates if not source_text.is_among(one, symbols)]
    reason = "it is a template with no instance here"
    why = Unreadable("no-instance", reason, "instantiate it, or scan a binary that does")
    _add_unread(name, [(kernel, why) for kernel in unused], gathered)
    if not (symbols or unused):
        if mentions.has_atomics:
            reason = "it has atomics, but no kernel that uses them was compiled"
            raise Unreadable("no-instance", reason, "scan a file with such a kernel")
        gathered.skip(name, Skip.NO_GPU_CODE)


def _add_unread(file: str, kernels: list[tuple[str, Unreadable]], gathered: Gathered) -> None:
    for kernel, why in kernels:
        if source_text.may_be_wanted(kernel, gathered.scan.kernel):
            gathered.unread.append(why.of(file, kernel))
        else:
            gathered.skip(file, Skip.OTHER_KERNELS)


class _Compiled(NamedTuple):
    cubins: list[tuple[str, str, bytes]]  # each with its language and architecture
    failures: list[tuple[str, Unreadable]]  # each with its kernel's name


def gather_python(name: str, gathered: Gathered) -> None:
    """Run a Python file in a process of its own, and compile the kernels that it defines."""
    path = Path(name).resolve()
    try:
        compiled = helper_process.call_once(_compile_file, path, gathered.source_archs)
    except Failure as failure:
        require_temporary_room(failure)
        raise Unreadable("does-not-run", str(failure), "") from None
    _add(name, compiled, gathered)


def gather_object(holder: object, gathered: Gathered) -> str:
    """Compile a kernel, or those that an object holds. Returns what the report calls it."""
    name = str(getattr(holder, "__name__", None) or getattr(holder, "name", type(holder).__name__))
    held = python_kernels.kernels_in([holder])
    _add(name, _compile(held, gathered.source_archs), gathered)
    return name


def _add(name: str, compiled: _Compiled, gathered: Gathered) -> None:
    cubins = [gathered.add(name, arch, code, language) for language, arch, code in compiled.cubins]
    for _, why in compiled.failures:
        require_temporary_room(why)
    _add_unread(name, compiled.failures, gathered)
    if not (compiled.failures or any(cubin.functions.symbols for cubin in cubins)):
        gathered.skip(name, Skip.NO_GPU_CODE)


def _compile_file(path: Path, archs: Sequence[str]) -> _Compiled:
    held = python_kernels.kernels_in(python_kernels.run_file(path, archs[0]), path)
    compiled = _compile(held, archs)
    symbols = {name for name, _ in compiled.failures}
    for _, _, binary in compiled.cubins:
        symbols |= cubin.functions(cubin.sections(binary)).keys()
    why = Unreadable(
        "not-held",
        "it is in the file's text, but running the file left no such kernel that scan can compile",
        "make it outside any function and under a name of its own, or scan its cubin",
    )
    unheld = python_source.unheld_kernels(path, [kernel for _, kernel in held], symbols)
    compiled.failures.extend((name, why) for name in unheld)
    return compiled


def _compile(held: list[tuple[object, PythonKernel]], archs: Sequence[str]) -> _Compiled:
    compiled = _Compiled([], [])
    for kernel in _entry_points(held):
        if kernel.lacks:
            compiled.failures.append((kernel.name, Unreadable(*kernel.lacks)))
        if kernel.compile is None:
            continue
        for arch in archs:
            try:
                compiled.cubins.extend((kernel.language, arch, c) for c in kernel.compile(arch))
            except Exception as error:  # each compiler has errors of its own
                said = str(error) if isinstance(error, Failure) else one_line(error)
                reason = f"it does not compile for {arch}: {said}"
                why = Unreadable("does-not-compile", reason, "mend it")
                compiled.failures.append((kernel.name, why))
    return compiled


def _entry_points(held: list[tuple[object, PythonKernel]]) -> Iterator[PythonKernel]:
    """A function needs no signature if another one calls it, or gives it one."""
    called = {
        id(value) for caller, kernel in held for value in _used_by(kernel) if value is not caller
    }
    with_signature = {kernel.function for _, kernel in held if kernel.compile and kernel.function}
    for value, kernel in held:
        if kernel.compile or not (id(value) in called or kernel.function in with_signature):
            yield kernel


def _used_by(kernel: PythonKernel) -> Iterable[object]:
    return python_source.used_by(kernel.function) if kernel.function else ()
