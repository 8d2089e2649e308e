"""A result's `schedule`: the steps by which the model of a GPU showed it to be wrong."""

from dataclasses import dataclass

from atomicbench.results import records
from atomicbench.results.run import Result


@dataclass(frozen=True)
class StepFacts:
    thread: int | None
    action: str | None
    instruction: str | None  # in PTX
    file: str | None = None
    line: int | None = None


def attach_schedule(result: Result, steps: list[StepFacts]) -> None:
    result.extra["schedule"] = [records.keys_of(step) for step in steps]


def schedule_of(result: Result) -> list[StepFacts]:
    steps = result.extra.get("schedule")
    if not isinstance(steps, list):
        return []
    return [records.read(StepFacts, step) for step in steps if isinstance(step, dict)]
