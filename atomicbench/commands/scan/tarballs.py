"""The members of a tar file, and the one file within a gzip, bzip2 or xz file."""

import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePath

from atomicbench.commands.scan import embedded, kinds
from atomicbench.commands.scan.archives import Member, entry_for_members
from atomicbench.commands.scan.gathered import Gathered, InputFile
from atomicbench.commands.scan.records import Skip, Unreadable, damaged


def compressed_member(entry: InputFile, gathered: Gathered) -> Iterator[Member]:
    name = f"{entry.name}/{PurePath(entry.name).stem}"
    inner = replace(entry_for_members(entry, gathered), name=name)
    yield Member(inner, partial(_decompress, entry, inner.path))
    inner.path.unlink(missing_ok=True)


def _decompress(entry: InputFile, path: Path) -> None:
    """These formats do not state their size beforehand, so the limit is applied as they unpack."""
    with path.open("wb") as copy:
        for chunk in _decompressed_chunks(entry.path):
            entry.allowance.take(len(chunk))
            copy.write(chunk)


def _decompressed_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        module = kinds.DECOMPRESSORS[file.read(2)]
    try:
        with import_module(module).open(path) as stream:
            while chunk := stream.read(embedded.CHUNK_BYTES):
                yield chunk
    except ImportError:  # Python can be built without bz2 and lzma
        raise kinds.unknown_archive() from None
    except Exception:  # each module has errors of its own
        raise damaged() from None


def tar_members(entry: InputFile, gathered: Gathered) -> Iterator[Member]:
    inner = entry_for_members(entry, gathered)
    with entry.path.open("rb") as file:
        try:
            archive = tarfile.TarFile(fileobj=file)
            infos = archive.getmembers()
        except (tarfile.TarError, ValueError):
            raise damaged() from None
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise damaged()  # tarfile takes a bad or missing header for the end
        for info in infos:
            member = replace(inner, name=f"{entry.name}/{info.name.removeprefix('./')}")
            if _links_to_a_member(archive, info):
                gathered.skip(member.name, Skip.DUPLICATE)
            elif not info.isdir():
                yield Member(member, partial(_untar, archive, info, member))
    inner.path.unlink(missing_ok=True)


def _links_to_a_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> bool:
    if not (info.issym() or info.islnk()):
        return False
    try:
        archive.extractfile(info)
    except (KeyError, RecursionError):  # it leads out of the archive, or round in a circle
        return False
    return True


def _untar(archive: tarfile.TarFile, info: tarfile.TarInfo, member: InputFile) -> None:
    if not info.isreg():
        reason = "it is a link to no file of the archive, or a device"
        cure = f"unpack the archive and scan the folder, or {kinds.LEAVE_OUT}"
        raise Unreadable("broken-link", reason, cure)
    member.allowance.take(info.size)  # a sparse file can be far larger than its archive
    contents = archive.extractfile(info)
    assert contents is not None
    try:
        with member.path.open("wb") as copy:
            shutil.copyfileobj(contents, copy)
    except tarfile.TarError:
        raise damaged() from None
