"""Failed builds, each shown once."""

from collections.abc import Sequence
from dataclasses import replace

from atomicbench import units
from atomicbench.report.markup import block, paragraphs, plain
from atomicbench.results.run import Result, Run, backend_of

MAX_SHOWN = 4


def _place(result: Result) -> str:
    """The file and line. The rest of a message names the type, and so differs between cases."""
    return "".join(result.notes[:1]).partition(": ")[0]


def _failures(runs: Sequence[Run]) -> dict[tuple[str, str], list[Result]]:
    found: dict[tuple[str, str], list[Result]] = {}
    for result in (result for run in runs for result in run.results()):
        if result.status == "error" and backend_of(result).diagnostics:
            found.setdefault((result.backend, _place(result)), []).append(result)
    return found


def never_built(runs: Sequence[Run]) -> set[str]:
    """The backends that one failure stopped in every case."""
    if len(runs) > 1 or len(runs[0].cases) < 2:
        return set()
    return {
        name for (name, _), found in _failures(runs).items() if len(found) == len(runs[0].cases)
    }


def without(run: Run, backends: set[str]) -> Run:
    if not backends:
        return run
    kept = ([r for r in case.results if r.backend not in backends] for case in run.cases)
    cases = [replace(case, results=results) for case, results in zip(run.cases, kept, strict=True)]
    return replace(run, cases=[case for case in cases if case.results])


def render(runs: Sequence[Run]) -> str:
    everywhere, parts = never_built(runs), []
    failures = sorted(_failures(runs).items(), key=lambda item: item[0][0] not in everywhere)
    for (backend, _), (first, *more) in failures[: max(MAX_SHOWN, len(everywhere))]:
        where = "any case" if backend in everywhere else units.plural(1 + len(more), "case")
        lines = [*map(str, backend_of(first).diagnostics or ())]
        if backend in everywhere and first.notes and first.notes[0] not in lines:
            lines.append(first.notes[0])  # it has the cure
        parts += [f"**{plain(backend)} did not build in {where}:**", block("\n".join(lines))]
    return paragraphs([*parts, parts and "`--verbose` shows the command and its whole log."])
