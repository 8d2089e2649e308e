"""Our probes beside likwid-bench's best kernel, on one core and the same working sets."""

import json
import re
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.tools import ATOMICBENCH, Row, output, require

ROUNDS, SECONDS = 5, 0.1
_KERNELS = {
    "read_bandwidth": r"load_(sse|avx|avx512)",
    "float32": r"peakflops_sp_avx(512)?_fma",
    "float64": r"peakflops_avx(512)?_fma",
}


def _likwid(kernel: str, nbytes: int, iterations: int) -> float:
    """GB/s or GFLOP/s, and 0 for a kernel that this processor cannot run."""
    command = ["likwid-bench", "-t", kernel, "-w", f"S0:{nbytes}B:1", "-i", str(iterations)]
    text = subprocess.run(command, capture_output=True, text=True).stdout
    found = re.search(rf"{'MFlops' if 'flops' in kernel else 'MByte'}/s:\s+([\d.]+)", text)
    return float(found[1]) / 1000 if found else 0


def rows() -> Iterator[Row]:
    offered = re.findall(r"^\w+", output(require("likwid-bench", "likwid"), "-a"), re.MULTILINE)
    ours, theirs, refused = defaultdict(list), defaultdict(lambda: defaultdict(list)), set()
    for _ in range(ROUNDS):
        for probe in (["memory"], ["compute", "--threads", "1"]):
            run = output(*ATOMICBENCH, "probe", *probe, "--device", "cpu", "--format", "json")
            for case in json.loads(run)["cases"]:
                params, (result,) = case["params"], case["results"]
                if params["measure"] not in _KERNELS:
                    continue
                key = f"{params['measure'].replace('_', ' ')} {params.get('level', 'peak')}"
                ours[key].append(result["value"])
                nbytes = params.get("working_set_bytes", 16384)
                iterations = max(3, int(SECONDS * 1e9 * result["value"] / nbytes))
                for kernel in set(offered) - refused:
                    if re.fullmatch(_KERNELS[params["measure"]], kernel):
                        rate = _likwid(kernel, nbytes, iterations // (1 + 3 * ("flops" in kernel)))
                        theirs[key][kernel].append(rate)
                        refused |= set() if rate else {kernel}
    for key, values in ours.items():
        best, kernel = max((statistics.median(v), kernel) for kernel, v in theirs[key].items())
        mine = statistics.median(values)
        row = {"probe": key, "ours": f"{mine:.1f}", "likwid-bench": f"{best:.1f}"}
        yield row | {"its kernel": kernel, "share": f"{mine / best:.0%}"}
