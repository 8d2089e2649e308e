"""`check --device model`: compile each backend to PTX, and check that on the model of a GPU."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from atomicbench.checks import scenario_table
from atomicbench.checks.model_runs import WrongOnModel
from atomicbench.checks.on_model import ModelChecks
from atomicbench.commands.check.options import Check, needs_gpu
from atomicbench.commands.check.schedules import StepFacts, attach_schedule
from atomicbench.devices.cuda import installation
from atomicbench.errors import Failure, Unknown, Wrong
from atomicbench.jobs import resolving
from atomicbench.jobs.building import BackendJob, build_all, requests_for
from atomicbench.jobs.context import context_with_backends
from atomicbench.jobs.kernel_facts import attach_checks, attach_code
from atomicbench.model.counter_example import ScheduleStep
from atomicbench.options import cases
from atomicbench.options.backends import Backend
from atomicbench.results.records import Context, DeviceFacts
from atomicbench.results.run import Result
from atomicbench.toolchains.interface import LOOPS, RECORDED, TIMED, Request
from atomicbench.worker.job import CasesByGroup, Faults, Key, Observer
from atomicbench.worker.watch import COMPILE_S, fail
from atomicbench.workload.work import Shape

MAX_SAVED_STEPS = 1000
_TOOLKIT = re.compile(r"/(nvidia/[^/]+|cuda[^/]*(/.+)?)/include/|/(numba[^/]*|triton)/|kernel\.cu$")


@dataclass(frozen=True, kw_only=True)
class ModelJob(BackendJob):
    archs: list[str]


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
    archs = resolving.gpu_archs(check.arch, "auto")
    check, backends = resolving.choose_backends(check, "cuda", notes)
    by_type = cases.kernel_groups(check, "cuda", without=("pattern", "result"))
    groups = [[params | {"arch": arch} for params in group] for arch in archs for group in by_type]
    cases.require_few_enough(sum(map(len, groups)))
    return ModelJob(
        settings=replace(check, device="model", arch=archs, threads=(1,)),
        groups=groups,
        labels=[backend.label for backend in backends],
        notes=notes,
        backends=backends,
        archs=archs,
    )


def describe(job: ModelJob) -> Context:
    return context_with_backends(
        job, DeviceFacts(kind="model", arch=", ".join(job.archs)), job.archs
    )


def measure(
    job: ModelJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Build all these groups, then check and record the first: every operation on one type."""
    asked = requests_for(job, groups, (TIMED, RECORDED))
    requests = {key: _for_the_model(request) for key, request in asked.items()}
    build_all(requests, faults, observer)

    results = {key: Result(key.backend) for key in job.keys(groups[:1])}
    for keys in _meeting_each_other(results, requests):
        checks = ModelChecks(job.settings.seed)
        for key in keys:
            request = requests[key]
            observer.step(key, COMPILE_S)
            observer.checking(f"{key.backend} {request.shape.op.name}")
            try:
                if key in faults:
                    raise Failure(faults[key].reason)
                attach_checks(results[key], checks.check(request))
            except Failure as failure:
                _record(results[key], failure, request.backend)
        observer.step(None, COMPILE_S)
        for one, other in combinations(keys, 2):
            if results[one].status == results[other].status == "ok":
                pair = {requests[key].shape: results[key] for key in (one, other)}
                _check_pair(checks, pair, requests[one].backend)
        _note_untried({k: results[k] for k in keys if results[k].status == "ok"}, requests)

    attach_code(results, requests)
    return job.cases(results)


def _for_the_model(request: Request) -> Request:
    """Ask for PTX. If the block size is compiled in, ask for one warp, which runs quickest."""
    if request.block_size:
        return replace(request, with_ptx=True, block_size=scenario_table.WARP)
    return replace(request, with_ptx=True)


def _meeting_each_other(
    results: Mapping[Key, Result], requests: Mapping[Key, Request]
) -> list[list[Key]]:
    """The results that differ only in their operation, and so could meet on one slot."""
    found = defaultdict(list)
    for key in results:
        shape = requests[key].shape
        found[key.backend, shape.shared, shape.order, shape.scope].append(key)
    return list(found.values())


def _note_untried(passed: Mapping[Key, Result], requests: Mapping[Key, Request]) -> None:
    """Add a note to each result if seq_cst could not be told from acq_rel.

    They differ only between a write and a later load of another slot, so --ops must have both.
    """
    if note := scenario_table.untried([requests[key].shape for key in passed]):
        for result in passed.values():
            result.notes.append(note)


def _check_pair(checks: ModelChecks, pair: Mapping[Shape, Result], backend: Backend) -> None:
    one, other = pair
    try:
        checks.check_pair(one, other)
    except Failure as failure:
        blamed = checks.culprits(one, other) if isinstance(failure, Wrong) else [one, other]
        for shape in blamed:
            _record(pair[shape], failure, backend)


def _record(result: Result, failure: Failure, backend: Backend) -> None:
    fail(result, failure)
    if isinstance(failure, Unknown):
        result.notes = [f"the model does not know {failure}"]
    elif isinstance(failure, WrongOnModel):
        if failure.cause:
            result.notes.append(f"the cause: {failure.cause}")
        steps = failure.steps[:MAX_SAVED_STEPS]
        attach_schedule(result, [_step_facts(step, backend) for step in steps])


def _step_facts(step: ScheduleStep, backend: Backend) -> StepFacts:
    """A step as it is saved, with the innermost source line that the user wrote, if any."""
    for file, line in step.source:
        is_ours = Path(file).is_relative_to(LOOPS) or file.startswith("<")
        if line and (file == str(backend.path) or not (is_ours or _TOOLKIT.search(file))):
            return StepFacts(
                step.thread, step.action, step.instruction, _named(file, backend), line
            )
    return StepFacts(step.thread, step.action, step.instruction)


def _named(file: str, backend: Backend) -> str:
    if backend.checkout and (named := backend.checkout.with_git_names(file)) != file:
        return named
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else Path(file).name
