"""`check`: run each backend's checks, and time nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from atomicbench.checks.verify import HISTORIES, Announce, Verified
from atomicbench.commands.check.racing import check_scenarios
from atomicbench.devices import select
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure, Wrong
from atomicbench.jobs import resolving
from atomicbench.jobs.atomic_subject import AtomicSubject, calls_per_turn
from atomicbench.jobs.building import BackendJob, build_all, requests_for
from atomicbench.jobs.context import context_with_backends
from atomicbench.jobs.kernel_facts import attach_checks, attach_code
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context
from atomicbench.results.run import Result
from atomicbench.toolchains.interface import RECORDED, TIMED, Request
from atomicbench.worker.job import CasesByGroup, Fault, Faults, Observer
from atomicbench.worker.watch import announcer, blaming
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import Launch, Work

BLOCKS, BLOCK_SIZE = 2, 64  # few threads, since a lock under a full grid can take minutes


@dataclass(frozen=True, kw_only=True)
class CheckJob(BackendJob):
    device: Device


def resolve(sweep: Sweep) -> CheckJob:
    notes: list[str] = []
    device = select.open_device(sweep.device)
    sweep = resolving.on_device(sweep, device.kind, notes)
    sweep, backends = resolving.choose_backends(sweep, device.kind, notes)
    return CheckJob(
        settings=replace(sweep, threads=(1,)),
        # The checks bring their own slots and always use the result.
        groups=cases.kernel_groups(sweep, device.kind, without=("pattern", "result")),
        labels=[backend.label for backend in backends],
        notes=notes,
        backends=backends,
        device=device,
    )


def describe(job: CheckJob) -> Context:
    context = context_with_backends(job, job.device.describe(), [job.device.arch])
    job.device.warm_up()
    context.notes.extend(select.trial_runner_for(job.device).notes)
    return context


def measure(
    job: CheckJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Build all these groups, then check and record the first: every operation on one type."""
    requests = requests_for(job, groups, (TIMED, RECORDED), job.device.arch)
    build_all(requests, faults, observer)

    results = {key: Result(key.backend) for key in job.keys(groups[:1])}
    for key, result in results.items():
        announce = announcer(observer, key, job.settings.timeout)
        with blaming(result, observer, key):
            attach_checks(result, _check(job, requests[key], announce, faults.get(key)))
    check_scenarios(job.device, results, requests, faults, observer, job.settings.timeout)
    job.device.rest()

    attach_code(results, requests)
    return job.cases(results)


def _check(job: CheckJob, request: Request, announce: Announce, fault: Fault | None) -> Verified:
    """Make a sweep's checks, then run the timed loop briefly: a compiler can break that alone."""
    if fault and not fault.may_narrow:
        raise Failure(fault.reason)
    shape, slots = request.shape, Cyclic(cases.DEFAULT_ARRAY_SIZE)
    block_size = request.block_size or BLOCK_SIZE
    work = Work(shape.element, shape.op, slots, block_size, shared=shape.shared, most_blocks=BLOCKS)
    one_turn = calls_per_turn(work) * job.device.launch_limits(work).fill  # of every thread
    n = 2 * one_turn + slots.array_size + 1
    subject = AtomicSubject(job.device, request, work, n, job.settings.seed, announce, fault)
    subject.compile()
    subject.vet()
    announce(HISTORIES)
    launches = [Launch(0, n)]
    subject.run(launches)
    try:
        subject.check(launches)
    except Wrong as wrong:
        raise Wrong(f"its calls are right one at a time, but after a loop {wrong}") from None
    return subject.verified
