"""The one timing protocol, for every device, backend and probe.

A sample times one subject's launches. In a round, every subject of a group takes one sample. A
visit is some rounds in a row, and a group gets at least eight visits, apart in time.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from atomicbench.devices.interface import Device, Timing
from atomicbench.errors import Failure
from atomicbench.results.statistics import MIN_VISITS, estimate
from atomicbench.timing.entry import Entry, is_narrow, live
from atomicbench.timing.plan import MAX_SAMPLE_S, Pilot, pilot, plan
from atomicbench.timing.rules import PRECISION, Rules
from atomicbench.timing.subject import Launches, Subject
from atomicbench.units import ceil_div
from atomicbench.worker.job import Faults, Key, Observer
from atomicbench.worker.watch import COMPILE_S
from atomicbench.workload.work import Launch

MAX_VISITS = 64
RETAKES = 3  # of a sample that the device doubts
MAX_COST_GAP = 10  # backends whose costs differ by a larger factor get their own launch sizes
MAX_OVERHEAD = 0.1  # if empty launches take this share of a sample, its result is launch-bound
FREE_CHECKING_S = 0.1  # checks may always take this long, even if the samples took less


def take_samples(batch: Sequence["Measurement"], device: Device, observer: Observer) -> None:
    """Visit each measurement of the batch in turn, until all have enough samples.

    Going round keeps the visits of one measurement apart in time.
    """
    due_s = dict.fromkeys(batch, 0.0)
    extra_s = 0.0  # spent on visits that only narrow an interval
    while pending := [measurement for measurement in batch if measurement.wants_visit(extra_s)]:
        observer.visiting(1 + min(measurement.visits for measurement in pending))
        for measurement in pending:
            start_s, is_extra = device.clock(), not measurement.is_unfinished()
            if due_s[measurement] > start_s:
                device.pause(due_s[measurement] - start_s)
            due_s[measurement] = device.clock() + measurement.gap_s
            if measurement.gap_s:  # a probe has none, and must keep its caches
                device.move()
            disturbances = device.watch()
            measurement.visit()
            measurement.disturbed_visits.update(disturbances())
            if is_extra:
                extra_s += device.clock() - start_s
    for measurement in batch:
        measurement.conclude()
    device.rest()


class Measurement:
    """One group of cases, whose subjects all take turns.

    Call `verify`, then `calibrate`, then pass it to `take_samples`.
    """

    def __init__(
        self, subjects: Mapping[Key, Subject], rules: Rules, faults: Faults, observer: Observer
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
        self._longest_sample_s = min(
            MAX_SAMPLE_S, self._timeout_s / len(self.entries) / (2 * MIN_VISITS)
        )
        self._rng = random.Random(repr(rules.seed))
        self.gap_s = min(rules.pace.gap_s, rules.budget_s / 4)  # from one visit to the next
        self.visits = self._rounds = 0
        self.disturbed_visits = Counter[str]()  # by what disturbed them
        self._spent_s = self._timed_s = self._checking_s = 0.0

    @contextmanager
    def _blaming(self, entry: Entry, allowed_s: float | None = None) -> Iterator[None]:
        """Blame this entry for a `Failure`, a crash or a hang in the body. The others go on."""
        self._observer.step(entry.key, allowed_s or self._patience_s)
        try:
            yield
        except Failure as failure:
            entry.failure = failure.detached()
        self._observer.step(None, COMPILE_S)

    def verify(self) -> None:
        """Load each kernel, and make the checks that need no timed work."""
        for entry in live(self.entries):
            with self._blaming(entry, COMPILE_S):
                entry.subject.compile()
        for entry in live(self.entries):
            with self._blaming(entry):
                entry.subject.verify()

    def calibrate(self) -> None:
        """Find what an operation costs, and from that the size of a sample and of a visit."""
        for entry in live(self.entries):
            with self._blaming(entry):
                entry.cost = self._pilot(entry)
        for case in self._cases.values():
            self._plan_samples(live(case))
        self._plan_visits()
        self._observer.expect(self.expected_s)

    def _pilot(self, entry: Entry) -> Pilot:
        def time_s(size: int) -> float:
            self._observer.step(entry.key, self._patience_s)
            seconds = entry.subject.run([Launch(0, size)]).seconds
            took = f"{size:,} operations took {seconds * 1e3:.4f} ms"
            self._observer.detail(f"{entry.key.backend}: {took}")
            return seconds

        pace = self.rules.pace
        ceiling_s = self._longest_sample_s / (self.rules.iterations or pace.min_launches)
        return pilot(time_s, entry.subject.limits, pace, ceiling_s)

    def _plan_samples(self, entries: list[Entry]) -> None:
        """Give the backends of a case the same launch sizes, unless their costs are far apart."""
        rules = self.rules
        while entries:
            first = entries[0]
            near = [
                entry
                for entry in entries
                if 1 / MAX_COST_GAP <= entry.cost.s_per_op / first.cost.s_per_op <= MAX_COST_GAP
            ]
            cost = Pilot(max(e.cost.s_per_op for e in near), min(e.cost.most for e in near))
            limits, sample_s = first.subject.limits, self._longest_sample_s
            shared = plan(limits, cost, rules.pace, sample_s, rules.iterations, rules.samples)
            for entry in near:
                entry.plan, entry.next_samples = shared, shared.samples()
                sample = f"{shared.iterations} × {shared.launch_ops:,} operations"
                self._observer.detail(f"{entry.key.backend}: a sample is {sample}")
            entries = [entry for entry in entries if entry not in near]

    def _plan_visits(self) -> None:
        """Choose the rounds in a visit, so that the first visits time all N operations."""
        rules, entries = self.rules, live(self.entries)
        round_s = sum(e.plan.launch_ops * e.plan.iterations * e.cost.s_per_op for e in entries)
        for entry in entries:
            in_time = entry.plan.samples_per_pass * round_s <= self._timeout_s
            entry.must_reach_n = in_time or not rules.spares_timeout
        one_pass = max((e.plan.samples_per_pass for e in entries if e.must_reach_n), default=1)
        # Beyond that pass, the first visits may take a quarter of the budget.
        affordable = int(self._budget_s / (4 * MIN_VISITS) / round_s) if entries else 0
        rounds = max(ceil_div(one_pass, MIN_VISITS), min(affordable, rules.pace.pairs))
        self.expected_s = min((rules.samples or MIN_VISITS * rounds) * round_s, self._timeout_s)
        if rounds >= rules.halved_from_rounds and not rules.samples:
            rounds, self.gap_s = ceil_div(rounds, 2), self.gap_s / 2
        self._rounds_per_visit = rounds

    def is_unfinished(self) -> bool:
        """Whether it still lacks samples that it must have, however narrow its intervals are."""
        if self.rules.samples:
            return self._rounds < self.rules.samples
        return self.visits < MIN_VISITS or any(
            entry.must_reach_n and entry.operations < entry.plan.n for entry in live(self.entries)
        )

    def wants_visit(self, batch_extra_s: float = 0) -> bool:
        """Whether to go on, given what the batch has spent on narrowing intervals.

        The verdict has no say in this, since stopping on it would favour false winners.
        """
        rules = self.rules
        if not live(self.entries) or self._spent_s >= self._timeout_s:
            return False
        if self.is_unfinished():
            return True
        if rules.samples or self.visits >= MAX_VISITS:
            return False
        # `same` needs the whole interval inside the threshold, so a low one asks for more.
        wanted = min(PRECISION, rules.threshold / 2)
        if self._spent_s >= self._budget_s or batch_extra_s >= rules.batch_extra_s:
            if not rules.limit:
                return False
            wanted = max(wanted, rules.limit / 4)  # a gate goes on until it can judge
        return not all(is_narrow(case, rules, wanted) for case in self._cases.values())

    def visit(self) -> None:
        clock, rounds = self.rules.clock, self._rounds_per_visit
        start_s = clock()
        if self.rules.samples:
            visits_left = max(1, MIN_VISITS - self.visits)
            rounds = ceil_div(self.rules.samples - self._rounds, visits_left)
        for entry in live(self.entries):
            with self._blaming(entry):
                entry.subject.arrive(self.visits)
        # However slow it turns out, the timeout leaves room for enough visits.
        allowed_s = min(self._timeout_s / (MIN_VISITS + 2), self._timeout_s - self._spent_s)
        for _ in range(rounds):
            self._round()
            if clock() - start_s >= allowed_s:
                break
        self.visits += 1
        self._spent_s += clock() - start_s

    def _round(self) -> None:
        """Time one sample of each subject, in random order, and check what each one left."""
        order = live(self.entries)
        self._rng.shuffle(order)
        # On a large array a check can cost more than its sample. Then some rounds go without.
        is_checked = self._checking_s <= max(self._timed_s, FREE_CHECKING_S)
        padding = self._rounds % self.rules.paddings
        for entry in order:
            with self._blaming(entry):
                launches = [launch._replace(padding=padding) for launch in next(entry.next_samples)]
                timing = self._time_sample(entry.subject, launches)
                entry.add_sample(launches, timing, self.visits)
                if is_checked:
                    self._check_sample(entry.subject, launches)
        self._rounds += 1

    def _time_sample(self, subject: Subject, launches: Launches) -> Timing:
        """Time the launches. If the device doubts the timing and it was short, time them again."""
        for _ in range(1 + RETAKES):
            timing = subject.run(launches)
            if not timing.doubt or timing.seconds > self._longest_sample_s / RETAKES:
                break
        self._timed_s += timing.seconds
        return timing

    def _check_sample(self, subject: Subject, launches: Launches) -> None:
        self._observer.step(None, COMPILE_S)  # a slow check is no hang of the backend's
        start_s = self.rules.clock()
        subject.check_sample(launches)
        self._checking_s += self.rules.clock() - start_s

    def conclude(self) -> None:
        """Time empty launches to find their overhead, and collect each subject's facts."""
        for entry in live(self.entries):
            with self._blaming(entry):
                empty = [Launch(0, 0)] * entry.plan.iterations
                overhead_ns = 1e9 * min(entry.subject.run(empty).seconds for _ in range(3))
                typical = estimate(entry.ns_per_op)
                operations = entry.plan.launch_ops * entry.plan.iterations
                sample_ns = typical.median * operations if typical else 0
                entry.launch_bound = overhead_ns >= MAX_OVERHEAD * sample_ns
                entry.facts = entry.subject.facts(entry.plan)

    def disturbances(self) -> list[str]:
        """What disturbed a quarter of the visits. Rarer ones already show in the interval."""
        return [what for what, visits in self.disturbed_visits.items() if visits >= self.visits / 4]
