"""What the parts share."""

from collections.abc import Iterable, Iterator
from typing import Any

from atomicbench import Run, Sweep
from atomicbench.report import result_phrases as phrases
from atomicbench.results.run import Case, Result
from benchmarks.tools import Row, Unfinished, finished

Items = Iterator[Row | Run]
TINY = {"n": 203, "block_size": 32, "samples": 1}


def sweep(tiny: bool, **options: Any) -> Run:
    return finished("sweep", Sweep(device="cuda", **options | (TINY if tiny else {})))


def rate(result: Result) -> str:
    return phrases.figure(result, "Gop/s", quote=str)


def notes(case: Case) -> str:
    return "; ".join(f"{r.backend}: {note}" for r in case.results for note in r.notes)


def require_right(results: Iterable[Result]) -> None:
    """This comes after a part's rows, so that a failure loses none."""
    for result in results:
        if result.failed:
            raise Unfinished(f"{result.backend} is {result.status}: {'; '.join(result.notes)}")
