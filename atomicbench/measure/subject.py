"""The interface between the timing protocol and a kernel under test."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from atomicbench.devices.interface import Timing
from atomicbench.measure.plan import Limits, Plan
from atomicbench.results.records import ByteCounts
from atomicbench.workload.work import Launch

Launches = Sequence[Launch]


class Findings(NamedTuple):
    notes: Sequence[str] = ()
    changed: float | None = None
    blocks: int | None = None
    bytes: ByteCounts | None = None


class Subject(Protocol):
    """One backend's kernel in one case. Any method may raise `Failure`."""

    limits: Limits

    def compile(self) -> None: ...

    def vet(self) -> None:
        """Launch for the first time, and make the checks that need no timed work."""

    def arrive(self, visit: int) -> None:
        """A visit begins. Other cases may have run since the last."""

    def run(self, launches: Launches) -> Timing:
        """Reset, then time the launches together."""

    def check(self, launches: Launches) -> None:
        """Judge what the last `run` left."""

    def facts(self, plan: Plan) -> Findings: ...
