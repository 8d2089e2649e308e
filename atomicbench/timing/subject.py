"""The interface between the timing protocol and a kernel under test."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from atomicbench.devices.interface import Timing
from atomicbench.results.records import ByteCounts
from atomicbench.timing.plan import Limits, Plan
from atomicbench.workload.work import Launch

Launches = Sequence[Launch]


class SubjectFacts(NamedTuple):
    """What a subject knows of its own work, for its result."""

    notes: Sequence[str] = ()
    changed: float | None = None  # the share of operations that changed their slot
    blocks: int | None = None  # in the grid of a launch
    bytes: ByteCounts | None = None


class Subject(Protocol):
    """One backend's kernel in one case. Any method may raise `Failure`."""

    limits: Limits

    def compile(self) -> None:
        """Build and load the kernel. This may take as long as a compiler needs."""

    def verify(self) -> None:
        """Launch for the first time, and make the checks that need no timed work."""

    def arrive(self, visit: int) -> None:
        """A visit begins. Other cases may have run since the last."""

    def run(self, launches: Launches) -> Timing:
        """Reset, then time the launches together."""

    def check_sample(self, launches: Launches) -> None:
        """Raise `Wrong` unless the last `run`, of these launches, left what it should."""

    def facts(self, plan: Plan) -> SubjectFacts:
        """Called once, after the last sample."""
