"""`check` runs on a real device or on the model of a GPU. This passes each step to that one."""

from collections.abc import Sequence

from atomicbench.measure import check, model_check
from atomicbench.measure.job import CasesByGroup, Faults, Observer
from atomicbench.options.check import Check
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context

EitherJob = check.CheckJob | model_check.ModelJob


def resolve(settings: Sweep) -> EitherJob:
    if isinstance(settings, Check) and model_check.is_wanted(settings):
        return model_check.resolve(settings)
    return check.resolve(settings)


def describe(job: EitherJob) -> Context:
    if isinstance(job, model_check.ModelJob):
        return model_check.describe(job)
    return check.describe(job)


def measure(
    job: EitherJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    if isinstance(job, model_check.ModelJob):
        return model_check.measure(job, groups, faults, observer)
    return check.measure(job, groups, faults, observer)
