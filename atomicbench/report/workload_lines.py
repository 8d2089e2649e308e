"""What a reader must know of the workload to read a sweep's rates."""

from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.report.markup import plain
from atomicbench.results.run import DEFAULT_PARAMS, Case, Result, Run, code_of, device_of, launch_of
from atomicbench.workload.elements import ELEMENTS, WORD_BYTES
from atomicbench.workload.operations import OPERATIONS

MAX_EXACT_THREADS = 9999


def contention(run: Run) -> str:
    """A sentence on how many threads worked on how many slots, if the run says."""
    timed = [case for case in run.cases if any(result.value for result in case.results)]
    params = [DEFAULT_PARAMS | case.params for case in timed]
    on_gpu = device_of(run).kind == "cuda"
    threads = [count for case in timed for count in _threads(case, on_gpu)]
    slots = [one["array_size"] for one in params]
    if not threads or not all(type(count) is int and count > 0 for count in threads + slots):
        return ""
    array = f"{_span(slots)} {'slots' if max(slots) > 1 else 'slot'}"
    if any(one["pattern"] != "cyclic" for one in params):
        array = f"an array of {array}"
    if max(threads) == 1:
        text = f"One thread worked on {array}, so there was no contention"
        return f"{text}." if on_gpu else f"{text}; `--threads 1,2,all` adds it."
    if any(one["grid"] == "full" for one in params):
        return f"As many threads as the GPU runs at once worked on {array}."
    text = f"{_span([_roughly(count) for count in threads])} threads worked on {array}"
    if max(threads) > MAX_EXACT_THREADS:
        text = f"About {text}"
    if any(one["memory"] == "shared" for one in params):
        text += "; in shared memory, each block has its own"
    return f"{text}."


def _roughly(threads: int) -> int:
    """A large count to two significant digits."""
    return round(threads, 2 - len(str(threads))) if threads > MAX_EXACT_THREADS else threads


def _threads(case: Case, on_gpu: bool) -> Iterator[int]:
    """How many threads each timed result ran on."""
    params = DEFAULT_PARAMS | case.params
    for result in case.results:
        blocks = launch_of(result).blocks
        if result.value and not on_gpu:
            yield params["threads"]
        elif result.value and blocks and type(params["block_size"]) is int:
            yield blocks * params["block_size"]


def _span(numbers: Sequence[int]) -> str:
    return " to ".join(f"{n:,}" for n in sorted({min(numbers), max(numbers)}))


def what_is_counted(runs: Sequence[Run]) -> Iterator[str]:
    """The lines on rates that do not count what a reader would assume."""
    timed = [case for run in runs for case in run.cases if any(r.value for r in case.results)]
    if any(_has_failed_swaps(case) for case in timed):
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


def _has_failed_swaps(case: Case) -> bool:
    """Whether this is a CAS of which some calls may not have swapped."""
    op = OPERATIONS.get(case.params.get("op", ""))
    return bool(
        op and "expected" in op.takes and any(r.value and r.changed != 1 for r in case.results)
    )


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
    """Whether most calls left their CAS loop early, having found a better value in the slot."""
    op = OPERATIONS.get(case.params.get("op", ""))
    if not (op and op.operands.may_exit_early):
        return False
    may_exit = code_of(result).early_exit or result.gaps.may_exit_early
    rivals = (r.changed for r in case.results if r.changed is not None)
    share = max(rivals, default=1) if result.changed is None else result.changed
    return may_exit and share < 0.5


def changed(cases: Sequence[Case]) -> str:
    """A line on the share of each operation's calls that changed their slot."""
    shares_by_op: dict[str, list[float]] = {}
    for case in cases:
        for result in case.results:
            if result.changed is not None:
                shares_by_op.setdefault(str(case.params.get("op")), []).append(result.changed)
    ops_by_share: dict[str, list[str]] = {}
    for op, shares in shares_by_op.items():
        low, high = percent(min(shares)), percent(max(shares))
        share = low if low == high else f"{low} to {high}"
        if 0 < max(shares) < 0.01:
            share = "under 1%"
        ops_by_share.setdefault(share, []).append(plain(op))
    said = "; ".join(f"{share} of {', '.join(ops)}" for share, ops in ops_by_share.items())
    return f"Operations that changed their slot: {said}." if said else ""


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    if 0.99 < share < 1:
        return "99%"
    return f"{share:.0%}" if share >= 0.01 else f"{units.figure(100 * share, 1)}%"
