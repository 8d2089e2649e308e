"""What a scan records, whether it passes `--fail-on`, and how two scans line up."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from atomicbench.results import records
from atomicbench.results.hints import hints_of
from atomicbench.results.run import Case, Result, Run, code_of


@dataclass(frozen=True)
class AtomicFacts:
    """Of a result, beside the instruction, mechanism, scope and fences that `code_of` reads."""

    source: str | None = None  # the file that the case's `line` is in
    memory: str | None = None
    op: str | None = None
    element: str | None = None
    copies: int | None = None  # in the machine code


@dataclass(frozen=True)
class Scanned:
    """One binary's code for one architecture."""

    file: str | None
    arch: str | None
    kernels: int | None


@dataclass(frozen=True)
class Unread:
    """GPU code that was found but could not be read."""

    file: str | None
    reason: str | None


def atomic_of(result: Result) -> AtomicFacts:
    return records.read(AtomicFacts, result.extra)


def _listed(run: Run, key: str) -> list[dict[str, object]]:
    found = run.extra.get(key)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def scanned_in(run: Run) -> list[Scanned]:
    return [records.read(Scanned, keys) for keys in _listed(run, "scanned")]


def unread_in(run: Run) -> list[Unread]:
    return [records.read(Unread, keys) for keys in _listed(run, "unread")]


@dataclass(frozen=True)
class ScanGate:
    """What `--fail-on` found. It fails what it could not judge."""

    rules: list[str]
    hits: Counter[str]  # how many atomics have a hint of each rule
    unjudged: int  # atomics whose mechanism is unknown, where a rule depends on that
    unread: int
    complete: bool

    @property
    def passed(self) -> bool:
        return self.complete and not (self.hits or self.unjudged or self.unread)


def scan_gate(run: Run) -> ScanGate | None:
    """None unless the run has `--fail-on`."""
    asked = run.options.get("fail_on")
    if not (asked and isinstance(asked, list)):
        return None
    rules = [str(rule) for rule in asked]
    hits = Counter(h.rule for result in run.results() for h in hints_of(result) if h.rule in rules)
    unknown = sum(code_of(result).mechanism is None for result in run.results())
    only_scopes = all(rule.endswith("-scope") for rule in rules)
    return ScanGate(
        rules=rules,
        hits=hits,
        unjudged=0 if only_scopes else unknown,
        unread=len(unread_in(run)),
        complete=run.complete,
    )


def lined_up(before: Run, after: Run) -> tuple[Run, Run]:
    """Copies of two scans, in which the same atomic has the same params.

    Files are renamed and lines move, so an atomic is known by its kernel and its architecture.
    Within a kernel, those that did not change are paired first, and the rest in their order.
    """
    old, new = _by_kernel(before), _by_kernel(after)
    old_cases: list[Case] = []
    new_cases: list[Case] = []
    for key in old | new:
        old_rest, new_rest, unchanged = [*old.get(key, [])], [], []
        for result in new.get(key, []):
            twin = next((other for other in old_rest if _code(other) == _code(result)), None)
            if twin is None:
                new_rest.append(result)
            else:
                old_rest.remove(twin)
                unchanged.append(result)
        old_cases += _numbered(key, unchanged + old_rest)
        new_cases += _numbered(key, unchanged + new_rest)

    def with_cases(run: Run, cases: list[Case]) -> Run:
        is_whole = run.complete and len(unread_in(run)) <= len(unread_in(before))
        return replace(run, cases=cases, complete=is_whole)

    return with_cases(before, old_cases), with_cases(after, new_cases)


def _by_kernel(run: Run) -> dict[tuple[object, object], list[Result]]:
    found: dict[tuple[object, object], list[Result]] = {}
    for case in run.cases:
        key = case.params.get("kernel"), case.params.get("arch")
        found.setdefault(key, []).extend(case.results)
    return found


def _code(result: Result) -> tuple[str | None, ...]:
    code = code_of(result)
    return result.backend, code.instruction, code.mechanism, code.scope, code.fences


def _numbered(key: tuple[object, object], results: list[Result]) -> Iterator[Case]:
    kernel, arch = key
    for number, result in enumerate(results, 1):
        yield Case({"kernel": kernel, "arch": arch, "atomic": number}, [result])
