"""Made-up runs, for the tests of reports and comparisons."""

from atomicbench.results.run import Case, Result, Run
from atomicbench.results.statistics import estimate, ratios, verdict
from atomicbench.results.upgrade import upgrade


def case(times, samples=21, **params):
    """`times` maps each backend to its nanoseconds, or to a status."""
    results = []
    for backend, time in times.items():
        if isinstance(time, str):
            results.append(Result(backend, time, [f"it was {time}"], "time_per_op"))
            continue
        spread = [
            time * (1 + (at * len(backend) % samples - samples // 2) / 4000)
            for at in range(samples)
        ]
        results.append(
            Result(backend, "ok", [], "time_per_op", time, "ns", "lower", spread, 10**7, 1.0)
        )
    baseline, *others = results
    if baseline.value:
        baseline.verdict, baseline.ratio = "baseline", 1.0
        for result in filter(lambda result: result.value, others):
            ratio = estimate(ratios(result.samples, baseline.samples))
            result.ratio, result.verdict = ratio.median, verdict(ratio, 0.02)
            result.interval = ratio.interval and list(ratio.interval)
    usual = {"type": "int32", "op": "add", "n": 10**7, "block_size": 256, "array_size": 100}
    return Case(usual | params, results)


def run(*cases, kind="sweep", device="cpu", **options):
    context = {"device": {"kind": device, "name": "Made-up"}, "versions": {"numba": "1"}}
    made = Run(kind, options, context, list(cases), complete=True)
    upgrade(made)  # as loading would, since it has only the keys that the first release wrote
    return made
