"""The one protocol for every device, backend and probe: pilots, then samples taken in turns."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from atomicbench import units
from atomicbench.devices.interface import Pace, Timing
from atomicbench.errors import Failure
from atomicbench.measure import plan as planning
from atomicbench.measure.plan import Limits, Pilot, Plan
from atomicbench.results.records import ByteCounts
from atomicbench.results.statistics import estimate, paired_ratio
from atomicbench.workload.work import Launch

MIN_SAMPLES, MAX_SAMPLES = 10, 2000
PRECISION = 0.01
RETAKES = 3
MAX_COST_GAP = 10  # backends this far apart get slices of their own
MAX_OVERHEAD = 0.1  # of a sample; with more, the launchers are being compared
COMPILE_S = 600
MIN_PATIENCE_S = 5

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

    def run(self, launches: Launches) -> Timing:
        """Reset, then time the launches together."""

    def check(self, launches: Launches) -> None:
        """Judge what the last `run` left."""

    def facts(self, plan: Plan) -> Findings: ...


class Observer(Protocol):
    def step(
        self, entry: int | None, allowed_s: float, doing: str = "", may_narrow: bool = False
    ) -> None:
        """Until the next call, a crash or a hang is this entry's."""

    def expect(self, seconds: float) -> None: ...

    def detail(self, line: str) -> None: ...


@dataclass(frozen=True)
class Rules:
    pace: Pace
    budget_s: float
    timeout_s: float
    threshold: float = 2 * PRECISION
    iterations: int | None = None
    samples: int | None = None
    seed: object = 0
    longer_pass: str = ""  # how a user gets one
    patience_s: float = MIN_PATIENCE_S  # a step that outlasts this and the timeout is a hang
    clock: Callable[[], float] = time.perf_counter


@dataclass
class Entry:
    """A subject, and what the protocol found."""

    name: str
    subject: Subject
    failure: Failure | None = None
    cost: Pilot = Pilot(0, 0)  # noqa: RUF009
    plan: Plan = Plan(1, 1, 1)  # noqa: RUF009
    ns_per_op: list[float] = field(default_factory=list)
    operations: int = 0
    launch_bound: bool = False
    facts: Findings = Findings()  # noqa: RUF009
    notes: list[str] = field(default_factory=list)
    doubts: Counter[str] = field(default_factory=Counter)


class Measurement:
    """Measures cases together. A case is a list of entries, its baseline first."""

    def __init__(self, cases: list[list[Entry]], rules: Rules, observer: Observer) -> None:
        self._cases, self._rules, self._observer = cases, rules, observer
        self._entries = [entry for case in cases for entry in case]
        self._numbers = {id(entry): number for number, entry in enumerate(self._entries)}
        self._budget_s = rules.budget_s * len(cases)
        self._timeout_s = rules.timeout_s * len(cases)
        self._patience_s = max(rules.patience_s, rules.timeout_s)
        self._sample_s = min(
            planning.MAX_SAMPLE_S, self._timeout_s / len(self._entries) / (1.5 * MIN_SAMPLES)
        )

    def _live(self, entries: list[Entry] | None = None) -> list[Entry]:
        return [entry for entry in entries or self._entries if entry.failure is None]

    @contextmanager
    def _guard(self, entry: Entry, allowed_s: float | None = None) -> Iterator[Subject]:
        self._observer.step(self._numbers[id(entry)], allowed_s or self._patience_s)
        try:
            yield entry.subject
        except Failure as failure:
            entry.failure = failure
        self._observer.step(None, COMPILE_S)

    def prepare(self) -> None:
        """Everything is compiled before anything is timed."""
        for entry in self._live():
            with self._guard(entry, COMPILE_S) as subject:
                subject.compile()
        for entry in self._live():
            with self._guard(entry) as subject:
                subject.vet()
        for entry in self._live():
            self._pilot(entry)
        for case in self._cases:
            self._plan(self._live(case))

    def _pilot(self, entry: Entry) -> None:
        rules = self._rules

        def time_s(size: int) -> float:
            self._observer.step(self._numbers[id(entry)], self._patience_s)
            seconds = entry.subject.run([Launch(0, size)]).seconds
            self._observer.detail(f"{entry.name}: {size:,} operations took {seconds * 1e3:.4f} ms")
            return seconds

        with self._guard(entry) as subject:
            ceiling_s = self._sample_s / (rules.iterations or rules.pace.min_launches)
            entry.cost = planning.pilot(time_s, subject.limits, rules.pace, ceiling_s)

    def _plan(self, entries: list[Entry]) -> None:
        """Backends get the baseline's slices, unless their cost is far from its cost."""
        rules = self._rules
        while entries:
            baseline = entries[0].cost.s_per_op
            near = [
                entry
                for entry in entries
                if 1 / MAX_COST_GAP <= entry.cost.s_per_op / baseline <= MAX_COST_GAP
            ]
            cost = Pilot(max(e.cost.s_per_op for e in near), min(e.cost.most for e in near))
            limits = entries[0].subject.limits
            plan = planning.plan(
                limits, cost, rules.pace, self._sample_s, rules.iterations, rules.samples
            )
            for entry in near:
                entry.plan = plan
                self._observer.detail(
                    f"{entry.name}: a sample is {plan.iterations} × {plan.launch_ops:,} operations"
                )
            entries = [entry for entry in entries if all(entry is not other for other in near)]

    def _expected_s(self) -> float:
        plans = [(entry.plan, entry.cost.s_per_op) for entry in self._live()]
        passes = [-(-plan.slices // plan.iterations) for plan, _ in plans]
        rounds = self._rules.samples or max([MIN_SAMPLES, *passes])
        round_s = sum(plan.launch_ops * plan.iterations * cost for plan, cost in plans)
        return min(rounds * round_s, self._timeout_s)

    def sample(self) -> None:
        """Take turns in random order until the counts, the precision or the time say to stop.

        The verdict never decides, since stopping on it would favour false winners.
        """
        rules, clock = self._rules, self._rules.clock
        self._observer.expect(self._expected_s())
        rng, start = random.Random(repr(rules.seed)), clock()
        streams = {id(entry): entry.plan.samples() for entry in self._entries}
        rounds, next_look, timed_s, checking_s = 0, 0.0, 0.0, 0.0
        while order := self._live():
            rng.shuffle(order)
            # On a large array a check can cost more than its sample. Then some rounds go without.
            checked = checking_s <= max(timed_s, 0.1)
            for entry in order:
                with self._guard(entry) as subject:
                    launches = next(streams[id(entry)])
                    timed_s += self._take(entry, launches)
                    if checked:
                        self._observer.step(None, COMPILE_S)
                        before = clock()
                        subject.check(launches)
                        checking_s += clock() - before
            rounds, elapsed = rounds + 1, clock() - start
            if rounds == rules.samples or elapsed >= self._timeout_s:
                break
            if rules.samples or rounds < MIN_SAMPLES:
                continue
            if all(entry.operations >= entry.plan.n for entry in self._live()):
                if elapsed >= self._budget_s or rounds >= MAX_SAMPLES:
                    break
                if rounds >= next_look:  # a look sorts every sample, so it is not taken each round
                    if self._precise():
                        break
                    next_look = 1.1 * rounds

    def _take(self, entry: Entry, launches: Launches) -> float:
        for _ in range(1 + RETAKES):
            timing = entry.subject.run(launches)
            if not timing.doubt or timing.seconds > self._sample_s / RETAKES:
                break
        operations = sum(launch.size for launch in launches)
        entry.ns_per_op.append(1e9 * timing.seconds / operations)
        entry.operations += operations
        entry.doubts[timing.doubt] += 1
        return timing.seconds

    def _precise(self) -> bool:
        """`same` needs the whole interval inside the threshold, so a low one asks for more."""
        wanted = min(PRECISION, self._rules.threshold / 2)
        for case in self._cases:
            times = [entry.ns_per_op for entry in self._live(case)]
            found = [paired_ratio(t, times[0]) for t in times[1:]] or map(estimate, times)
            if not all(one and one.narrower_than(wanted) for one in found):
                return False
        return True

    def conclude(self) -> None:
        """A row never hides a doubt."""
        for entry in self._live():
            with self._guard(entry) as subject:
                plan = entry.plan
                empty = [Launch(0, 0)] * plan.iterations
                overhead_ns = 1e9 * min(subject.run(empty).seconds for _ in range(3))
                typical = estimate(entry.ns_per_op)
                sample_ns = typical.median * plan.launch_ops * plan.iterations if typical else 0
                entry.launch_bound = overhead_ns >= MAX_OVERHEAD * sample_ns
                entry.facts = subject.facts(plan)
                entry.notes = [*entry.facts.notes, *self._doubts(entry)]

    def _doubts(self, entry: Entry) -> Iterator[str]:
        if entry.launch_bound:
            cure = self._rules.longer_pass if entry.plan.slices == 1 else ""
            yield "launch-bound, so there is no winner" + (cure and f"; {cure}")
        if entry.operations < entry.plan.n:
            cure = "--samples" if len(entry.ns_per_op) == self._rules.samples else "--timeout"
            yield (
                f"stopped after {units.rough_count(entry.operations)} of "
                f"{units.count(entry.plan.n)} operations; raise {cure} to reach N"
            )
        for doubt, times in entry.doubts.items():
            if doubt and times > len(entry.ns_per_op) / 4:
                yield f"in many samples {doubt}"
