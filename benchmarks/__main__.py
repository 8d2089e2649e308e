"""`python -m benchmarks [PART...]` prints a markdown table for each part."""

import sys
import time

from tabulate import tabulate

from atomicbench.devices.select import find_driver
from benchmarks import accuracy, gpu, likwid, speed, verdicts

PARTS = {
    "accuracy": accuracy.rows,
    "false-winners": verdicts.false_winners,
    "slowdowns": verdicts.slowdowns,
    "scaled-slowdowns": verdicts.scaled_slowdowns,
    "compare": verdicts.comparisons,
    "likwid": likwid.rows,
    "speed": speed.rows,
    "billion": speed.billion,
    "gpu": gpu.rows,
}

names = sys.argv[1:] or [name for name in PARTS if name != "gpu" or find_driver().gpus]
if set(names) - set(PARTS):
    sys.exit(f"the parts are: {', '.join(PARTS)}")
for name in names:
    start = time.monotonic()
    table = tabulate(list(PARTS[name]()), "keys", "github", disable_numparse=True)
    print(f"## {name} ({time.monotonic() - start:.0f} s)\n\n{table}\n", flush=True)
