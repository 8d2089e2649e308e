"""The report of `check`: types × operations for each backend, and the special values."""

from collections import Counter
from collections.abc import Sequence

from atomicbench import units
from atomicbench.commands.check import counter_examples
from atomicbench.gate.conclusion import Conclusion
from atomicbench.report import axis_labels, build_errors, page
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import Footnotes, Row, folded, paragraphs, plain, table
from atomicbench.results.doubts import doubt_of
from atomicbench.results.run import Case, Result, Run, backend_of, backends_in, checks_of, device_of


def markdown(runs: Sequence[Run], conclusions: Sequence[Conclusion]) -> str:
    body = []
    if tabled := build_errors.with_a_table(runs):
        body = [summary(runs), render([*tabled.values()]), counter_examples.render(runs)]
        if any(device_of(run).kind == "model" for run in runs):
            body.append(counter_examples.LIMITS)
    first_lines = [one.first_line for one in conclusions]
    return page.render(runs, title="Atomics checked on the", body=body, first_lines=first_lines)


def progress_row(run: Run, case: Case) -> str:
    return ", ".join(f"{result.backend} {result.status}" for result in case.results)


def unchecked_backends(run: Run) -> list[str]:
    """The backends that support none of its cases, so that nothing was checked."""
    tried = {result.backend for result in run.results() if result.status != "unsupported"}
    return [name for name in backends_in(run) if name not in tried]


def summary(runs: Sequence[Run]) -> str:
    """How many results passed, and what a pass leaves in doubt."""
    own = [result for run in runs for result in _without_baselines(run)]
    results = [result for result in own if result.status != "unsupported"]
    passed = [result for result in results if result.status == "ok"]
    text = f"{len(passed):,} of {units.plural(len(results), 'result')} passed."
    if unsupported := len(own) - len(results):
        text += f" {unsupported:,} more {'is' if unsupported == 1 else 'are'} unsupported."
    doubts = Counter(doubt for result in passed if (doubt := doubt_of(result)))
    for doubt, count in doubts.items():
        text += f" **In {count:,} of those: {doubt}.**"
    for run in runs:
        for backend in unchecked_backends(run):
            text += f" **Nothing was checked of {plain(backend)}, which has none of these cases.**"
    return text


def _without_baselines(run: Run) -> list[Result]:
    """Under --against, the older version's results are shown, and not counted."""
    baselines = {backend_of(result).baseline for result in run.results()}
    return [result for result in run.results() if result.backend not in baselines]


def render(runs: Sequence[Run]) -> str:
    """A row for each backend and type, and a column for each operation."""
    varying = axis_labels.varying(case.params for run in runs for case in run.cases)
    axes = [axis for axis in dict.fromkeys(["type", *varying]) if axis != "op"]
    footnotes = Footnotes()
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    special_rows: list[dict[str, str]] = []
    for name, run in zip(phrases.run_names(runs), runs, strict=True):
        run_cell = {"run": plain(name)} if len(runs) > 1 else {}
        for backend in backends_in(run):
            owner = run_cell | {"backend": plain(backend)}
            results = [(case, result) for case in run.cases if (result := case.result(backend))]
            for case, result in results:
                labels = owner | axis_labels.param_cells(case, axes)
                row = rows.setdefault(tuple(labels.values()), labels)
                row[plain(case.params.get("op", ""))] = _cell(case, result, footnotes)
            special_rows += [owner | row for row in _special_values(results, axes)]
    parts = [table(list(rows.values())), str(footnotes)]
    if special_rows:
        title = "Special values, where right implementations differ: found, and not judged"
        parts.append(folded(title, table(_merge_backends(special_rows))))
    return paragraphs(parts)


def _merge_backends(rows: Sequence[dict[str, str]]) -> list[Row]:
    """Rows that differ only in their backend become one, which names them all."""
    merged: dict[tuple[str, ...], dict[str, str]] = {}
    for row in rows:
        key = tuple(cell for heading, cell in row.items() if heading != "backend")
        if key in merged:
            merged[key]["backend"] += f", {row['backend']}"
        else:
            merged[key] = dict(row)
    return list(merged.values())


def _cell(case: Case, result: Result, footnotes: Footnotes) -> str:
    """The status, a `?` if its atomicity is in doubt, and the numbers of its notes."""
    status = f"**{result.status}**" if result.failed else result.status
    if doubt_of(result):
        status += "?"
    notes = [*phrases.own_notes(result), *phrases.special_value_notes(case, result)]
    return f"{status} {footnotes.mark(notes)}".strip()


def _special_values(
    results: Sequence[tuple[Case, Result]], axes: Sequence[str]
) -> list[dict[str, str]]:
    """A row for each thing that one backend does with a special value, with the cases that do it.

    An operation is named without its types where they all behave alike.
    """
    observed = [
        (case, topic, str(behaviour))
        for case, result in results
        for topic, behaviour in (checks_of(result).special_values or {}).items()
    ]
    behaviours: dict[tuple[str, str | None], set[str]] = {}
    for case, topic, behaviour in observed:
        behaviours.setdefault((topic, case.params.get("op")), set()).add(behaviour)
    places: dict[tuple[str, str], list[str]] = {}
    for case, topic, behaviour in observed:
        types_agree = len(behaviours[topic, case.params.get("op")]) == 1
        place = axis_labels.case_name(case.params, ["op"] if types_agree else [*axes, "op"])
        places.setdefault((topic, behaviour), []).append(place)
    return [
        {
            "special value": plain(topic),
            "found": plain(behaviour),
            "in": plain("; ".join(dict.fromkeys(names))),
        }
        for (topic, behaviour), names in places.items()
    ]
