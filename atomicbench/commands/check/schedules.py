"""A result's `schedule`: the steps by which the model of a GPU showed it to be wrong."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from atomicbench.options.backends import Backend
from atomicbench.results import records
from atomicbench.results.run import Result
from atomicbench.toolchains.interface import LOOPS

if TYPE_CHECKING:  # a report has no need of the model
    from atomicbench.model.counter_example import ScheduleStep

MAX_SAVED_STEPS = 1000
_TOOLKIT = re.compile(r"/(nvidia/[^/]+|cuda[^/]*(/.+)?)/include/|/(numba[^/]*|triton)/|kernel\.cu$")


@dataclass(frozen=True)
class StepFacts:
    thread: int | None
    action: str | None
    instruction: str | None  # in PTX
    file: str | None = None
    line: int | None = None


def attach_schedule(result: Result, steps: Sequence["ScheduleStep"], backend: Backend) -> None:
    saved = (_step_facts(step, backend) for step in steps[:MAX_SAVED_STEPS])
    result.extra["schedule"] = [records.keys_of(step) for step in saved]


def schedule_of(result: Result) -> list[StepFacts]:
    steps = result.extra.get("schedule")
    if not isinstance(steps, list):
        return []
    return [records.read(StepFacts, step) for step in steps if isinstance(step, dict)]


def _step_facts(step: "ScheduleStep", backend: Backend) -> StepFacts:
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
