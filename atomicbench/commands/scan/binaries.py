"""Taking the GPU code out of a binary, or out of PTX."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from atomicbench.commands.scan import architectures, elf, embedded, kinds
from atomicbench.commands.scan.architectures import Image
from atomicbench.commands.scan.embedded import CUBIN_PART, PTX_PART, Fatbin
from atomicbench.commands.scan.gathered import Gathered, InputFile
from atomicbench.commands.scan.records import Skip, Unreadable, damaged
from atomicbench.files import open_text, require_temporary_room
from atomicbench.machine_code import nvidia_tools

MAX_IMAGE_BYTES = 512 << 20  # of one cubin or text of PTX, which NVIDIA's tools read whole
_EXTRACTED = re.compile(r"\.(sm_\d+[af]?)\.(cubin|ptx)$")
_PTX_TARGET = re.compile(rb"^[ \t]*\.target\s+(sm_\d+[af]?)", re.MULTILINE)
_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$]+)")
_PTX_FUNCTION = re.compile(rb"\.(?:visible|weak)\s+\.func(?:\s*\([^)]*\))?\s*([\w$]+)")


def gather_ptx(entry: InputFile, gathered: Gathered) -> None:
    _require_small([entry.path.stat().st_size])
    path = gathered.new_folder() / "text.ptx"
    with open_text(entry.path) as text, path.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    _choose(entry, [[_ptx_image(path)]], gathered)


def gather_embedded(entry: InputFile, gathered: Gathered) -> None:
    """Add whatever GPU code lies within a file of any kind."""
    with entry.path.open("rb") as file:
        found = embedded.search(file)
        parts = [part.unpacked_bytes for fatbin in found.fatbins for part in fatbin.parts]
        sizes = [*parts, *map(len, found.cubins), *map(len, found.ptx)]
        if sizes:
            gathered.say(f"unpacking {entry.name}")
            entry.allowance.take(sum(sizes))
            _require_small(sizes)
        groups = list(_images_of_fatbins(file, found.fatbins, gathered))
        for span in found.cubins:
            groups.append(_extracted(_copy(file, [span], gathered), len(span), gathered))
        groups += [[_ptx_image(_copy(file, [span], gathered))] for span in found.ptx]

    unread = [kinds.amd_code()] if found.has_amd_code else []
    if any(fatbin.parts and not _readable_kinds(fatbin) for fatbin in found.fatbins):
        unread.append(kinds.intermediate_code())
    gathered.unread += [why.of(entry.name) for why in unread]
    _choose(entry, groups, gathered, is_accounted_for=bool(unread))


def _choose(
    entry: InputFile, groups: list[list[Image]], gathered: Gathered, is_accounted_for: bool = False
) -> None:
    if any(image.functions.symbols for group in groups for image in group):
        architectures.choose(entry.file, groups, gathered)
    elif not is_accounted_for:
        gathered.skip(entry.name, Skip.NO_GPU_CODE)


def _require_small(sizes: Iterable[int]) -> None:
    if max(sizes) > MAX_IMAGE_BYTES:
        reason = f"it has a cubin or PTX that is over the limit of {MAX_IMAGE_BYTES >> 20} MiB"
        raise Unreadable("too-large", reason, "scan the objects that it was linked from")


def _copy(file: BinaryIO, spans: list[range], gathered: Gathered) -> Path:
    """A file with these spans in turn. Zeros make up for what lies past the end of `file`."""
    path = gathered.new_folder() / "code"
    with path.open("wb") as copy:
        for span in spans:
            copy.writelines(embedded.chunks_of(file, span))
        copy.truncate(sum(map(len, spans)))
    return path


def _readable_kinds(fatbin: Fatbin) -> list[int]:
    return [part.kind for part in fatbin.parts if part.kind in (CUBIN_PART, PTX_PART)]


def _images_of_fatbins(
    file: BinaryIO, fatbins: list[Fatbin], gathered: Gathered
) -> Iterator[list[Image]]:
    """The images of each fatbin. One call of cuobjdump unpacks them all, and keeps their order."""
    fatbins = [fatbin for fatbin in fatbins if _readable_kinds(fatbin)]
    if not fatbins:
        return
    size = sum(part.unpacked_bytes for fatbin in fatbins for part in fatbin.parts)
    images = _extracted(_copy(file, [fatbin.span for fatbin in fatbins], gathered), size, gathered)
    if len(images) != sum(len(_readable_kinds(fatbin)) for fatbin in fatbins):
        raise damaged()
    by_kind = {
        CUBIN_PART: iter([image for image in images if not image.is_ptx]),
        PTX_PART: iter([image for image in images if image.is_ptx]),
    }
    for fatbin in fatbins:
        yield [next(by_kind[kind]) for kind in _readable_kinds(fatbin)]


def _extracted(packed: Path, unpacked_bytes: int, gathered: Gathered) -> list[Image]:
    """What cuobjdump takes from a temporary file, which is then deleted."""
    gathered.require_room(unpacked_bytes)
    options = ["--extract-elf", "all", "--extract-ptx", "all"]
    command = [nvidia_tools.find("cuobjdump"), *options, packed.name]
    folder = packed.parent
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        require_temporary_room(done.stderr)
        said = " ".join(done.stderr.replace(f" in '{packed.resolve()}'", "").split())[:300]
        cure = "build or download it again, or install a newer cuobjdump"
        raise Unreadable("damaged", f"cuobjdump cannot read it ({said or done.returncode})", cure)
    packed.unlink()
    # Their names have a number, which counts the cubins or the texts of PTX.
    paths = sorted(folder.iterdir(), key=lambda path: [*map(int, re.findall(r"\d+", path.name))])
    images = [
        _ptx_image(path) if named[2] == "ptx" else Image(named[1], path, elf.functions_in(path))
        for path in paths
        if (named := _EXTRACTED.search(path.name))
    ]
    if not images:
        raise damaged()
    return images


def _ptx_image(path: Path) -> Image:
    text = path.read_bytes()
    target = _PTX_TARGET.search(text)
    if not target:
        reason = "it is no PTX, since it has no `.target` line"
        raise Unreadable("damaged", reason, "check the file")
    kernels = frozenset(symbol.decode() for symbol in _PTX_KERNEL.findall(text))
    symbols = kernels | {symbol.decode() for symbol in _PTX_FUNCTION.findall(text)}
    return Image(target[1].decode(), path, elf.Functions(symbols, kernels), is_ptx=True)
