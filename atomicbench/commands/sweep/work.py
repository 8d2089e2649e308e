"""The plain command: check and time each backend in each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from atomicbench.commands.sweep import untimed
from atomicbench.devices import select
from atomicbench.devices.interface import Device
from atomicbench.jobs import coverage, resolving
from atomicbench.jobs.atomic_subject import AtomicSubject
from atomicbench.jobs.building import BackendJob, build_all, requests_for
from atomicbench.jobs.context import context_with_backends, index_facts
from atomicbench.jobs.kernel_facts import attach_checks, attach_code
from atomicbench.jobs.loaded_kernels import LoadedKernels
from atomicbench.options import cases, parsers
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context
from atomicbench.results.run import Result
from atomicbench.results.statistics import MIN_VISITS
from atomicbench.timing.protocol import Measurement, take_samples
from atomicbench.timing.record import results_of
from atomicbench.timing.rules import Rules, rules_for
from atomicbench.toolchains.interface import COUNTED, RECORDED, TIMED, Request
from atomicbench.worker.job import CasesByGroup, Faults, Key, Observer
from atomicbench.worker.watch import announcer

BATCH_S = 10  # of expected timing. A run saves and shows its rows after each batch.
BATCH_BYTES = 256 << 20  # of indices and their tables, which all its groups hold at once
# On one CPU thread, a visit of this many rounds is split in two. Twice the visits narrow the
# interval and take no more samples. On several threads, more visits would widen it.
HALVED_FROM_ROUNDS = 40
BATCH_EXTRA_S = 1  # for further visits to all the cases of a batch, unless --budget is given


@dataclass(frozen=True, kw_only=True)
class SweepJob(BackendJob):
    device: Device
    kernels: LoadedKernels
    is_budget_given: bool


def resolve(sweep: Sweep) -> SweepJob:
    notes: list[str] = []
    device = select.open_device(sweep.device)
    is_budget_given = sweep.budget is not None
    sweep = resolving.on_device(sweep, device.kind, notes)
    sweep = resolving.with_timing_defaults(sweep, device)
    sweep, backends = resolving.choose_backends(sweep, device.kind, notes)
    sweep, strays = coverage.widened(sweep, backends, [device.arch])
    groups = cases.groups_of(sweep, resolving.capacity_of(device))
    sweep = replace(
        sweep,
        n=sweep.n or _common_value("n", groups),
        array_size=sweep.array_size or _common_value("array_size", groups),
    )
    labels = [backend.label for backend in backends]
    return SweepJob(
        settings=sweep,
        groups=groups,
        labels=labels,
        notes=notes,
        backends=backends,
        strays=strays,
        device=device,
        kernels=LoadedKernels(device),
        is_budget_given=is_budget_given,
    )


def describe(job: SweepJob) -> Context:
    context = context_with_backends(job, job.device.describe(), [job.device.arch])
    job.device.warm_up()
    return replace(context, index_files=index_facts(job.settings))


def measure(
    job: SweepJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Build, check, time and record one batch: as many of these groups as it has room for."""
    requests = requests_for(job, groups, (TIMED, COUNTED, RECORDED), job.device.arch)
    build_all(requests, faults, observer)

    batch: list[Measurement] = []
    subjects: dict[Key, AtomicSubject] = {}
    unchanged: dict[Key, Result] = {}
    for group in groups:
        group_subjects = _subjects(job, group, requests, faults, observer)
        subjects |= group_subjects
        if untimed.is_unchanged(job, [*group_subjects], requests, faults):
            unchanged |= untimed.checked(group_subjects, observer, job.settings.timeout)
            continue
        measurement = Measurement(group_subjects, _rules(job, group), faults, observer)
        measurement.verify()
        measurement.calibrate()
        batch.append(measurement)
        if _is_full(job.settings, batch, subjects):
            break

    take_samples(batch, job.device, observer)

    found = results_of(batch) | unchanged
    results = {key: found[key] for key in subjects}
    for key, result in results.items():
        if result.status == "ok":
            attach_checks(result, subjects[key].verified)
    attach_code(results, requests)
    return job.cases(results)


def _common_value(axis: str, groups: list[list[cases.Params]]) -> tuple[int] | None:
    """The axis's one value as an option would hold it, or None if the cases differ in it."""
    values = {params[axis] for group in groups for params in group}
    return (values.pop(),) if len(values) == 1 else None


def _rules(job: SweepJob, group: int) -> Rules:
    limit = parsers.fraction(job.settings.fail_above) if job.settings.fail_above else None
    rules = rules_for(job.settings, job.device, group)
    if job.groups[group][0].get("threads") == 1:
        rules = replace(rules, halved_from_rounds=HALVED_FROM_ROUNDS)
        if not job.is_budget_given:
            rules = replace(rules, batch_extra_s=BATCH_EXTRA_S)
    baselines = {b.label: b.baseline.label for b in job.backends if b.baseline}
    rules = replace(rules, paddings=job.device.paddings, longer_pass="raise --n")
    return replace(rules, limit=limit, baselines=baselines)


def _subjects(
    job: SweepJob, group: int, requests: Mapping[Key, Request], faults: Faults, observer: Observer
) -> dict[Key, AtomicSubject]:
    """Each backend in each case of the group, ready for the protocol."""
    sweep, subjects = job.settings, {}
    for case, params in enumerate(job.groups[group]):
        keys = [Key(group, case, label) for label in job.labels]
        without_faults = [requests[key] for key in keys if key not in faults]
        work = job.kernels.with_room_for(without_faults, cases.work_of(params, sweep))
        for key in keys:
            subjects[key] = AtomicSubject(
                job.kernels,
                requests[key],
                work,
                n=params["n"],
                seed=sweep.seed,
                announce=announcer(observer, key, sweep.timeout),
                fault=faults.get(key),
            )
    return subjects


def _is_full(
    sweep: Sweep, batch: Sequence[Measurement], subjects: Mapping[Key, AtomicSubject]
) -> bool:
    if sweep.samples and sweep.samples < MIN_VISITS:
        return True  # so few give no interval, so nothing is gained by spreading them over time
    patterns = {subject.pattern for subject in subjects.values()}
    indices = sum(pattern.period for pattern in patterns if pattern.indices is not None)
    expected_s = sum(measurement.expected_s for measurement in batch)
    return expected_s >= BATCH_S or cases.CHECK_BYTES_PER_ENTRY * indices >= BATCH_BYTES
