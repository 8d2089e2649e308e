"""Loading a C++ kernel so that it runs its own code, whatever other backends have loaded."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence

from atomicbench.errors import Failure

# The file behind each name that a kernel has linked. A process has one loader, so one of these.
_libraries: dict[str, str] = {}


def load(binary: bytes, name: str) -> int:
    """Load a fresh copy of a shared library, and return the address of its function `name`."""
    return load_functions(binary, [name])[0]


def load_functions(binary: bytes, names: Sequence[str], may_link: bool = False) -> list[int]:
    """Load a fresh copy of a shared library, and return the addresses of these functions.

    Each call has its own copy, so `--backends cxx,cxx` runs from two places in memory.
    """
    # The file outlives this call: the loader takes a reused name or inode for the same library.
    with tempfile.NamedTemporaryFile(suffix=".so", delete=False) as file:
        file.write(binary)
    if may_link:
        _require_own_libraries(file.name)
    try:
        library = ctypes.CDLL(file.name)
    except OSError as error:
        reason = str(error).removeprefix(f"{file.name}: ")
        raise Failure(f"the kernel does not load: {reason}") from None
    return [ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names]


def _require_own_libraries(kernel: str) -> None:
    """Refuse a second version of a linked library, which the loader would swap for the first."""
    if not shutil.which("ldd"):
        return
    listed = subprocess.run(["ldd", kernel], capture_output=True, text=True).stdout
    for name, path in re.findall(r"^\s*(\S+) => (.+?)(?: \(0x\w+\))?$", listed, re.MULTILINE):
        if path == "not found":
            raise Failure(f"{name} was not found; add -Wl,-rpath,ITS_FOLDER to the flags")
        if not os.path.samefile(_libraries.setdefault(name, path), path):
            raise Failure(
                f"another backend has loaded a different {name}; link the two versions statically"
            )
