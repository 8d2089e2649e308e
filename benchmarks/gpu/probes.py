"""The four probes, beside the peaks that follow from the card's own clocks and widths."""

from atomicbench.commands.probe.options import Probe
from atomicbench.devices.cuda.installation import find_driver, gpu_attribute
from atomicbench.report import result_phrases as phrases
from atomicbench.report.axis_labels import case_name
from atomicbench.results.run import named
from benchmarks.gpu.record import Record, notes

# Multiply-adds in an SM's cycle, by compute capability, from CUDA's programming guide.
FLOAT32_LANES = {70: 64, 75: 64, 80: 64, 86: 128, 89: 128, 90: 128, 100: 128, 120: 128}
FLOAT64_LANES = {70: 32, 75: 2, 80: 32, 86: 2, 89: 2, 90: 64, 100: 64, 120: 2}
SM_KHZ, SMS, MEMORY_KHZ, BUS_BITS = 13, 16, 36, 37  # numbers of CUdevice_attribute
OPTIONS = {"memory": {}, "compute": {}, "chase": {}, "alloc": {"sizes": "4KiB,16MiB,1GiB"}}
TINY_OPTIONS = {
    "memory": {"sizes": "memory"},
    "compute": {},
    "chase": {"dataset_size": "4KiB", "blocks": 1},
    "alloc": {"sizes": "1"},
}


def _peaks() -> dict[tuple[str, str], float]:
    """GB/s or Gop/s at the card's highest stated clocks, by a case's level or scope and measure."""
    capability = find_driver().capabilities[0]
    bandwidth = 2 * gpu_attribute(MEMORY_KHZ) * gpu_attribute(BUS_BITS) / 8 / 1e6
    peaks = {("memory", "read_bandwidth"): bandwidth, ("memory", "write_bandwidth"): bandwidth}
    for element, lanes in (("float32", FLOAT32_LANES), ("float64", FLOAT64_LANES)):
        if capability in lanes:
            peaks["one SM", element] = 2 * lanes[capability] * gpu_attribute(SM_KHZ) / 1e6
            peaks["device", element] = peaks["one SM", element] * gpu_attribute(SMS)
    return peaks


def probes(record: Record) -> None:
    peaks = _peaks()
    for name, options in OPTIONS.items():
        if record.tiny:
            options = TINY_OPTIONS[name] | {"samples": 1, "timeout": 0.02}
        for case in record.cases("probe", Probe(probe=name, device="cuda", **options)):
            where = case.params.get("level") or case.params.get("scope")
            peak, value = peaks.get((where, case.params.get("measure"))), case.results[0].value
            figures = (f"{r.backend} {phrases.figure(r, '', True, str)}" for r in case.results)
            row = {
                "probe": f"{name}: {case_name(case.params, named(case.params))}",
                "measured": ", ".join(figures),
                "stated peak": f"{peak:,.0f}" if peak else "",
                "share": f"{value / peak:.0%}" if peak and value else "",
                "notes": notes(case),
            }
            record.add(row)
    record.require_right()
