"""A gate's first line: passed or failed, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.gate.account import RESULT, Account, Item, Ruling, Standing
from atomicbench.report import axis_labels
from atomicbench.report.markup import plain
from atomicbench.results.run import named

MAX_NAMED = 3  # items in a sentence
MAX_REASONS = 8  # sentences for one outcome


def render(account: Account, on_pass: str) -> str:
    """`on_pass` is the markdown for an account that passed: "**Passed.**" and what that shows."""
    sentences = [on_pass if account.passed else "**Failed.**"]
    if not account.items:
        sentences.append("There was nothing to judge.")
    sentences += _by_reason(account, account.having(Standing.FAILED))
    if unjudged := account.having(Standing.UNJUDGED):
        fails = "" if account.is_strict else ", which `--strict` would fail"
        sentences.append(f"{counted(unjudged)} could not be judged{fails}.")
        sentences += _by_reason(account, unjudged)
    return " ".join(sentences)


def counted(items: Sequence[Item]) -> str:
    """Such as "3 results and 1 file"."""
    kinds = Counter(item.kind for item in items)
    *others, last = [units.plural(count, kind) for kind, count in kinds.items()]
    return f"{', '.join(others)} and {last}" if others else last


def _by_reason(account: Account, items: Sequence[Item]) -> Iterator[str]:
    """A sentence for each reason, which names the first few items, and then its cure."""
    results = [item for item in account.items if item.kind == RESULT]
    varying = axis_labels.varying(named(item.params) for item in results)
    axes = list(dict.fromkeys([*axis_labels.NAMING_AXES, *varying]))
    groups: dict[tuple[str | None, Ruling], list[Item]] = {}
    for item in items:
        backend = item.name if item.kind == RESULT else None
        groups.setdefault((backend, item.ruling), []).append(item)
    cured = set()
    for (backend, ruling), group in list(groups.items())[:MAX_REASONS]:
        if backend is None:
            subject = _some([item.name for item in group])
        else:
            cases = [axis_labels.case_name(item.params, axes) for item in group]
            subject = f"{plain(backend)} in {_some(cases)}"
        yield f"For {subject}: {plain(ruling.reason)}."
        if ruling.cure and ruling.cure not in cured:
            cured.add(ruling.cure)
            yield plain(ruling.cure[0].upper() + ruling.cure[1:]) + "."
    if rest := [item for group in list(groups.values())[MAX_REASONS:] for item in group]:
        yield f"For another {counted(rest)}, see `gate` in `--format json`."


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - MAX_NAMED:,} more" if len(distinct) > MAX_NAMED else ""
    return "; ".join(map(plain, distinct[:MAX_NAMED])) + more
