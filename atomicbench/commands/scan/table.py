"""The report of a scan: what was not read, what can be improved, then a table of the atomics."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from atomicbench import units
from atomicbench.commands.scan.account import NO_SEARCH_FOR_RACES
from atomicbench.commands.scan.records import Inventory, ScannedAtomic, Skip
from atomicbench.machine_code.hints.rules import RULE_NAMES
from atomicbench.readers.names import template_of
from atomicbench.report import hint_lines
from atomicbench.report.markup import Footnotes, Row, bullets, code, paragraphs, plain, table
from atomicbench.results.hints import Hint
from atomicbench.results.records import Context

MAX_ROWS, MAX_HINTS, MAX_REASONS, MAX_NAMED = 15, 6, 4, 3  # so that any scan fits a screen
_MECHANISMS = ("cas-loop", "lock", None)  # these come first, in this order
_SKIPS = {
    Skip.NO_GPU_CODE: "with no GPU code",
    Skip.DUPLICATE: "under another name",
    Skip.INCLUDED: "read where included",
    Skip.EXCLUDED: "left out by `--exclude`",
    Skip.OTHER_KERNELS: "left out by `--kernel`",
}
_SOURCE_SUFFIXES = (".cu", ".cuh", ".ptx", ".py")


def render(
    inventory: Inventory, inputs: Sequence[str], context: Context, gate_line: str, all_rows: bool
) -> str:
    names = inputs or [one.file for one in inventory.scanned]
    remarks = [_skipped(inventory), _way_to_simulate(inventory), *map(plain, context.notes)]
    if context.command:
        remarks.append(f"Repeat with: {code(context.command)}")
    return paragraphs(
        [
            gate_line,
            f"### Atomics in {_some(plain(PurePath(name).name or name) for name in names)}",
            f"{_summary(inventory)} {'' if gate_line else NO_SEARCH_FOR_RACES}".strip(),
            # A gate's line has already named the first few.
            bullets(_unread(inventory, inputs, all_rows) if all_rows or not gate_line else []),
            bullets(_hints(inventory.atomics, all_rows)),
            *_table(inventory, all_rows),
            bullets(remarks),
        ]
    )


def _some(names: Iterable[str], most: int | None = MAX_NAMED) -> str:
    """The first few distinct names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    text, more = ", ".join(distinct[:most]), len(distinct) - len(distinct[:most])
    return f"{text} and {more:,} more" if more else text


def _count_kernels(atomics: Iterable[ScannedAtomic]) -> int:
    return len({(atomic.file, atomic.symbol) for atomic in atomics})


def _summary(inventory: Inventory) -> str:
    most: Counter[str] = Counter()
    for one in inventory.scanned:  # a file has about the same kernels for each architecture
        most[one.file] = max(most[one.file], one.kernels)
    with_atomics = _count_kernels(inventory.atomics)
    kernels = units.plural(max(most.total(), with_atomics), "kernel")
    read = f"Read {kernels} for {plain(', '.join(inventory.archs))}."
    if not with_atomics:
        return f"{read} None has an atomic."
    if hinted := _count_kernels(atomic for atomic in inventory.atomics if atomic.hints):
        return (
            f"{read} There are atomics in {with_atomics:,}, and **{hinted:,} could be improved.**"
        )
    return f"{read} There are atomics in {with_atomics:,}, and no hint applies to them."


def _unread(inventory: Inventory, inputs: Sequence[str], all_rows: bool) -> Iterator[str]:
    """A line for each reason, with the files and kernels that it is for."""
    for glob in inventory.unmatched_globs:
        yield f"**No kernel matches** {code(glob)}. Mend or drop that `--kernel`."
    folder = f"{PurePath(inputs[0])}/" if len(inputs) == 1 else ""  # the title names it
    subjects: dict[str, list[str]] = {}
    for one in inventory.unread:
        file = plain(one.file.removeprefix(folder))
        subject = f"{code(one.kernel)} in {file}" if one.kernel else file
        said = "; ".join(hint_lines.prose(part) for part in (one.reason, one.cure) if part)
        subjects.setdefault(said, []).append(subject)
    shown = list(subjects)[: None if all_rows else MAX_REASONS]
    for said in shown:
        yield f"**Not read**, {_some(subjects.pop(said), None if all_rows else MAX_NAMED)}: {said}."
    if subjects:
        yield f"**Not read:** {sum(map(len, subjects.values())):,} more, which `--all-rows` lists."


def _skipped(inventory: Inventory) -> str:
    counts = Counter(one.code for one in inventory.skipped)
    said = [f"{counts[skip]:,} {words}" for skip, words in _SKIPS.items() if counts[skip]]
    return f"Other files: {', '.join(said)}. `--format json` names them." if said else ""


def _way_to_simulate(inventory: Inventory) -> str:
    """For the first kernel that has a lock, or else a fence."""
    atomics = inventory.atomics
    with_order = [atomic for atomic in atomics if atomic.mechanism == "lock"]
    with_order += [atomic for atomic in atomics if atomic.fences]
    kernels = [(atomic.file, template_of(atomic.kernel)) for atomic in with_order]
    kernels += [(one.file, str(name)) for one in inventory.scanned for name in one.fenced or ()]
    if not kernels:
        return ""
    names, (file, first) = _some(code(name) for _, name in kernels), kernels[0]
    if file.lower().endswith(_SOURCE_SUFFIXES):
        words = ["atomicbench", "simulate", file, "--kernel", first.rpartition("::")[2]]
        how = f"run {code(shlex.join(words))}"
    else:
        how = "give the source to `atomicbench simulate`"
    return f"There are fences or a lock in {names}. To look for data races with no GPU, {how}."


def _rank(rule: str) -> int:
    return RULE_NAMES.index(rule) if rule in RULE_NAMES else len(RULE_NAMES)


def _hints(atomics: list[ScannedAtomic], all_rows: bool) -> Iterator[str]:
    """A line for each distinct hint. Where they are cut short, each rule keeps one."""
    places: dict[Hint, dict[str, None]] = {}
    by_fix: dict[Hint, Hint] = {}  # of hints that differ only in their sweeps, one shows
    for atomic in atomics:
        name = code(atomic.short_name)
        for hint in atomic.hints:
            shown = by_fix.setdefault(hint._replace(sweep=None), hint)
            where = f"{name} ({plain(atomic.place)})" if atomic.place else name
            places.setdefault(shown, {})[where] = None
    hints = sorted(places, key=lambda hint: (_rank(hint.rule), -len(places[hint])))
    firsts = {hint.rule: hint for hint in reversed(hints)}.values()
    kept = {*sorted(hints, key=lambda hint: hint not in firsts)[:MAX_HINTS]}
    for hint in hints:
        if all_rows or hint in kept:
            yield hint_lines.line(hint, _some(places[hint]))
    if len(hints) > len(kept) and not all_rows:
        yield f"`--all-rows` shows {units.plural(len(hints) - len(kept), 'more hint')}."


def _table(inventory: Inventory, all_rows: bool) -> list[str]:
    """A row for the atomics that are alike in a template's instances and in all architectures."""
    groups: dict[object, list[ScannedAtomic]] = {}
    for atomic in inventory.atomics:
        rules = tuple(hint.rule for hint in atomic.hints)
        key = atomic.label, atomic.mechanism, atomic.scope, atomic.fences, rules
        groups.setdefault(key, []).append(atomic)
    ordered = sorted(groups.values(), key=_importance)
    shown = ordered if all_rows else ordered[:MAX_ROWS]
    footnotes, archs = Footnotes(), inventory.archs
    rows = [_row(group, archs, footnotes) for group in shown]
    rest = ""
    if left_out := ordered[len(shown) :]:
        hinted = sum(bool(group[0].hints) for group in left_out)
        rest = (
            f"{units.plural(len(left_out), 'more row')}, {hinted:,} with a hint: add `--all-rows`, "
            "choose with `--kernel`, or see everything with `--format json`."
        )
    return [table(rows) if rows else "", rest, str(footnotes)]


def _importance(group: list[ScannedAtomic]) -> tuple[int, int, int, str, int]:
    atomic, mechanism = group[0], group[0].mechanism
    first_rule = min((_rank(hint.rule) for hint in atomic.hints), default=len(RULE_NAMES) + 1)
    cost = _MECHANISMS.index(mechanism) if mechanism in _MECHANISMS else len(_MECHANISMS)
    return first_rule, cost, -_count_kernels(group), atomic.short_name, atomic.line or 0


def _row(group: list[ScannedAtomic], archs: Sequence[str], footnotes: Footnotes) -> Row:
    atomic, instances = group[0], _count_kernels(group)
    own_archs = list(dict.fromkeys(each.arch for each in group))
    arch = "all" if len(own_archs) == len(archs) else _some(map(plain, own_archs))
    return {
        "kernel": plain(atomic.short_name),
        "instances": f"{instances:,}" if instances > 1 else "",
        "arch": arch if len(archs) > 1 else "",
        "line": plain(atomic.place),
        "instruction": _some(plain(each.instruction or "") for each in group),
        "mechanism": plain(atomic.mechanism or "unknown"),
        "scope": plain(atomic.scope or ""),
        "fences": plain(atomic.fences or ""),
        "hints": ", ".join(plain(hint.rule) for hint in atomic.hints),
        "notes": footnotes.mark(plain(note) for each in group for note in each.notes),
    }
