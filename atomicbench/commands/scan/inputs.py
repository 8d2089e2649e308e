"""Going through all that the user handed over: files, folders, links, archives and objects.

Each file that is met ends in `Gathered`: with cubins, as unread with a reason, or as skipped.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from atomicbench.commands.scan import archives, binaries, compiling, source_text, tarballs
from atomicbench.commands.scan.gathered import Allowance, Gathered, InputFile
from atomicbench.commands.scan.kinds import LEAVE_OUT, Kind, kind_of
from atomicbench.commands.scan.records import Skip, Unread, Unreadable
from atomicbench.errors import UsageError
from atomicbench.files import require_temporary_room
from atomicbench.machine_code.sass import capability

_NAME_IT = f"name it as an input, or {LEAVE_OUT}"
_CURES_FOR_NO_CODE = {
    Kind.CUDA: "give a file with a __global__ function, and instantiate any template",
    Kind.CXX: "give a file with a __global__ function, and instantiate any template",
    Kind.PYTHON: "give one that holds a Numba, CuPy or Triton kernel outside any function",
    None: "give a .cu, .ptx or .py file, or a binary, a wheel or a folder that holds CUDA kernels",
}


class Walk:
    def __init__(self, gathered: Gathered) -> None:
        self._gathered = gathered
        # Files and folders by their real paths. A file's names may give it several kinds.
        self._met: set[tuple[str, Kind | None]] = set()

    def gather(self, inputs: Sequence[object]) -> None:
        """Raises `UsageError` for an input that has nothing to read."""
        gathered = self._gathered
        # A file that is named is compiled or run, so it must not first be met in a folder.
        for given in sorted(inputs, key=lambda one: isinstance(one, str) and os.path.isdir(one)):
            counts = len(gathered.cubins), len(gathered.unread), len(gathered.skipped)
            gathered.offered_archs, gathered.served_archs = set(), set()
            if isinstance(given, str):
                name, kind = given, self._gather_named(given)
            else:
                name, kind = compiling.gather_object(given, gathered), Kind.PYTHON
            self._require_archs(name)
            self._require_code(name, kind, *counts)

    def _require_archs(self, name: str) -> None:
        gathered = self._gathered
        missing = [arch for arch in gathered.scan.arch or () if arch not in gathered.served_archs]
        if gathered.offered_archs and missing:
            has = ", ".join(sorted(gathered.offered_archs, key=capability))
            raise UsageError(f"{name} has no code for {missing[0]}, only for {has}; change --arch")

    def _require_code(
        self, name: str, kind: Kind | None, cubins: int, unread: int, skipped: int
    ) -> None:
        """The numbers are the lengths that those lists had before this input."""
        gathered = self._gathered
        codes = {one.code for one in gathered.skipped[skipped:]}
        is_an_earlier_input = Skip.DUPLICATE in codes and cubins > 0
        is_excluded = gathered.scan.excludes(name)
        if gathered.cubins[cubins:] or Skip.OTHER_KERNELS in codes:
            return
        if is_an_earlier_input or is_excluded:
            return
        if gathered.unread[unread:]:
            raise refusal(gathered.unread[unread])
        if any(Path(header).is_relative_to(name) for header in gathered.headers):
            return  # another input may include them
        cure = _CURES_FOR_NO_CODE.get(kind, _CURES_FOR_NO_CODE[None])
        raise UsageError(f"{name} has no GPU code; {cure}")

    @contextmanager
    def _accounting_for(self, name: str) -> Iterator[None]:
        """If the work within cannot read this file, record why, and go on."""
        try:
            yield
        except Unreadable as why:
            self._gathered.unread.append(why.of(name))
        except OSError as error:
            require_temporary_room(error)
            code, reason, cure = "no-access", f"it cannot be read ({error.strerror})", "mend that"
            if os.path.islink(name) and error.errno in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR):
                code, reason, cure = "broken-link", "it is a link to no file", "mend the link"
            self._gathered.unread.append(Unread(name, reason, code, f"{cure}, or {LEAVE_OUT}"))

    def _is_excluded(self, name: str, archive: str | None = None) -> bool:
        if is_excluded := self._gathered.scan.excludes(name, archive):
            self._gathered.skip(name, Skip.EXCLUDED)
        return is_excluded

    def _is_duplicate(self, name: str, kind: Kind | None = None) -> bool:
        identity = os.path.realpath(name), kind
        if is_duplicate := identity in self._met:
            self._gathered.skip(name, Skip.DUPLICATE)
        self._met.add(identity)
        return is_duplicate

    def _gather_named(self, name: str) -> Kind | None:
        if not os.path.lexists(name):
            raise UsageError(f"there is no file {name}; check the path")
        if os.path.isdir(name):
            self._gather_folder(name)
        elif not self._is_excluded(name):
            with self._accounting_for(name):
                return self._gather_file(name, is_named=True)
        return None

    def _gather_folder(self, root: str) -> None:
        """Links come last, so that a library with several names is known by its own."""
        pending, links = deque([str(Path(root))]), deque[str]()
        while pending or links:
            name = (pending or links).popleft()
            if self._is_excluded(name):
                continue
            with self._accounting_for(name):
                if not os.path.isdir(name):
                    self._gather_file(name, is_named=False)
                elif not self._is_duplicate(name):
                    if Path(name).resolve() in Path(root).resolve().parents:
                        reason = "it is a link to a folder above the one that was given"
                        raise Unreadable("link-to-parent", reason, _NAME_IT)
                    for path in sorted(Path(name).iterdir()):
                        (links if os.path.islink(path) else pending).append(str(path))

    def _gather_file(self, name: str, is_named: bool) -> Kind:
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe could wait for ever
            cure = f"save its bytes in a file, or {LEAVE_OUT}"
            raise Unreadable("no-access", "it is a pipe, a socket or a device", cure)
        entry, gathered = InputFile(name, Path(name), Allowance(status.st_size)), self._gathered
        kind = kind_of(name, entry.path)
        if self._is_duplicate(name, kind):
            return kind
        if kind is Kind.CUDA or (kind is Kind.CXX and is_named):
            compiling.gather_cxx(name, gathered)
        elif kind is Kind.PYTHON and is_named:
            compiling.gather_python(name, gathered)
        else:
            self._gather_contents(entry, kind)
        return kind

    def _gather_contents(self, entry: InputFile, kind: Kind) -> None:
        """Of a file that is neither compiled as C++ nor run."""
        gathered = self._gathered
        if kind is Kind.ZIP:
            self._gather_members(entry, archives.zip_members(entry, gathered))
        elif kind is Kind.TAR:
            self._gather_members(entry, tarballs.tar_members(entry, gathered))
        elif kind is Kind.COMPRESSED:
            self._gather_members(entry, tarballs.compressed_member(entry, gathered))
        elif kind is Kind.STATIC_LIBRARY:
            self._gather_members(entry, archives.library_members(entry, gathered))
        elif kind is Kind.PTX:
            binaries.gather_ptx(entry, gathered)
        elif kind is Kind.OTHER:
            binaries.gather_embedded(entry, gathered)
        elif kind is Kind.CUDA:
            cure = f"unpack the archive and scan the folder, or {LEAVE_OUT}"
            raise Unreadable("not-compiled", "source code in an archive is not compiled", cure)
        elif kind is Kind.CXX:
            mentions = source_text.mentions_in(entry.path)
            if mentions.kernels or mentions.has_atomics:
                gathered.headers[entry.name] = mentions
            else:
                gathered.skip(entry.name, Skip.NO_GPU_CODE)
        elif source_text.may_define_kernels(source_text.read(entry.path)):
            reason = "it may define kernels, and Python is run only if it is named"
            cure = f"name it as an input, as a `.py` file outside any archive, or {LEAVE_OUT}"
            raise Unreadable("not-run", reason, cure)
        else:
            gathered.skip(entry.name, Skip.NO_GPU_CODE)

    def _gather_members(self, archive: InputFile, members: Iterator[archives.Member]) -> None:
        is_empty = True
        for entry, unpack in members:
            is_empty = False
            if not self._is_excluded(entry.name, archive.name):
                with self._accounting_for(entry.name):
                    unpack()
                    self._gather_contents(entry, kind_of(entry.name, entry.path))
        if is_empty:
            self._gathered.skip(archive.name, Skip.NO_GPU_CODE)


def refusal(unread: Unread) -> UsageError:
    subject = f"{unread.file}: for {unread.kernel}," if unread.kernel else f"{unread.file}:"
    return UsageError("; ".join(filter(None, [f"{subject} {unread.reason}", unread.cure])))
