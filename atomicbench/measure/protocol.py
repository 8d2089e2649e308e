"""The one protocol for every device, backend and probe: pilots, then visits of paired samples."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.measure import plan as planning
from atomicbench.measure.job import Faults, Key, Observer
from atomicbench.measure.plan import Pilot, Plan
from atomicbench.measure.rules import PRECISION, Rules
from atomicbench.measure.subject import Findings, Launches, Subject
from atomicbench.measure.watch import COMPILE_S
from atomicbench.results.statistics import MIN_VISITS, estimate, over_visits, ratios
from atomicbench.units import ceil_div
from atomicbench.workload.work import Launch

MAX_VISITS = 64
RETAKES = 3
MAX_COST_GAP = 10  # backends this far apart get slices of their own
MAX_OVERHEAD = 0.1  # of a sample; with more, the launchers are being compared


@dataclass(eq=False)
class Entry:
    """One backend in one case: its subject, and what the protocol has found so far."""

    key: Key
    subject: Subject
    failure: Failure | None = None
    cost: Pilot = Pilot(0, 0)  # noqa: RUF009
    plan: Plan = Plan(1, 1, 1)  # noqa: RUF009
    next_samples: Iterator[Launches] = field(init=False)
    ns_per_op: list[float] = field(default_factory=list)
    visits: list[int] = field(default_factory=list)  # of each sample
    sm_clocks_mhz: set[int] = field(default_factory=set)
    memory_clocks_mhz: set[int] = field(default_factory=set)
    operations: int = 0
    must_reach_n: bool = True
    launch_bound: bool = False
    facts: Findings = Findings()  # noqa: RUF009
    doubts: Counter[str] = field(default_factory=Counter)


def take_samples(batch: Sequence["Measurement"], device: Device, observer: Observer) -> None:
    """Visit each measurement of the batch in turn until all have enough samples.

    Going round keeps the visits of one measurement apart in time.
    """
    due_s = dict.fromkeys(batch, 0.0)
    while pending := [measurement for measurement in batch if measurement.wants_visit()]:
        observer.visiting(1 + min(measurement.visits for measurement in pending))
        for measurement in pending:
            if (early_s := due_s[measurement] - device.clock()) > 0:
                device.pause(early_s)
            due_s[measurement] = device.clock() + measurement.gap_s
            if measurement.gap_s:  # a probe has none, and must keep its caches
                device.move()
            disturbances = device.watch()
            measurement.visit()
            measurement.disturbed_visits.update(disturbances())
    for measurement in batch:
        measurement.conclude()
    device.rest()


class Measurement:
    """One group of cases, whose subjects all take turns.

    Call `check`, then `calibrate`, then pass it to `take_samples`.
    """

    def __init__(
        self,
        subjects: Mapping[Key, Subject],
        rules: Rules,
        faults: Faults,
        observer: Observer,
    ) -> None:
        self.rules, self._observer = rules, observer
        self.entries = [Entry(key, subject) for key, subject in subjects.items()]
        self._cases: dict[int, list[Entry]] = {}
        for entry in self.entries:
            self._cases.setdefault(entry.key.case, []).append(entry)
            fault = faults.get(entry.key)
            if fault and not fault.may_narrow:
                entry.failure = Failure(fault.reason)
        self._budget_s = rules.budget_s * len(self._cases)
        self._timeout_s = rules.timeout_s * len(self._cases)
        self._patience_s = max(rules.patience_s, rules.timeout_s)
        self._sample_s = min(
            planning.MAX_SAMPLE_S, self._timeout_s / len(self.entries) / (2 * MIN_VISITS)
        )
        self._rng = random.Random(repr(rules.seed))
        self.gap_s = min(rules.pace.gap_s, rules.budget_s / 4)
        self.visits = self._rounds = 0
        self.disturbed_visits = Counter[str]()  # by what disturbed them
        self._spent_s = self._timed_s = self._checking_s = 0.0

    def _live(self, entries: list[Entry] | None = None) -> list[Entry]:
        return [entry for entry in entries or self.entries if entry.failure is None]

    @contextmanager
    def _guard(self, entry: Entry, allowed_s: float | None = None) -> Iterator[Subject]:
        self._observer.step(entry.key, allowed_s or self._patience_s)
        try:
            yield entry.subject
        except Failure as failure:
            entry.failure = failure
        self._observer.step(None, COMPILE_S)

    def check(self) -> None:
        """Load each kernel, and make the checks that need no timed work."""
        for entry in self._live():
            with self._guard(entry, COMPILE_S) as subject:
                subject.compile()
        for entry in self._live():
            with self._guard(entry) as subject:
                subject.vet()

    def calibrate(self) -> None:
        """Find what an operation costs, and from that the size of a sample and of a visit."""
        for entry in self._live():
            self._pilot(entry)
        for case in self._cases.values():
            self._plan(self._live(case))
        self._size_visits()

    def _pilot(self, entry: Entry) -> None:
        rules = self.rules

        def time_s(size: int) -> float:
            self._observer.step(entry.key, self._patience_s)
            seconds = entry.subject.run([Launch(0, size)]).seconds
            took = f"{size:,} operations took {seconds * 1e3:.4f} ms"
            self._observer.detail(f"{entry.key.backend}: {took}")
            return seconds

        with self._guard(entry) as subject:
            ceiling_s = self._sample_s / (rules.iterations or rules.pace.min_launches)
            entry.cost = planning.pilot(time_s, subject.limits, rules.pace, ceiling_s)

    def _plan(self, entries: list[Entry]) -> None:
        """Backends get the baseline's slices, unless their cost is far from its cost."""
        rules = self.rules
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
                entry.plan, entry.next_samples = plan, plan.samples()
                sample = f"{plan.iterations} × {plan.launch_ops:,} operations"
                self._observer.detail(f"{entry.key.backend}: a sample is {sample}")
            entries = [entry for entry in entries if entry not in near]

    def _size_visits(self) -> None:
        """The first visits share one pass between them."""
        rules, live = self.rules, self._live()
        round_s = sum(e.plan.launch_ops * e.plan.iterations * e.cost.s_per_op for e in live)
        for entry in live:
            in_time = entry.plan.samples_per_pass * round_s <= self._timeout_s
            entry.must_reach_n = in_time or not rules.spares_timeout
        one_pass = max((e.plan.samples_per_pass for e in live if e.must_reach_n), default=1)
        affordable = int(self._budget_s / (4 * MIN_VISITS) / round_s) if live else 0
        self._pairs = max(ceil_div(one_pass, MIN_VISITS), min(affordable, rules.pace.pairs))
        self.expected_s = min(
            (rules.samples or MIN_VISITS * self._pairs) * round_s, self._timeout_s
        )
        self._observer.expect(self.expected_s)

    def wants_visit(self) -> bool:
        """The counts, the precision and the time decide.

        The verdict never does, since stopping on it would favour false winners.
        """
        live, samples = self._live(), self.rules.samples
        if not live or self._spent_s >= self._timeout_s:
            return False
        if samples:
            return self._rounds < samples
        if self.visits < MIN_VISITS or any(
            e.must_reach_n and e.operations < e.plan.n for e in live
        ):
            return True
        # `same` needs the whole interval inside the threshold, so a low one asks for more.
        wanted = min(PRECISION, self.rules.threshold / 2)
        if self._spent_s >= self._budget_s:
            wanted = max(wanted, (self.rules.limit or math.inf) / 4)
        return self.visits < MAX_VISITS and wanted < math.inf and not self._within(wanted)

    def visit(self) -> None:
        """The backends take turns, in random order."""
        rules, pairs, start = self.rules, self._pairs, self.rules.clock()
        if rules.samples:
            pairs = ceil_div(rules.samples - self._rounds, max(1, MIN_VISITS - self.visits))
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
        order, clock = self._live(), self.rules.clock
        self._rng.shuffle(order)
        # On a large array a check can cost more than its sample. Then some rounds go without.
        checked = self._checking_s <= max(self._timed_s, 0.1)
        for entry in order:
            with self._guard(entry) as subject:
                launches = next(entry.next_samples)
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
        if timing.clocks_mhz:
            sm_mhz, memory_mhz = timing.clocks_mhz
            entry.sm_clocks_mhz.add(sm_mhz)
            entry.memory_clocks_mhz.add(memory_mhz)
        entry.operations += operations
        if timing.doubt:
            entry.doubts[timing.doubt] += 1
        return timing.seconds

    def _within(self, wanted: float) -> bool:
        """Whether every interval that a verdict rests on is this close to its median, each way.

        That is each backend's ratio to its own baseline, or its time if a case has no ratio.
        """
        for case in self._cases.values():
            live = {entry.key.backend: entry for entry in self._live(case)}
            series = []
            for label, entry in live.items():
                baseline = live.get(self.rules.baselines.get(label, case[0].key.backend))
                if baseline and baseline is not entry:
                    series.append((ratios(entry.ns_per_op, baseline.ns_per_op), entry.visits))
            for values, visits in series or [(e.ns_per_op, e.visits) for e in live.values()]:
                found = over_visits(values, visits)
                if not (found and found.narrower_than(wanted)):
                    return False
        return True

    def conclude(self) -> None:
        """Time empty launches to find their overhead, and collect each subject's facts."""
        for entry in self._live():
            with self._guard(entry) as subject:
                plan = entry.plan
                empty = [Launch(0, 0)] * plan.iterations
                overhead_ns = 1e9 * min(subject.run(empty).seconds for _ in range(3))
                typical = estimate(entry.ns_per_op)
                sample_ns = typical.median * plan.launch_ops * plan.iterations if typical else 0
                entry.launch_bound = overhead_ns >= MAX_OVERHEAD * sample_ns
                entry.facts = subject.facts(plan)

    def disturbances(self) -> list[str]:
        """What disturbed a quarter of the visits. Rarer ones already show in the interval."""
        return [what for what, visits in self.disturbed_visits.items() if visits >= self.visits / 4]
