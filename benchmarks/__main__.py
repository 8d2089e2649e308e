"""`python -m benchmarks [PART...]` prints a markdown table for each part."""

import sys
import time
import traceback
from functools import partial
from unittest.mock import patch

from tabulate import tabulate

from atomicbench import UsageError
from atomicbench.devices.cuda.installation import find_driver
from benchmarks import (
    accuracy,
    between_runs,
    false_winners,
    gate,
    gpu,
    likwid,
    mutants,
    right_backends,
    sample_length,
    slowdowns,
    speed,
)
from benchmarks.tools import SCRATCH, Unfinished

PARTS = {
    "mutants": mutants.rows,
    "mutants-whole": partial(mutants.rows, whole=True),
    "right-backends": right_backends.rows,
    "accuracy": accuracy.rows,
    "false-winners": false_winners.rows,
    "slowdowns": slowdowns.rows,
    "sample-length": sample_length.rows,
    "repeats-one-thread": partial(between_runs.repeats, (1,)),
    "repeats-two-threads": partial(between_runs.repeats, (2,)),
    "compare": between_runs.comparisons,
    "gate": gate.rows,
    "likwid": likwid.rows,
    "speed": speed.rows,
    "billion": speed.billion,
    "gpu-accuracy": gpu.accuracy,
    "gpu-verdicts": gpu.verdicts,
}
_GPU_PARTS = [name for name in PARTS if name.startswith("gpu")]
# Names that stand for parts.
_ALIASES = {
    "gpu": _GPU_PARTS,
    "repeats": ["repeats-one-thread", "repeats-two-threads"],
    "scaled-slowdowns": ["slowdowns"],
}


def run(name: str) -> bool:
    """A part that fails still prints the rows that it has."""
    start, rows, finished = time.monotonic(), [], False
    try:
        # A kernel that is loaded with no worker would leave its file in the system's folder.
        with patch("tempfile.tempdir", str(SCRATCH)):
            for row in PARTS[name]():
                rows.append(row)
        finished = True
    except (Unfinished, UsageError) as error:
        print(f"{name}: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    title = f"## {name} ({time.monotonic() - start:.0f} s{'' if finished else ', unfinished'})"
    print(f"{title}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}\n", flush=True)
    return finished


def main(words: list[str]) -> int:
    names = [name for word in words for name in _ALIASES.get(word, [word])]
    if set(names) - set(PARTS):
        print(f"the parts are: {', '.join(PARTS)}; gpu is the last two", file=sys.stderr)
        return 2
    names = names or [name for name in PARTS if name not in _GPU_PARTS or find_driver().gpus]
    return int([run(name) for name in names].count(False) > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
