"""Choosing which of a binary's cubins and PTX to read, by the architectures that they run on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from atomicbench.commands.scan import elf
from atomicbench.commands.scan.gathered import Cubin, Gathered
from atomicbench.commands.scan.records import Skip, Unread
from atomicbench.errors import Failure
from atomicbench.files import require_temporary_room
from atomicbench.machine_code.sass import OLDEST, capability
from atomicbench.readers import sources
from atomicbench.readers.names import demangled, is_wanted, template_of

# NVIDIA's programming guide promises no binary compatibility on Tegra, or between it and other
# GPUs. These are Orin, and Thor under both of its numbers.
_TEGRA = (87, 101, 110)


@dataclass(frozen=True)
class Image:
    """A cubin, or PTX, as a binary holds it."""

    arch: str
    path: Path
    functions: elf.Functions
    is_ptx: bool = False


def runs_on(code_arch: str, is_ptx: bool, gpu_arch: str) -> bool:
    own, wanted = capability(code_arch), capability(gpu_arch)
    if code_arch.endswith("a"):  # it uses what only that one architecture has
        return own == wanted
    if is_ptx and not code_arch.endswith("f"):
        return own <= wanted
    if own in _TEGRA or wanted in _TEGRA:
        return own == wanted
    return own <= wanted and own // 10 == wanted // 10


def choose(file: str, groups: list[list[Image]], gathered: Gathered) -> None:
    """Keep the images that are to be read. A group is those among which a driver chooses."""
    groups = [[image for image in group if image.functions.symbols] for group in groups]
    gathered.offered_archs |= {image.arch for group in groups for image in group}
    if gathered.scan.arch:
        _choose_for(gathered.scan.arch, file, groups, gathered)
    else:
        for group in groups:
            _choose_all(file, group, gathered)


def _choose_for(
    archs: Sequence[str], file: str, groups: list[list[Image]], gathered: Gathered
) -> None:
    images = [image for group in groups for image in group]
    served: set[str] = set()
    for arch in archs:
        chosen = [image for group in groups for image in _as_a_driver_would(group, arch)]
        for image in chosen:
            _keep(file, image, arch, gathered)
            served |= image.functions.kernels
            if capability(image.arch) != capability(arch) and not image.is_ptx:
                gathered.notes.append(f"On {arch}, the code for {image.arch} is what runs.")
        if chosen:
            gathered.served_archs.add(arch)
        elif any(_is_wanted(image, gathered) for image in images):
            gathered.unread.append(_no_code(file, arch))
        else:
            gathered.skip(file, Skip.OTHER_KERNELS)
    if served:
        left = {kernel for image in images for kernel in image.functions.kernels} - served
        wanted = (kernel for kernel in sorted(left) if is_wanted(kernel, gathered.scan.kernel))
        for name in dict.fromkeys(template_of(demangled(kernel)) for kernel in wanted):
            gathered.unread.append(_no_code(file, " or ".join(archs), name))


def _no_code(file: str, arch: str, kernel: str | None = None) -> Unread:
    cure = "change `--arch`, or choose kernels with `--kernel`"
    return Unread(file, f"it has no code for {arch}", "no-code-for-arch", cure, kernel)


def _as_a_driver_would(group: list[Image], arch: str) -> list[Image]:
    """The newest machine code that fits, or else the newest PTX."""

    def rank(image: Image) -> tuple[bool, int]:
        return not image.is_ptx, capability(image.arch)

    fitting = [image for image in group if runs_on(image.arch, image.is_ptx, arch)]
    return [image for image in fitting if rank(image) == max(map(rank, fitting))]


def _choose_all(file: str, group: list[Image], gathered: Gathered) -> None:
    """Keep all the machine code, and any PTX that it was not compiled from."""
    cubins = [image for image in group if not image.is_ptx]
    for image in cubins:
        _keep(file, image, image.arch, gathered)
    (usual,) = gathered.source_archs
    for_usual = [] if cubins else _as_a_driver_would(group, usual)
    for image in group:
        if image in for_usual:
            _keep(file, image, usual, gathered)
        elif image.is_ptx and not any(_is_compiled_from(image, cubin) for cubin in cubins):
            own = image.arch if capability(image.arch) >= OLDEST else f"sm_{OLDEST}"
            _keep(file, image, own, gathered)


def _is_compiled_from(ptx: Image, cubin: Image) -> bool:
    """PTX for another architecture can differ, since source can test `__CUDA_ARCH__`."""
    has_its_kernels = ptx.functions.kernels <= cubin.functions.kernels
    return capability(ptx.arch) == capability(cubin.arch) and has_its_kernels


def _is_wanted(image: Image, gathered: Gathered) -> bool:
    return any(is_wanted(symbol, gathered.scan.kernel) for symbol in image.functions.symbols)


def _keep(file: str, image: Image, arch: str, gathered: Gathered) -> None:
    """`arch` is what PTX is compiled for."""
    if not _is_wanted(image, gathered):
        gathered.skip(file, Skip.OTHER_KERNELS)
    elif image.is_ptx:
        _compile(file, image, image.arch if image.arch.endswith("a") else arch, gathered)
    elif capability(image.arch) < OLDEST:
        reason = f"its code for {image.arch} is too old to read"
        cure = "name only newer architectures in `--arch`"
        gathered.unread.append(Unread(file, reason, "too-old", cure))
    else:
        gathered.cubins.append(Cubin(file, image.arch, image.path, image.functions))


def _compile(file: str, ptx: Image, arch: str, gathered: Gathered) -> None:
    try:
        binary, note = sources.cubin_of_ptx(ptx.path.read_bytes(), arch, gathered.new_folder())
    except Failure as failure:
        require_temporary_room(failure)
        reason = f"its PTX does not compile for {arch}: {failure}"
        cure = "mend it, or install newer CUDA tools"
        gathered.unread.append(Unread(file, reason, "does-not-compile", cure))
        return
    if not gathered.add(file, arch, binary).functions.symbols:
        gathered.skip(file, Skip.NO_GPU_CODE)
    gathered.notes.append(note)
