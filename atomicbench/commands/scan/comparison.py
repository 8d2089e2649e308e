"""What changed between two scans, atomic by atomic, and what the gate makes of each change."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from atomicbench.commands.scan import account
from atomicbench.commands.scan.records import Inventory, ScannedAtomic
from atomicbench.gate import code_changes, conclusion
from atomicbench.gate.account import (
    Account,
    Ruling,
    failed,
    incomplete_run,
    passed,
    unjudged,
    worst,
)
from atomicbench.gate.rules import Terms
from atomicbench.readers.names import template_of

T = TypeVar("T")

_COSTLY = {"cas-loop": "CAS loop", "lock": "lock"}
_IF_MEANT = "if that is meant, take the later scan as the baseline"
_GONE = unjudged(
    "missing",
    "it is not in the later scan, so it may be a plain access now",
    f"make both scans with the same options, or {_IF_MEANT}",
)
_FEWER_COPIES = unjudged(
    "fewer-copies",
    "the machine code has it fewer times, so one may be a plain access now",
    _IF_MEANT,
)
_MORE_COPIES = unjudged(
    "more-copies", "the machine code has it more times, so one may have been added", _IF_MEANT
)
_ADDED_BLOCK_SCOPE = failed("block-scope", "it is new, and has block scope on global memory")
_OTHER_ARCH = unjudged(
    "missing", "only one scan has its architecture", "make both scans with the same --arch"
)
_ON_PASS = (
    "**Passed.** No atomic is gone, costlier, or narrowed to block scope, and no CAS loop or lock "
    f"was added. {account.NO_SEARCH_FOR_RACES}"
)


@dataclass(frozen=True)
class AtomicChange:
    before: ScannedAtomic | None
    after: ScannedAtomic | None
    ruling: Ruling

    @property
    def atomic(self) -> ScannedAtomic:
        latest = self.after or self.before
        assert latest
        return latest

    @property
    def verdict(self) -> str:
        if not (self.before and self.after):
            return "new" if self.after else "gone"
        return (
            "same" if _code_and_copies(self.before) == _code_and_copies(self.after) else "changed"
        )


def changes_between(before: Inventory, after: Inventory, terms: Terms) -> list[AtomicChange]:
    """Files are renamed and lines move, so an atomic is known by its kernel and architecture."""
    changes, archs = [], {*before.archs} & {*after.archs}
    for old, new in _kernels_paired(before, after):
        old_copies, new_copies = _copies(old), _copies(new)
        # Calls may be split among lines or joined on one, and leave the machine code as it was.
        kept = {code for code in old_copies if old_copies[code] == new_copies[code]}
        changes += [AtomicChange(one, one, passed()) for one in new if _code(one) in kept]
        old, new = ([one for one in side if _code(one) not in kept] for side in (old, new))
        for was, now in _atomics_paired(old, new):
            change = AtomicChange(was, now, worst([*_rulings(was, now, terms), passed()]))
            if change.atomic.arch not in archs:
                change = replace(change, ruling=_OTHER_ARCH)
            changes.append(change)
    return changes


def conclude(
    changes: list[AtomicChange], before: Inventory, after: Inventory, terms: Terms
) -> conclusion.Conclusion:
    items = [account.item_of(change.atomic, change.ruling) for change in changes]
    items += account.coverage(after)
    if not before.complete:
        items.append(incomplete_run("the earlier scan"))
    on_pass = _ON_PASS
    if before.unread:  # this fails nothing, so that a change which mends it can pass
        on_pass += " The earlier scan left some code unread, so any atomics there count as new."
    concluded = conclusion.of_account(Account(tuple(items), is_strict=terms.is_gate), on_pass)
    if concluded.passed and not terms.is_gate:
        return conclusion.Conclusion(passed=True, keys=concluded.keys)
    return concluded


def _code(atomic: ScannedAtomic) -> Hashable:
    return atomic.instruction, atomic.mechanism, atomic.scope, atomic.fences, atomic.memory


def _code_and_copies(atomic: ScannedAtomic) -> Hashable:
    return _code(atomic), atomic.copies


def _copies(atomics: list[ScannedAtomic]) -> Counter[Hashable]:
    copies: Counter[Hashable] = Counter()
    for atomic in atomics:
        copies[_code(atomic)] += atomic.copies
    return copies


def _kernels_paired(
    before: Inventory, after: Inventory
) -> Iterator[tuple[list[ScannedAtomic], list[ScannedAtomic]]]:
    """The atomics of each kernel in both scans. Either list may be empty."""
    old, new = _by_kernel(before), _by_kernel(after)
    for key in [key for key in new if key in old]:
        yield old.pop(key), new.pop(key)

    def by_name(atomics: list[ScannedAtomic]) -> Hashable:
        return atomics[0].arch, template_of(atomics[0].kernel)

    def by_name_and_code(atomics: list[ScannedAtomic]) -> Hashable:
        return by_name(atomics), frozenset(_copies(atomics).items())

    def by_code_if_renamed(atomics: list[ScannedAtomic]) -> Hashable:
        is_renamed = template_of(atomics[0].kernel) in names_in_only_one
        return (atomics[0].arch, frozenset(_copies(atomics).items())) if is_renamed else id(atomics)

    # The rest have other parameters now, or another name.
    old_names, new_names = before.kernel_names, after.kernel_names
    names_in_only_one = old_names ^ new_names if old_names and new_names else set()
    keys = by_name_and_code, by_name, by_code_if_renamed
    for was, now in _paired([*old.values()], [*new.values()], keys):
        yield was or [], now or []


def _by_kernel(inventory: Inventory) -> dict[tuple[str, str], list[ScannedAtomic]]:
    found: dict[tuple[str, str], list[ScannedAtomic]] = {}
    for atomic in inventory.atomics:
        found.setdefault((atomic.kernel, atomic.arch), []).append(atomic)
    return found


def _atomics_paired(
    old: list[ScannedAtomic], new: list[ScannedAtomic]
) -> Iterator[tuple[ScannedAtomic | None, ScannedAtomic | None]]:
    """The most alike are paired first, and the rest in their order within a kind of memory."""
    keys: tuple[Callable[[ScannedAtomic], Hashable], ...] = (
        _code_and_copies,
        _code,
        lambda atomic: (atomic.memory, atomic.op, atomic.element),
        lambda atomic: atomic.memory == "shared",
    )
    return _paired(old, new, keys)


def _paired(
    old: list[T], new: list[T], keys: Sequence[Callable[[T], Hashable]]
) -> Iterator[tuple[T | None, T | None]]:
    """Pair those that are equal under the first key, then under the next. The rest stand alone."""
    for key in keys:
        waiting: dict[Hashable, deque[T]] = {}
        for one in old:
            waiting.setdefault(key(one), deque()).append(one)
        unpaired = []
        for one in new:
            if twins := waiting.get(key(one)):
                yield twins.popleft(), one
            else:
                unpaired.append(one)
        old, new = [one for twins in waiting.values() for one in twins], unpaired
    yield from ((one, None) for one in old)
    yield from ((None, one) for one in new)


def _rulings(
    old: ScannedAtomic | None, new: ScannedAtomic | None, terms: Terms
) -> Iterator[Ruling]:
    if new is None:
        yield _GONE
        return
    is_narrow = new.has_block_scope and new.memory != "shared"
    if is_narrow and old is None:
        is_known = new.memory == "global"
        yield _ADDED_BLOCK_SCOPE if is_known else account.MAY_BE_GLOBAL
    elif is_narrow and old and not old.has_block_scope:
        yield failed("block-scope", f"its scope narrowed from {old.scope} to block")
    is_still_a_lock = old is not None and old.mechanism == new.mechanism == "lock"
    # A lost fence is one that going back to the old code would add.
    if old and is_still_a_lock and any(code_changes.added_fences(new, old)):
        yield failed("lock-fence", "its lock lost a fence")
    if terms.judges_cost:
        yield from _costs(old, new)
    if new.mechanism is None or (old and old.mechanism is None and new.mechanism != "native"):
        yield account.UNKNOWN_MECHANISM
    if old and new.copies < old.copies and old.mechanism == new.mechanism:
        yield _FEWER_COPIES
    if old and new.copies > old.copies and (is_narrow or new.mechanism in _COSTLY):
        yield _MORE_COPIES


def _costs(old: ScannedAtomic | None, new: ScannedAtomic) -> Iterator[Ruling]:
    if old:
        yield from code_changes.worse_mechanism(old, new)
        yield from code_changes.wider_scope(old, new)
        yield from code_changes.added_fences(old, new)
    elif new.mechanism in _COSTLY:
        yield failed("mechanism", f"a {_COSTLY[new.mechanism]} was added")
