"""`check` runs on a real device or on the model of a GPU. This passes each step to that one."""

from collections.abc import Sequence

from atomicbench.commands.check import on_device, on_model
from atomicbench.commands.check.options import Check
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import Context
from atomicbench.worker.job import CasesByGroup, Faults, Observer

EitherJob = on_device.CheckJob | on_model.ModelJob


def resolve(settings: Sweep) -> EitherJob:
    if isinstance(settings, Check) and on_model.is_wanted(settings):
        return on_model.resolve(settings)
    return on_device.resolve(settings)


def describe(job: EitherJob) -> Context:
    if isinstance(job, on_model.ModelJob):
        return on_model.describe(job)
    return on_device.describe(job)


def measure(
    job: EitherJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    if isinstance(job, on_model.ModelJob):
        return on_model.measure(job, groups, faults, observer)
    return on_device.measure(job, groups, faults, observer)
