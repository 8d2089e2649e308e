"""What the protocol knows so far of one backend in one case."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from atomicbench.devices.interface import Timing
from atomicbench.errors import Failure
from atomicbench.results.paddings import Pairs, fastest_times
from atomicbench.results.statistics import Estimate, over_visits
from atomicbench.timing.plan import Pilot, Plan
from atomicbench.timing.rules import Rules
from atomicbench.timing.subject import Launches, Subject, SubjectFacts
from atomicbench.worker.job import Key


@dataclass(eq=False)
class Entry:
    key: Key
    subject: Subject
    failure: Failure | None = None  # once it is set, the entry takes no more turns

    # From the calibration.
    cost: Pilot = field(init=False)
    plan: Plan = field(init=False)
    next_samples: Iterator[Launches] = field(init=False)
    must_reach_n: bool = True

    # From the samples.
    ns_per_op: list[float] = field(default_factory=list)
    visits: list[int] = field(default_factory=list)  # in which each sample was taken
    operations: int = 0
    doubts: Counter[str] = field(default_factory=Counter)  # how many samples had each
    sm_clocks_mhz: set[int] = field(default_factory=set)
    memory_clocks_mhz: set[int] = field(default_factory=set)

    # From after the last sample.
    launch_bound: bool = False
    facts: SubjectFacts = field(init=False)

    def add_sample(self, launches: Launches, timing: Timing, visit: int) -> None:
        operations = sum(launch.size for launch in launches)
        self.ns_per_op.append(1e9 * timing.seconds / operations)
        self.visits.append(visit)
        self.operations += operations
        if timing.doubt:
            self.doubts[timing.doubt] += 1
        if timing.clocks_mhz:
            sm_mhz, memory_mhz = timing.clocks_mhz
            self.sm_clocks_mhz.add(sm_mhz)
            self.memory_clocks_mhz.add(memory_mhz)

    def own_estimate(self, paddings: int) -> Estimate | None:
        return over_visits(fastest_times(self.ns_per_op, self.visits, paddings), self.visits)


def live(entries: Sequence[Entry]) -> list[Entry]:
    """Those that have not failed."""
    return [entry for entry in entries if entry.failure is None]


def is_narrow(case: Sequence[Entry], rules: Rules, share: float) -> bool:
    """Whether every interval that the case's verdicts rest on is within `share` of its median.

    That is each backend's ratio to its own baseline, which is the first backend unless the rules
    name another. If the case has no ratio, the times themselves are judged.
    """
    by_label = {entry.key.backend: entry for entry in live(case)}
    estimates = []
    for label, entry in by_label.items():
        baseline = by_label.get(rules.baselines.get(label, case[0].key.backend))
        if baseline and baseline is not entry:
            pairs = Pairs(entry.ns_per_op, baseline.ns_per_op, entry.visits, rules.paddings)
            estimates.append(over_visits(pairs.ratios, entry.visits))
    if not estimates:
        estimates = [entry.own_estimate(rules.paddings) for entry in by_label.values()]
    return all(estimate and estimate.narrower_than(share) for estimate in estimates)
