"""The report of `check`: types × operations for each backend, and the special values."""

from collections.abc import Sequence

from atomicbench import units
from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import Footnotes, Row, folded, paragraphs, plain, table
from atomicbench.results.doubts import doubt_of
from atomicbench.results.run import Case, Result, Run, backends_in, checks_of, unchecked_backends


def summary(runs: Sequence[Run]) -> str:
    results = [result for run in runs for result in run.results()]
    passed = [result for result in results if result.status == "ok"]
    text = f"{len(passed):,} of {units.plural(len(results), 'result')} passed."
    doubts = [*filter(None, map(doubt_of, passed))]
    for doubt in dict.fromkeys(doubts):
        text += f" **In {doubts.count(doubt):,} of those: {doubt}.**"
    for backend in (backend for run in runs for backend in unchecked_backends(run)):
        text += f" **Nothing was checked of {plain(backend)}, which has none of these cases.**"
    return text


def render(runs: Sequence[Run]) -> str:
    varying = axis_labels.varying(case.params for run in runs for case in run.cases)
    axes = [axis for axis in dict.fromkeys(["type", *varying]) if axis != "op"]
    footnotes, special = Footnotes(), list[Row]()
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for name, run in zip(phrases.run_names(runs), runs, strict=True):
        for backend in backends_in(run):
            whose = ({"run": plain(name)} if len(runs) > 1 else {}) | {"backend": plain(backend)}
            own = [(case, result) for case in run.cases if (result := case.result(backend))]
            for case, result in own:
                key = {plain(axis_labels.heading(a)): plain(case.params.get(a, "")) for a in axes}
                row = rows.setdefault((*whose.values(), *key.values()), whose | key)
                status = f"**{result.status}**" if result.failed else result.status
                notes = [*map(plain, result.notes), *phrases.special_value_notes(case, result)]
                cell = f"{status}{'?' * bool(doubt_of(result))} {footnotes.mark(notes)}"
                row[plain(case.params.get("op", ""))] = cell.strip()
            special += [{**whose, **row} for row in _special_values(own, axes)]
    title = "Special values, where right implementations differ: measured, and not judged"
    parts = table([*rows.values()]), footnotes, special and folded(title, table(special))
    return paragraphs(str(part) for part in parts if part)


def _special_values(results: Sequence[tuple[Case, Result]], axes: Sequence[str]) -> list[Row]:
    """An operation is named alone where all its types behave alike."""
    seen = [
        (topic, str(word), case)
        for case, result in results
        for topic, word in (checks_of(result).special_values or {}).items()
    ]
    places: dict[tuple[str, str], dict[str, None]] = {}
    for topic, word, case in seen:
        op = case.params.get("op")
        alike = all(w == word for t, w, c in seen if (t, c.params.get("op")) == (topic, op))
        where = axis_labels.case_name(case.params, ["op"] if alike else [*axes, "op"])
        places.setdefault((topic, word), {})[where] = None
    return [
        {"special value": plain(topic), "measured": plain(word), "in": plain("; ".join(where))}
        for (topic, word), where in places.items()
    ]
