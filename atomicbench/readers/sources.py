"""Compiling CUDA C++ and PTX, with the source's line numbers kept."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from atomicbench.errors import Failure, UsageError
from atomicbench.machine_code import nvidia_tools
from atomicbench.toolchains.cxx_common import find_compiler, require_plain_for_nvcc, run_compiler

# A function of another file, or one for other files. The driver itself supplies those left out.
_LINKED_FUNCTION = re.compile(
    rb"^\.(extern|visible)\s+\.func\s*+(\([^)]*\))?\s*+(?!vprintf|__assertfail|malloc|free)\w", re.M
)


def cubin_of_file(compiler: str, path: Path, arch: str, own: Sequence[str], folder: Path) -> bytes:
    """Compile a file of CUDA C++, as `SourceOptions.compilation_of` says."""
    if compiler == "nvrtc":
        return with_nvrtc(f'#include "{path}"\n', arch, own)
    return with_nvcc(compiler, path, arch, own, folder)


def ptx_of_file(
    compiler: str, path: Path, arch: str, own: Sequence[str], instances: Sequence[str] = ()
) -> str:
    if compiler == "nvrtc" or instances:
        return ptx_of_text(compiler, f'#include "{path}"\n', arch, own, instances)
    with tempfile.TemporaryDirectory(prefix="atomicbench-") as folder:
        return with_nvcc(compiler, path, arch, own, Path(folder), "ptx").decode(errors="replace")


def ptx_of_text(
    compiler: str, text: str, arch: str, own: Sequence[str], instances: Sequence[str] = ()
) -> str:
    if compiler == "nvrtc":
        from atomicbench.toolchains import nvrtc

        virtual = arch.replace("sm_", "compute_")  # so that it does not go on to make a cubin
        return nvrtc.ptx_of(text, virtual, ["-lineinfo", *own], instances)
    for number, instance in enumerate(instances):  # taking a template's address instantiates it
        text += f"\nvoid* atomicbench_instance_{number} = (void*){instance};"
    with tempfile.TemporaryDirectory(prefix="atomicbench-") as folder:
        path = Path(folder, "kernel.cu")
        path.write_text(text)
        return ptx_of_file(compiler, path, arch, own)


def version(compiler: str) -> str:
    if compiler != "nvrtc":
        return f"nvcc ({find_compiler(compiler)[1]})"
    from atomicbench.toolchains import nvrtc

    return nvrtc.version()


def with_nvcc(
    compiler: str, path: Path, arch: str, own: Sequence[str], folder: Path, form: str = "cubin"
) -> bytes:
    """`form` is what to make: a cubin, or ptx."""
    require_plain_for_nvcc(own)
    output = folder / f"source.{form}"
    options = ["-x", "cu", f"-{form}", f"-arch={arch}", "-lineinfo", *own]
    # nvcc hands this name to a shell, within double quotes and with nothing escaped.
    escaped = re.sub(r'[$`"\\]', r"\\\g<0>", str(path))
    run_compiler([*find_compiler(compiler)[0], *options, escaped, "-o", str(output)], folder=folder)
    if not output.is_file():
        raise Failure(f"{compiler} wrote no {form}; check --flags")
    return output.read_bytes()


def with_nvrtc(text: str, arch: str, own: Sequence[str], instances: Sequence[str] = ()) -> bytes:
    """`instances` are those of templates, as CuPy's `name_expressions` has them."""
    from atomicbench.toolchains import nvrtc

    return nvrtc.cubin_of(text, arch, ["-lineinfo", *own], instances=instances)


def cubin_of_ptx(ptx: bytes, arch: str, folder: Path) -> tuple[bytes, str]:
    """The cubin, and a note on how it was compiled.

    ptxas compiles a whole program, as a driver does. But it may be missing, or older than the PTX.
    """
    source, output = folder / "source.ptx", folder / "source.cubin"
    source.write_bytes(ptx)
    with suppress(UsageError, Failure):
        options = [f"-arch={arch}", "-lineinfo", "-o", str(output)]
        if _LINKED_FUNCTION.search(ptx):
            options.append("--compile-only")
        run_compiler([nvidia_tools.find("ptxas"), *options, str(source)])
        return output.read_bytes(), "PTX was compiled here by ptxas. A driver may differ."
    note = "PTX was compiled here by nvJitLink, which gives ATOMG where a driver may give REDG."
    return _linked(ptx, arch), note


def _linked(ptx: bytes, arch: str) -> bytes:
    from cuda.bindings import nvjitlink

    options = [f"-arch={arch}", "-lineinfo"]
    try:
        linker = nvjitlink.create(len(options), options)
    except nvjitlink.nvJitLinkError:
        raise Failure(f"the compiler has no {arch}") from None
    try:
        text = ptx + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "PTX")
        nvjitlink.complete(linker)
        binary = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, binary)
        return bytes(binary)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        said = log.rstrip(b"\0").decode(errors="replace").strip().partition("\n")[0]
        raise Failure(" ".join(said.split()) or str(error)) from None
    finally:
        nvjitlink.destroy(linker)
