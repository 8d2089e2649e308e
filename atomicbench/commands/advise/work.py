"""`advise`, in the worker: it times whole strategies for a scatter, one case at a time."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import distributions, version
from typing import Any

import numpy as np

from atomicbench import units
from atomicbench.commands.advise import cpu_cxx, source
from atomicbench.commands.advise.cpu import CpuBench
from atomicbench.commands.advise.options import (
    CXX,
    NOT_TAKEN,
    NUMBA_CPU,
    NUMBA_GPU,
    PYTHON_LANGUAGES,
    STRATEGIES,
    TORCH,
    Advice,
    language_of,
)
from atomicbench.commands.advise.problem import Problem, first_keys, key_facts, problem_of
from atomicbench.commands.advise.source import Signature
from atomicbench.commands.advise.subject import CEILING, Bench, Compiled, StrategySubject
from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device
from atomicbench.errors import UsageError
from atomicbench.jobs import resolving
from atomicbench.jobs.context import index_facts, new_context
from atomicbench.options import cases
from atomicbench.options.cases import Params
from atomicbench.results.records import AdviceFacts, BuildFacts, Context, StrategyFacts, keys_of
from atomicbench.results.run import Case, attach
from atomicbench.timing.protocol import Measurement, take_samples
from atomicbench.timing.record import Metric, results_of
from atomicbench.timing.rules import rules_for
from atomicbench.toolchains.provenance import digest
from atomicbench.worker.job import CasesByGroup, Faults, Job, Key, Observer
from atomicbench.worker.watch import COMPILE_S
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.index_file import IndexFile
from atomicbench.workload.work import MAX_SLOTS

DEFAULT_VALUES = {"cpu": 10**7, "cuda": 10**8}  # keys × width
BYTES_PER_KEY = 16  # beside its values: itself, and a library's wider copy
ARRAY_COPIES = 3  # ours, NumPy's answer, and what comparing them takes
USUAL_KEY_DTYPES = ("int32", "uint32", "int64")


@dataclass(frozen=True, kw_only=True)
class AdviseJob(Job):
    settings: Advice
    device: Device
    language: str
    compiled: Compiled = field(default_factory=dict)


def resolve(advice: Advice) -> AdviseJob:
    notes: list[str] = []
    device = select.open_device(advice.device)
    language = language_of(advice, device.kind)
    if advice.compiler and language != CXX:
        raise UsageError("--compiler is for advise in C++ on the CPU; drop it")
    if not advice.threads:
        advice = replace(advice, threads=["all"] if device.kind == "cpu" else [1])
    advice = resolving.on_device(advice, device.kind, notes)
    advice = resolving.with_timing_defaults(advice, device)
    of_a_sweep = cases.groups_of(advice, resolving.capacity_of(device))
    cases.require_few_enough(len(of_a_sweep) * len(advice.width))
    groups = [
        [_params(advice, device, group[0], width)] for group in of_a_sweep for width in advice.width
    ]
    if advice.emit and len(groups) > 1:
        raise UsageError(
            f"--emit writes one winner, and there are {len(groups)} cases; give one "
            "value for each option"
        )
    labels = [*_strategies(advice, device.kind), CEILING]
    return AdviseJob(
        settings=advice, groups=groups, labels=labels, notes=notes, device=device, language=language
    )


def describe(job: AdviseJob) -> Context:
    job.device.warm_up()
    templates = sorted((source.SOURCES / job.language).iterdir())
    built = BuildFacts(
        compiler=_compiler(job), headers_digest=digest(b"".join(p.read_bytes() for p in templates))
    )
    context = new_context(job.device.describe(), {"strategies": built}, job.notes)
    versions = dict(context.versions)
    if TORCH in job.labels:
        versions["torch"] = version("torch")
    return replace(context, versions=versions, index_files=index_facts(job.settings))


def measure(
    job: AdviseJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Build, check, time and record the first group alone, since a case holds all its keys."""
    group = groups[0]
    (params,) = job.groups[group]
    observer.step(None, COMPILE_S)
    gc.collect()  # libraries leave cycles of objects, which may hold the last case's arrays
    problem = _problem(job, params)
    about_keys = replace(key_facts(problem.keys, problem.slots), dtype=problem.signature.key_dtype)
    bench = _bench(job, problem, params)

    subjects = {key: StrategySubject(problem, key.backend, bench) for key in job.keys([group])}
    rules = rules_for(job.settings, job.device, group)
    measurement = Measurement(subjects, rules, faults, observer)
    measurement.verify()
    measurement.calibrate()
    take_samples([measurement], job.device, observer)

    results = results_of([measurement], Metric(operations=params["n"]))
    for key, result in results.items():
        if result.status == "ok":
            attach(result, _strategy_facts(job, params, subjects[key]))
    ceiling = results.pop(Key(group, 0, CEILING))
    case = Case(params, list(results.values()), keys_of(AdviceFacts(about_keys, ceiling.value)))
    if not ceiling.value:
        case.results[0].notes.append(f"there is no ceiling: {'; '.join(ceiling.notes)}")
    return {group: [case]}


def _strategies(advice: Advice, device: str) -> list[str]:
    """The baseline, and then those that were asked for, or else all that can run here."""
    known, has_torch = STRATEGIES[device], any(distributions(name="torch"))
    for name in advice.backends or ():
        if name not in known:
            raise UsageError(f"--backends: {name} needs a GPU; drop it on the CPU")
        if name == TORCH and not has_torch:
            raise UsageError("--backends: torch is not installed; install it, or drop it")
    asked = advice.backends or [name for name in known if has_torch or name != TORCH]
    return list(dict.fromkeys([known[0], *asked]))


def _params(advice: Advice, device: Device, of_a_sweep: Params, width: int) -> Params:
    """A case's params. It has no `width` unless some case has rows."""
    params = {k: v for k, v in of_a_sweep.items() if k not in (*NOT_TAKEN, "block_size")}
    if max(advice.width) > 1:
        params["width"] = width
    if not advice.n:
        file = _key_file(advice, params)
        usual = units.ceil_div(DEFAULT_VALUES[device.kind], width)
        params["n"] = len(file.indices) if file else usual

    n, slots, row_bytes = params["n"], params["array_size"], width * ELEMENTS[params["type"]].size
    asked = f"{n:,} keys and {slots:,} slots of width {width:,}"
    cure = "lower --n, --array-size or --width"
    if max(n, slots) * width > MAX_SLOTS:
        raise UsageError(f"{asked} make an array of over 2^31 values; {cure}")
    needed = n * (BYTES_PER_KEY + row_bytes) + ARRAY_COPIES * slots * row_bytes
    free = min(device.free_bytes(), machine.free_bytes())
    if needed > free:
        raise UsageError(
            f"{asked} need {units.size(needed)}, and {units.size(free)} is free; {cure}"
        )
    return params


def _key_file(advice: Advice, params: Params) -> IndexFile | None:
    return cases.index_files(advice).get(params["pattern"])


def _problem(job: AdviseJob, params: Params) -> Problem:
    file, pattern = _key_file(job.settings, params), cases.work_of(params, job.settings).pattern
    if file:
        period = file.entries
    elif pattern.indices is not None:
        period = pattern.indices
    else:
        period = np.arange(pattern.period, dtype=np.uint32)

    if file and file.dtype:
        timed, accepted = file.dtype, [file.dtype]
    else:  # a Python program on the CPU would have NumPy's default
        timed = "int64" if job.language == NUMBA_CPU else period.dtype.name
        accepted = list(USUAL_KEY_DTYPES)
    if job.language == NUMBA_GPU and "uint32" not in accepted:
        accepted.append("uint32")  # the usual type of a key on a GPU
    signature = Signature(
        element=ELEMENTS[params["type"]],
        op=params["op"],
        width=params.get("width", 1),
        key_dtype=timed,
        key_dtypes=tuple(accepted),
    )
    keys = first_keys(period, params["n"], timed)
    return problem_of(signature, keys, params["array_size"], job.settings.seed)


def _bench(job: AdviseJob, problem: Problem, params: Params) -> Bench:
    advice = job.settings
    device: Any = job.device  # each bench uses what only its own kind of device has
    if device.kind == "cpu":
        threads = params["threads"]
        return CpuBench(
            device, problem, threads, job.language, advice.compiler, job.labels, job.compiled
        )
    from atomicbench.commands.advise.gpu import GpuBench

    return GpuBench(device, problem, job.language, advice.block_size)


def _compiler(job: AdviseJob) -> str:
    if job.language == CXX:
        return cpu_cxx.compiler_of(job.settings.compiler)
    if job.language == NUMBA_CPU:
        return f"numba {version('numba')}"
    from atomicbench.commands.advise import gpu

    return gpu.compiler_of(job.language)


def _strategy_facts(job: AdviseJob, params: Params, subject: StrategySubject) -> StrategyFacts:
    """Its settings, its atomics, and its source under a heading that says what it was tuned for."""
    text, signature = subject.chosen.source, subject.problem.signature
    heading = source.comment(
        job.language,
        f"`scatter`, {'below' if job.language in PYTHON_LANGUAGES else 'at the end'}, applies "
        f"{signature.op} with each value to the slot that its key names. This is atomicbench's "
        f"strategy `{subject.name}`, as tuned for {params['n']:,} {signature.key_dtype} keys and "
        f"{params['array_size']:,} slots on {job.device.describe().name}, with {_compiler(job)}.",
    )
    return StrategyFacts(
        settings=dict(subject.chosen.settings),
        atomics_issued=subject.atomics,
        source=(heading + text).splitlines() if text else None,
    )
