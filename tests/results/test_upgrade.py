"""The files that each release wrote. A folder of data/releases is named for the release's commit.

After a release, add a folder with a small run of each kind. Never edit one that is there.
"""

import json

import pytest
from conftest import ROOT

from atomicbench import load, render
from atomicbench.commands.runs import compare
from atomicbench.results.doubts import BLOCK_SCOPE, UNCHECKED, doubt_of
from atomicbench.results.verdicts import winner_floor

RELEASES = ROOT / "tests/data/releases"
FIRST, *LATER = "f84175a", "498d27b", "687d346"
every_file = pytest.mark.parametrize(
    "path", sorted(RELEASES.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@every_file
def test_a_file_opens_whole_and_is_reported(path):
    saved = load(path)
    assert json.loads(render(saved, "json")) == json.loads(path.read_text())
    assert "\n|" in render(saved)
    assert len(render(saved, "csv").splitlines()) == 1 + len([*saved.results()])
    assert saved.passed == (path.stem != "check")  # one of the checked files does not build


@pytest.mark.parametrize("release", [FIRST, LATER[0]])
def test_what_a_release_did_not_read_is_no_change(release):
    before, after = (load(RELEASES / name / "inspect.json") for name in (release, LATER[-1]))
    found = compare(before, after, None, 0.1)
    assert {change.verdict for change in found.changes} == {"same"}
    assert not found.regressions


@pytest.mark.parametrize("release", LATER)
@pytest.mark.parametrize(
    ("kind", "backend", "op", "doubt"),
    [
        ("check", "mine.hpp", "exchange", UNCHECKED),
        ("check", "mine.hpp", "add", None),
        ("inspect", "block.cuh", "add", BLOCK_SCOPE),
    ],
)
def test_a_doubt_that_was_only_a_note_gets_its_code(release, kind, backend, op, doubt):
    saved = load(RELEASES / release / f"{kind}.json")
    result = next(case.result(backend) for case in saved.cases if case.params["op"] == op)
    result.notes = ["some other words"]
    assert (result.status, doubt_of(result)) == ("ok", doubt)


@pytest.mark.parametrize("release", [FIRST, *LATER])
def test_only_the_first_release_lacks_visits_and_provenance(release):
    saved, is_first = load(RELEASES / release / "sweep.json"), release == FIRST
    floors = {case.params["threads"]: winner_floor(case) for case in saved.cases}
    assert floors == {1: 0, 2: 0.25 if is_first else 0}
    assert ("name a winner only past 25%" in render(saved)) == is_first
    assert saved.gaps.lacks_provenance == is_first


def test_figures_that_were_own_medians_are_shown_in_agreement_with_the_verdict():
    saved = load(RELEASES / LATER[0] / "sweep.json")
    rows = json.loads(render(saved, "gbench"))["benchmarks"]
    times = [row["real_time"] for row in rows if "aggregate_name" in row]
    shown = [second / first for first, second in zip(times[::2], times[1::2], strict=True)]
    ratios = [case.results[1].ratio for case in saved.cases]
    assert shown == pytest.approx(ratios, rel=1e-5)
    as_saved = [case.results[1].value / case.results[0].value for case in saved.cases]
    assert as_saved != pytest.approx(ratios, rel=1e-5)
