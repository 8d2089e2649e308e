"""What kind of file this is, by its first bytes and then by its name."""

import re
import zipfile
from enum import Enum, auto
from pathlib import Path, PurePath

from atomicbench.commands.scan.embedded import FATBIN_MAGIC
from atomicbench.commands.scan.records import Unreadable

LEAVE_OUT = "leave it out with `--exclude`"
AR_MAGIC, THIN_AR_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEAD_BYTES = 512
_CXX_SUFFIXES = (".cuh", ".cpp", ".cc", ".cxx", ".c", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc")
_BINARY_NAME = re.compile(r"\.(o|obj|a|lib|so(\.\d+)*|dll|pyd|cubin|fatbin)$")
# ELF, a cubin in CuPy's cache, a fatbin, a Windows program and a Windows object.
_BINARY = re.compile(rb"([0-9a-f]{40})?\x7fELF|%s|MZ|\x64\x86|\0\0\xff\xff" % FATBIN_MAGIC)
# gzip, bzip2, xz, zstd, 7z, rpm and tar.
_PACKED = re.compile(
    rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\xed\xab\xee\xdb|.{257}ustar",
    re.DOTALL,
)
_AMD_MAGIC = (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")
_IR_MAGIC = (b"BC\xc0\xde", b"\xed\x43\x4e\x7f")  # LLVM's bitcode, and LTO IR
_SPIRV_MAGIC = b"\x03\x02\x23\x07"


class Kind(Enum):
    CUDA = auto()  # a .cu file
    CXX = auto()  # any other C or C++, which may be for the host alone
    PYTHON = auto()
    NOTEBOOK = auto()
    PTX = auto()
    ZIP = auto()
    STATIC_LIBRARY = auto()
    OTHER = auto()  # it is searched for the GPU code that it may hold


_BY_SUFFIX = {
    ".cu": Kind.CUDA,
    ".py": Kind.PYTHON,
    ".ipynb": Kind.NOTEBOOK,
    ".ptx": Kind.PTX,
    ".whl": Kind.ZIP,
    ".zip": Kind.ZIP,
    **dict.fromkeys(_CXX_SUFFIXES, Kind.CXX),
}


def kind_of(name: str, path: Path) -> Kind:
    """Raises `Unreadable` for a kind that may be GPU code, and that we do not read."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    suffix = PurePath(name).suffix.lower()
    if head.startswith((AR_MAGIC, THIN_AR_MAGIC)):
        return Kind.STATIC_LIBRARY
    if head.startswith(b"PK\3\4") or (head.startswith(b"#!") and zipfile.is_zipfile(path)):
        return Kind.ZIP
    if head.startswith(_AMD_MAGIC) or suffix == ".hip":
        raise amd_code()
    if head.startswith(_IR_MAGIC):
        raise intermediate_code()
    if head.startswith(_SPIRV_MAGIC) or suffix in (".cl", ".metal"):
        reason = "it is OpenCL, Metal or SPIR-V code, which scan does not read"
        raise Unreadable("not-cuda", reason, f"scan a build for NVIDIA's GPUs, or {LEAVE_OUT}")
    if _PACKED.match(head):
        reason = "it is an archive of a kind that scan does not unpack"
        raise Unreadable("packed", reason, f"unpack it, or {LEAVE_OUT}")
    if _BINARY.match(head) and b"\0" in head:
        return Kind.OTHER
    if _BINARY_NAME.search(name.lower()):  # such as an empty file, or a pointer of Git LFS
        reason = "it is not the binary that its name suggests"
        raise Unreadable("damaged", reason, f"build or download it again, or {LEAVE_OUT}")
    return _BY_SUFFIX.get(suffix, Kind.OTHER)


def amd_code() -> Unreadable:
    reason = "it has AMD code, which scan does not read"
    return Unreadable("amd-code", reason, f"scan a build for NVIDIA's GPUs, or {LEAVE_OUT}")


def intermediate_code() -> Unreadable:
    reason = "it has LTO IR or other intermediate code, with no instructions until it is linked"
    return Unreadable("intermediate-code", reason, f"scan what it is linked into, and {LEAVE_OUT}")
