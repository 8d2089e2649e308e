"""Whether a right backend is ever called wrong. Each run has a seed of its own."""

from collections import Counter
from collections.abc import Iterator

from atomicbench import Sweep
from atomicbench.results.doubts import doubt_of
from benchmarks.tools import HERE, Row, finished, neighbour, require

RUNS = 20
_OTHERS = [HERE / f"right/{name}.hpp" for name in ("spin_lock", "no_early_exit", "boost")]
SWEEPS = (
    {"backends": ["numba", "cxx", "std", *_OTHERS]},
    {"backends": HERE / "right/fmax_loop.hpp", "types": "float32,float64", "ops": "min,max"},
)


def rows() -> Iterator[Row]:
    require("/usr/include/boost/atomic/atomic_ref.hpp", "libboost-atomic-dev")
    for machine in ("idle", "busy"):
        tally: Counter[str] = Counter()
        with neighbour(machine):
            for options in SWEEPS:
                for seed in range(RUNS):
                    run = finished("check", Sweep(device="cpu", seed=seed, **options))
                    tally.update(doubt_of(result) or result.status for result in run.results())
        words = "ok", "atomicity is unchecked", "wrong", "error"
        yield {"machine": machine} | {word: str(tally[word]) for word in words}
