"""The four probes, beside the peaks that follow from the card's own clocks and widths."""

from atomicbench.options.probe import Probe
from atomicbench.report import result_phrases as phrases
from atomicbench.report.axis_labels import case_name
from atomicbench.results.run import named
from benchmarks.gpu.runs import Items, notes, require_right
from benchmarks.tools import finished

# Multiply-adds in an SM's cycle, of float32 and of float64, from CUDA's programming guide.
LANES = {"70": (64, 32), "75": (64, 2), "80": (64, 32), "86": (128, 2), "89": (128, 2)}
LANES |= {"90": (128, 64), "100": (128, 64), "120": (128, 2)}
_FULL = {"memory": {}, "compute": {}, "chase": {}, "alloc": {"sizes": "4KiB,16MiB,1GiB"}}
_TINY = {"memory": {"sizes": "memory"}, "compute": {}, "alloc": {"sizes": "1"}}
_TINY["chase"] = {"dataset_size": "4KiB", "blocks": 1}


def _peaks() -> dict[tuple[str, str], float]:
    """By level or scope, and measure. The clock is the highest that the card states."""
    import cupy

    device = cupy.cuda.Device()
    facts = device.attributes
    bandwidth = 2 * facts["MemoryClockRate"] * facts["GlobalMemoryBusWidth"] / 8 / 1e6
    peaks = {("memory", f"{kind}_bandwidth"): bandwidth for kind in ("read", "write")}
    for name, lanes in zip(
        ("float32", "float64"), LANES.get(device.compute_capability, ()), strict=False
    ):
        peaks["one SM", name] = 2 * lanes * facts["ClockRate"] / 1e6
        peaks["device", name] = peaks["one SM", name] * facts["MultiProcessorCount"]
    return peaks


def rows(tiny: bool) -> Items:
    peaks, results = _peaks(), []
    for name, options in _FULL.items():
        options = _TINY[name] | {"samples": 1, "timeout": 0.02} if tiny else options
        yield (run := finished("probe", Probe(probe=name, device="cuda", **options)))
        results += run.results()
        for case in run.cases:
            where, value = (
                case.params.get("level") or case.params.get("scope"),
                case.results[0].value,
            )
            peak = peaks.get((where, case.params.get("measure")))
            figures = (f"{r.backend} {phrases.figure(r, '', True, str)}" for r in case.results)
            yield {
                "probe": f"{name}: {case_name(case.params, named(case.params))}",
                "measured": ", ".join(figures),
                "stated peak": f"{peak:,.0f}" if peak else "",
                "share": f"{value / peak:.0%}" if peak and value else "",
                "notes": notes(case),
            }
    require_right(results)
