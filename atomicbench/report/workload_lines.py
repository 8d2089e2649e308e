"""What a reader must know of the workload to read a sweep's rates."""

from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.report.markup import plain
from atomicbench.results.run import DEFAULT_PARAMS, Case, Result, Run, code_of, device_of, launch_of
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS, Ramp, Successor, WalkingBit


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
    rows = ((OPERATIONS.get(c.params.get("op", "")), c.params.get("operand")) for c in timed)
    kinds = {(type(op.operands), operand != "constant") for op, operand in rows if op}
    if any(kind is Successor for kind, _ in kinds):
        yield "A CAS rate counts attempts, whether or not they swapped."
    if early := dict.fromkeys(plain(r.backend) for c in timed for r in c.results if _exits(c, r)):
        yield (
            "Most min and max calls found a better value in their slot. A CAS loop that leaves "
            "early then only loads and compares, and that is mostly what such rows of "
            f"{' and '.join(early)} time."
        )
    elements = [(ELEMENTS.get(c.params.get("type", "")), c.params.get("op", "")) for c in timed]
    halves = [(e, OPERATIONS[op]) for e, op in elements if e and e.is_half and op in OPERATIONS]
    if any(element.lanes > 1 for element, _ in halves):
        yield "A rate counts operations. On a pair, each of them updates two elements."
    if any(op.undoes(element) for element, op in halves):
        yield (
            "So that a sum of halves does not stick, a thread adds 1 and −1 to a slot before it "
            "moves on. Both are counted. In a large array the second finds its slot in the cache."
        )
    if (WalkingBit, True) in kinds:
        yield (
            "So that `and` and `or` keep changing their slots, one call in 32, or in 64 for 64-bit "
            "types, follows a plain store. That is timed too."
        )


def _exits(case: Case, result: Result) -> bool:
    """An older file does not say whether a loop can leave early."""
    op = OPERATIONS.get(case.params.get("op", ""))
    if not (op and isinstance(op.operands, Ramp)):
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
