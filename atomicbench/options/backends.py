"""A backend is a file of operations, the built-in ones too. This finds and labels the files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from atomicbench.errors import UsageError, nearest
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

_DEVICES = Path(__file__).parent.parent / "devices"
_DECLARATION = re.compile(r"^[ \t]*(?:#|//)[ \t]*atomicbench:[ \t]*(.*)$", re.MULTILINE)
_IMPORTED = re.compile(r"^(?:from|import) +(\w+)", re.MULTILINE)
TAKES = re.compile(r"takes +(order|scope)(?:, *(order|scope))?")
_DECLARED = re.compile(r"(integer-view|unreliable) +([\w,]+)(?: +([\w,]+))? *(?:: *(.*))?")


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
        """A flag can name a file that no key would cover: a library, a profile, more flags."""
        return all(flag.startswith("-std=") for flag in self.flags)

    @property
    def arguments(self) -> list[str]:
        includes = [f"-I{Path(folder).resolve()}" for folder in self.include]
        return [*includes, *(f"-D{define}" for define in self.define), *self.flags]


@dataclass(frozen=True, eq=False)
class Past:
    """A commit's files, beside the working tree that they are set against."""

    ref: str
    commit: str
    root: Path  # of the working tree
    tree: Path
    ignored: list[Path]  # in the working tree, which `tree` links to
    borrowed: set[Path] = field(default_factory=set)  # backend files that the commit lacks

    def place(self, path: Path) -> Path:
        """Where a path in the working tree is in the commit. Any other stays."""
        inside = path.is_relative_to(self.root) and not path.is_relative_to(self.tree)
        return self.tree / path.relative_to(self.root) if inside else path

    def named(self, text: str) -> str:
        """With the commit's files named as git names them."""
        return text.replace(f"{self.tree}/", f"{self.ref}:").replace(str(self.tree), f"{self.ref}:")


@dataclass(frozen=True)
class Backend:
    label: str
    path: Path
    build: Build
    device: str
    past: Past | None = None  # the commit that it is built from
    baseline: "Backend | None" = None  # itself as it was, where the first backend is not that

    @cached_property
    def has_includes(self) -> bool:
        """Whether it may read other files that a user can change."""
        return not self.is_built_in or "#include" in self._text

    @property
    def is_built_in(self) -> bool:
        return self.build.file in NAMES

    @cached_property
    def language(self) -> str:
        """`c++`, or the package that compiles a Python file, as its own imports show."""
        if self.path.suffix.lower() != ".py":
            return "c++"
        imported = _IMPORTED.findall(self._text)
        return next((n for n in ("numba", "numba_cuda_mlir", "triton") if n in imported), "numba")

    def declares(self, what: str, op: str, element: str) -> str | None:
        """The reason that the file gives, perhaps empty, if it declares `what` for this case."""
        return self.declarations.get((what, op, element))

    @cached_property
    def _text(self) -> str:
        return self.path.read_text("utf-8-sig", "replace")

    @cached_property
    def takes(self) -> set[str]:
        """Which of `order` and `scope` it says that it takes."""
        lines = (TAKES.fullmatch(text.strip()) for text in _DECLARATION.findall(self._text))
        taken = {word for line in lines if line for word in line.groups() if word}
        for word in taken:
            way = f"ATOMICBENCH_{word.upper()}" if self.language == "c++" else "make_atomic"
            if way not in self._text:
                raise UsageError(f"{self.path} says that it takes the {word}; use {way} in it")
        return taken

    @cached_property
    def declarations(self) -> dict[tuple[str, str, str], str]:
        """Comments of the form `atomicbench: unreliable min,max float32: the reason`."""
        found: dict[tuple[str, str, str], str] = {}
        for text in _DECLARATION.findall(self._text):
            if TAKES.fullmatch(text.strip()):
                continue
            match = _DECLARED.fullmatch(text.strip())
            ops = match[2].split(",") if match else []
            elements = match[3].split(",") if match and match[3] else list(ELEMENTS)
            if not match or {*ops} - {*OPERATIONS} or {*elements} - {*ELEMENTS}:
                raise UsageError(
                    f"{self.path}: cannot read 'atomicbench: {text}'; write "
                    "'takes order,scope', 'integer-view exchange,cas' or "
                    "'unreliable min,max float32: the reason'"
                )
            found |= {(match[1], op, name): match[4] or "" for op in ops for name in elements}
        return found


def find_backends(
    names: Sequence[str], device: str, common: Build, tables: Mapping[str, Build]
) -> list[Backend]:
    backends = []
    for name in names:
        own = tables.get(name, Build())
        build = Build(
            own.file or (name.lower() if name.lower() in NAMES else name),
            own.include + common.include,
            common.define + own.define,
            common.flags + own.flags,
            own.compiler or common.compiler,
        )
        path = _find(build.file, device)
        backend = Backend(name if name in tables else Path(name).name, path, build, device)
        backend.declarations, backend.takes  # noqa: B018  (a bad one is refused before any compile)
        if device == "cpu" and backend.language not in ("c++", "numba"):
            raise UsageError(
                f"--backends: {name} imports {backend.language}, which needs a GPU; read its code "
                "with `atomicbench inspect --device cuda`"
            )
        backends.append(backend)
    return _told_apart(backends)


def is_for_gpu_only(name: str) -> bool:
    if name in NAMES:
        return name not in BUILT_IN["cpu"]
    return Path(name).suffix.lower() in {*SUFFIXES["cuda"]} - {*SUFFIXES["cpu"]}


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


def _told_apart(backends: list[Backend]) -> list[Backend]:
    """Files of one name get as many of their folders as it takes; repeats get a number."""
    labels: list[str] = []
    seen: Counter[str] = Counter()
    for backend in backends:
        label, parts = backend.label, backend.path.parts
        others = {other.path.parts for other in backends if other.label == label} - {parts}
        if others:
            depth = next(
                d for d in range(2, len(parts) + 1) if all(o[-d:] != parts[-d:] for o in others)
            )
            label = "/".join(parts[-depth:])
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return [replace(backend, label=label) for backend, label in zip(backends, labels, strict=True)]
