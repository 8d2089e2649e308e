"""`advise`, in the worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from atomicbench import units
from atomicbench.advise import cpu, source
from atomicbench.advise.problem import Problem, key_facts, problem_of
from atomicbench.advise.subject import CEILING, StrategySubject
from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device
from atomicbench.errors import UsageError
from atomicbench.measure import resolving
from atomicbench.measure.context import index_facts, new_context
from atomicbench.measure.job import CasesByGroup, Faults, Job, Key, Observer
from atomicbench.measure.protocol import Measurement, take_samples
from atomicbench.measure.record import Metric, results_of
from atomicbench.measure.rules import rules_for
from atomicbench.measure.watch import COMPILE_S
from atomicbench.options import cases
from atomicbench.options.advice import NOT_TAKEN, STRATEGIES, Advice, language_of
from atomicbench.results.records import AdviceFacts, BuildFacts, Context, StrategyFacts, keys_of
from atomicbench.results.run import Case, attach
from atomicbench.toolchains.provenance import digest
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.reductions import REDUCTIONS
from atomicbench.workload.work import MAX_SLOTS

DEFAULT_KEYS = {"cpu": 10**7, "cuda": 10**8}
BYTES_PER_KEY = 12  # beside its value: itself, and the library's wider copy


@dataclass(frozen=True, kw_only=True)
class AdviseJob(Job):
    settings: Advice
    device: Device
    language: str


def resolve(advice: Advice) -> AdviseJob:
    notes: list[str] = []
    device = select.open_device(advice.device)
    on_cpu, known = device.kind == "cpu", STRATEGIES[device.kind]
    language = language_of(advice, device.kind)
    if lacking := [name for name in advice.backends or () if name not in known]:
        raise UsageError(f"--backends: {lacking[0]} needs a GPU; drop it on the CPU")
    if advice.compiler and not on_cpu:
        raise UsageError("--compiler is for advise on the CPU; drop it, or add --device cpu")
    advice = replace(advice, threads=advice.threads or (["all"] if on_cpu else [1]))
    advice = resolving.on_device(advice, device.kind, notes)
    advice = resolving.with_timing_defaults(advice, device)
    groups = [
        [_params(advice, device, group[0])]
        for group in cases.groups_of(advice, resolving.capacity_of(device))
    ]
    if advice.emit and len(groups) > 1:
        raise UsageError(
            f"--emit writes one winner, and there are {len(groups)} cases; give one "
            "value for each option"
        )
    labels = [*dict.fromkeys([known[0], *(advice.backends or known)]), CEILING]
    return AdviseJob(
        settings=advice, groups=groups, labels=labels, notes=notes, device=device, language=language
    )


def describe(job: AdviseJob) -> Context:
    job.device.warm_up()
    if job.language == "cpu":
        compiler = cpu.describe(job.settings.compiler)
    else:
        from atomicbench.advise import gpu

        compiler = gpu.describe(job.language)
    texts = b"".join(p.read_bytes() for p in sorted((source.SOURCES / job.language).iterdir()))
    built = BuildFacts(compiler=compiler, headers_digest=digest(texts))
    context = new_context(job.device.describe(), {"strategies": built}, job.notes)
    return replace(context, index_files=index_facts(job.settings))


def measure(
    job: AdviseJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Build, check, time and record the first group alone, since a case holds all its keys."""
    group, advice = groups[0], job.settings
    (params,) = job.groups[group]
    observer.step(None, COMPILE_S)
    work, reduction = cases.work_of(params, advice), REDUCTIONS[params["op"]]
    problem = problem_of(work.element, reduction, work.pattern, params["n"], advice.seed)
    keys, bench = key_facts(problem.keys, problem.slots), _bench(job, problem, params)
    bench.precompile(job.labels)

    subjects = {
        key: StrategySubject(problem, key.backend, bench.candidates) for key in job.keys([group])
    }
    measurement = Measurement(subjects, rules_for(advice, job.device, group), faults, observer)
    measurement.check()
    measurement.calibrate()
    take_samples([measurement], job.device, observer)

    results = results_of([measurement], Metric(operations=params["n"]))
    for key, result in results.items():
        if result.status == "ok":
            subject = subjects[key]
            text = subject.chosen.source
            lines = (_heading(job, key.backend, params) + text).splitlines() if text else None
            attach(result, StrategyFacts({**subject.chosen.settings}, subject.atomics, lines))
    ceiling = results.pop(Key(group, 0, CEILING))
    case = Case(params, list(results.values()), keys_of(AdviceFacts(keys, ceiling.value)))
    if not ceiling.value:
        case.results[0].notes.append(f"there is no ceiling: {'; '.join(ceiling.notes)}")
    return {group: [case]}


def _params(advice: Advice, device: Device, params: cases.Params) -> cases.Params:
    if not advice.n:
        file = cases.index_files(advice).get(params["pattern"])
        params["n"] = len(file.indices) if file else DEFAULT_KEYS[device.kind]
    needed = params["n"] * (BYTES_PER_KEY + ELEMENTS[params["type"]].size)
    free = min(device.free_bytes(), machine.free_bytes())
    if params["n"] > MAX_SLOTS or needed > free:
        raise UsageError(
            f"--n: {params['n']:,} keys need {units.size(needed)}, and {units.size(free)} is "
            "free; use fewer, and at most 2^31"
        )
    return {k: value for k, value in params.items() if k not in (*NOT_TAKEN, "block_size")}


def _bench(job: AdviseJob, problem: Problem, params: cases.Params) -> Any:
    if job.language == "cpu":
        return cpu.CpuBench(job.device, problem, params["threads"], job.settings.compiler)
    from atomicbench.advise.gpu import GpuBench

    return GpuBench(job.device, problem, job.language, job.settings.block_size)


def _heading(job: AdviseJob, strategy: str, params: cases.Params) -> str:
    return source.heading(
        job.language,
        f"`scatter`, at the end, resets `out` and applies {params['op']} with each value to "
        f"the slot that its key names. This is atomicbench's strategy `{strategy}`, as tuned "
        f"for {params['n']:,} keys and {params['array_size']:,} slots on "
        f"{job.device.describe().name}.",
    )
