"""`python -m benchmarks [PART...]` prints a markdown table for each part."""

import argparse
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from unittest.mock import patch

from tabulate import tabulate

from atomicbench import UsageError
from atomicbench.devices.cuda.installation import find_driver
from benchmarks import (
    accuracy,
    advise,
    answer,
    between_runs,
    false_winners,
    gate,
    idle_instructions,
    keys,
    likwid,
    model,
    model_mutants,
    mutants,
    right_backends,
    sample_length,
    scan,
    scatter,
    scenarios,
    slowdowns,
    speed,
    widths,
)
from benchmarks.gpu import proof
from benchmarks.simulate import mutants as launch_mutants
from benchmarks.simulate import random_kernels
from benchmarks.simulate import speed as launch_speed
from benchmarks.tools import SCRATCH, Unfinished

PARTS = {
    "mutants": mutants.rows,
    "mutants-whole": partial(mutants.rows, whole=True),
    "mutants-narrow": mutants.narrow_rows,
    "model-speed": model.speed,
    "model-built-in": model.built_in,
    "model-headers": model.real_headers,
    "model-mutants": model_mutants.rows,
    "right-backends": right_backends.rows,
    "scenarios": scenarios.rows,
    "accuracy": accuracy.rows,
    "false-winners": false_winners.rows,
    "idle-instructions": idle_instructions.rows,
    "slowdowns": slowdowns.rows,
    "sample-length": sample_length.rows,
    "repeats-one-thread": partial(between_runs.repeats, (1,)),
    "repeats-two-threads": partial(between_runs.repeats, (2,)),
    "compare": between_runs.comparisons,
    "gate": gate.rows,
    "gate-time": gate.time_rows,
    "likwid": likwid.rows,
    "widths": widths.rows,
    "answer": answer.rows,
    "speed": speed.rows,
    "billion": speed.billion,
    "keys": keys.rows,
    "advise": advise.rows,
    "scan": scan.rows,
    "simulate-speed": launch_speed.rows,
    "simulate-mutants": launch_mutants.rows,
    "simulate-random": random_kernels.rows,
    "scatter": scatter.rows,
}
# Names that stand for parts.
_ALIASES = {
    "gpu": [*proof.PARTS],
    **proof.GROUPS,
    "repeats": ["repeats-one-thread", "repeats-two-threads"],
    "simulate": ["simulate-speed", "simulate-mutants", "simulate-random"],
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
    parser = argparse.ArgumentParser("python -m benchmarks")
    every = [*PARTS, *proof.PARTS]
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join([*_ALIASES, *every])}")
    parser.add_argument("--output", type=Path, default="gpu-proof", help="the GPU parts' folder")
    parser.add_argument("--tiny", action="store_true", help="rehearse the GPU parts")
    asked = parser.parse_intermixed_args(words)
    names = [name for word in asked.parts for name in _ALIASES.get(word, [word])]
    if unknown := set(names) - set(every):
        parser.error(f"there is no part {min(unknown)}; --help lists them")
    names = names or (every if find_driver().gpus else [*PARTS])
    passed = [run(name) for name in names if name in PARTS]
    if on_gpu := [name for name in names if name in proof.PARTS]:
        if not find_driver().gpus:
            parser.error("no NVIDIA GPU was found; see what `nvidia-smi` says")
        saved = proof.Proof(asked.output, asked.tiny)
        passed += [saved.run(name) for name in on_gpu]
        print(saved.page.read_text(), end="")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
