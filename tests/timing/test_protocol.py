"""The protocol and the statistics, on scripted kernels and a scripted clock."""

import random
import re
from types import SimpleNamespace

import pytest

from atomicbench.devices.interface import Pace, Timing
from atomicbench.errors import Wrong
from atomicbench.results.statistics import Estimate, estimate, over_visits, ratios, verdict
from atomicbench.timing.plan import Limits
from atomicbench.timing.protocol import Measurement
from atomicbench.timing.record import results_of
from atomicbench.timing.rules import Rules
from atomicbench.timing.subject import SubjectFacts
from atomicbench.worker.job import Key

CPU, GPU = Pace(0.0002, 0.0002, 1, pairs=25), Pace(0.005, 0.1, 2)


class Script:
    """A machine whose clock moves only as its kernels run."""

    def __init__(self, n=10**7, fill=1):
        self.now, self.calls, self.limits = 0.0, [], Limits(n, 2**31, 2**62, fill)
        self.visit = 0

    def entry(self, name, ns_per_op, overhead_s=0.0, doubt="", check=lambda launches: None):
        def run(launches):
            cost = sum(
                ns_per_op(launch.size) * launch.size / 1e9 + overhead_s for launch in launches
            )
            self.now += cost
            self.calls.append((name, launches))
            return Timing(cost, doubt)

        def verify():
            self.now += 1  # a first launch that takes a second

        subject = SimpleNamespace(limits=self.limits, run=run, check_sample=check, verify=verify)
        subject.arrive = lambda visit: setattr(self, "visit", visit)
        subject.compile, subject.facts = (
            lambda: self.calls.append((name, "compile")),
            lambda _: SubjectFacts(),
        )
        return SimpleNamespace(name=name, subject=subject)

    def measure(self, *cases, pace=CPU, budget_s=0.4, timeout_s=30, **rules):
        silent = SimpleNamespace(step=lambda *_: None, expect=lambda _: None, detail=lambda _: None)
        rules = Rules(pace, budget_s, timeout_s, clock=lambda: self.now, **rules)
        given = {Key(0, at, one.name): one for at, case in enumerate(cases) for one in case}
        subjects = {key: one.subject for key, one in given.items()}
        measurement = Measurement(subjects, rules, {}, silent)
        measurement.verify()
        measurement.calibrate()
        self.prepared = len(self.calls)
        while measurement.wants_visit():
            measurement.visit()
        self.sampled = self.calls[self.prepared :]
        measurement.conclude()
        results = results_of([measurement])
        for entry in measurement.entries:  # so that a test can read what was found
            result = results[entry.key]
            codes = result.extra.get("timing_doubts")
            vars(given[entry.key]).update(vars(entry), notes=result.notes, codes=codes)


def test_backends_take_turns_on_equal_slices_until_n():
    script = Script()
    a, b = script.entry("a", lambda _: 3), script.entry("b", lambda _: 9)
    script.measure([a, b])
    assert script.calls[:2] == [("a", "compile"), ("b", "compile")]
    rounds = list(zip(script.sampled[::2], script.sampled[1::2], strict=True))
    assert {(first[0], second[0]) for first, second in rounds} == {("a", "b"), ("b", "a")}
    assert all(first[1] == second[1] for first, second in rounds)
    assert 10**7 <= a.operations == b.operations < 1.02 * 10**7
    assert (sorted(set(a.visits)), a.notes) == (list(range(8)), [])
    assert a.ns_per_op == pytest.approx([3] * len(rounds))


@pytest.mark.parametrize("n", [1_200_000_000, 3 * 10**9, 5 * 10**9])
def test_a_pass_beyond_32_bits_is_exactly_n_in_launches_within_them(n):
    script = Script(n=n, fill=270_336)
    script.measure([script.entry("a", lambda _: 0.01)], pace=GPU)
    launches = {launch[:2] for _, call in script.sampled for launch in call}
    assert sum(size for _, size in launches) == n
    assert max(size for _, size in launches) <= 2**31


def test_block_sizes_take_turns_too():
    script = Script()
    cases = [[script.entry(f"{name}{size}", lambda _: 3) for name in "ab"] for size in (1, 2)]
    script.measure(*cases)
    names = [name for name, _ in script.sampled]
    assert all({*names[at : at + 4]} == {"a1", "b1", "a2", "b2"} for at in range(0, len(names), 4))


def test_a_drifting_clock_gives_identical_backends_a_ratio_of_one():
    script = Script()
    a, b = (script.entry(name, lambda _: 3 * (1 + 3 * (script.now % 1))) for name in "ab")
    script.measure([a, b])
    assert max(a.ns_per_op) / min(a.ns_per_op) > 1.15
    assert verdict(over_visits(ratios(b.ns_per_op, a.ns_per_op), a.visits), 0.02) == "same"


def test_noise_is_sampled_until_the_budget_is_spent():
    script, rng = Script(n=10**5), random.Random(0)
    a, b = (script.entry(name, lambda _: rng.uniform(1, 9)) for name in "ab")
    script.measure([a, b], budget_s=0.1)
    assert script.now - 2 == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize("threshold", [0.02, 0.005])
def test_a_lower_threshold_is_sampled_until_it_can_say_same(threshold):
    script, rng = Script(n=10**5), random.Random(0)
    a, b = (script.entry(name, lambda _: rng.gauss(3, 0.03)) for name in "ab")
    script.measure([a, b], threshold=threshold, budget_s=2)
    assert verdict(over_visits(ratios(b.ns_per_op, a.ns_per_op), a.visits), threshold) == "same"
    assert script.now - 2 < (0.2 if threshold == 0.02 else 0.7)


@pytest.mark.parametrize(("baselines", "settles"), [({"new": "old"}, False), ({}, True)])
def test_a_backend_is_sampled_until_the_ratio_to_its_own_baseline_is_narrow(baselines, settles):
    """Each stays within 1% of the first, but they swing against each other by more."""
    script = Script(n=10**5)
    first = script.entry("first", lambda _: 3)
    old, new = (
        script.entry(name, lambda _, sign=sign: 3 + sign * [0, 0.024, -0.024][script.visit % 3])
        for name, sign in (("old", 1), ("new", -1))
    )
    script.measure([first, old, new], baselines=baselines, budget_s=1)
    assert (script.visit + 1 == 8) == settles


def test_a_quadratic_backend_gets_its_own_short_slices_and_says_so():
    script = Script(n=10**9, fill=270_336)
    slow = script.entry("slow", lambda size: min(size, 270_336) / 2)
    fast = script.entry("fast", lambda _: 0.05)
    script.measure([slow, fast], pace=GPU)
    sizes = [launch.size for name, call in script.calls[2:] if name == "slow" for launch in call]
    assert max(size**2 / 2e9 for size in sizes) <= 0.5
    assert (fast.plan.launch_ops, fast.plan.iterations, fast.notes) == (10**9 // 16, 2, [])
    assert re.search("of 1e9 operations, which would take it .* h; raise --timeout", slow.notes[0])
    assert (slow.codes, fast.codes) == (["short-of-n"], None)
    assert script.now < 36


def test_given_samples_and_iterations_are_kept():
    script = Script()
    entry = script.entry("a", lambda _: 3)
    script.measure([entry], samples=4, iterations=5)
    assert [len(launches) for _, launches in script.sampled] == [5] * 4
    assert entry.operations == 10**7


def test_launch_bound_and_doubtful_samples_are_noted():
    script = Script(n=1000)
    bound = script.entry("a", lambda _: 0.01, overhead_s=2e-6)
    late = script.entry("b", lambda _: 3, doubt="its threads did not overlap")
    script.measure([bound], [late], pace=GPU)
    assert (bound.launch_bound, late.launch_bound) == (True, False)
    assert (bound.codes, late.codes) == (["launch-bound"], ["late-samples"])
    assert late.notes == ["in many samples its threads did not overlap"]
    assert [name for name, _ in script.sampled].count("b") == 4 * len(late.ns_per_op)


def test_a_step_may_outlast_a_short_timeout():
    script, allowed = Script(), set()
    observer = SimpleNamespace(step=lambda _, seconds: allowed.add(seconds), detail=lambda _: None)
    observer.expect = lambda _: None
    rules = Rules(CPU, 0.4, timeout_s=4, patience_s=120)
    subjects = {Key(0, 0, "a"): script.entry("a", lambda _: 3).subject}
    measurement = Measurement(subjects, rules, {}, observer)
    measurement.verify()
    measurement.calibrate()
    assert min(allowed) == 120


def test_a_late_mismatch_fails_only_its_backend():
    def check(launches):
        if launches[0].first > 5 * 10**6:
            raise Wrong("late")

    script = Script()
    good, bad = script.entry("a", lambda _: 3), script.entry("b", lambda _: 3, check=check)
    script.measure([good, bad])
    assert (good.failure, good.operations >= 10**7, str(bad.failure)) == (None, True, "late")


@pytest.mark.parametrize(("count", "rank"), [(8, 1), (11, 1), (12, 2), (20, 4), (100, 37)])
def test_intervals_match_the_sign_tests_table(count, rank):
    assert estimate(range(1, count + 1)).interval == (rank, count + 1 - rank)


def test_more_visits_narrow_noise_but_not_what_some_of_them_surely_saw():
    rng, visits = random.Random(0), [at // 25 for at in range(32 * 25)]
    noise = [rng.gauss(1, 0.02) for _ in visits]
    (few, many), whole = (
        (over_visits(noise[:n], visits) for n in (200, 800)),
        over_visits(noise, visits, False),
    )
    assert whole.interval[0] <= few.interval[0] < many.interval[0] < 1 < many.interval[1] < 1.005
    spells = [time * (1.1 if visit < 4 else 1) for time, visit in zip(noise, visits, strict=True)]
    assert over_visits(spells, visits).interval[1] > 1.07


def test_too_few_samples_or_zero_times_give_no_interval():
    assert estimate([1] * 7) == (1, None)
    assert estimate([0, 0]) is None
    assert estimate(ratios([1, 1], [0, 0])) is None


@pytest.mark.parametrize(
    ("median", "interval", "winner_past", "said"),
    [
        (1.05, (1.01, 1.09), 0, "slower"),
        (1.05, (0.99, 1.09), 0, "unclear"),
        (1.015, (1.01, 1.019), 0, "same"),
        (1.015, (1.01, 1.03), 0, "unclear"),
        (0.9, (0.8, 0.99), 0, "faster"),
        (1.2, (1.19, 1.21), 0.25, "unclear"),
        (1.3, (1.2, 1.4), 0.25, "slower"),
        (9, None, 0, "unclear"),
    ],
)
def test_verdicts(median, interval, winner_past, said):
    assert verdict(Estimate(median, interval), 0.02, winner_past) == said
