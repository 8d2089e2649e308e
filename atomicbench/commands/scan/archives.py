"""The members of a wheel or another zip file, and of a static library."""

import posixpath
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from atomicbench.commands.scan import elf, embedded
from atomicbench.commands.scan.gathered import Gathered, InputFile
from atomicbench.commands.scan.kinds import AR_MAGIC, LEAVE_OUT, THIN_AR_MAGIC
from atomicbench.commands.scan.records import Skip, Unreadable, damaged

MAX_DEPTH = 4  # of archives within archives
# zipfile inflates the other methods with no bound on memory.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
_ENCRYPTED = 1  # a bit of a member's flags
_MAX_LINK_BYTES = 4096
_AR_HEADER_BYTES = 60
_AR_INDEXES, _AR_LONG_NAMES = ("/", "/SYM64/"), "//"  # members that are no files


class Member(NamedTuple):
    entry: InputFile
    unpack: Callable[[], None]  # puts its bytes at the entry's path, or raises `Unreadable`


def entry_for_members(entry: InputFile, gathered: Gathered) -> InputFile:
    """An entry for any member. They take turns at its path, so the disk holds one at a time."""
    if entry.depth >= MAX_DEPTH:
        reason = f"it is an archive within {MAX_DEPTH} others"
        raise Unreadable("packed", reason, f"unpack it, or {LEAVE_OUT}")
    return replace(entry, path=gathered.new_folder() / "member", depth=entry.depth + 1)


def zip_members(entry: InputFile, gathered: Gathered) -> Iterator[Member]:
    inner = entry_for_members(entry, gathered)
    try:
        archive = zipfile.ZipFile(entry.path)
    except _ZIP_ERRORS:
        raise damaged() from None
    with archive:
        infos = {info: f"{entry.name}/{info.filename}" for info in archive.infolist()}
        infos = {info: name for info, name in infos.items() if info.file_size or not info.is_dir()}
        wanted = [
            info for info, name in infos.items() if not gathered.scan.excludes(name, entry.name)
        ]
        entry.allowance.take(sum(info.file_size for info in wanted))  # zipfile stops at that size
        for info, name in infos.items():
            if _links_to_a_member(archive, info):
                gathered.skip(name, Skip.DUPLICATE)
            else:
                yield Member(replace(inner, name=name), partial(_unzip, archive, info, inner.path))
    inner.path.unlink(missing_ok=True)


def _is_link(info: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(info.external_attr >> 16)


def _can_unzip(info: zipfile.ZipInfo) -> bool:
    return info.compress_type in _ZIP_METHODS and not info.flag_bits & _ENCRYPTED


def _links_to_a_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    """Whether it is a link that leads, perhaps through others, to a file of the archive."""
    followed = set()
    while _is_link(info):
        if info in followed or info.file_size > _MAX_LINK_BYTES or not _can_unzip(info):
            return False
        followed.add(info)
        try:
            target = posixpath.join(posixpath.dirname(info.filename), archive.read(info).decode())
            info = archive.getinfo(posixpath.normpath(target))
        except (KeyError, *_ZIP_ERRORS):
            return False
    return bool(followed)


def _unzip(archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: Path) -> None:
    cure = f"unpack the archive and scan the folder, or {LEAVE_OUT}"
    if _is_link(info):
        raise Unreadable("broken-link", "it is a link to no file of the archive", cure)
    if not _can_unzip(info):
        raise Unreadable("packed", "it is encrypted, or compressed in an unusual way", cure)
    try:
        with archive.open(info) as member, path.open("wb") as copy:
            shutil.copyfileobj(member, copy)
    except _ZIP_ERRORS:
        raise damaged() from None


def library_members(entry: InputFile, gathered: Gathered) -> Iterator[Member]:
    """The objects of a static library. A thin one has only their paths."""
    inner = replace(entry_for_members(entry, gathered), library=entry.file)
    with entry.path.open("rb") as file:
        is_thin = file.read(len(THIN_AR_MAGIC)) == THIN_AR_MAGIC
        if is_thin and entry.depth:
            reason = "it is a thin library, which only names its objects"
            raise Unreadable("packed", reason, f"scan those objects, and {LEAVE_OUT}")
        for name, span in _objects_in(file, is_thin):
            member = replace(inner, name=f"{entry.name}/{name}")
            if is_thin:
                path = entry.path.resolve().parent / name
                yield Member(replace(member, path=path), partial(_require_file, path))
            else:
                yield Member(member, partial(_copy, file, span, inner.path))
    inner.path.unlink(missing_ok=True)


def _objects_in(file: BinaryIO, is_thin: bool) -> Iterator[tuple[str, range]]:
    position, long_names = len(AR_MAGIC), b""
    while position < elf.size_of(file):
        header = elf.read_at(file, position, _AR_HEADER_BYTES)
        name, size = header[:16].decode(errors="replace").rstrip(), header[48:58].strip()
        if not (size.isdigit() and header.endswith(b"`\n")):
            raise damaged()
        position += _AR_HEADER_BYTES
        span = range(position, position + int(size))
        is_object = name not in (*_AR_INDEXES, _AR_LONG_NAMES)
        if not (is_thin and is_object):
            position = span.stop + span.stop % 2
            if span.stop > elf.size_of(file):
                raise damaged()
        if name == _AR_LONG_NAMES:
            long_names = elf.read_at(file, span.start, len(span))
        elif is_object:
            if name[0:1] == "/" and name[1:].isdecimal():  # an offset into the long names
                start = int(name[1:])
                name = long_names[start : long_names.find(b"\n", start)].decode(errors="replace")
            yield name.removesuffix("/"), span


def _require_file(path: Path) -> None:
    if not path.is_file():
        reason = "the library names this object, and there is no such file"
        raise Unreadable("broken-link", reason, "build the library again")


def _copy(file: BinaryIO, span: range, path: Path) -> None:
    with path.open("wb") as copy:
        copy.writelines(embedded.chunks_of(file, span))
