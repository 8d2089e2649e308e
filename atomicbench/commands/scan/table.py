"""The report of a scan: what can be improved, then a table of the atomics."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from atomicbench import units
from atomicbench.commands.scan.records import (
    ScanGate,
    atomic_of,
    scan_gate,
    scanned_in,
    unread_in,
)
from atomicbench.machine_code.hints.rules import RULE_NAMES, SWEEP_LEAD
from atomicbench.readers.names import template_of
from atomicbench.report import hint_lines
from atomicbench.report.markup import Footnotes, Row, bullets, code, paragraphs, plain, table
from atomicbench.results.hints import Hint, hints_of
from atomicbench.results.run import Case, Result, Run, code_of, context_of, device_of

MAX_ROWS, MAX_HINTS, MAX_NAMED = 15, 6, 3  # so that any scan fits a screen
MAX_NAME_CHARACTERS = 56
_MECHANISMS = ("cas-loop", "lock", None)  # these come first, in this order

_Atomic = tuple[Case, Result]


def render(run: Run, all_rows: bool = False) -> str:
    atomics = [(case, result) for case in run.cases for result in case.results]
    gate, context = scan_gate(run), context_of(run)
    files = run.options.get("files") or [one.file for one in scanned_in(run)]
    names = files if isinstance(files, list) else [files]
    set_up = [*map(plain, context.notes)]
    if context.command:
        set_up.append(f"Repeat with: {code(context.command)}")
    return paragraphs(
        [
            gate and gate_line(gate),
            f"### Atomics in {_some(plain(PurePath(str(name)).name) for name in names)}",
            _summary(run, atomics),
            bullets(_unread(run, all_rows)),
            bullets(_hints(atomics, all_rows)),
            *_table(run, atomics, all_rows),
            bullets(set_up),
        ]
    )


def gate_line(gate: ScanGate) -> str:
    if gate.passed:
        return f"**Passed.** No atomic has a hint of {', '.join(map(plain, gate.rules))}."
    said = [
        f"{units.plural(count, 'atomic')} with {plain(rule)}." for rule, count in gate.hits.items()
    ]
    if gate.unjudged:
        said.append(f"{units.plural(gate.unjudged, 'atomic')} of unknown mechanism, so not judged.")
    if gate.unread or not gate.complete:
        said.append("Some GPU code was not read, so it was not judged.")
    return " ".join(["**Failed.**", *said])


def _some(names: Iterable[str]) -> str:
    """The first few distinct names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    text = ", ".join(distinct[:MAX_NAMED])
    return f"{text} and {len(distinct) - MAX_NAMED:,} more" if distinct[MAX_NAMED:] else text


def _count_kernels(atomics: Iterable[_Atomic]) -> int:
    return len({(case.params.get("file"), case.params.get("symbol")) for case, _ in atomics})


def _archs(run: Run) -> list[str]:
    return list(dict.fromkeys(str(one.arch) for one in scanned_in(run)))


def _summary(run: Run, atomics: list[_Atomic]) -> str:
    most: Counter[str | None] = Counter()
    for one in scanned_in(run):  # a file has about the same kernels for each architecture
        most[one.file] = max(most[one.file], one.kernels or 0)
    with_atomics = _count_kernels(atomics)
    kernels = units.plural(max(most.total(), with_atomics), "kernel")
    read = f"Read {kernels} for {plain(device_of(run).arch)}."
    if not atomics:
        return f"{read} None has an atomic."
    hinted = _count_kernels(atomic for atomic in atomics if hints_of(atomic[1]))
    if not hinted:
        return f"{read} There are atomics in {with_atomics:,}, and no rule finds fault with them."
    return f"{read} There are atomics in {with_atomics:,}, and **{hinted:,} could be improved.**"


def _unread(run: Run, all_rows: bool) -> Iterator[str]:
    unread = unread_in(run)
    shown = unread if all_rows else unread[:MAX_NAMED]
    for one in shown:
        file = plain(PurePath(str(one.file)).name)
        yield f"**Not read**, in {file}: {hint_lines.prose(one.reason)}."
    if len(unread) > len(shown):
        yield f"**Not read:** {len(unread) - len(shown):,} more, which `--all-rows` lists."


def _name(case: Case) -> str:
    """A kernel's name with no types, which a template's instances share."""
    name = template_of(str(case.params.get("kernel", "")))
    if len(name) <= MAX_NAME_CHARACTERS:
        return name
    ending = name[-MAX_NAME_CHARACTERS:]
    return f"…{ending[ending.index('::') :]}" if "::" in ending else f"…{ending}"


def _place(case: Case, result: Result) -> str:
    if "line" not in case.params:
        return ""
    return f"{PurePath(atomic_of(result).source or '').name}:{case.params['line']}"


def _rank(rule: str) -> int:
    return RULE_NAMES.index(rule) if rule in RULE_NAMES else len(RULE_NAMES)


def _hints(atomics: list[_Atomic], all_rows: bool) -> Iterator[str]:
    """A line for each distinct hint. Where they are cut short, each rule keeps one."""
    places: dict[Hint, dict[str, None]] = {}
    by_fix: dict[str, Hint] = {}  # of hints that differ only in their commands, one is shown
    for case, result in atomics:
        for hint in hints_of(result):
            place = _place(case, result)
            where = f"{code(_name(case))} ({plain(place)})" if place else code(_name(case))
            hint = by_fix.setdefault(hint.text.partition(SWEEP_LEAD)[0], hint)
            places.setdefault(hint, {})[where] = None
    hints = sorted(places, key=lambda hint: (_rank(hint.rule), -len(places[hint])))
    firsts = {hint.rule: hint for hint in reversed(hints)}.values()
    kept = {*sorted(hints, key=lambda hint: hint not in firsts)[:MAX_HINTS]}
    for hint in hints:
        if all_rows or hint in kept:
            yield hint_lines.line(hint, _some(places[hint]))
    if len(hints) > len(kept) and not all_rows:
        yield f"`--all-rows` shows {units.plural(len(hints) - len(kept), 'more hint')}."


def _table(run: Run, atomics: list[_Atomic], all_rows: bool) -> list[str]:
    """A row for the atomics that are alike in a template's instances and in all architectures."""
    groups: dict[object, list[_Atomic]] = {}
    for case, result in atomics:
        facts, rules = code_of(result), tuple(hint.rule for hint in hints_of(result))
        key = _name(case), _place(case, result), facts.mechanism, facts.scope, facts.fences, rules
        groups.setdefault(key, []).append((case, result))
    ordered = sorted(groups.values(), key=_importance)
    shown = ordered if all_rows else ordered[:MAX_ROWS]
    footnotes, archs = Footnotes(), _archs(run)
    rows = [_row(group, archs, footnotes) for group in shown]
    rest = ""
    if left_out := ordered[len(shown) :]:
        hinted = sum(bool(hints_of(group[0][1])) for group in left_out)
        rest = (
            f"{units.plural(len(left_out), 'more row')}, {hinted:,} with a hint: add `--all-rows`, "
            "choose with `--kernel`, or see everything with `--format json`."
        )
    return [table(rows) if rows else "", rest, str(footnotes)]


def _importance(group: list[_Atomic]) -> tuple[object, ...]:
    case, result = group[0]
    first_rule = min((_rank(hint.rule) for hint in hints_of(result)), default=len(RULE_NAMES) + 1)
    mechanism = code_of(result).mechanism
    cost = _MECHANISMS.index(mechanism) if mechanism in _MECHANISMS else len(_MECHANISMS)
    return (
        first_rule,
        cost,
        -_count_kernels(group),
        _name(case),
        str(case.params.get("line")).zfill(9),
    )


def _row(group: list[_Atomic], archs: Sequence[str], footnotes: Footnotes) -> Row:
    case, result = group[0]
    facts, instances = code_of(result), _count_kernels(group)
    own_archs = list(dict.fromkeys(str(each.params.get("arch")) for each, _ in group))
    arch = "all" if len(own_archs) == len(archs) else _some(map(plain, own_archs))
    return {
        "kernel": plain(_name(case)),
        "instances": f"{instances:,}" if instances > 1 else "",
        "arch": arch if len(archs) > 1 else "",
        "line": plain(_place(case, result)),
        "instruction": _some(plain(code_of(each).instruction or "") for _, each in group),
        "mechanism": plain(facts.mechanism or "unknown"),
        "scope": plain(facts.scope or ""),
        "fences": plain(facts.fences or ""),
        "hints": ", ".join(plain(hint.rule) for hint in hints_of(result)),
        "notes": footnotes.mark(plain(note) for _, each in group for note in each.notes),
    }
