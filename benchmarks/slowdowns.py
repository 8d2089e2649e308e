"""How often a planted slowdown is found in the default budget."""

import statistics
from collections.abc import Iterator
from types import SimpleNamespace
from unittest.mock import patch

from atomicbench import Sweep
from atomicbench.commands.sweep import work as sweep_command
from atomicbench.devices.interface import Timing
from atomicbench.jobs.atomic_subject import AtomicSubject
from atomicbench.results.run import Case
from atomicbench.results.verdicts import give_verdicts
from atomicbench.timing.subject import Launches
from atomicbench.worker.supervisor import MAX_GROUPS
from benchmarks.tools import HERE, Row, counts, repeated

TIMES = 3  # the 36 cases
_SILENT = SimpleNamespace(step=lambda *_, **__: None, expect=lambda _: None, detail=lambda _: None)
_SILENT.visiting = lambda _: None


def _more_operations(threads: int, percent: float) -> list[Case]:
    """`cxx,cxx`, where the second one's launches are longer than they are counted as."""

    def longer(launches: Launches) -> Launches:
        (launch,) = launches  # a slice of the default N
        return [launch._replace(size=round(launch.size * (1 + percent / 100)))]

    class Burdened(AtomicSubject):
        def run(self, launches: Launches) -> Timing:
            return super().run(longer(launches))

        def check_sample(self, launches: Launches) -> None:
            super().check_sample(longer(launches))

    def subject(kernels, request, *rest, **named) -> AtomicSubject:
        return (AtomicSubject if request.backend.label == "cxx" else Burdened)(
            kernels, request, *rest, **named
        )

    sweep = Sweep(device="cpu", n=counts(TIMES), backends="cxx,cxx", threads=threads)
    job = sweep_command.resolve(sweep)
    with patch.object(sweep_command, "AtomicSubject", subject):
        found: list[Case] = []
        while pending := range(len(found), len(job.groups)):
            batch = sweep_command.measure(job, pending[:MAX_GROUPS], {}, _SILENT)
            found += [case for (case,) in batch.values()]
    for case in found:
        give_verdicts(case, 0.02)
    return found


def _extra_atomics(threads: int, percent: float) -> list[Case]:
    """A header that does a second atomic in some of its calls."""
    backends = ["cxx", HERE / "extra.hpp"]
    return list(repeated(TIMES, threads=threads, backends=backends, define=f"EXTRA={percent}"))


def rows() -> Iterator[Row]:
    for name, plant, settings in (
        ("more operations", _more_operations, [(1, 2.5), (1, 3), (2, 10), (2, 15)]),
        ("extra atomics", _extra_atomics, [(1, 5)]),
    ):
        for threads, percent in settings:
            results = [case.results[1] for case in plant(threads, percent)]
            verdicts = [result.verdict for result in results]
            yield {
                "threads": str(threads),
                "planted": f"{percent}% {name}",
                "median slowdown": f"{statistics.median(r.ratio for r in results) - 1:+.1%}",
                "called slower": f"{verdicts.count('slower')} of {len(results)}",
                "interval above 1": str(sum(r.interval[0] > 1 for r in results)),
                "called faster": str(verdicts.count("faster")),
            }
