"""A scan from start to end: gather machine code from each input, read it, and record it."""

import re
import shlex
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, fields
from functools import partial
from itertools import takewhile
from pathlib import Path

from atomicbench.commands.scan import binaries, compiling
from atomicbench.commands.scan.gathered import OLDEST, Cubin, Gathered
from atomicbench.commands.scan.options import Scan
from atomicbench.commands.scan.records import AtomicFacts, Scanned, Unread, scan_gate
from atomicbench.devices.cpu.machine import usable_cores
from atomicbench.devices.cuda.installation import find_driver
from atomicbench.errors import Failure, UsageError
from atomicbench.jobs.context import new_context
from atomicbench.jobs.resolving import DEFAULT_ARCH
from atomicbench.machine_code import nvidia_tools
from atomicbench.machine_code.hints.compiled import CUDA, NUMBA, TRITON, CompiledAtomic, capability
from atomicbench.machine_code.kernels.atomics import Found, atomics_in
from atomicbench.options.settings import flag
from atomicbench.readers import sources
from atomicbench.readers.names import can_demangle, demangled, is_wanted
from atomicbench.readers.options import SourceOptions
from atomicbench.results.hints import attach_hints
from atomicbench.results.records import DeviceFacts, keys_of
from atomicbench.results.run import Case, Result, Run, attach

MAX_READERS = 2  # each has an nvdisasm, which can take 300 MB

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much
_Kernels = dict[str, list[Found]]


def scan(inputs: Sequence[object], settings: Scan, progress: Progress = lambda *_: None) -> Run:
    """Each input is a file's name, or a Python object that holds kernels."""
    inputs = list({one if isinstance(one, str) else id(one): one for one in inputs}.values())
    if not inputs:
        raise UsageError("there is nothing to scan; give a file")
    if old := [arch for arch in settings.arch or () if capability(arch) < OLDEST]:
        raise UsageError(f"--arch: {old[0]} is too old to read; use sm_{OLDEST} or newer")
    nvidia_tools.find("nvdisasm")
    with tempfile.TemporaryDirectory(prefix="atomicbench-") as folder:
        gathered = Gathered(settings, Path(folder), list(settings.arch or [_arch_at_hand()]))
        for given in inputs:
            _gather(given, gathered, lambda file: progress(f"unpacking {file}", 0, 0))
        read = list(_read(gathered, progress))
    return _record(inputs, gathered, read)


def _arch_at_hand() -> str:
    with suppress(UsageError):  # a scan needs no driver, so a broken one does not stop it
        for found in find_driver().capabilities[:1]:
            return f"sm_{max(found, OLDEST)}"
    return DEFAULT_ARCH


def _gather(given: object, gathered: Gathered, say: Callable[[str], None]) -> None:
    """Add one input's cubins. It is an error if it has none."""
    cubins_before, unread_before = len(gathered.cubins), len(gathered.unread)
    if isinstance(given, str):
        name = given
        _gather_file(name, gathered, say)
    else:
        name = getattr(given, "__name__", None) or getattr(given, "name", type(given).__name__)
        compiling.gather_object(str(name), given, gathered)
    if any(cubin.symbols for cubin in gathered.cubins[cubins_before:]):
        return
    if unread := gathered.unread[unread_before:]:
        raise UsageError(f"{unread[0].file}: {unread[0].reason}")
    fix = "give a file that holds CUDA kernels"
    if isinstance(given, str) and name.lower().endswith(sources.SUFFIXES):
        fix = "give a file with a __global__ function, and instantiate any template"
    elif not isinstance(given, str) or name.lower().endswith(".py"):
        fix = "give one that holds a Numba, CuPy or Triton kernel outside any function"
    raise UsageError(f"{name} has no GPU code; {fix}")


def _gather_file(name: str, gathered: Gathered, say: Callable[[str], None]) -> None:
    path = Path(name)
    suffix = path.suffix.lower()
    try:
        if not (path.is_file() or path.is_dir()):
            raise UsageError(f"there is no file {name}; check the path")
        if (
            path.is_dir()
            or suffix in (".ptx", ".whl")
            or binaries.is_binary(binaries.head_of(path))
        ):
            binaries.gather(name, gathered, say)
        elif suffix == ".py":
            compiling.gather_python(name, gathered)
        elif suffix in sources.SUFFIXES:
            compiling.gather_source(name, gathered)
        elif zipfile.is_zipfile(path):
            binaries.gather(name, gathered, say)
        else:
            raise UsageError(
                f"{name} has no GPU code that scan knows; give a .cu, .ptx or .py file, a cubin, "
                "a fatbin, an object, a library, an executable or a wheel"
            )
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}; check the path") from None


def _read(gathered: Gathered, progress: Progress) -> Iterator[tuple[Cubin, _Kernels]]:
    """Disassemble the cubins that have a wanted kernel, several at once."""
    wanted = partial(is_wanted, globs=gathered.scan.kernel)
    distinct = {(cubin.path, cubin.arch): cubin for cubin in gathered.cubins}
    cubins = [cubin for cubin in distinct.values() if any(map(wanted, cubin.symbols))]
    if not cubins:
        raise UsageError(
            f"--kernel: no kernel matches {', '.join(gathered.scan.kernel)}; put * around a part "
            "of a name"
        )
    ended = threading.Event()  # after an interrupt, a reader stops at its next kernel

    def read(cubin: Cubin) -> _Kernels:
        kernels = atomics_in(cubin.path, cubin.arch, wanted)
        return dict(takewhile(lambda _: not ended.is_set(), kernels))

    readers = ThreadPoolExecutor(min(usable_cores(), MAX_READERS))
    try:
        futures = [readers.submit(read, cubin) for cubin in cubins]
        for done, (cubin, future) in enumerate(zip(cubins, futures, strict=True)):
            progress(f"reading {cubin.file}", done, len(cubins))
            try:
                yield cubin, future.result()
            except Failure as failure:
                reason = f"a cubin for {cubin.arch} cannot be disassembled ({failure})"
                gathered.unread.append(Unread(cubin.file, reason))
    finally:
        ended.set()
        readers.shutdown(cancel_futures=True)


def _record(
    inputs: Sequence[object], gathered: Gathered, read: list[tuple[Cubin, _Kernels]]
) -> Run:
    symbols: dict[tuple[str, str], set[str]] = {}
    cases, seen = [], set()
    for cubin, kernels in read:
        for symbol, atomics in kernels.items():
            symbols.setdefault((cubin.file, cubin.arch), set()).add(symbol)
            key = cubin.file, cubin.arch, symbol, *atomics
            if key not in seen:  # a template's instance is in every object that uses it
                seen.add(key)
                cases += [_case(cubin, symbol, found) for found in atomics]
    if not symbols:
        unread = gathered.unread[-1] if gathered.unread else None
        cause = f"{unread.file}: {unread.reason}" if unread else "no kernel was found"
        raise UsageError(f"{cause}; check the file, and any --kernel")

    if not can_demangle():
        gathered.notes.append("C++ names are mangled, since pycxxfilt is not installed.")
    archs = sorted({arch for _, arch in symbols}, key=capability)
    device = DeviceFacts(kind="cuda", arch=", ".join(archs))
    context = keys_of(new_context(device, {}, list(dict.fromkeys(gathered.notes))))
    files = [given for given in inputs if isinstance(given, str)]
    if len(files) == len(inputs):
        context["command"] = _command(files, gathered.scan)
    options = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(gathered.scan).items()}
    run = Run("scan", options | {"files": files}, context, cases, complete=True)
    scanned = [Scanned(file, arch, len(found)) for (file, arch), found in symbols.items()]
    run.extra["scanned"] = [keys_of(one) for one in scanned]
    run.extra["unread"] = [keys_of(one) for one in dict.fromkeys(gathered.unread)]
    if gate := scan_gate(run):
        run.extra["gate"] = {"passed": gate.passed}
    return run


def _case(cubin: Cubin, symbol: str, found: Found) -> Case:
    params: dict[str, object] = {"file": cubin.file, "arch": cubin.arch}
    params |= {"kernel": demangled(symbol), "symbol": symbol}
    source = None
    if found.place:
        params["line"], source = found.place.line, found.place.file
    language = cubin.language or _language(symbol, source)
    code = {"instruction": found.instruction, "mechanism": found.mechanism}
    code |= {"scope": found.scope, "fences": found.fences}
    compiled = CompiledAtomic(
        language=language,
        arch=cubin.arch,
        op=found.op,
        element=found.element,
        memory=found.memory,
        waits=found.waits,
        **code,
    )
    result = Result(language, notes=[found.note] if found.note else [], extra=code)
    attach(result, AtomicFacts(source, found.memory, found.op, found.element, found.copies))
    attach_hints(result, compiled, with_sweep=True)
    return Case(params, [result])


def _language(symbol: str, source: str | None) -> str:
    """What a binary's kernel was written in, as far as its name and its source file show."""
    if re.search(r"B\d+v\d+B\d+c", symbol):  # the two tags that Numba puts in a name
        return NUMBA
    return TRITON if source and source.endswith(".py") else CUDA


def _command(files: list[str], settings: Scan) -> str:
    words = ["atomicbench", "scan", *files]
    # Its own options come before those that it inherits, which say how to compile.
    inherited = {spec.name for spec in fields(SourceOptions)}
    for spec in sorted(fields(settings), key=lambda spec: spec.name in inherited):
        value = getattr(settings, spec.name)
        if not value:
            continue
        if spec.name == "flags":
            words.append(f"--flags={shlex.join(value)}")
        elif spec.name in ("arch", "fail_on"):
            words += [flag(spec.name), ",".join(value)]
        else:
            for item in [value] if isinstance(value, str) else value:
                words += [flag(spec.name), item]
    return shlex.join(words)
