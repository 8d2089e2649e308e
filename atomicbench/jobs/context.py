"""What a run records of the machine, the tools and the files that it read."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from atomicbench.devices.cuda.installation import gpu_set_up
from atomicbench.gate.handed_over import on_stray
from atomicbench.jobs.building import BackendJob
from atomicbench.options.backends import CODE_SUFFIXES, Backend
from atomicbench.options.cases import index_files, shape_of
from atomicbench.options.settings import UnaskedList
from atomicbench.options.sweep import AXES, Sweep
from atomicbench.repository import git
from atomicbench.results.gate_facts import GateContext
from atomicbench.results.records import UNKNOWN, BuildFacts, Context, DeviceFacts, IndexFacts
from atomicbench.toolchains import not_a_backend, provenance
from atomicbench.version import __version__
from atomicbench.worker.watch import limiting_import
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

_PACKAGES = {
    "cpu": ("numpy", "numba", "llvmlite"),
    "cuda": ("numpy", "numba", "numba-cuda", "cupy", "cupy-cuda12x", "cupy-cuda13x"),
}


def new_context(
    device: DeviceFacts, backends: dict[str, BuildFacts], notes: Sequence[str]
) -> Context:
    """The context of a run that starts now, with the versions of the packages that it uses."""
    versions = {"atomicbench": __version__, "Python": platform.python_version()}
    for package in _PACKAGES["cpu" if device.kind == "cpu" else "cuda"]:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
            if checkout := _checkout_of(package):
                versions[f"{package} commit"] = checkout
    return Context(
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        device=device,
        system=platform.system(),
        versions=versions,
        notes=list(notes),
        backends=backends,
    )


def context_with_backends(job: BackendJob, device: DeviceFacts, archs: Sequence[str]) -> Context:
    """A new context that also has each backend's compiler, and digests of what it reads."""
    notes = list(job.notes)
    built = {}
    with gpu_set_up() if device.kind != "cpu" else nullcontext():
        for backend in job.backends:
            is_imported = backend.language != "c++" and backend.has_includes
            with limiting_import(backend, job.settings.timeout) if is_imported else nullcontext():
                not_a_backend.refuse_if_empty(backend, archs, _shapes(job))
                built[backend.label] = provenance.build_facts(backend, archs, notes)
    for backend in job.backends:
        if _reads_no_change(backend, built):
            notes.append(f"No file that {backend.label} reads differs from {job.settings.against}.")
    for label, strays in job.strays.items():
        for name, why in strays.items():
            notes.append(f"{name} in {label} was not tried: {on_stray(name, why).reason}.")
    context = new_context(device, built, notes)
    if not (job.settings.fail_above or job.settings.against):
        return context
    return GateContext(
        **vars(context), strays=job.strays or None, named_axes=_named_axes(job.settings) or None
    )


def _named_axes(sweep: Sweep) -> list[str]:
    """The options that choose kernels, and for which the user listed several values."""
    named = []
    for name, axis in AXES.items():
        values = getattr(sweep, name) or ()
        is_all_ops = name == "ops" and len(values) == len(OPERATIONS)
        if axis.shape and len(values) > 1 and not (isinstance(values, UnaskedList) or is_all_ops):
            named.append(name)
    return named


def index_facts(sweep: Sweep) -> dict[str, IndexFacts] | None:
    """A digest of each file of indices that --pattern names, or None if it names none."""
    return {
        name: IndexFacts(provenance.digest(found.indices.data), len(found.indices), found.notes)
        for name, found in index_files(sweep).items()
    } or None


def _shapes(job: BackendJob) -> Iterator[Shape]:
    return (shape_of(params, job.settings) for group in job.groups for params in group)


def _reads_no_change(backend: Backend, built: Mapping[str, BuildFacts]) -> bool:
    """The digests lack what only some kernels read, so no other code may have changed either."""
    if not (backend.baseline and backend.compared_commit):
        return False
    old, new = built[backend.baseline.label], built[backend.label]
    digests = new.digest, new.headers_digest
    if (old.digest, old.headers_digest) != digests or UNKNOWN in digests:
        return False
    return not any(c.name.suffix in CODE_SUFFIXES for c in backend.compared_commit.changed_files)


def _checkout_of(package: str) -> str | None:
    """The commit of an editable install, whose version stays the same through every edit."""
    spec = find_spec(package.replace("-", "_"))
    origin = Path(spec.origin) if spec and spec.origin else None
    if origin is None or {"site-packages", "dist-packages"} & {*origin.parts}:
        return None
    commit, changes = git.state(origin)
    if not commit:
        return None
    return f"{commit[:12]}, dirty ({changes})" if changes else commit[:12]
