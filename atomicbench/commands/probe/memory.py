"""Latency and bandwidth at each level of the memory, after Cactus's MemSpeed."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from atomicbench.commands.probe import levels
from atomicbench.commands.probe.kernels import (
    MAX_WARM_UP_OPS,
    NO_LIMIT,
    STEP_WEIGHT,
    Arguments,
    GpuKernels,
    Kernels,
    KernelSubject,
    ProbeCase,
    Words,
)
from atomicbench.commands.probe.options import Probe
from atomicbench.devices.interface import Timing
from atomicbench.errors import UsageError, Wrong
from atomicbench.timing.plan import Limits
from atomicbench.timing.record import Metric
from atomicbench.timing.subject import Launches, Subject
from atomicbench.workload.work import Launch

CHUNK_BYTES, CHUNK_WORDS = 1024, 128  # one operation of a bandwidth kernel
MAX_LAUNCH = 1 << 25  # chunks, so that a GPU counts their pieces in 32 bits
GPU_PIECE_BYTES = 16
MAX_BYTES = 16 << 30
# A GPU empties L1 between launches, so a pass has enough laps to make the first one negligible.
PASS_OPS = 1 << 20
QUICK_HOPS = 1 << 15  # in a launch that only checks a cache level


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    caches, read_ns = device.caches(), cache(partial(_read_ns, kernels, probe.seed))
    shown_ns: dict[str, float] = {}
    threads = 1
    if isinstance(kernels, GpuKernels):
        threads = kernels.resident_threads("read_bandwidth", "write_bandwidth")

    def doubts(level: str, measure: str, value: float) -> list[str]:
        if level in device.caches_without_atomics and "read" not in measure:
            return [f"this is not {level}'s own figure: writes go to L2"]
        if measure == "read_latency":
            shown_ns[level] = value
        return levels.doubts(level, device, read_ns, shown_ns.get(level, 0))

    for level in probe.sizes or [*caches, "memory"]:
        nbytes = levels.working_set(level, device, "--sizes") // CHUNK_BYTES * CHUNK_BYTES
        if not CHUNK_BYTES <= nbytes <= MAX_BYTES:
            raise UsageError(f"--sizes: {level} is out of range; use 1KiB to 16GiB")
        # In whole turns of the grid, no block can find in L2 what another has just read.
        if device.kind == "cuda" and nbytes > caches["L2"]:
            nbytes -= nbytes % (threads * GPU_PIECE_BYTES)
        past_l1 = nbytes > min(caches.values())
        builders: dict[str, Callable[[Kernels, int], list[Subject]]] = {
            "read_latency": partial(_chase, "read_latency", probe.seed),
            "atomic_latency": partial(_chase, "atomic_latency", probe.seed),
            "write_latency": _scattered_writes,
            "read_bandwidth": partial(_reads, threads, past_l1),
            "write_bandwidth": partial(_writes, threads),
        }
        for name, build in builders.items():
            is_rate = "bandwidth" in name
            yield ProbeCase(
                params={"level": level, "working_set_bytes": nbytes, "measure": name},
                metric=Metric(name, "GB/s", per_op=CHUNK_BYTES) if is_rate else Metric(name),
                subjects=partial(build, kernels, nbytes),
                nbytes=3 * nbytes,  # with NumPy's copies, while it is being filled
                doubts=partial(doubts, level, name),
            )


def _read_ns(kernels: Kernels, seed: int, nbytes: int) -> float:
    """A quick figure for the latency of a read in this many bytes. It only decides on a note."""
    (chase,) = _chase("read_latency", seed, kernels, max(CHUNK_BYTES, nbytes))
    hops = min(QUICK_HOPS, 8 * nbytes // kernels.line_bytes)
    chase.verify()
    return 1e9 * min(chase.run([Launch(at * hops, hops)]).seconds for at in range(5)) / hops


def _limits(period: int, wanted: int = PASS_OPS) -> Limits:
    """A pass of about `wanted` operations: whole laps of the working set, and one more operation.

    Without that one, a kernel that did nothing would end in the right place.
    """
    laps = max(1, wanted // period)
    return Limits(n=laps * period + 1, most_per_launch=MAX_LAUNCH, most_per_sample=NO_LIMIT)


def _chase(name: str, seed: int, kernels: Kernels, nbytes: int) -> list[Subject]:
    """Follow one random cycle through the cache lines, each of which points to the next."""
    lines, line_bytes = nbytes // kernels.line_bytes, kernels.line_bytes
    offsets = (np.random.default_rng(seed).permutation(lines) * line_bytes).astype(np.uint64)

    def contents(base: int) -> Words:
        words = np.zeros(nbytes // 8, np.uint64)
        words[offsets // 8] = np.roll(offsets, -1) + np.uint64(base)
        return words

    data = kernels.buffer(nbytes // 8, contents)

    def address(hop: int) -> int:
        return kernels.address(data) + int(offsets[hop % lines])

    return [
        KernelSubject(
            kernels=kernels,
            name=name,
            threads=1,
            data=data,
            limits=_limits(lines),
            arguments=lambda launch: Arguments(launch.size, address(launch.first), c=STEP_WEIGHT),
            total=lambda launch: address(launch.first + launch.size) + launch.size * STEP_WEIGHT,
            lap=lines,
        )
    ]


def _reads(threads: int, past_l1: bool, kernels: Kernels, nbytes: int) -> list[Subject]:
    """Stream through a buffer whose word j holds j, so that any stretch has a known sum."""
    words, chunks = nbytes // 8, nbytes // CHUNK_BYTES
    data = kernels.buffer(words, lambda _: np.arange(words, dtype=np.uint64))

    def sum_before(chunk: int) -> int:
        laps, rest = divmod(chunk * CHUNK_WORDS, words)
        return laps * math.comb(words, 2) + math.comb(rest, 2)

    return [
        KernelSubject(
            kernels=kernels,
            name="read_bandwidth",
            threads=threads,
            data=data,
            limits=_streaming(chunks, threads),
            arguments=lambda launch: Arguments(
                launch.size, launch.first % chunks, chunks, c=past_l1
            ),
            total=lambda launch: sum_before(launch.first + launch.size) - sum_before(launch.first),
            lap=chunks,
        )
    ]


def _streaming(chunks: int, threads: int) -> Limits:
    return _limits(chunks, min(MAX_LAUNCH // 2, 64 * threads) if threads > 1 else PASS_OPS)


@dataclass(kw_only=True)
class _Writer(KernelSubject):
    """Each sample writes a value of its own, and the words that hold it are counted."""

    words_per_op: int
    mark: int = 0  # what the last sample wrote

    def verify(self) -> None:
        """Only warm up. Reading a large buffer back now would be taken for a hang."""
        self.run([Launch(0, min(self.lap, MAX_WARM_UP_OPS))])

    def run(self, launches: Launches) -> Timing:
        self.mark = next(self.kernels.marks)
        marked = [self.arguments(launch)._replace(b=self.mark) for launch in launches]
        return self.kernels.time(self.name, self.threads, self.data, marked)

    def check_sample(self, launches: Launches) -> None:
        super().check_sample(launches)
        reached = np.zeros(2 * self.lap, bool)  # two laps, so that no launch has to wrap
        for launch in launches:
            start = launch.first % self.lap
            reached[start : start + min(launch.size, self.lap)] = True
        in_either_lap = reached[: self.lap] | reached[self.lap :]
        wanted = np.count_nonzero(in_either_lap) * self.words_per_op
        found = np.count_nonzero(self.kernels.read(self.data) == self.mark)
        if found != wanted:
            raise Wrong(f"{found:,} words were written, not {wanted:,}")


def _writes(threads: int, kernels: Kernels, nbytes: int) -> list[Subject]:
    chunks = nbytes // CHUNK_BYTES
    writer = _Writer(
        kernels=kernels,
        name="write_bandwidth",
        threads=threads,
        data=kernels.buffer(nbytes // 8),
        limits=_streaming(chunks, threads),
        arguments=lambda launch: Arguments(launch.size, launch.first % chunks, chunks),
        total=lambda launch: launch.size * CHUNK_BYTES,
        lap=chunks,
        words_per_op=CHUNK_WORDS,
    )
    return [writer]


def _scattered_writes(kernels: Kernels, nbytes: int) -> list[Subject]:
    """Write to every cache line in turn. Steps of the golden section keep them far apart."""
    lines, line_words = nbytes // kernels.line_bytes, kernels.line_bytes // 8
    step = next(s for s in itertools.count(int(0.618 * lines)) if math.gcd(s, lines) == 1)

    def word(k: int) -> int:
        return k * step % lines * line_words

    def arguments(launch: Launch) -> Arguments:
        first = word(launch.first)
        return Arguments(launch.size, first, nbytes // 8, step * line_words, c=STEP_WEIGHT)

    writer = _Writer(
        kernels=kernels,
        name="write_latency",
        threads=1,
        data=kernels.buffer(nbytes // 8),
        limits=_limits(lines),
        arguments=arguments,
        total=lambda launch: word(launch.first + launch.size) + launch.size * STEP_WEIGHT,
        lap=lines,
        words_per_op=1,
    )
    return [writer]
