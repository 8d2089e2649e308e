"""Whoever divides two printed figures gets the verdict that stands beside them."""

import copy
import csv
import io
import json
import re
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import run

from atomicbench import plot, render
from atomicbench.commands.runs import compare
from atomicbench.gate import changes
from atomicbench.results.run import Case, Result, baseline_of
from atomicbench.results.verdicts import give_verdicts

VISITS = 9
PARAMS = {"type": "int32", "op": "add", "n": 10**7, "block_size": 256, "array_size": 100}


def unjudged(times, is_rate=False, against=False, **params):
    """`times` has each backend's samples. With `against`, each pair is an old and a new version."""
    results = []
    for at, samples in enumerate(times):
        kind = ("throughput", "GB/s", "higher") if is_rate else ("time_per_op", "ns", "lower")
        metric, unit, better = kind
        values = [1 / time for time in samples] if is_rate else list(samples)
        result = Result(f"b{at}", metric=metric, unit=unit, better=better, samples=values)
        result.value, result.extra = statistics.median(values), {"visits": list(range(VISITS))}
        if against and at % 2:
            result.extra["baseline"] = f"b{at - 1}"
        results.append(result)
    return Case(PARAMS | params, results)


def judged(times, **how):
    case = unjudged(times, **how)
    give_verdicts(case, 0.02)
    return case


@st.composite
def drifting_cases(draw):
    """The machine's speed moves between visits, and each sample has noise of its own."""
    each_visit = {"min_size": VISITS, "max_size": VISITS}
    drift = draw(st.lists(st.floats(0.5, 2), **each_visit))
    noise = draw(st.sampled_from([0.0001, 0.01, 0.3]))
    times = []
    for _ in range(draw(st.integers(2, 5))):
        cost = draw(st.floats(0.9, 1.1) | st.floats(0.01, 500))
        errors = draw(st.lists(st.floats(-noise, noise), **each_visit))
        times.append([cost * slow * (1 + error) for slow, error in zip(drift, errors, strict=True)])
    return judged(times, is_rate=draw(st.booleans()), against=draw(st.booleans()))


def table_of(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def number(text):
    return float(text.split()[0].replace(",", ""))


def assert_inside(ratio, verdict):
    """Within the brackets, to their last printed digit."""
    low, high = re.search(r"\(([\d,.]+)–([\d,.]+)\)", verdict).groups()
    slack = 0.5 * 10 ** -len(high.partition(".")[2]) if number(high) < 1000 else 0.005 * ratio
    slack = max(slack, 0.5 * 10 ** -len(low.partition(".")[2]) if "." in low else 0)
    assert number(low) - 1.001 * slack <= ratio <= number(high) + 1.001 * slack, verdict


@settings(max_examples=150, deadline=None)
@given(drifting_cases(), st.sampled_from(["cpu", "cuda"]))
def test_dividing_two_rates_gives_the_verdict_in_every_format(case, device):
    saved = run(case, device=device)
    (row,) = table_of(render(saved))
    rates = {
        key.split()[0]: number(cell) for key, cell in row.items() if re.match(r"b\d( \(|$)", key)
    }
    in_json = {
        r["backend"]: r["value"] for r in json.loads(render(saved, "json"))["cases"][0]["results"]
    }
    in_csv = {
        r["backend"]: float(r["value"]) for r in csv.DictReader(io.StringIO(render(saved, "csv")))
    }
    rows = json.loads(render(saved, "gbench"))["benchmarks"]
    in_gbench = {r["name"].split("/")[1]: r["real_time"] for r in rows if "aggregate_name" in r}
    assert in_csv == in_json
    for result in case.results[1:]:
        own, baseline = result.backend, baseline_of(case, result).backend
        verdict = row.get("verdict") or row[f"{own} against {baseline}"]
        ratio = rates[baseline] / rates[own]
        if "faster" in verdict:
            assert verdict.split()[0] == (baseline if ratio > 1 else own)
            ratio = max(ratio, 1 / ratio)
        assert_inside(ratio, verdict)
        of_values = in_json[own] / in_json[baseline]
        of_times = 1 / of_values if result.better == "higher" else of_values
        assert of_times == pytest.approx(result.ratio, rel=1e-5)
        assert in_gbench[own] / in_gbench[baseline] == pytest.approx(result.ratio, rel=1e-5)


# The second takes 0.9 of the first's time in eight visits, yet has the higher median of its own.
FIRST = [1, 1, 1, 1, 1, 2, 2, 2, 2]
SECOND = [0.9, 0.9, 0.9, 0.9, 1.5, 1.8, 1.8, 1.8, 1.8]


def test_judging_keeps_the_samples_and_the_baselines_own_median():
    first, second = judged([FIRST, SECOND]).results
    assert (first.value, second.value) == (1, 0.9)
    assert (first.samples, second.samples) == (FIRST, SECOND)


def test_a_file_from_an_earlier_release_is_shown_in_agreement_and_left_as_it_is():
    case = judged([FIRST, SECOND])
    case.results[1].value = 1.5
    saved = run(case)
    untouched = copy.deepcopy(saved)
    (row,) = table_of(render(saved))
    assert (row["b0 (Mop/s)"], row["b1 (Mop/s)"]) == ("1,000", "1,110")
    bars = [bar.get_width() for bar in plot([saved]).axes[0].patches]
    assert bars == pytest.approx([1000, 1000 / 0.9])
    assert saved == untouched
    assert json.loads(render(saved, "json"))["cases"][0]["results"][1]["value"] == 1.5


def test_a_probes_second_figure_follows_the_first():
    case = unjudged([FIRST, SECOND])
    case.results[1].extra["rate"] = 60
    give_verdicts(case, 0.02)
    assert case.results[1].extra["rate"] == 100


def test_an_orders_cost_is_the_ratio_of_the_rates_beside_it():
    dearer = [3 * time for time in SECOND]
    orders = judged([FIRST], order="relaxed"), judged([dearer], order="seq_cst")
    rates, costs = table_of(render(run(*orders)))
    ratio = number(rates["order relaxed"]) / number(rates["order seq_cst"])
    assert number(costs["order seq_cst"].replace("×", "")) == pytest.approx(ratio, rel=0.005)
    assert_inside(ratio, costs["order seq_cst"])


def test_two_runs_are_compared_by_the_figures_that_are_printed():
    before, after = run(judged([FIRST, SECOND])), run(judged([FIRST, [3.0] * VISITS]))
    found = compare(before, after, None, None)
    for change in json.loads(changes.render(found, "json"))["changes"]:
        assert change["after"] / change["before"] == pytest.approx(change["ratio"])
