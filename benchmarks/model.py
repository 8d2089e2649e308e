"""`check --device model`: how long it takes, and what it finds in real code."""

import os
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import atomicbench
from atomicbench.options.backends import BUILT_IN
from atomicbench.results.run import Run
from benchmarks.tools import ATOMICBENCH, HERE, Row, Unfinished

ARCHS = ("sm_80", "sm_90", "sm_120")
REPEATS = 3
_ONE_CASE = "--types", "int32", "--ops", "add", "--backends"
_TIMED = {
    "the 36 default cases, numba and cupy": ((), 45),
    "one case of a lock": ((*_ONE_CASE, HERE / "cuda/spin_lock.cuh"), 5),
    "one case of a CAS loop": (
        ("--types", "float32", "--ops", "add", "--backends", HERE / "cuda/cas_loop.cuh"),
        5,
    ),
}


def _timed(options: Sequence[object]) -> tuple[float, int]:
    """Seconds, and the most bytes that the command and its worker held together."""
    command = [*ATOMICBENCH, "check", "--device", "model", "--format", "json", *map(str, options)]
    start, most = time.monotonic(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            most = max(most, _resident_bytes(process.pid))
            time.sleep(0.05)
    if process.returncode not in (0, 1):
        raise Unfinished(f"{' '.join(command)} exited with {process.returncode}")
    return time.monotonic() - start, most


def _resident_bytes(pid: int) -> int:
    """Of a process and all that it started."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # it has just ended
        return 0
    children = [int(child) for text in lists for child in text.split()]
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes, children))


def speed() -> Iterator[Row]:
    """The first run of each fills the cache, and is not counted."""
    for name, (options, target_s) in _TIMED.items():
        _timed(options)
        seconds, held = zip(*(_timed(options) for _ in range(REPEATS)), strict=True)
        yield {
            "check --device model": name,
            "seconds": f"{statistics.median(seconds):.1f} ({min(seconds):.1f}–{max(seconds):.1f})",
            "target": str(target_s),
            "most memory": f"{max(held) / 1e6:.0f} MB",
        }


def _tally(name: str, run: Run) -> Row:
    statuses = Counter(result.status for result in run.results())
    failed = [
        f"{case.params['type']} {case.params['op']}"
        for case in run.cases
        if any(result.failed for result in case.results)
    ]
    counts = {status: str(statuses[status]) for status in ("ok", "wrong", "unknown", "error")}
    return {
        "code": name,
        "arch": ", ".join(run.options["arch"]),
        **counts,
        "which": ", ".join(failed),
    }


def built_in() -> Iterator[Row]:
    """The default cases of every built-in GPU backend that is installed."""
    packages = {"triton": "triton", "numba-mlir": "numba_cuda_mlir"}
    for backend in BUILT_IN["cuda"]:
        if find_spec(packages.get(backend, "cupy")):
            for arch in ARCHS:
                yield _tally(backend, atomicbench.check(backends=backend, arch=arch))


def real_headers() -> Iterator[Row]:
    """Two that pip installs."""
    spec = find_spec("cupy")
    if not (spec and spec.origin):
        raise Unfinished("CuPy is missing; install a CUDA extra")
    run = atomicbench.check(
        arch="sm_90",
        backends=HERE / "adapters/cupy_atomics.cuh",
        include=Path(spec.origin).parent / "_core/include",
        types="int32,uint32,int64,uint64,float32,float64,float16",
        ops="add,min,max",
    )
    yield _tally("CuPy's atomics.cuh", run)
    options = {"device": "model", "backends": "libcu++", "ops": "all,mul"}
    yield _tally(
        "libcu++, relaxed", atomicbench.check(**options, types="int8,uint32,int64,float32")
    )
    orders = "acquire,release,acq_rel,seq_cst"
    yield _tally("libcu++, ordered", atomicbench.check(**options, types="float32", order=orders))
