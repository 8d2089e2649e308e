"""What the driver in work.py asks of real threads and of the model of a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from atomicbench.checks.scenario import Scenario, Showing
from atomicbench.checks.slots import LoopRun
from atomicbench.checks.verify import Verified
from atomicbench.errors import UsageError
from atomicbench.jobs.building import BackendJob
from atomicbench.results.records import Context
from atomicbench.toolchains.interface import Request
from atomicbench.worker.job import Faults, Key, Observer
from atomicbench.workload.work import Work

# The results of one backend that differ only in their operation, and so could meet on one slot.
Unit = dict[Key, Request]


class Runner(Protocol):
    """Runs the functions of one unit. Each method raises a `Failure` for a result that fails."""

    def check_calls(self, key: Key) -> Verified:
        """Try its single calls, and whatever else only this runner can. This comes first."""

    def scenarios(self, key: Key) -> Iterable[Scenario]:
        """Those in which its operation meets only itself."""

    def run_scenarios(self, key: Key, scenarios: Iterable[Scenario]) -> Iterable[Showing]:
        """A hang or a crash is blamed on `key`. This raises only if none of them can be run."""

    def run_loop(self, key: Key, work: Work) -> LoopRun:
        """Launch the timed loop once, briefly."""


@dataclass(frozen=True, kw_only=True)
class CheckJob(BackendJob, ABC):
    @abstractmethod
    def describe(self) -> Context: ...

    @abstractmethod
    def requests(self, groups: Sequence[int]) -> dict[Key, Request]: ...

    def runs_apart(self, request: Request) -> bool:
        """Whether its function can meet no other here, and so is a unit by itself."""
        return False

    @abstractmethod
    def runners(self, units: Sequence[Unit], faults: Faults, observer: Observer) -> list[Runner]:
        """One for each unit. Whatever else they need is built now, side by side."""


def require_block_size_within(most: int, block_sizes: Sequence[int]) -> None:
    if max(block_sizes) > most:
        raise UsageError(f"--block-size: a GPU takes at most {most} threads")
