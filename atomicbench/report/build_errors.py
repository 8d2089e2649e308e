"""Failed builds, each shown once."""

from collections.abc import Sequence
from dataclasses import replace

from atomicbench import units
from atomicbench.report.markup import block, paragraphs, plain
from atomicbench.results.run import Result, Run, backend_of

MAX_SHOWN = 4


def _failures(runs: Sequence[Run]) -> dict[tuple[str, str], list[Result]]:
    """The results that did not build, by backend and by the file and line of the error.

    The rest of an error's message names the type, and so differs between cases.
    """
    found: dict[tuple[str, str], list[Result]] = {}
    for run in runs:
        for result in run.results():
            if result.status == "error" and backend_of(result).diagnostics:
                place = backend_of(result).error_place or ""
                found.setdefault((result.backend, place), []).append(result)
    return found


def never_built(runs: Sequence[Run]) -> set[str]:
    """The backends that one failure stopped in every case."""
    cases = len(runs[0].cases)
    if len(runs) > 1 or cases < 2:
        return set()
    return {backend for (backend, _), found in _failures(runs).items() if len(found) == cases}


def with_a_table(runs: Sequence[Run]) -> dict[int, Run]:
    """The runs that have cases to show, by their position.

    A backend that never built has had its paragraph, and gets no column.
    """
    unbuilt = never_built(runs)
    kept = (_without(run, unbuilt) for run in runs)
    return {at: run for at, run in enumerate(kept) if run.cases}


def _without(run: Run, backends: set[str]) -> Run:
    """A copy of the run that has no results of these backends."""
    if not backends:
        return run
    cases = [
        replace(case, results=[r for r in case.results if r.backend not in backends])
        for case in run.cases
    ]
    return replace(run, cases=[case for case in cases if case.results])


def render(runs: Sequence[Run]) -> str:
    """The compiler's words for the first few failures. Those that stopped every case lead."""
    unbuilt, parts = never_built(runs), []
    failures = sorted(_failures(runs).values(), key=lambda found: found[0].backend not in unbuilt)
    for results in failures[: max(MAX_SHOWN, len(unbuilt))]:
        first = results[0]
        lines = [str(line) for line in backend_of(first).diagnostics or ()]
        where = units.plural(len(results), "case")
        if first.backend in unbuilt:
            where = "any case"
            if first.notes and first.notes[0] not in lines:
                lines.append(first.notes[0])  # it has the cure, and no table will show it
        parts += [f"**{plain(first.backend)} did not build in {where}:**", block("\n".join(lines))]
    if parts:
        parts.append("`--verbose` shows the command and its whole log.")
    return paragraphs(parts)
