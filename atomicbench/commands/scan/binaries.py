"""Taking the GPU code out of cubins, fatbins, objects, libraries, executables and wheels."""

import mmap
import re
import shutil
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from atomicbench.commands.scan.gathered import OLDEST, Cubin, Gathered, symbols_in
from atomicbench.commands.scan.records import Unread
from atomicbench.errors import Failure, UsageError
from atomicbench.files import read_text
from atomicbench.machine_code import nvidia_tools
from atomicbench.machine_code.hints.compiled import capability
from atomicbench.readers import sources
from atomicbench.readers.names import is_wanted

_ELF, _FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"
_MAGIC = (_ELF, _FATBIN, b"!<arch>", b"!<thin>")
_CUDA_MACHINE = (190).to_bytes(2, "little")  # at byte 18 of an ELF file
_CUPY_HASH_BYTES = 40  # before each cubin in CuPy's cache
_IN_CUPYS_CACHE = re.compile(rb"[0-9a-f]{%d}%s" % (_CUPY_HASH_BYTES, _ELF))
_HEAD_BYTES = 64
_ARCH_IN_NAME = re.compile(r"\.(sm_\d+[af]?)\.(cubin|ptx)$")
_PTX_TARGET = re.compile(rb"^\s*\.target\s+(sm_\d+[af]?)", re.MULTILINE)
_PTX_FUNCTION = re.compile(rb"(?:\.entry|\.visible\s+\.func(?:\s*\([^)]*\))?)\s+([\w$]+)")


@dataclass(frozen=True)
class _Image:
    """A cubin, or PTX, as a binary holds it."""

    arch: str
    path: Path
    symbols: frozenset[str]
    is_ptx: bool

    def runs_on(self, arch: str) -> bool:
        own, wanted = capability(self.arch), capability(arch)
        if self.arch.endswith("a"):  # it uses what only that one architecture has
            return own == wanted
        is_same_family = own // 10 == wanted // 10
        return own <= wanted and (is_same_family or (self.is_ptx and not self.arch.endswith("f")))


def is_binary(head: bytes) -> bool:
    """Whether a file that starts with these bytes can hold GPU code."""
    return head.startswith(_MAGIC) or bool(_IN_CUPYS_CACHE.match(head))


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def gather(name: str, gathered: Gathered, say: Callable[[str], None]) -> None:
    """Add the code of a binary or of PTX, or of all those in a wheel or a folder."""
    path, archs, served = Path(name), set[str](), set[str]()
    has_members = path.is_dir() or not (is_binary(head_of(path)) or _is_ptx(name))
    for file, member in _members(name, gathered) if has_members else [(name, path)]:
        try:
            images = _images(file, member, gathered)
        except Failure as failure:
            if not has_members:
                raise UsageError(f"{name}: {failure}; check the file") from None
            gathered.unread.append(Unread(file, str(failure)))
            continue
        if images:
            say(file)
            archs |= {image.arch for image in images}
            served |= _choose(file, images, gathered, is_member=has_members)
    missing = [arch for arch in gathered.scan.arch or () if arch not in served]
    if archs and missing:
        has = ", ".join(sorted(archs, key=capability))
        raise UsageError(f"{name} has no code for {missing[0]}, only for {has}; change --arch")


def _is_ptx(name: str) -> bool:
    return name.lower().endswith(".ptx")


def _members(name: str, gathered: Gathered) -> Iterator[tuple[str, Path]]:
    """The binaries and the PTX in a folder or a wheel, each with what the report calls it."""
    if Path(name).is_dir():
        for path in sorted(Path(name).rglob("*")):
            is_file = path.is_file() and not path.is_symlink()  # a library has several names
            if is_file and (_is_ptx(path.name) or is_binary(head_of(path))):
                yield str(path), path
        return
    try:
        with zipfile.ZipFile(name) as wheel:
            for entry in wheel.infolist():
                with wheel.open(entry) as member:
                    head = member.read(_HEAD_BYTES)
                    if not (_is_ptx(entry.filename) or is_binary(head)):
                        continue
                    copy = gathered.new_folder() / "member"
                    with copy.open("wb") as file:
                        file.write(head)
                        shutil.copyfileobj(member, file)
                yield f"{name}/{entry.filename}", copy
                copy.unlink()  # its GPU code has been taken out
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UsageError(f"{name} is damaged ({error}); download it again") from None


def _images(file: str, path: Path, gathered: Gathered) -> list[_Image]:
    folder, head = gathered.new_folder(), head_of(path)
    if _is_ptx(file):
        (folder / "text").write_text(read_text(path), "utf-8")
        return [_image(folder / "text", None, is_ptx=True)]
    if not head.startswith(_MAGIC):  # CuPy's cache also drops a cubin's last byte
        cached, path = path.read_bytes(), folder / "cached"
        path.write_bytes(cached[_CUPY_HASH_BYTES:] + b"\0")
    elif head[18:20] != _CUDA_MACHINE and not (head.startswith(b"!<thin>") or _has_fatbin(path)):
        return []
    program = nvidia_tools.find("cuobjdump")
    command = [program, "--extract-elf", "all", "--extract-ptx", "all", str(path.resolve())]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode and "does not contain device code" not in done.stderr:
        said = " ".join(done.stderr.split()).replace(str(path.resolve()), file)
        raise Failure(f"cuobjdump cannot read it ({said[:300] or done.returncode})")
    images = [
        _image(extracted, named[1], is_ptx=named[2] == "ptx")
        for extracted in sorted(folder.iterdir(), key=lambda p: (len(p.name), p.name))
        if (named := _ARCH_IN_NAME.search(extracted.name))
    ]
    if "No ELF file found" in done.stderr and not images:
        raise Failure("its GPU code is only LTO IR, which has no instructions until it is linked")
    if not images and _must_have_code(path):
        raise Failure("it is damaged or cut short")
    return [image for image in images if image.symbols]


def _must_have_code(path: Path) -> bool:
    """Whether a file in which cuobjdump found nothing is GPU code all the same.

    cuobjdump says the same of a damaged file as of a library that only mentions fatbins.
    """
    head = head_of(path)
    if not head.startswith(_ELF):
        return head.startswith(_FATBIN)
    section_table = int.from_bytes(head[0x28:0x30], "little")
    return head[18:20] == _CUDA_MACHINE or section_table >= path.stat().st_size


def _has_fatbin(path: Path) -> bool:
    """This is far quicker than asking cuobjdump, and most libraries in a wheel have none."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(_FATBIN) >= 0


def _image(path: Path, arch: str | None, is_ptx: bool) -> _Image:
    data = path.read_bytes()
    if not is_ptx:
        return _Image(str(arch), path, symbols_in(data), is_ptx)
    target = _PTX_TARGET.search(data)
    if not target:
        raise Failure("it is no PTX, since it has no .target line")
    symbols = frozenset(symbol.decode() for symbol in _PTX_FUNCTION.findall(data))
    return _Image(target[1].decode(), path, symbols, is_ptx)


def _choose(file: str, images: list[_Image], gathered: Gathered, is_member: bool) -> set[str]:
    """Keep the images that are to be read. Returns those of --arch that the file has code for."""
    if gathered.scan.arch is None:
        _choose_all(file, images, gathered)
        return set()
    served = set()
    for arch in gathered.scan.arch:
        # As the driver does, take the newest machine code that fits, and PTX only for the rest.
        fitting = [image for image in images if image.runs_on(arch)]
        fitting.sort(key=lambda image: (image.is_ptx, -capability(image.arch)))
        for image in _first_with_each_kernel(fitting):
            _keep(file, image, arch, gathered)
            if image.arch.rstrip("af") != arch.rstrip("af") and not image.is_ptx:
                gathered.notes.append(f"On {arch}, the code for {image.arch} is what runs.")
        if fitting:
            served.add(arch)
        elif is_member:
            gathered.unread.append(Unread(file, f"it has no code for {arch}"))
    return served


def _choose_all(file: str, images: list[_Image], gathered: Gathered) -> None:
    """Keep all the machine code, and the PTX of any kernel that has none."""
    cubins = [image for image in images if not image.is_ptx]
    readable = [image for image in cubins if capability(image.arch) >= OLDEST]
    for image in readable:
        _keep(file, image, image.arch, gathered)
    if too_old := sorted({image.arch for image in cubins if image not in readable}):
        reason = f"code for {', '.join(too_old)} is too old to read; leave it out with --arch"
        gathered.unread.append(Unread(file, reason))
    compiled = {symbol for image in readable for symbol in image.symbols}
    ptx = sorted((i for i in images if i.is_ptx), key=lambda image: -capability(image.arch))
    (usual,) = gathered.source_archs
    fitting_first = sorted(ptx, key=lambda image: not image.runs_on(usual))
    for image in _first_with_each_kernel(fitting_first, compiled):
        _keep(file, image, usual if image.runs_on(usual) else image.arch, gathered)


def _first_with_each_kernel(images: list[_Image], known: Iterable[str] = ()) -> Iterator[_Image]:
    """Leave out an image whose kernels are all in those before it of another architecture."""
    covered, in_group, group = set(known), set[str](), None
    for image in images:
        if (image.arch, image.is_ptx) != group:
            covered |= in_group
            group = image.arch, image.is_ptx
        if not image.symbols <= covered:
            in_group |= image.symbols
            yield image


def _keep(file: str, image: _Image, arch: str, gathered: Gathered) -> None:
    """`arch` is what PTX is compiled for."""
    if not image.is_ptx:
        gathered.cubins.append(Cubin(file, image.arch, image.path, image.symbols))
        return
    if not any(is_wanted(symbol, gathered.scan.kernel) for symbol in image.symbols):
        gathered.cubins.append(Cubin(file, arch, image.path, image.symbols))  # it is never read
        return
    target = image.arch if image.arch.endswith("a") else arch
    try:
        binary, note = sources.cubin_of_ptx(image.path.read_bytes(), target, gathered.new_folder())
    except Failure as failure:
        gathered.unread.append(Unread(file, f"its PTX does not compile for {target}: {failure}"))
    else:
        gathered.add(file, target, binary)
        gathered.notes.append(note)
