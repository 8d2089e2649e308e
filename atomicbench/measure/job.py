"""What the worker is asked to do, and what every job records of the machine and the code."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from itertools import accumulate, product
from pathlib import Path
from typing import TypeVar

from atomicbench import git
from atomicbench.devices.cuda.installation import gpu_set_up
from atomicbench.errors import Failure, UsageError
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import COMPILE_S, Observer
from atomicbench.options.backends import DEFAULT, Backend
from atomicbench.options.cases import Params, index_files, refuse_axes_of, shape_of
from atomicbench.options.settings import Settings
from atomicbench.options.sweep import Sweep, backends_of
from atomicbench.results.records import UNKNOWN, BuildFacts, Context, DeviceFacts, IndexFacts
from atomicbench.results.run import Case
from atomicbench.toolchains import builds, host_cxx, provenance
from atomicbench.toolchains.interface import COUNTED, Program, Request
from atomicbench.version import __version__

S = TypeVar("S", bound=Sweep)
T = TypeVar("T", bound=Settings)

_PACKAGES = {
    "cpu": ("numpy", "numba", "llvmlite"),
    "cuda": ("numpy", "numba", "numba-cuda", "cupy", "cupy-cuda12x", "cupy-cuda13x"),
}
_logged: set[tuple[str, str]] = set()


class Job(ABC):
    """Making one refuses bad input, and compiles no backend."""

    settings: Settings  # as resolved
    groups: list[list[Params]]
    labels: list[str]

    @abstractmethod
    def context(self) -> Context:
        """The machine and the tools. This proves that the tools work."""

    @abstractmethod
    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        """The cases of the first of these groups, and of any number that follow it."""

    def entries(self, group: int) -> range:
        """A number for each backend in each case, counted through the whole run."""
        return range(self._starts[group], self._starts[group + 1])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(group) * len(self.labels) for group in self.groups)]


class BackendJob(Job):
    """A job that builds each backend's function for each case."""

    sweep: Sweep
    backends: list[Backend]
    kernels: tuple[str, ...]  # the entries that it needs

    notes: list[str]  # on the whole run

    def choose_backends(self, sweep: S, device: str) -> S:
        """Returns the sweep with its default backends made explicit."""
        sweep, left_out = _with_default_backends(sweep, device)
        self.notes = [*self.notes, *left_out]
        self.backends = backends_of(sweep, device, self.notes)
        self.labels = [backend.label for backend in self.backends]
        if sweep.fail_above and len(self.backends) == 1:
            raise UsageError(
                "--fail-above needs a baseline; add --against REF, or a first name in --backends"
            )
        return sweep

    def describe(self, device: DeviceFacts, archs: Sequence[str]) -> Context:
        with gpu_set_up() if device.kind == "cuda" else nullcontext():
            built = {b.label: provenance.describe(b, archs, self.notes) for b in self.backends}
        for backend in self.backends:
            if twin := backend.baseline:
                old, new = (
                    (built[b.label].digest, built[b.label].headers_digest) for b in (twin, backend)
                )
                if old == new and UNKNOWN not in new:
                    self.notes.append(
                        f"No file that {backend.label} reads differs from {self.sweep.against}."
                    )
        files = index_facts(self.sweep) if COUNTED in self.kernels else None
        return replace(describe(device, built, self.notes), index_files=files)

    def requests(self, groups: Sequence[int], arch: str = "") -> dict[int, Request]:
        """By entry."""
        return {
            number: builds.request_for(
                backend,
                shape_of(params, self.sweep),
                params.get("arch", arch),
                self.kernels,
                params.get("block_size", self.sweep.block_size[0]),
            )
            for group in groups
            for number, (params, backend) in zip(
                self.entries(group), product(self.groups[group], self.backends), strict=True
            )
        }


def index_facts(sweep: Sweep) -> dict[str, IndexFacts] | None:
    return {
        name: IndexFacts(provenance.digest(found.indices.data), len(found.indices), found.notes)
        for name, found in index_files(sweep).items()
    } or None


def program(request: Request, observer: Observer) -> Program:
    """With --verbose, a backend's first failure at each place is shown whole."""
    try:
        return builds.program(request)
    except Failure as failure:
        place = request.backend.label, str(failure).partition(": ")[0]
        if failure.log and place not in _logged:
            _logged.add(place)
            for line in [f"{request.backend.label} did not build:", *failure.log.splitlines()]:
                observer.detail(line)
        raise


def build_all(requests: Mapping[int, Request], faults: Faults, observer: Observer) -> None:
    """Side by side, and to the end: a compiler would disturb timing, and races too."""
    wanted = {n: r for n, r in requests.items() if n not in faults or faults[n].may_narrow}
    # Those that cannot be built in the background are built here, while the others are.
    for number in sorted(wanted, key=lambda number: bool(builds.start(wanted[number]))):
        observer.step(number, COMPILE_S)
        with suppress(Failure):  # it is raised again where the program is used
            program(wanted[number], observer)
    observer.step(None, COMPILE_S)


def on_device(settings: T, device: str) -> tuple[T, list[str]]:
    """The settings with `auto` made explicit, and a note if that meant the CPU."""
    refuse_axes_of("cuda" if device == "cpu" else "cpu", settings)
    if settings.device != "auto":
        return settings, []
    notes = ["No GPU was found, so this ran on the CPU."] if device == "cpu" else []
    return replace(settings, device=device), notes


def _with_default_backends(sweep: S, device: str) -> tuple[S, list[str]]:
    """The sweep with its default backends made explicit, and a note if one had to be left out."""
    if sweep.backends or sweep.backend:
        return replace(sweep, backends=sweep.backends or tuple(sweep.backend)), []
    if device == "cpu" and not (sweep.compiler or host_cxx.default_compiler()):
        note = f"This has numba alone, because {host_cxx.GET_A_COMPILER}."
        return replace(sweep, backends=("numba",)), [note]
    return replace(sweep, backends=DEFAULT[device]), []


def describe(device: DeviceFacts, backends: dict[str, BuildFacts], notes: list[str]) -> Context:
    versions = {"atomicbench": __version__, "Python": platform.python_version()}
    for package in _PACKAGES[str(device.kind)]:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
            if checkout := _checkout_of(package):
                versions[f"{package} commit"] = checkout
    date = datetime.now(UTC).isoformat(timespec="seconds")
    return Context(date, device, platform.system(), versions, notes, backends)


def _checkout_of(package: str) -> str | None:
    """An editable install keeps its version through every edit."""
    spec = find_spec(package.replace("-", "_"))
    origin = Path(spec.origin) if spec and spec.origin else None
    if origin is None or {"site-packages", "dist-packages"} & {*origin.parts}:
        return None
    commit, changes = git.state(origin)
    return commit and commit[:12] + (f", dirty ({changes})" if changes else "")
