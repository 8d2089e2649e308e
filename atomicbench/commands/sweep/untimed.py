"""The cases that a gate checks and does not time, since both sides have the same code."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from atomicbench.errors import Failure
from atomicbench.gate.rules import needs_no_timing
from atomicbench.jobs.atomic_subject import AtomicSubject
from atomicbench.jobs.building import BackendJob
from atomicbench.jobs.kernel_facts import attach_code
from atomicbench.results.run import Result
from atomicbench.timing.plan import FIRST_PILOT_OPS
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import Request
from atomicbench.worker.job import Faults, Key, Observer
from atomicbench.worker.watch import MIN_PATIENCE_S, blaming
from atomicbench.workload.work import Launch


def is_unchanged(
    job: BackendJob, keys: Sequence[Key], requests: Mapping[Key, Request], faults: Faults
) -> bool:
    """Whether the gate would pass these results' times, whatever they are."""
    baselines = {b.label: b.baseline.label for b in job.backends if b.baseline}
    baselines = baselines or dict.fromkeys(job.labels[1:], job.labels[0])
    has_bystander = {*job.labels} != {*baselines, *baselines.values()}  # it is there to be timed
    if not job.settings.fail_above or has_bystander or any(key in faults for key in keys):
        return False
    built = {}
    for key in keys:
        with suppress(Failure):
            builds.program(requests[key])
            built[key] = Result(key.backend)
    if len(built) < len(keys):
        return False
    attach_code(built, requests)
    return all(
        needs_no_timing(built[key._replace(backend=baselines[key.backend])], result)
        for key, result in built.items()
        if key.backend in baselines
    )


def checked(
    subjects: Mapping[Key, AtomicSubject], observer: Observer, timeout_s: float
) -> dict[Key, Result]:
    """Make the checks that a timed case gets, with one short launch for its samples."""
    results = {key: Result(key.backend) for key in subjects}
    for key, subject in subjects.items():
        with blaming(results[key], observer, key):
            subject.compile()
            subject.verify()
            observer.step(key, max(MIN_PATIENCE_S, timeout_s))
            launches = [Launch(0, min(FIRST_PILOT_OPS, subject.limits.most_per_sample))]
            subject.run(launches)
            subject.check_sample(launches)
    return results
