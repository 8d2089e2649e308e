"""Reading the cubins that were gathered, and making the inventory of what they hold."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from pathlib import Path

from atomicbench.commands.scan import source_text
from atomicbench.commands.scan.gathered import Cubin, Gathered
from atomicbench.commands.scan.kinds import LEAVE_OUT
from atomicbench.commands.scan.records import Inventory, Scanned, ScannedAtomic, Skip, Unread
from atomicbench.devices.cpu.machine import usable_cores
from atomicbench.errors import Failure
from atomicbench.files import require_temporary_room
from atomicbench.machine_code.hints.compiled import CUDA, NUMBA, TRITON
from atomicbench.machine_code.kernels.atomics import CubinReader, Found, ReadKernel
from atomicbench.machine_code.sass import capability
from atomicbench.readers.names import demangled, is_wanted, template_of

MAX_READERS = 2  # each has an nvdisasm, which can take 300 MB

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much
_Read = list[tuple[Cubin, list[ReadKernel]]]


def inventory_from(gathered: Gathered, progress: Progress) -> Inventory:
    read: _Read = list(_read(gathered, progress))
    by_origin: dict[tuple[str, str], list[ReadKernel]] = {}
    atomics, seen = [], set()
    for cubin, kernels in read:
        for kernel in kernels:
            by_origin.setdefault((cubin.file, cubin.arch), []).append(kernel)
            key = cubin.file, cubin.arch, kernel.symbol, *kernel.atomics
            if key not in seen:  # a template's instance is in every object that uses it
                seen.add(key)
                atomics += [_atomic(cubin, kernel.symbol, found) for found in kernel.atomics]
    scanned = [_scanned(file, arch, kernels) for (file, arch), kernels in by_origin.items()]
    scanned.sort(key=lambda one: capability(one.arch))
    _settle_headers(read, gathered)
    # A file is listed as skipped only if that is all there is to say of it.
    has_more = {one.file for one in scanned} | {one.file for one in gathered.unread}
    skipped = {one.file: one for one in gathered.skipped if one.file not in has_more}
    unread = list(dict.fromkeys(gathered.unread))
    symbols = {kernel.symbol for _, kernels in read for kernel in kernels}
    globs = [glob for glob in gathered.scan.kernel if not _has_match(glob, symbols, unread)]
    return Inventory(atomics, scanned, unread, list(skipped.values()), globs)


def _scanned(file: str, arch: str, kernels: list[ReadKernel]) -> Scanned:
    names = {kernel.symbol: template_of(demangled(kernel.symbol)) for kernel in kernels}
    fenced = {names[kernel.symbol] for kernel in kernels if kernel.has_fence}
    return Scanned(file, arch, len(names), sorted({*names.values()}), sorted(fenced))


def _has_match(glob: str, symbols: set[str], unread: list[Unread]) -> bool:
    if any(one.kernel and source_text.may_be_wanted(one.kernel, [glob]) for one in unread):
        return True
    return any(is_wanted(symbol, [glob]) for symbol in symbols)


def _read(gathered: Gathered, progress: Progress) -> Iterator[tuple[Cubin, list[ReadKernel]]]:
    """Disassemble the cubins that have a wanted kernel, several at once."""
    wanted = partial(is_wanted, globs=gathered.scan.kernel)
    distinct = {(cubin.path, cubin.arch): cubin for cubin in gathered.cubins}
    cubins = [cubin for cubin in distinct.values() if any(map(wanted, cubin.functions.symbols))]
    for cubin in distinct.values():  # this stands unless something is found in its file
        gathered.skip(cubin.file, Skip.OTHER_KERNELS if gathered.scan.kernel else Skip.NO_GPU_CODE)
    reader = CubinReader()
    ended = threading.Event()  # after an interrupt, a reader stops at its next kernel

    def read(cubin: Cubin) -> list[ReadKernel]:
        kernels = reader.kernels_in(cubin.path, cubin.arch, wanted)
        found = list(takewhile(lambda _: not ended.is_set(), kernels))
        if missing := [*filter(wanted, cubin.functions.kernels - {one.symbol for one in found})]:
            raise Failure(f"nvdisasm left out {template_of(demangled(missing[0]))}")
        return found

    readers = ThreadPoolExecutor(min(usable_cores(), MAX_READERS))
    try:
        futures = [readers.submit(read, cubin) for cubin in cubins]
        for done, (cubin, future) in enumerate(zip(cubins, futures, strict=True)):
            progress(f"reading {cubin.file}", done, len(cubins))
            try:
                yield cubin, future.result()
            except Failure as failure:
                require_temporary_room(failure)
                reason = f"a cubin for {cubin.arch} cannot be disassembled ({failure})"
                cure = "build it again, or install a newer nvdisasm"
                gathered.unread.append(Unread(cubin.file, reason, "damaged", cure))
    finally:
        ended.set()
        readers.shutdown(cancel_futures=True)


def _settle_headers(read: _Read, gathered: Gathered) -> None:
    """A header was read if its kernels and its atomics are in the code that we compiled.

    A binary beside it does not count, since that may have been built from an older one.
    """
    compiled = [kernel for cubin, kernels in read if cubin.language for kernel in kernels]
    symbols = {kernel.symbol for kernel in compiled}
    found = (one for kernel in compiled for one in kernel.atomics)
    sources = {Path(file).resolve() for file in {one.place.file for one in found if one.place}}
    globs = gathered.scan.kernel
    for name, header in gathered.headers.items():
        kernels = [one for one in header.kernels if source_text.may_be_wanted(one, globs)]
        lacks_kernels = not all(source_text.is_among(one, symbols) for one in kernels)
        lacks_atomics = header.has_atomics and header.path not in sources
        if globs and not kernels:
            gathered.skip(name, Skip.OTHER_KERNELS)
        elif lacks_kernels or (lacks_atomics and not globs):
            reason = "it has GPU source code that no compiled `.cu` file uses"
            cure = f"scan a file that does, or {LEAVE_OUT}"
            gathered.unread.append(Unread(name, reason, "not-compiled", cure))
        else:
            gathered.skip(name, Skip.INCLUDED)


def _atomic(cubin: Cubin, symbol: str, found: Found) -> ScannedAtomic:
    source = found.place.file if found.place else None
    language = cubin.language or _language(symbol, source)
    return ScannedAtomic(
        file=cubin.file,
        arch=cubin.arch,
        kernel=demangled(symbol),
        symbol=symbol,
        language=language,
        source=source,
        line=found.place.line if found.place else None,
        instruction=found.instruction,
        mechanism=found.mechanism,
        scope=found.scope,
        fences=found.fences,
        memory=found.memory,
        op=found.op,
        element=found.element,
        copies=found.copies,
        notes=(found.note,) if found.note else (),
        hints=tuple(found.hints(language, cubin.arch)),
    )


def _language(symbol: str, source: str | None) -> str:
    """What a binary's kernel was written in, as far as its name and its source file show."""
    if re.search(r"B\d+v\d+B\d+c", symbol):  # the two tags that Numba puts in a name
        return NUMBA
    return TRITON if source and source.endswith(".py") else CUDA
