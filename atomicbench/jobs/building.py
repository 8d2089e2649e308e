"""Building each backend's kernels for each case, for the commands that take backends."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from atomicbench.errors import Failure
from atomicbench.options.backends import Backend
from atomicbench.options.cases import shape_of
from atomicbench.options.sweep import Sweep
from atomicbench.results.gate_facts import Stray
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import Program, Request
from atomicbench.worker.job import BUILDING, Faults, Job, Key, Observer
from atomicbench.worker.watch import COMPILE_S

Strays = dict[str, dict[str, Stray]]  # by backend and function


@dataclass(frozen=True, kw_only=True)
class BackendJob(Job):
    settings: Sweep
    backends: list[Backend]
    strays: Strays = field(default_factory=dict)


def requests_for(
    job: BackendJob, groups: Iterable[int], kernels: tuple[str, ...], arch: str = ""
) -> dict[Key, Request]:
    """What to build for each result of these groups. A case's own `arch` wins over this one."""
    sweep = job.settings
    backends = {backend.label: backend for backend in job.backends}
    requests = {}
    for key in job.keys(groups):
        params = job.params(key)
        request = builds.request_for(
            backends[key.backend],
            shape_of(params, sweep),
            params.get("arch", arch),
            kernels,
            params.get("block_size", sweep.block_size[0]),
        )
        # A gate that looked for changed types has a case for `long` wherever that matters.
        requests[key] = replace(request, respells=sweep.added_cases is None)
    return requests


def build(request: Request, observer: Observer) -> Program:
    """Raises `Failure`. With --verbose, a backend's first failure at each place is shown whole."""
    try:
        program = builds.program(request)
    except Failure as failure:
        shown = request.backend.state.places_shown
        if failure.log and failure.place not in shown:
            shown.add(failure.place)
            for line in [f"{request.backend.label} did not build:", *failure.log.splitlines()]:
                observer.detail(line)
        raise
    request.backend.state.kernels += program.timed_kernels
    return program


def build_all(requests: Mapping[Key, Request], faults: Faults, observer: Observer) -> None:
    """Build side by side, and wait for all: a running compiler would disturb timings and checks."""
    here, in_background = [], []
    # Backend by backend, so that the second of two equal units finds the first one's library.
    for key, request in sorted(requests.items(), key=lambda item: item[0].backend):
        if key in faults and not faults[key].may_narrow:
            continue
        if builds.start(request):
            in_background.append(key)
        else:
            here.append(key)
    for key in here + in_background:
        observer.step(key, COMPILE_S, BUILDING)
        with suppress(Failure):  # it is raised again where the program is used
            build(requests[key], observer)
    observer.step(None, COMPILE_S)
