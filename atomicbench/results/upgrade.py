"""All that is known about the files of earlier releases. Loading calls `upgrade`, once for a run.

Nothing that was saved is changed, so a run is written again as it was read. What today's code needs
and the file lacks goes into `Result.inferred` and into `gaps`, which are never saved.
"""

import re
from dataclasses import replace

from atomicbench.options.backends import NAMES
from atomicbench.results import figures, verdicts
from atomicbench.results.records import ResultGaps, RunGaps
from atomicbench.results.run import Case, Result, Run, code_of, context_of, device_of, visits_of

# The first release took any value for these keys, so one of the wrong type is kept and ignored.
UNVALIDATED_KEYS = frozenset(
    (
        *("iterations", "launch_operations", "launch_bound", "same_loop", "operations", "fits"),
        *("arrays", "estimate", "fences", "atomics", "c_type", "visits", "early_exit"),
        *("sm_clock_mhz", "memory_clock_mhz", "libcudacxx"),
    )
)
# Without visits, contended CPU ratios can move this far between runs.
_FLOOR_WITHOUT_VISITS = 0.25
# The words with which a note began, before each doubt had a code. They must never be reworded.
_DOUBTS_BY_WORDS = {
    "not atomic between blocks": "block-scope",
    "atomicity is unchecked": "unchecked",
}


def upgrade(run: Run) -> None:
    for case in run.cases:
        for result in case.results:
            _infer_code_facts(result)
            _infer_doubts(case, result)
            _infer_why_it_did_not_build(case, result)
        _require_a_wide_win_without_visits(case)
        _derive_figures(case)
    run.gaps = replace(_gaps_in_provenance(run), caution=_caution_without_visits(run))


def _infer_code_facts(result: Result) -> None:
    """The first release read no fences and no early exit, and had fewer words for a mechanism."""
    if "fences" not in result.extra:
        result.gaps = ResultGaps(lacks_fences=True, could_have_been=("lock", "other"))
    if "early_exit" not in result.extra and code_of(result).mechanism == "cas-loop":
        result.gaps = replace(result.gaps, may_exit_early=True)


def _infer_doubts(case: Case, result: Result) -> None:
    """A doubt about atomicity was once only the start of a note, and at first not even that."""
    if "doubts" in result.extra:
        return
    starts = (note.partition(":")[0] for note in result.notes)
    codes = [_DOUBTS_BY_WORDS[start] for start in starts if start in _DOUBTS_BY_WORDS]
    is_in_global_memory = case.params.get("memory", "global") == "global"
    if result.gaps.lacks_fences and code_of(result).scope == "block" and is_in_global_memory:
        codes.append("block-scope")
    if codes:
        result.inferred["doubts"] = codes


def _infer_why_it_did_not_build(case: Case, result: Result) -> None:
    """The place of an error, and the name of a missing function, were once only in a note."""
    if not result.notes:
        return
    if "diagnostics" in result.extra and "error_place" not in result.extra:
        result.inferred["error_place"] = result.notes[0].partition(": ")[0]
    if result.status == "unsupported" and "missing_function" not in result.extra:
        missing = re.fullmatch(r"the file has no (\w+) for (\w+)", result.notes[0])
        if missing and missing[2] == case.params.get("type"):
            result.inferred["missing_function"] = missing[1]


def _require_a_wide_win_without_visits(case: Case) -> None:
    """The first release took all of a case's samples in one go."""
    if verdicts.is_contended(case.params) and not any(map(visits_of, case.results)):
        for result in case.results:
            result.gaps = replace(result.gaps, winner_floor=_FLOOR_WITHOUT_VISITS)


def _derive_figures(case: Case) -> None:
    """A figure was once the result's own median, which can disagree with its verdict."""
    copy = replace(case, results=[replace(result) for result in case.results])
    figures.derive(copy)
    for saved, derived in zip(case.results, copy.results, strict=True):
        if derived.value != saved.value:
            saved.inferred["value"] = derived.value
            if "rate" in derived.extra:
                saved.inferred["rate"] = derived.extra["rate"]


def _caution_without_visits(run: Run) -> str:
    if run.kind != "sweep" or device_of(run).kind != "cpu":
        return ""
    if any(result.samples and result.gaps.winner_floor for result in run.results()):
        return (
            "Contended CPU timings are chaotic. Those rows name a winner only past "
            f"{_FLOOR_WITHOUT_VISITS:.0%}, and hold for this build and run."
        )
    is_contended = any(verdicts.is_contended(case.params) for case in run.cases)
    if not is_contended and any(_is_small_win(r) and not visits_of(r) for r in run.results()):
        return (
            "On a shared machine, a small CPU difference can come and go between runs. "
            "Repeat the run before you act on one."
        )
    return ""


def _is_small_win(result: Result) -> bool:
    if result.verdict not in ("faster", "slower") or not result.ratio:
        return False
    return max(result.ratio, 1 / result.ratio) < 1 + _FLOOR_WITHOUT_VISITS


def _gaps_in_provenance(run: Run) -> RunGaps:
    """The first release recorded no commits, and no digests of headers or of index files."""
    builds = context_of(run).backends
    if run.kind == "probe" or any(build.headers_digest for build in builds.values()):
        return RunGaps()
    # Our own files have gained operations since then, and their kernels are as they were.
    built_in = tuple(label for label, build in builds.items() if build.file in NAMES)
    return RunGaps(lacks_provenance=True, changed_harmlessly=built_in)
