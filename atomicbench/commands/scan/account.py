"""The account that `--fail-on` keeps: of each atomic, kernel, file and glob."""

from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.commands.scan.records import Inventory, ScannedAtomic
from atomicbench.gate import conclusion
from atomicbench.gate.account import Account, Item, Ruling, failed, incomplete_run, passed, unjudged
from atomicbench.report.markup import plain

NO_SEARCH_FOR_RACES = "`scan` does not look for data races."
UNKNOWN_MECHANISM = unjudged(
    "unknown-mechanism",
    "its mechanism is unknown",
    "see its note in the scan, or choose other kernels with --kernel",
)
MAY_BE_GLOBAL = unjudged(
    "unknown-memory",
    "it has block scope, and its pointer could be to global memory",
    "give it device scope, or choose other kernels with --kernel",
)
UNMATCHED_GLOB = unjudged("no-match", "no kernel matches it", "mend or drop that --kernel")
_RULES_ON_SCOPE = {"block-scope", "wide-scope"}  # these hold whatever the mechanism is


def conclude(inventory: Inventory, rules: Sequence[str]) -> conclusion.Conclusion:
    """`rules` are those of --fail-on. With none, there is no gate."""
    if not rules:
        return conclusion.Conclusion(passed=True)
    items = [item_of(atomic, _ruling(atomic, rules)) for atomic in inventory.atomics]
    account = Account((*items, *coverage(inventory)))
    on_pass = (
        f"**Passed.** Of {units.plural(len(items), 'atomic')}, none has a hint of "
        f"{', '.join(map(plain, rules))}. {NO_SEARCH_FOR_RACES}"
    )
    return conclusion.of_account(account, on_pass)


def item_of(atomic: ScannedAtomic, ruling: Ruling) -> Item:
    params = {"file": atomic.file, "arch": atomic.arch, "kernel": atomic.kernel}
    return Item("atomic", atomic.label, ruling, params)


def _ruling(atomic: ScannedAtomic, rules: Sequence[str]) -> Ruling:
    if hit := [hint.rule for hint in atomic.hints if hint.rule in rules]:
        return failed(hit[0], f"it has a hint of {' and '.join(hit)}")
    if atomic.mechanism is None and not _RULES_ON_SCOPE.issuperset(rules):
        return UNKNOWN_MECHANISM
    if "block-scope" in rules and atomic.has_block_scope and atomic.memory is None:
        return MAY_BE_GLOBAL
    return passed()


def coverage(inventory: Inventory) -> Iterator[Item]:
    """An item for each file and glob, and for each kernel that was not read."""
    if not inventory.complete:
        yield incomplete_run("the scan")
    for file in dict.fromkeys(one.file for one in inventory.scanned):
        yield Item("file", file, passed("read"))
    for skipped in inventory.skipped:
        yield Item("file", skipped.file, passed(skipped.code))
    for one in inventory.unread:
        # A ruling is plain text.
        ruling = unjudged(one.code, one.reason.replace("`", ""), one.cure.replace("`", ""))
        if one.kernel:
            yield Item("kernel", f"{one.kernel} in {one.file}", ruling, {"file": one.file})
        else:
            yield Item("file", one.file, ruling)
    for glob in inventory.unmatched_globs:
        yield Item("glob", glob, UNMATCHED_GLOB)
