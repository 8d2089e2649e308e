"""What the worker is asked to do, and what all timed jobs share."""

import hashlib
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeVar

from atomicbench import __version__
from atomicbench.devices.interface import Device, Pace, Reader
from atomicbench.errors import Failure
from atomicbench.measure.protocol import MIN_PATIENCE_S, Entry, Observer, Rules, Session
from atomicbench.results import statistics
from atomicbench.results.run import Case, Result, is_contended_cpu
from atomicbench.sweep import values
from atomicbench.sweep.backends import Backend
from atomicbench.sweep.cases import Params, thread_counts
from atomicbench.sweep.options import Settings

S = TypeVar("S", bound=Settings)
Faults = Mapping[int | None, str]  # entries of a group that took a worker down; None is all

_NO_GPU = "No GPU was found, so this ran on the CPU."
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


@dataclass(frozen=True)
class Metric:
    name: str = "time_per_op"
    unit: str = "ns"
    per_op: float | None = None  # for a rate: how much of its unit an operation a nanosecond is
    rate_of: int | None = None  # for a time: bytes in an operation, to give a rate beside it

    def of(self, ns_per_op: float) -> float:
        return ns_per_op if self.per_op is None or not ns_per_op else self.per_op / ns_per_op


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


class TimedJob(Job):
    device: Device
    pace: Pace
    patience_s: float = MIN_PATIENCE_S
    notes: list[str]

    def resolved(self, settings: S) -> S:
        """`settings` with the defaults that depend on the device."""
        device, chosen = self.device, settings.device == "auto"
        self.notes = [_NO_GPU] if chosen and device.kind == "cpu" else []
        return replace(
            settings,
            device=device.kind if chosen else settings.device,
            threads=settings.threads and thread_counts(settings, device),
            budget=device.default_budget_s if settings.budget is None else settings.budget,
        )

    def run_session(
        self, group: int, cases: list[list[Entry]], faults: Faults, observer: Observer
    ) -> None:
        settings = self.settings
        for number, entry in enumerate(entry for case in cases for entry in case):
            if number in faults:
                entry.failure = Failure(faults[number])
        assert settings.budget is not None
        rules = Rules(
            self.pace,
            settings.budget,
            settings.timeout,
            settings.iterations,
            settings.samples,
            (settings.seed, group),
            "; raise --n" if hasattr(settings, "n") else "",
            self.patience_s,
        )
        session = Session(cases, rules, observer)
        session.prepare()
        disturbances = self.device.watch()
        session.sample()
        seen = disturbances()
        session.conclude()
        self.device.rest()
        for case in cases:
            for entry in case:
                entry.notes += seen

    def case_of(self, params: Params, entries: list[Entry], metric: Metric) -> Case:
        threshold = values.fraction(self.settings.threshold)
        winner_past = statistics.CONTENDED_THRESHOLD if is_contended_cpu(params) else 0
        results, baseline = [], entries[0]
        for label, entry in zip(self.labels, entries, strict=True):
            result = _result(label, entry, metric)
            results.append(result)
            if entry.failure or baseline.failure:
                continue
            if entry is baseline:
                result.ratio, result.verdict = 1.0, "baseline"
                continue
            ratio = statistics.paired_ratio(entry.ns_per_op, baseline.ns_per_op)
            if ratio:
                result.ratio = _rounded(ratio.median)
                result.interval = [*map(_rounded, ratio.interval)] if ratio.interval else None
            bound = entry.launch_bound or baseline.launch_bound
            result.verdict = statistics.verdict(None if bound else ratio, threshold, winner_past)
        return Case(params, results)


def _result(label: str, entry: Entry, metric: Metric) -> Result:
    better = "lower" if metric.per_op is None else "higher"
    result = Result(label, metric=metric.name, unit=metric.unit, better=better)
    if entry.failure:
        result.status, result.notes = entry.failure.status, [str(entry.failure)]
        return result
    typical = statistics.estimate(entry.ns_per_op)
    result.value = _rounded(metric.of(typical.median)) if typical else None
    result.samples = [_rounded(metric.of(sample)) for sample in entry.ns_per_op]
    result.notes, result.operations = entry.notes, entry.operations
    result.changed = entry.facts.pop("changed", None)
    result.extra = {
        "iterations": entry.plan.iterations,
        "launch_operations": entry.plan.launch_ops,
        "launch_bound": entry.launch_bound,
        **entry.facts,
    }
    if metric.rate_of and result.value:
        result.extra |= {"rate": _rounded(metric.rate_of / result.value), "rate_unit": "GB/s"}
    return result
