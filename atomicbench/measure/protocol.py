"""The one protocol for every device, backend and probe: pilots, then visits of paired samples."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from atomicbench import units
from atomicbench.devices.interface import Pace
from atomicbench.errors import Failure
from atomicbench.measure import plan as planning
from atomicbench.measure.plan import Pilot, Plan
from atomicbench.measure.subject import (
    COMPILE_S,
    MIN_PATIENCE_S,
    Findings,
    Launches,
    Observer,
    Subject,
)
from atomicbench.results.statistics import MIN_VISITS, estimate, over_visits, ratios
from atomicbench.workload.work import Launch

MAX_VISITS = 64
PRECISION = 0.01
RETAKES = 3
MAX_COST_GAP = 10  # backends this far apart get slices of their own
MAX_OVERHEAD = 0.1  # of a sample; with more, the launchers are being compared


@dataclass(frozen=True)
class Rules:
    pace: Pace
    budget_s: float
    timeout_s: float
    threshold: float = 2 * PRECISION
    limit: float | None = None  # of a gate, which fails an interval that is too wide to judge
    iterations: int | None = None
    samples: int | None = None
    spares_timeout: bool = False  # whether a backend that cannot reach N may stop before it
    seed: object = 0
    longer_pass: str = ""  # how a user gets one
    patience_s: float = MIN_PATIENCE_S  # a step that outlasts this and the timeout is a hang
    clock: Callable[[], float] = time.perf_counter


@dataclass
class Entry:
    """A subject, and what the protocol found."""

    name: str
    subject: Subject
    number: int = 0  # by which a fault is blamed on it
    failure: Failure | None = None
    cost: Pilot = Pilot(0, 0)  # noqa: RUF009
    plan: Plan = Plan(1, 1, 1)  # noqa: RUF009
    ns_per_op: list[float] = field(default_factory=list)
    visits: list[int] = field(default_factory=list)  # of each sample
    clocks_mhz: set[tuple[int, int]] = field(default_factory=set)
    operations: int = 0
    must_reach_n: bool = True
    launch_bound: bool = False
    facts: Findings = Findings()  # noqa: RUF009
    notes: list[str] = field(default_factory=list)
    doubts: Counter[str] = field(default_factory=Counter)


class Measurement:
    """Measures cases together. A case is a list of entries, its baseline first."""

    def __init__(self, cases: list[list[Entry]], rules: Rules, observer: Observer) -> None:
        self.cases, self._rules, self._observer = cases, rules, observer
        self._entries = [entry for case in cases for entry in case]
        self._budget_s = rules.budget_s * len(cases)
        self._timeout_s = rules.timeout_s * len(cases)
        self._patience_s = max(rules.patience_s, rules.timeout_s)
        self._sample_s = min(
            planning.MAX_SAMPLE_S, self._timeout_s / len(self._entries) / (2 * MIN_VISITS)
        )
        self._rng = random.Random(repr(rules.seed))
        self.gap_s = min(rules.pace.gap_s, rules.budget_s / 4)
        self.visits = self._rounds = 0
        self._spent_s = self._timed_s = self._checking_s = 0.0

    def _live(self, entries: list[Entry] | None = None) -> list[Entry]:
        return [entry for entry in entries or self._entries if entry.failure is None]

    @contextmanager
    def _guard(self, entry: Entry, allowed_s: float | None = None) -> Iterator[Subject]:
        self._observer.step(entry.number, allowed_s or self._patience_s)
        try:
            yield entry.subject
        except Failure as failure:
            entry.failure = failure
        self._observer.step(None, COMPILE_S)

    def prepare(self) -> None:
        for entry in self._live():
            with self._guard(entry, COMPILE_S) as subject:
                subject.compile()
        for entry in self._live():
            with self._guard(entry) as subject:
                subject.vet()
        for entry in self._live():
            self._pilot(entry)
        for case in self.cases:
            self._plan(self._live(case))
        self._streams = {id(entry): entry.plan.samples() for entry in self._entries}
        self._size_visits()

    def _pilot(self, entry: Entry) -> None:
        rules = self._rules

        def time_s(size: int) -> float:
            self._observer.step(entry.number, self._patience_s)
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

    def _size_visits(self) -> None:
        """The first visits share one pass between them."""
        rules, live = self._rules, self._live()
        round_s = sum(e.plan.launch_ops * e.plan.iterations * e.cost.s_per_op for e in live)
        for entry in live:
            in_time = entry.plan.samples_per_pass * round_s <= self._timeout_s
            entry.must_reach_n = in_time or not rules.spares_timeout
        one_pass = max((e.plan.samples_per_pass for e in live if e.must_reach_n), default=1)
        affordable = int(self._budget_s / (4 * MIN_VISITS) / round_s) if live else 0
        self._pairs = max(-(-one_pass // MIN_VISITS), min(affordable, rules.pace.pairs))
        self.expected_s = min(
            (rules.samples or MIN_VISITS * self._pairs) * round_s, self._timeout_s
        )
        self._observer.expect(self.expected_s)

    def wants_visit(self) -> bool:
        """The counts, the precision and the time decide.

        The verdict never does, since stopping on it would favour false winners.
        """
        live, samples = self._live(), self._rules.samples
        if not live or self._spent_s >= self._timeout_s:
            return False
        if samples:
            return self._rounds < samples
        if self.visits < MIN_VISITS or any(
            e.must_reach_n and e.operations < e.plan.n for e in live
        ):
            return True
        # `same` needs the whole interval inside the threshold, so a low one asks for more.
        wanted = min(PRECISION, self._rules.threshold / 2)
        if self._spent_s >= self._budget_s:
            wanted = max(wanted, (self._rules.limit or math.inf) / 4)
        return self.visits < MAX_VISITS and wanted < math.inf and not self._within(wanted)

    def visit(self) -> None:
        """The backends take turns, in random order."""
        rules, pairs, start = self._rules, self._pairs, self._rules.clock()
        if rules.samples:
            pairs = -((self._rounds - rules.samples) // max(1, MIN_VISITS - self.visits))
        for entry in self._live():
            with self._guard(entry) as subject:
                subject.arrive(self.visits)
        # However slow it turns out, the timeout leaves room for enough visits.
        allowed_s = min(self._timeout_s / (MIN_VISITS + 2), self._timeout_s - self._spent_s)
        for _ in range(pairs):
            self._round()
            if rules.clock() - start >= allowed_s:
                break
        self.visits += 1
        self._spent_s += rules.clock() - start

    def _round(self) -> None:
        order, clock = self._live(), self._rules.clock
        self._rng.shuffle(order)
        # On a large array a check can cost more than its sample. Then some rounds go without.
        checked = self._checking_s <= max(self._timed_s, 0.1)
        for entry in order:
            with self._guard(entry) as subject:
                launches = next(self._streams[id(entry)])
                self._timed_s += self._take(entry, launches)
                if checked:
                    self._observer.step(None, COMPILE_S)
                    before = clock()
                    subject.check(launches)
                    self._checking_s += clock() - before
        self._rounds += 1

    def _take(self, entry: Entry, launches: Launches) -> float:
        for _ in range(1 + RETAKES):
            timing = entry.subject.run(launches)
            if not timing.doubt or timing.seconds > self._sample_s / RETAKES:
                break
        operations = sum(launch.size for launch in launches)
        entry.ns_per_op.append(1e9 * timing.seconds / operations)
        entry.visits.append(self.visits)
        entry.clocks_mhz.update(filter(None, [timing.clocks_mhz]))
        entry.operations += operations
        entry.doubts[timing.doubt] += 1
        return timing.seconds

    def _within(self, wanted: float) -> bool:
        for case in self.cases:
            live = self._live(case)
            series = [ratios(entry.ns_per_op, live[0].ns_per_op) for entry in live[1:]]
            found = [
                over_visits(one, live[0].visits) for one in series or [e.ns_per_op for e in live]
            ]
            if not all(one and one.narrower_than(wanted) for one in found):
                return False
        return True

    def conclude(self, disturbances: Sequence[str] = ()) -> None:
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
                entry.notes = [*entry.facts.notes, *self._doubts(entry), *disturbances]

    def _doubts(self, entry: Entry) -> Iterator[str]:
        if entry.launch_bound:
            cure = self._rules.longer_pass if entry.plan.slices == 1 else ""
            yield "launch-bound, so there is no winner" + (cure and f"; {cure}")
        if entry.operations < entry.plan.n:
            cure = "--samples" if len(entry.ns_per_op) == self._rules.samples else "--timeout"
            typical = estimate(entry.ns_per_op)
            whole = units.duration(entry.plan.n * (typical.median if typical else 0) / 1e9)
            yield (
                f"stopped after {units.rough_count(entry.operations)} of "
                f"{units.count(entry.plan.n)} operations, which would take it {whole}; "
                f"raise {cure} to reach N"
            )
        for name, seen in zip(("SM", "memory"), zip(*entry.clocks_mhz, strict=True), strict=False):
            if max(seen) > (1 + PRECISION) * min(seen):
                yield f"the GPU's {name} clock changed while this was timed"
        for doubt, times in entry.doubts.items():
            if doubt and times > len(entry.ns_per_op) / 4:
                yield f"in many samples {doubt}"
