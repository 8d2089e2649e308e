"""The function that `advise` emits, called as a user would, beside NumPy and PyTorch.

Every contender starts from int64 keys and float32 values, and leaves the sums in a fresh or a
cleared array. They take turns, and a figure is the median of a contender's turns.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import numpy as np

import atomicbench
from atomicbench.commands.advise import source
from atomicbench.commands.advise.subject import CEILING
from atomicbench.commands.advise.winner import ranking
from atomicbench.results.run import Case, strategy_of
from atomicbench.toolchains.python_file import generated
from atomicbench.workload.elements import ELEMENTS
from benchmarks.tools import SCRATCH, Row, Unfinished

THREADS = 2
KEYS = {1: 10**7, 16: 2 * 10**6, 128: 5 * 10**5}  # by width
CELLS = list(itertools.product((256, 65_536, 10**6), ("even", "Zipf")))
TURNS, MIN_TURNS, SECONDS_EACH = 15, 3, 0.5  # a slow contender stops early
FLAT_CHUNK = 1 << 16  # values at a time, so that the flat keys stay in the cache


def keys_of(width: int, slots: int, spread: str) -> Any:
    """With Zipf, the slot of rank r is drawn in proportion to 1/r, and the ranks are scattered."""
    rng = np.random.default_rng(0)
    weights = np.ones(slots) if spread == "even" else 1 / np.arange(1, slots + 1)
    hits = rng.multinomial(KEYS[width], weights / weights.sum())
    keys = rng.permutation(np.repeat(rng.permutation(slots), hits))
    keys[0] = slots - 1  # which tells `advise` the size of the array
    return keys


def advised(width: int) -> list[Case]:
    """A short run for each cell. The strategies with atomics are far behind, and are left out."""
    files = [SCRATCH / f"{slots}-{spread}.npy" for slots, spread in CELLS]
    for file, cell in zip(files, CELLS, strict=True):
        np.save(file, keys_of(width, *cell))
    options = {"device": "cpu", "threads": THREADS, "backends": "private,sort", "samples": 3}
    return atomicbench.advise(pattern=files, width=width, **options).cases


def rivals(out: Any, keys: Any, values: Any) -> dict[str, Callable[[], Any]]:
    width = values.size // len(keys)

    def flat(some_keys: Any) -> Any:
        return some_keys if width == 1 else (some_keys[:, None] * width + np.arange(width)).ravel()

    def add_at() -> Any:
        out.fill(0)
        np.add.at(out, keys, values)
        return out

    def flat_add_at() -> Any:
        out.fill(0)
        for start in range(0, len(keys), FLAT_CHUNK // width):
            part = slice(start, start + FLAT_CHUNK // width)
            np.add.at(out.ravel(), flat(keys[part]), values[part].ravel())
        return out

    def index_add() -> Any:
        import torch

        torch.set_num_threads(THREADS)
        torch.from_numpy(out).zero_().index_add_(
            0, torch.from_numpy(keys), torch.from_numpy(values)
        )
        return out

    found = {
        "add.at": add_at,
        "add.at, flat": flat_add_at,
        "bincount": lambda: np.bincount(flat(keys), values.ravel(), out.size),
    }
    if find_spec("torch"):
        found["index_add_"] = index_add
    return found


def require_equal_sums(contenders: dict[str, Callable[[], Any]]) -> None:
    sums = contenders["emitted"]().ravel().copy()
    for name, call in contenders.items():
        if not np.array_equal(call().ravel(), sums):
            raise Unfinished(f"{name} gave other sums than the emitted function")


def milliseconds(contenders: dict[str, Callable[[], Any]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(TURNS):
        for name, call in contenders.items():
            if turn < MIN_TURNS or sum(times[name]) < SECONDS_EACH:
                time.sleep(0.02)  # until PyTorch's threads have stopped spinning
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: 1e3 * median(taken) for name, taken in times.items()}


@cache
def defined_by(code: str) -> dict[str, Any]:
    return generated(code, {})


def ceiling(width: int, keys: Any, values: Any) -> Callable[[], Any]:
    """It only reads the keys and the values."""
    signature = source.Signature(ELEMENTS["float32"], "add", width, "int64", ("int64",))
    checksum = defined_by(source.in_numba_on_cpu(CEILING, signature, {}, THREADS))["checksum"]
    checksum(keys, values)  # it compiles now
    return partial(checksum, keys, values)


def row(width: int, slots: int, spread: str, case: Case) -> Row:
    winner = ranking(case.results)[0]
    code = (line for line in strategy_of(winner).source if not line.startswith("#"))
    scatter, keys = defined_by("\n".join(code))["scatter"], keys_of(width, slots, spread)
    shape = () if width == 1 else (width,)
    values = np.random.default_rng(1).integers(-8, 9, (len(keys), *shape), np.int8)
    values, out = values.astype(np.float32), np.empty((slots, *shape), np.float32)

    def emitted() -> Any:
        scatter(out, keys, values)
        return out

    contenders = {"emitted": emitted, **rivals(out, keys, values)}
    require_equal_sums(contenders)
    ms = milliseconds({"ceiling": ceiling(width, keys, values), **contenders})
    numpys_best = min(ms["add.at"], ms["add.at, flat"], ms["bincount"])
    return {
        "width": str(width),
        "slots": f"{slots:,}",
        "keys": spread,
        "winner": winner.backend,
        **{f"{name} (ms)": f"{taken:.1f}" for name, taken in ms.items()},
        "over NumPy's best": f"{numpys_best / ms['emitted']:.1f}",
        "over index_add_": f"{ms['index_add_'] / ms['emitted']:.1f}" if "index_add_" in ms else "",
    }


def rows() -> Iterator[Row]:
    for width in KEYS:
        for (slots, spread), case in zip(CELLS, advised(width), strict=True):
            yield row(width, slots, spread, case)
