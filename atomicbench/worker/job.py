"""A command's resolved work, and the keys that name its results.

A command that runs in the worker has a module, `work.py`, with the three functions of `Steps`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from atomicbench.options.settings import Settings
from atomicbench.results.records import Context
from atomicbench.results.run import Case, Result


class Key(NamedTuple):
    """Names one result: one backend in one case."""

    group: int  # its number in `Job.groups`
    case: int  # its number in that group
    backend: str  # its label


class CrashOrHang(NamedTuple):
    """A crash or a hang that took a worker down. The next worker is told of it."""

    reason: str
    may_narrow: bool = False  # whether another try could tell more exactly what went wrong


BUILDING = "its build"  # what a step is `doing` while it waits for a compiler

Faults = Mapping[Key, CrashOrHang]
CasesByGroup = dict[int, list[Case]]


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a command is going to do. A command adds what else it needs in a subclass."""

    settings: Settings  # with every default made explicit
    groups: list[list[dict[str, Any]]]  # each case's params; a group is measured as a whole
    labels: list[str]  # of the backends, the baseline first
    notes: Sequence[str] = ()  # on the whole run

    def keys(self, groups: Iterable[int]) -> list[Key]:
        """The keys of every result in these groups, in the order of the report."""
        return [
            Key(group, case, label)
            for group in groups
            for case in range(len(self.groups[group]))
            for label in self.labels
        ]

    def params(self, key: Key) -> dict[str, Any]:
        return self.groups[key.group][key.case]

    def cases(self, results: Mapping[Key, Result]) -> CasesByGroup:
        """Put each result into its case. A group must have all of its results, or none."""
        return {
            group: [
                Case(params, [results[Key(group, case, label)] for label in self.labels])
                for case, params in enumerate(self.groups[group])
            ]
            for group in dict.fromkeys(key.group for key in results)
        }


class Observer(Protocol):
    """How the worker tells the supervisor and the progress display what it is doing."""

    def step(
        self, key: Key | None, allowed_s: float, doing: str = "", may_narrow: bool = False
    ) -> None:
        """Until the next call, blame `key` for a crash, or for taking over `allowed_s`."""

    def expect(self, seconds: float) -> None:
        """The group that was just calibrated will take about this long to time."""

    def visiting(self, visit: int) -> None:
        """The batch begins its visit of this number."""

    def checking(self, what: str) -> None:
        """A check that may take some seconds begins."""

    def detail(self, line: str) -> None:
        """A line for --verbose."""


class Steps(Protocol):
    """The functions of a command's `work.py`. The worker calls them in this order."""

    def resolve(self, settings: Settings) -> Job:
        """Make the defaults explicit and list the cases. Bad input raises `UsageError`."""

    def describe(self, job: Job) -> Context:
        """Record the machine and the tools, which proves that they work. A dry run skips this."""

    def measure(
        self, job: Job, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> CasesByGroup:
        """Finish the first of these groups, and any others that suit. The rest are offered again.

        A result whose key is in `faults` must fail with that fault's reason.
        """
