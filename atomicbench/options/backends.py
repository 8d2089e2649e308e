"""A backend is a file of operations, the built-in ones too. This finds and labels the files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

from atomicbench.errors import Failure, UsageError, nearest
from atomicbench.repository.checkout import Checkout
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS

BUILT_IN = {
    "cpu": {"numba": "numba_llvm.py", "cxx": "cxx.hpp", "std": "std.hpp"},
    "cuda": {
        "numba": "numba_builtin.py",
        "cupy": "cupy.cuh",
        "numba-native": "numba_native.py",
        "libcu++": "libcudacxx.cuh",
        "triton": "triton_builtin.py",
        "numba-mlir": "mlir_builtin.py",
    },
}
DEFAULT = {"cpu": ("numba", "cxx"), "cuda": ("numba", "cupy")}
NAMES = {name for files in BUILT_IN.values() for name in files}
SUFFIXES: dict[str, tuple[str, ...]] = {"cpu": (".py", ".hpp", ".h", ".hh", ".hxx", ".cpp", ".cc")}
SUFFIXES["cuda"] = (*SUFFIXES["cpu"], ".cuh", ".cu")
PYTHON_SUFFIXES = (".py",)
COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tcc", ".pxd")
CODE_SUFFIXES = PYTHON_SUFFIXES + COMPILED_SUFFIXES + HEADER_SUFFIXES
# Flags that name no file, and that decide whether a library's headers compile, or to what.
HOST_SWITCHES = ("-fopenmp", "-fopenmp-simd", "-pthread", "-mcx16", "-fpermissive")
NVCC_SWITCHES = tuple(
    f"{dashes}{name}"
    for name in (
        "expt-relaxed-constexpr",
        "expt-extended-lambda",
        "extended-lambda",
        "allow-unsupported-compiler",
    )
    for dashes in ("-", "--")
)

_DEVICES = Path(__file__).parent.parent / "devices"
_DECLARATION = re.compile(r"^[ \t]*(?:#|//)[ \t]*atomicbench:[ \t]*(.*)$", re.MULTILINE)
_IMPORTED = re.compile(r"^(?:from|import) +(\w+)", re.MULTILINE)
_TAKES = re.compile(r"takes +(order|scope)(?:, *(order|scope))?")
_IGNORES = re.compile(r"ignore +(\w+(?:, *\w+)*)")
_DECLARED = re.compile(
    r"(?P<what>integer-view|unreliable) +(?P<ops>[\w,]+)(?: +(?P<types>[\w,]+))? *"
    r"(?:: *(?P<reason>.*))?"
)


def read_source(path: Path) -> str:
    """A source file's text, for searching. Compilers allow any bytes in a comment."""
    return path.read_text("utf-8-sig", "replace")


@dataclass(frozen=True)
class Build:
    """Where a backend comes from, and how C++ is compiled."""

    file: str = ""
    include: tuple[str, ...] = ()
    define: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    compiler: str | None = None

    @property
    def is_cacheable(self) -> bool:
        """Whether its kernels may be cached. Most flags can name a file that no key would cover."""
        switches = HOST_SWITCHES + NVCC_SWITCHES
        return all(flag.startswith(("-std=", "-U")) or flag in switches for flag in self.flags)

    @property
    def arguments(self) -> list[str]:
        """The includes, the defines and the flags, as a compiler takes them."""
        includes = [f"-I{Path(folder).resolve()}" for folder in self.include]
        return [*includes, *(f"-D{define}" for define in self.define), *self.flags]


@dataclass
class BuildState:
    """What one process gathers as it builds a backend's kernels."""

    given_up: Failure | None = None  # once it is set, every build fails so without being tried
    kernels: list[object] = field(default_factory=list)  # the timed ones, as they are built
    places_shown: set[str | None] = field(default_factory=set)  # of errors, by --verbose
    text_locks: dict[tuple[str, str], Lock] = field(default_factory=dict)  # by arch and text
    builds_at_all: dict[object, bool] = field(default_factory=dict)  # a shape, with another type
    lacks: set[object] = field(default_factory=set)  # by a survey; see `builds.note_lacking`
    modules: dict[str, ModuleType] = field(default_factory=dict)  # the user's that it imported
    files_read: set[str] = field(default_factory=set)  # by Python, and only under --against

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process starts afresh."""
        return BuildState, ()


@dataclass(frozen=True)
class Backend:
    """One file of atomic_ functions, and how it is built for one kind of device."""

    label: str  # its name in reports
    path: Path
    build: Build
    device: str
    # Under --against, a baseline has the first of these, and the working tree's backend the second.
    checkout: Checkout | None = None
    baseline: "Backend | None" = None
    state: BuildState = field(default_factory=BuildState, compare=False, repr=False)

    @property
    def compared_commit(self) -> Checkout | None:
        """The commit of --against, if this backend is either side of that comparison."""
        return self.baseline.checkout if self.baseline else self.checkout

    @cached_property
    def has_includes(self) -> bool:
        """Whether it may read other files that a user can change."""
        return not self.is_built_in or "#include" in self.text

    @property
    def is_built_in(self) -> bool:
        return self.build.file in NAMES

    @property
    def has_users_code(self) -> bool:
        """Whether it is the user's file, or a built-in one that is given the user's headers."""
        return not self.is_built_in or bool(self.build.include)

    @cached_property
    def language(self) -> str:
        """`c++`, or the package that compiles a Python file, as its own imports show."""
        if self.path.suffix.lower() != ".py":
            return "c++"
        imported = _IMPORTED.findall(self.text)
        return next((n for n in ("numba", "numba_cuda_mlir", "triton") if n in imported), "numba")

    def declares(self, what: str, op: str, element: str) -> str | None:
        """Look up a declaration, such as `unreliable`, for one operation and type.

        Returns the reason that the file gives, which may be empty, or None if it declares nothing.
        """
        return self.declarations.get((what, op, element))

    @cached_property
    def text(self) -> str:
        return read_source(self.path)

    @cached_property
    def takes(self) -> set[str]:
        """Which of `order` and `scope` it says that it takes."""
        lines = (_TAKES.fullmatch(text.strip()) for text in _DECLARATION.findall(self.text))
        taken = {word for line in lines if line for word in line.groups() if word}
        for word in taken:
            way = f"ATOMICBENCH_{word.upper()}" if self.language == "c++" else "make_atomic"
            if way not in self.text:
                raise UsageError(f"{self.path} says that it takes the {word}; use {way} in it")
        return taken

    @cached_property
    def ignored(self) -> set[str]:
        """The functions that it says a gate need not account for."""
        lines = (_IGNORES.fullmatch(text.strip()) for text in _DECLARATION.findall(self.text))
        return {name.strip() for line in lines if line for name in line[1].split(",")}

    @cached_property
    def declarations(self) -> dict[tuple[str, str, str], str]:
        """The file's comments such as `atomicbench: unreliable min,max float32: the reason`.

        Each reason is under (what is declared, operation, type).
        """
        found: dict[tuple[str, str, str], str] = {}
        for text in _DECLARATION.findall(self.text):
            if _TAKES.fullmatch(text.strip()) or _IGNORES.fullmatch(text.strip()):
                continue
            match = _DECLARED.fullmatch(text.strip())
            ops = match["ops"].split(",") if match else []
            elements = match["types"].split(",") if match and match["types"] else list(ELEMENTS)
            if not (match and set(ops) <= set(OPERATIONS) and set(elements) <= set(ELEMENTS)):
                raise UsageError(
                    f"{self.path}: cannot read 'atomicbench: {text}'; write "
                    "'takes order,scope', 'integer-view exchange,cas', 'ignore atomic_nand' or "
                    "'unreliable min,max float32: the reason'"
                )
            for op, element in product(ops, elements):
                found[match["what"], op, element] = match["reason"] or ""
        return found


def find_backends(
    names: Sequence[str], device: str, common: Build, tables: Mapping[str, Build]
) -> list[Backend]:
    """A backend for each name, with the `common` options and those of its own table."""
    backends = []
    for name in names:
        own = tables.get(name, Build())
        build = Build(
            file=own.file or (name.lower() if name.lower() in NAMES else name),
            include=own.include + common.include,
            define=common.define + own.define,
            flags=common.flags + own.flags,
            compiler=own.compiler or common.compiler,
        )
        path = _find(build.file, device)
        backend = Backend(name if name in tables else Path(name).name, path, build, device)
        _ = backend.declarations, backend.takes  # a bad comment is refused before any compile
        if device == "cpu" and backend.language not in ("c++", "numba"):
            raise UsageError(
                f"--backends: {name} imports {backend.language}, which needs a GPU; read its code "
                "with `atomicbench inspect --device cuda`"
            )
        backends.append(backend)
    return _with_unique_labels(backends)


def is_for_gpu_only(name: str) -> bool:
    """Whether a built-in name or a file's ending shows that a backend cannot run on the CPU."""
    if name in NAMES:
        return name not in BUILT_IN["cpu"]
    suffix = Path(name).suffix.lower()
    return suffix in SUFFIXES["cuda"] and suffix not in SUFFIXES["cpu"]


def _find(name: str, device: str) -> Path:
    path = Path(name)
    suffix = path.suffix.lower()
    if name in BUILT_IN[device]:
        return _DEVICES / device / "backends" / BUILT_IN[device][name]
    if name in BUILT_IN["cpu"]:
        raise UsageError(f"--backends: {name} runs on the CPU; add --device cpu")
    if device == "cpu" and is_for_gpu_only(name):
        raise UsageError(
            f"--backends: {name} needs a GPU, and this run is on the CPU; use numba, cxx, std or "
            "a .hpp file, or read its code with `atomicbench inspect --device cuda`"
        )
    if suffix not in SUFFIXES[device]:
        raise UsageError(
            f"--backends: {name!r} is not built in, and is no {', '.join(SUFFIXES[device])} file; "
            f"did you mean {nearest(name, BUILT_IN[device])}?"
        )
    if not path.is_file():
        raise UsageError(f"--backends: there is no file {name}; check the path")
    if re.search(r'["\n\r]', str(path.resolve())):
        raise UsageError(
            f"--backends: a quote or line break in {name!r} cannot be built; rename it"
        )
    if b"\0" in path.read_bytes()[:4]:
        raise UsageError(f"--backends: {name} is UTF-16, which compilers refuse; save it as UTF-8")
    return path.resolve()


def _with_unique_labels(backends: list[Backend]) -> list[Backend]:
    """Add folders to the labels of different files with one name, and number any repeats."""
    labels: list[str] = []
    seen: Counter[str] = Counter()
    for backend in backends:
        label, parts = backend.label, backend.path.parts
        others = {other.path.parts for other in backends if other.label == label} - {parts}
        if others:
            depth = 2
            while any(other[-depth:] == parts[-depth:] for other in others):
                depth += 1
            label = "/".join(parts[-depth:])
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return [replace(backend, label=label) for backend, label in zip(backends, labels, strict=True)]
