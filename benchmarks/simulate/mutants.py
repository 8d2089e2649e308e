"""Each sound kernel must pass, and must fail once any one thing that orders it is taken out."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from atomicbench.model.launch.outcome import Simulation
from atomicbench.model.launch.simulation import run_schedules
from benchmarks.simulate.launches import Values, compiled, launch_on, starts_with
from benchmarks.tools import Row

SOURCE = Path(__file__).with_name("sound.cu")
BLOCKS = 4
_LOCATION = re.compile(r"\.loc\s+\d+\s+(\d+)")
_EDITS = {
    "fence deleted": (r"\b(membar|fence)\.[\w.]+;", ""),
    "fence narrowed to its block": (r"\b(membar\.|fence\.\w+\.)(gl|gpu);", r"\1cta;"),
    "barrier deleted": (r"\bbar(rier)?(\.warp)?\.(sync|arrive)\b[^;]*;", ""),
    "acquire or release relaxed": (r"\b(ld|st|red|atom)\.(acquire|release)\b", r"\1.relaxed"),
}


class SoundKernel(NamedTuple):
    block_size: int
    result: Callable[[Values], Values]  # how `out` starts, from `in` with a row for each block


KERNELS = {
    "last_block_sum": SoundKernel(4, np.sum),
    "column_sums": SoundKernel(4, lambda given: given.sum(axis=0)),
    "volatile_partial_sums": SoundKernel(1, np.sum),
    "float_sum": SoundKernel(4, lambda given: np.array(int(10 * (1 / given).sum()))),
    "split_k_semaphore": SoundKernel(4, lambda given: given.sum(axis=0)),
    "look_back_scan": SoundKernel(1, np.cumsum),
    "rotate_with_grid_barriers": SoundKernel(2, lambda given: np.roll(given, -9)),
    "bucket_locks": SoundKernel(4, lambda given: np.bincount(given.ravel() % 4, given.ravel())),
    "ticket_lock_around_volatile": SoundKernel(2, np.sum),
    "lock_in_shared_memory": SoundKernel(4, lambda given: given.sum(axis=1)),
    "peterson_lock": SoundKernel(1, lambda given: given[:2].sum()),
    "tree_from_its_leaves": SoundKernel(2, np.sum),
    "queue_with_ready_flags": SoundKernel(4, lambda given: given[0].sum()),
    "tree_sum_in_a_block": SoundKernel(64, lambda given: given.sum(axis=1)),
    "scan_in_a_block": SoundKernel(8, lambda given: given.cumsum(axis=1)),
    "producer_and_consumer_warps": SoundKernel(64, lambda given: given[:, :32] + given[:, 32:]),
    "append_by_warps": SoundKernel(40, lambda given: given[given % 2 == 1].sum()),
    "maximum_by_cas": SoundKernel(4, np.max),
    "poll_under_a_lock": SoundKernel(1, lambda given: given[0]),
}


class Mutant(NamedTuple):
    edit: str
    line: int
    ptx: str


def simulated(ptx: str, name: str, is_result_known: bool, **options: Any) -> Simulation:
    size = KERNELS[name].block_size
    given = np.random.default_rng(0).integers(1, 10, (BLOCKS, size), np.int32)
    others = {part: np.zeros(2 * given.size + 2, np.int32) for part in ("out", "scratch", "sync")}
    launch = launch_on({"in": given, **others}, (BLOCKS, 1, 1), (size, 1, 1))
    test = starts_with(1, KERNELS[name].result(given)) if is_result_known else None
    return run_schedules(ptx, name, launch, test=test, **options)


def mutants_of(ptx: str, name: str) -> Iterator[Mutant]:
    """Each edit of each source line, in every copy that the compiler has made of that line."""
    start = ptx.index(f".entry {name}(")
    end = ptx.index("\n}", start)
    pieces = re.split(r"(?=\.loc\s)", ptx[start:end])
    lines = [int(found[1]) if (found := _LOCATION.match(piece)) else 0 for piece in pieces]
    for edit, (pattern, replacement) in _EDITS.items():
        for line in sorted(
            {n for n, text in zip(lines, pieces, strict=True) if re.search(pattern, text)}
        ):
            edited = (
                re.sub(pattern, replacement, text) if n == line else text
                for n, text in zip(lines, pieces, strict=True)
            )
            yield Mutant(edit, line, ptx[:start] + "".join(edited) + ptx[end:])


def rows() -> Iterator[Row]:
    """A mutant is first run with nothing expected, as a user is most likely to run it."""
    ptx, totals = compiled(SOURCE.read_text()), Counter[str]()
    for name in KERNELS:
        statuses = {
            simulated(ptx, name, known, seed=seed).status
            for known in (False, True)
            for seed in range(3)
        }
        counts, missed = Counter[str](), []
        for mutant in mutants_of(ptx, name):
            counts["mutants"] += 1
            if simulated(mutant.ptx, name, is_result_known=False).status == "wrong":
                counts["found"] += 1
            elif simulated(mutant.ptx, name, is_result_known=True).status == "wrong":
                counts["found only by its result"] += 1
            else:
                missed.append(f"line {mutant.line}, {mutant.edit}")
        totals += counts
        yield _row(name, ", ".join(sorted(statuses)), counts, "; ".join(missed))
    yield _row("all", "", totals, "")


def _row(name: str, status: str, counts: Counter[str], missed: str) -> Row:
    columns = {key: str(counts[key]) for key in ("mutants", "found", "found only by its result")}
    return {"kernel": name, "unchanged": status, **columns, "not found": missed}
