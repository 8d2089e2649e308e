"""The sentences that open a report: what failed, which backend won, and under what load."""

from collections import Counter
from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.report import axis_labels, causes
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import plain
from atomicbench.report.timing_table import best_block_sizes, grouped
from atomicbench.results.run import Case, Result, Run, backend_of, backends_in, baseline_of

MAX_PLACES = 3
_STATUS_WORDS = {
    "wrong": "wrong",
    "error": "in error",
    "unknown": "unknown",
    "unsupported": "unsupported",
}


def statuses(run: Run) -> Iterator[str]:
    """Whether the run stopped early, and how many results have each status but `ok`."""
    if not run.complete:
        yield f"**Incomplete: the run stopped after {units.plural(len(run.cases), 'case')}.**"
    old_versions = {backend_of(result).baseline for result in run.results()}  # under --against
    current = [result for result in run.results() if result.backend not in old_versions]
    counts = Counter(result.status for result in current)
    for status, word in _STATUS_WORDS.items():
        if count := counts[status]:
            sentence = f"{units.plural(count, 'result')} {'is' if count == 1 else 'are'} {word}."
            yield sentence if status == "unsupported" else f"**{sentence}**"
    places = Counter(backend_of(r).error_place for r in current if r.status == "unsupported")
    del places[None]
    if places:  # a table may have no row for these, and a mistake must not hide there
        where = ", ".join(plain(place) for place, _ in places.most_common(MAX_PLACES))
        yield f"In {places.total():,} of those, a template does not take the type: see {where}."
    old_counts = Counter(r.status for r in run.results() if r.backend in old_versions and r.failed)
    for status, count in old_counts.items():
        were = f"{units.plural(count, 'result')} {'was' if count == 1 else 'were'}"
        yield f"At {plain(run.options.get('against'))}, {were} {_STATUS_WORDS[status]}."


def winners(run: Run) -> Iterator[str]:
    """How each backend fared against its baseline."""
    old_versions = {backend_of(result).baseline for result in run.results()}  # under --against
    rivals = [backend for backend in backends_in(run)[1:] if backend not in old_versions]
    for backend in rivals:
        judged = [
            (c, result) for c in run.cases if (result := c.result(backend)) and result.verdict
        ]
        if judged:
            yield _tally(judged, name_both=len(rivals) > 1)
            yield from _wins(run, judged)


def _tally(judged: Sequence[tuple[Case, Result]], name_both: bool) -> str:
    """In how many cases one backend got each verdict against its baseline."""
    first_case, first_result = judged[0]
    backend = plain(first_result.backend)
    baseline = plain(baseline_of(first_case, first_result).backend)
    counts = Counter(
        "identical" if phrases.is_unchanged(case, result) else result.verdict
        for case, result in judged
    )
    words = {
        "faster": f"{backend} is faster",
        "slower": f"{baseline} is faster",
        "same": "they are the same",
        "identical": "the code is identical",
        "unclear": "it is unclear",
    }
    if name_both or not (counts["faster"] or counts["slower"]):
        words["same"] = f"{backend} and {baseline} are the same"
    if name_both:
        words["unclear"] = f"{backend} against {baseline} is unclear"
    parts = [f"{phrase} in {counts[key]}" for key, phrase in words.items() if counts[key]]
    return f"Of {units.plural(len(judged), 'case')}, {', '.join(parts)}."


def _wins(run: Run, judged: Sequence[tuple[Case, Result]]) -> Iterator[str]:
    """The widest gap, and how many wins are by a backend that may not be atomic."""
    wins = [(c, r) for c, r in judged if phrases.has_winner(r) and not phrases.is_unchanged(c, r)]
    if wins and len(judged) > 1:
        case, result = max(wins, key=lambda win: phrases.gap(win[1].ratio or 1))
        where = plain(axis_labels.case_name(case.params, axis_labels.swept(run)))
        pair = Case(case.params, [baseline_of(case, result), result])
        winner, cause = plain(phrases.winner(case, result)), causes.cause(pair)
        text = f"The widest gap is {where}, with {winner} {phrases.times(result.ratio or 1)} faster"
        yield f"{text} ({cause})." if cause else f"{text}."
    doubts = Counter(phrases.doubts(case, result) for case, result in wins)
    for doubt, count in doubts.items():
        if doubt:
            yield f"**In {count:,} of {units.plural(len(wins), 'win')}, {doubt}.**"


def best_block_size_sentences(run: Run) -> Iterator[str]:
    """For each backend, the block sizes that are best or tied in the most rows."""
    if axis_labels.across(run) != "block_size":
        return
    other_axes = [axis for axis in axis_labels.swept(run) if axis != "block_size"]
    rows = grouped(run.cases, other_axes).values()
    sizes = dict.fromkeys(case.params["block_size"] for case in run.cases)
    for backend in backends_in(run):
        judged = [best for cases in rows if (best := best_block_sizes(run, cases, backend))]
        if not judged:
            continue
        counts = Counter(size for best in judged for size in best)
        most = max(counts.values())
        leaders = ", ".join(str(size) for size in sizes if counts[size] == most)
        share = f" in {most} of {len(judged)} rows" if len(judged) > 1 else ""
        yield f"Best or tied block size for {plain(backend)}{share}: {leaders}."
