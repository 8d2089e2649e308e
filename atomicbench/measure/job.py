"""What the worker is asked to do, and what every job records of the machine and the code."""

import hashlib
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from atomicbench import __version__
from atomicbench.devices.interface import Reader
from atomicbench.listing.analysis import Listing
from atomicbench.measure.protocol import Observer
from atomicbench.results.run import Case
from atomicbench.sweep.backends import Backend
from atomicbench.sweep.cases import Params
from atomicbench.sweep.options import Settings

Faults = Mapping[int | None, str]  # entries of a group that took a worker down; None is all

_PACKAGES = {
    "cpu": ("numpy", "numba", "llvmlite"),
    "cuda": ("numpy", "numba", "numba-cuda", "cupy", "cupy-cuda12x", "cupy-cuda13x"),
}


class Job(ABC):
    """Making one refuses bad input and compiles nothing."""

    settings: Settings  # as resolved
    groups: list[list[Params]]
    labels: list[str]

    @abstractmethod
    def context(self) -> dict[str, Any]:
        """The machine and the tools. This proves that the tools work."""

    @abstractmethod
    def measure(self, group: int, faults: Faults, observer: Observer) -> list[Case]:
        """Entries are numbered through the group's cases, backend by backend."""


def describe(kind: str, device: Mapping[str, Any], notes: Sequence[str] = ()) -> dict[str, Any]:
    versions = {"atomicbench": __version__, "Python": platform.python_version()}
    for package in _PACKAGES[kind]:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": {"kind": kind, **device},
        "system": platform.system(),
        "versions": versions,
        "notes": list(notes),
    }


def describe_backends(reader: Reader, backends: Sequence[Backend]) -> dict[str, Any]:
    compilers = reader.compilers(backends)
    return {
        backend.label: (asdict(backend.build) if not backend.is_python else {})
        | {"file": backend.build.file, "compiler": compilers[backend.label]}
        | {"digest": hashlib.sha256(backend.path.read_bytes()).hexdigest()[:16]}
        for backend in backends
    }


def add_code_facts(case: Case, listings: Mapping[str, Listing]) -> None:
    baseline = listings.get(case.results[0].backend)
    for result in case.results:
        if listing := listings.get(result.backend):
            result.extra |= listing.facts(case.params["op"])
            result.extra["same_loop"] = listing.same_loop(baseline) if baseline else None
            if result.extra["mechanism"] is None:
                result.notes.append("its mechanism is unknown: it calls code that was not read")
