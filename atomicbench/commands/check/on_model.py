"""`check --device model`: compile each backend to PTX, and run that on the model of a GPU."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from atomicbench.checks import scenario_table
from atomicbench.checks.on_model import ModelChecks, Passed
from atomicbench.checks.scenario import Scenario, Showing
from atomicbench.checks.slots import LoopRun
from atomicbench.checks.verify import Verified
from atomicbench.commands.check import architectures, scenario_kernels
from atomicbench.commands.check.options import Check, needs_gpu
from atomicbench.commands.check.runner import CheckJob, Runner, Unit, require_block_size_within
from atomicbench.devices.cuda import installation
from atomicbench.devices.model.device import MAX_BLOCK_SIZE
from atomicbench.errors import Failure, Unknown, Unsupported
from atomicbench.jobs import coverage, resolving
from atomicbench.jobs.building import requests_for
from atomicbench.jobs.context import context_with_backends
from atomicbench.options import cases
from atomicbench.results.records import Context, DeviceFacts
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, TIMED, Request
from atomicbench.worker.job import Faults, Key, Observer
from atomicbench.worker.watch import COMPILE_S
from atomicbench.workload.work import Work


@dataclass(frozen=True, kw_only=True)
class ModelJob(CheckJob):
    archs: list[str]  # those that were asked for, or else the default
    added_archs: list[str]  # for the user's C++, which need not build for them
    passed: Passed = field(default_factory=Passed)

    def describe(self) -> Context:
        facts = DeviceFacts(kind="model", arch=", ".join([*self.archs, *self.added_archs]))
        return context_with_backends(self, facts, self.archs)

    def requests(self, groups: Sequence[int]) -> dict[Key, Request]:
        """With PTX. If the block size is compiled in, it is one warp, which runs quickest."""
        return {
            key: replace(one, with_ptx=True, block_size=one.block_size and scenario_table.WARP)
            for key, one in requests_for(self, groups, (TIMED, RECORDED)).items()
        }

    def runners(self, units: Sequence[Unit], faults: Faults, observer: Observer) -> list[Runner]:
        return [_ModelRunner(self, unit, faults, observer) for unit in units]


def is_wanted(check: Check) -> bool:
    """`auto` takes the model if --arch is given, or if a backend needs a GPU and there is none."""
    if check.device != "auto":
        return check.device == "model"
    return bool(check.arch) or (needs_gpu(check) and not installation.find_driver().gpus)


def resolve(check: Check) -> ModelJob:
    notes: list[str] = []
    if check.device == "auto" and not check.arch:
        notes.append("No GPU was found, so this was checked on a model of one.")
    cases.refuse_axes_of("cpu", check)
    require_block_size_within(MAX_BLOCK_SIZE, check.block_size)
    archs = resolving.gpu_archs(check.arch, "auto")
    check, backends = resolving.choose_backends(check, "cuda", notes)
    added = [] if check.arch else architectures.beside(archs[0], backends)
    check, strays = coverage.widened(check, backends, [*archs, *added], is_check=True)
    by_type = cases.kernel_groups(check, "cuda", without=("pattern", "result"))
    groups = [
        [params | {"arch": arch} for params in group]
        for arch in (*archs, *added)
        for group in by_type
    ]
    cases.require_few_enough(sum(map(len, groups)))
    return ModelJob(
        settings=replace(check, device="model", arch=[*archs, *added], threads=(1,)),
        groups=groups,
        labels=[backend.label for backend in backends],
        notes=notes,
        backends=backends,
        strays=strays,
        archs=archs,
        added_archs=added,
    )


class _ModelRunner:
    def __init__(self, job: ModelJob, unit: Unit, faults: Faults, observer: Observer) -> None:
        self._job, self._unit, self._faults, self._observer = job, unit, faults, observer
        self._checks = ModelChecks(job.settings.seed, max(job.settings.block_size), job.passed)

    def check_calls(self, key: Key) -> Verified:
        request = self._unit[key]
        self._observer.checking(f"{key.backend} {request.shape.op.name}")
        if key in self._faults:
            raise Failure(self._faults[key].reason)
        self._require_built(request)
        with _naming_the_model():
            return self._checks.check_calls(request)

    def scenarios(self, key: Key) -> Iterable[Scenario]:
        return self._checks.scenarios(self._unit[key].shape)

    def run_scenarios(self, key: Key, scenarios: Iterable[Scenario]) -> Iterator[Showing]:
        self._observer.step(key, COMPILE_S)
        for showing in self._checks.run_scenarios(scenarios, self._unit[key].shape):
            if isinstance(showing.failure, Unknown):
                showing = replace(showing, failure=_as_a_sentence(showing.failure))
            yield showing

    def run_loop(self, key: Key, work: Work) -> LoopRun:
        request = scenario_kernels.loop_request(self._unit[key], work.block_size)
        with _naming_the_model():
            return self._checks.run_loop(request, work)

    def _require_built(self, request: Request) -> None:
        """Code may need a newer architecture than one that nobody asked for."""
        try:
            builds.program(request)
        except Failure as failure:
            if request.arch not in self._job.added_archs or isinstance(failure, Unsupported):
                raise
            raise Unsupported(f"it does not build for {request.arch}: {failure}") from None


def _as_a_sentence(unknown: Unknown) -> Unknown:
    return Unknown(f"the model does not know {unknown}")


@contextmanager
def _naming_the_model() -> Iterator[None]:
    try:
        yield
    except Unknown as unknown:
        raise _as_a_sentence(unknown) from None
