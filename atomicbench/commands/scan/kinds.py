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
_CXX_SUFFIXES = (
    *(".cpp", ".cc", ".cxx", ".c++", ".c", ".cuda"),
    *(".cuh", ".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".inc", ".ipp", ".tpp", ".tcc"),
)
# What a build makes C++ from, such as `kernel.cu.in`.
_CXX_TEMPLATE_NAME = re.compile(r"\.(cuh?|cpp|cc|h|hpp)\.(in|j2|jinja2?|mako|template|tmpl|tpl)$")
_BINARY_NAME = re.compile(r"\.(o|obj|a|lib|so(\.\d+)*|dll|pyd|cubin|fatbin)$")
# ELF, a cubin in CuPy's cache, a fatbin, a Windows program and a Windows object.
_BINARY = re.compile(rb"([0-9a-f]{40})?\x7fELF|%s|MZ|\x64\x86|\0\0\xff\xff" % FATBIN_MAGIC)
_COMPRESSED = re.compile(rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ")
DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}  # modules, by the first bytes
_TAR = re.compile(rb".{257}ustar(\0|  \0)", re.DOTALL)
_OTHER_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"\xed\xab\xee\xdb")  # zstd, 7z and rpm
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
    TAR = auto()
    COMPRESSED = auto()  # one file, by gzip, bzip2 or xz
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
    if _COMPRESSED.match(head):
        return Kind.COMPRESSED
    if _TAR.match(head):
        return Kind.TAR
    if head.startswith(_AMD_MAGIC) or suffix == ".hip":
        raise amd_code()
    if head.startswith(_IR_MAGIC):
        raise intermediate_code()
    if head.startswith(_SPIRV_MAGIC) or suffix in (".cl", ".metal"):
        reason = "it is OpenCL, Metal or SPIR-V code, which scan does not read"
        raise Unreadable("not-cuda", reason, f"scan a build for NVIDIA's GPUs, or {LEAVE_OUT}")
    if head.startswith(_OTHER_ARCHIVES):
        raise unknown_archive()
    if _BINARY.match(head) and b"\0" in head:
        return Kind.OTHER
    if _BINARY_NAME.search(name.lower()):  # such as an empty file, or a pointer of Git LFS
        reason = "it is not the binary that its name suggests"
        raise Unreadable("damaged", reason, f"build or download it again, or {LEAVE_OUT}")
    if _CXX_TEMPLATE_NAME.search(name.lower()):
        return Kind.CXX
    return _BY_SUFFIX.get(suffix, Kind.OTHER)


def unknown_archive() -> Unreadable:
    reason = "it is an archive of a kind that scan does not unpack"
    return Unreadable("packed", reason, f"unpack it, or {LEAVE_OUT}")


def amd_code() -> Unreadable:
    reason = "it has AMD code, which scan does not read"
    return Unreadable("amd-code", reason, f"scan a build for NVIDIA's GPUs, or {LEAVE_OUT}")


def intermediate_code() -> Unreadable:
    reason = "it has LTO IR or other intermediate code, with no instructions until it is linked"
    return Unreadable("intermediate-code", reason, f"scan what it is linked into, and {LEAVE_OUT}")
