"""What a reader must know of the workload to read a sweep's rates."""

from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.report.markup import plain
from atomicbench.results.run import DEFAULT_PARAMS, Case, Result, Run, code_of, device_of, launch_of
from atomicbench.workload.elements import ELEMENTS, WORD_BYTES
from atomicbench.workload.operations import OPERATIONS


def contention(run: Run) -> str:
    timed = [case for case in run.cases if any(result.value for result in case.results)]
    values = [DEFAULT_PARAMS | case.params for case in timed]
    counts = [n for case in timed for n in _threads(case, device_of(run).kind == "cuda")]
    slots = [params["array_size"] for params in values]
    if not counts or {*map(type, counts + slots)} != {int} or min(counts + slots) < 1:
        return ""
    array = f"{_span(slots)} slot{'s' * (max(slots) > 1)}"
    if any(params["pattern"] != "cyclic" for params in values):
        array = f"an array of {array}"
    if max(counts) == 1:
        return f"One thread worked on {array}, so there was no contention."
    if any(params["grid"] == "full" for params in values):
        return f"As many threads as the GPU runs at once worked on {array}."
    threads = _span([round(n, 2 - len(str(n))) if n > 9999 else n for n in counts])
    shared = any(params["memory"] == "shared" for params in values)
    return (
        f"{'About ' * (max(counts) > 9999)}{threads} threads worked on {array}"
        f"{'; in shared memory, each block has its own' * shared}."
    )


def _threads(case: Case, on_gpu: bool) -> Iterator[int]:
    params = DEFAULT_PARAMS | case.params
    for result in filter(lambda result: result.value, case.results):
        if not on_gpu:
            yield params["threads"]
        elif (blocks := launch_of(result).blocks) and type(params["block_size"]) is int:
            yield blocks * params["block_size"]


def _span(numbers: Sequence[int]) -> str:
    return " to ".join(f"{n:,}" for n in sorted({min(numbers), max(numbers)}))


def what_is_counted(runs: Sequence[Run]) -> Iterator[str]:
    timed = [case for run in runs for case in run.cases if any(r.value for r in case.results)]
    ops = (OPERATIONS.get(case.params.get("op", "")) for case in timed)
    if any(op and "expected" in op.takes for op in ops):
        yield "A CAS rate counts attempts, whether or not they swapped."
    if early := dict.fromkeys(plain(r.backend) for c in timed for r in c.results if _exits(c, r)):
        yield (
            "Most min and max calls found a better value in their slot. A CAS loop that leaves "
            "early then only loads and compares, and that is mostly what such rows of "
            f"{' and '.join(early)} time."
        )
    elements = (ELEMENTS.get(case.params.get("type", "")) for case in timed)
    if any(element and element.lanes > 1 for element in elements):
        yield "A rate counts operations. On a pair, each of them updates two elements."
    yield from _shared_words(timed)
    yield from _caveats(timed)


def _shared_words(cases: Sequence[Case]) -> Iterator[str]:
    """A line if slots of 8 or 16 bits had neighbours."""
    per_word = {}
    for case in cases:
        element = ELEMENTS.get(case.params.get("type", ""))
        if element and element.is_narrow and case.params.get("array_size") != 1:
            per_word[element.name] = WORD_BYTES // element.size
    if per_word:
        counts = ", ".join(f"{slots} of {name}" for name, slots in per_word.items())
        yield (
            f"Neighbouring slots share a 32-bit word: {counts}. Where an atomic updates the whole "
            "word, as on a GPU, threads on those neighbours contend with each other."
        )


def _caveats(cases: Sequence[Case]) -> Iterator[str]:
    """What the kinds of operand say of their timed loops, once each, in the operations' order."""
    said = []
    for op in OPERATIONS.values():
        for case in cases:
            element = ELEMENTS.get(case.params.get("type", ""))
            if element and case.params.get("op") == op.name:
                said.append(op.operands.caveat(element, case.params.get("operand") != "constant"))
    return filter(None, dict.fromkeys(said))


def _exits(case: Case, result: Result) -> bool:
    """An older file does not say whether a loop can leave early."""
    op = OPERATIONS.get(case.params.get("op", ""))
    if not (op and op.operands.may_exit_early):
        return False
    facts = code_of(result)
    may_exit = facts.early_exit or (facts.early_exit is None and facts.mechanism == "cas-loop")
    rivals = (r.changed for r in case.results if r.changed is not None)
    share = max(rivals, default=1) if result.changed is None else result.changed
    return may_exit and share < 0.5


def changed(cases: Sequence[Case]) -> str:
    """For cases that have no row of their own."""
    shares: dict[str, list[float]] = {}
    for case in cases:
        known = [result.changed for result in case.results if result.changed is not None]
        shares.setdefault(str(case.params.get("op")), []).extend(known)
    ops: dict[str, list[str]] = {}
    for op, seen in filter(lambda item: item[1], shares.items()):
        ends = dict.fromkeys(map(percent, (min(seen), max(seen))))
        ops.setdefault("under 1%" if 0 < max(seen) < 0.01 else " to ".join(ends), []).append(
            plain(op)
        )
    said = "; ".join(f"{share} of {', '.join(names)}" for share, names in ops.items())
    return f"Operations that changed their slot: {said}." if said else ""


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    if 0.99 < share < 1:
        return "99%"
    return f"{share:.0%}" if share >= 0.01 else f"{units.figure(100 * share, 1)}%"
