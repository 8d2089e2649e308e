"""What `advise` answers on two threads, and what the answer costs."""

from collections.abc import Iterator

import numpy as np

import atomicbench
from atomicbench.commands.advise.winner import choice
from atomicbench.results.verdicts import estimate_of
from benchmarks import speed
from benchmarks.tools import SCRATCH, Row


def _asked(keys: str, *options: object) -> Row:
    saved = SCRATCH / "advice.json"
    command = "advise", "--device", "cpu", "--threads", 2, "--output", saved
    seconds, megabytes = speed.cost(*command, *options)
    (case,) = atomicbench.load(saved).cases
    direct, chosen = case.results[0], choice(case)
    row = {
        "keys": keys,
        "use": chosen.backend,
        "direct (ms)": f"{direct.value * case.params['n'] / 1e6:.0f}",
    }
    for result in case.results[1:]:
        row[result.backend] = f"{estimate_of(case, direct, result).median:.2f}"
    return row | {"seconds": f"{seconds:.1f}", "MB": str(megabytes)}


def rows() -> Iterator[Row]:
    """A strategy's column is how many times as fast as `direct` it is."""
    zipf = "--pattern", "zipf", "--array-size", 256
    yield _asked("1e7 zipf on 256 slots, empty cache", *zipf)
    yield _asked("the same, cached", *zipf)
    yield _asked("1e8 of those", *zipf, "--n", "1e8")
    yield _asked("1e5 random on 2e7 slots", "--array-size", "2e7", "--n", "1e5")
    np.save(SCRATCH / "sorted.npy", np.sort(np.random.default_rng(0).integers(10**5, size=10**7)))
    yield _asked("1e7 sorted on 1e5 slots", "--pattern", SCRATCH / "sorted.npy")
