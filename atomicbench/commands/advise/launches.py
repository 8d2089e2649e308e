"""The launches of a GPU strategy, as they are timed and as they are emitted.

Sizes and conditions are expressions in `slots`, `n`, `blocks` and `accumulate` that mean the same
in Python and in C++. Timing evaluates them, and the emitted launcher has the same text.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent

from atomicbench.commands.advise import source
from atomicbench.commands.advise.options import CUDA, SORT
from atomicbench.commands.advise.source import Signature
from atomicbench.commands.advise.subject import CEILING

SORT_BLOCK_SIZE = 32  # its blocks are single warps
SORT_DIGITS = 256


@dataclass(frozen=True)
class EmittedLaunch:
    kernel: str
    arrays: Sequence[str]  # out, keys, values, scratch, or a part of scratch: words or partials
    sizes: Sequence[str]  # each is passed as a uint32
    only_if: str = ""
    shared_bytes: str = ""


@dataclass(frozen=True)
class LaunchPlan:
    launches: Sequence[EmittedLaunch]
    scratch_size: str = "0"  # in elements
    # For `sort`, the scratch memory begins with `words` of uint32. Its `partials` begin here.
    partials_start: str = ""


def evaluated(expression: str, slots: int, n: int, blocks: int) -> int:
    """Its value in a timed job, which never accumulates."""
    return int(eval(expression, {}, {"slots": slots, "n": n, "blocks": blocks, "accumulate": 0}))


def launcher_of(strategy: str, signature: Signature, constants: Mapping[str, int]) -> LaunchPlan:
    if strategy == CEILING:
        return LaunchPlan(
            [EmittedLaunch("apply_keys", ["scratch", "keys", "values"], ["slots", "n"])]
        )
    if strategy == SORT:
        return _sort(signature)
    if strategy == "replicated":
        pitch = "((slots + 31) & ~31)"
        every_copy = f"{constants['copies']} * {pitch}"
        launches = [
            EmittedLaunch("clear", ["scratch"], [every_copy]),
            EmittedLaunch("apply_keys", ["scratch", "keys", "values"], ["slots", "n", pitch]),
            EmittedLaunch("merge", ["out", "scratch"], ["slots", pitch, "accumulate"]),
        ]
        return LaunchPlan(launches, scratch_size=f"{every_copy} * {signature.width}")
    row_bytes = signature.width * signature.element.size
    shared_bytes = f"slots * {row_bytes}" if strategy == "private" else ""
    clear = EmittedLaunch("clear", ["out"], ["slots"], only_if="accumulate == 0")
    keep_nans = EmittedLaunch("keep_nans", ["out"], ["slots"], only_if="accumulate")
    arrays = ["out", "keys", "values"]
    apply_keys = EmittedLaunch("apply_keys", arrays, ["slots", "n"], shared_bytes=shared_bytes)
    return LaunchPlan(
        [clear, keep_nans, apply_keys] if signature.keeps_nans else [clear, apply_keys]
    )


def _sort(signature: Signature) -> LaunchPlan:
    launches = []
    for sort_pass in range(4):
        only_if = f"slots >= {SORT_DIGITS**sort_pass}" if sort_pass else ""
        sizes, shared_bytes = ["slots", "n", str(sort_pass)], str(4 * SORT_DIGITS)
        launches += [
            EmittedLaunch("count_digits", ["keys", "words"], sizes, only_if, shared_bytes),
            EmittedLaunch("sum_counts", ["words"], ["n"], only_if),
            EmittedLaunch("move_entries", ["keys", "words"], sizes, only_if, shared_bytes),
        ]
    arrays = ["partials", "values", "words"]
    launches += [
        EmittedLaunch("reduce_spans", arrays, ["slots", "n"]),
        EmittedLaunch("reduce_slots", ["out", *arrays], ["slots", "n", "accumulate"]),
    ]
    words_each = signature.element.size // 4
    start = f"{4 // words_each} * n + {SORT_DIGITS // words_each} * (blocks + 1)"
    return LaunchPlan(launches, f"{start} + ((n >> 8) + 1) * {signature.width}", start)


def as_source(language: str, launcher: LaunchPlan, blocks: int, block_size: int) -> str:
    """The end of an emitted file, which launches its kernels."""
    if language == CUDA:
        launches = indent("\n".join(_cuda_lines(launcher)), "  ")
    else:
        launches = indent("\n".join(_numba_lines(launcher)), "    ")
    return source.filled(
        language,
        "launcher",
        blocks=blocks,
        block_size=block_size,
        scratch_size=launcher.scratch_size,
        launches=launches,
    )


def _cuda_lines(launcher: LaunchPlan) -> Iterator[str]:
    if launcher.partials_start:
        yield "u32* const words = reinterpret_cast<u32*>(scratch_rows);"
        start = f"scratch_rows + ({launcher.partials_start})"
        yield f"Pack* const partials = reinterpret_cast<Pack*>({start});"
    elif launcher.scratch_size != "0":
        yield "Pack* const scratch = reinterpret_cast<Pack*>(scratch_rows);"
    for launch in launcher.launches:
        kernel, shared = f"{launch.kernel}<K>", launch.shared_bytes or "0"
        if "slots" in shared:  # it may be more than a block gets unasked
            attribute = "cudaFuncAttributeMaxDynamicSharedMemorySize"
            yield f"if (cudaFuncSetAttribute({kernel}, {attribute}, {shared}))"
            yield "  return cudaGetLastError();"
        arguments = ", ".join([*launch.arrays, *launch.sizes])
        call = f"{kernel}<<<blocks, block_size, {shared}, stream>>>({arguments});"
        yield f"if ({launch.only_if}) {call}" if launch.only_if else call


def _numba_lines(launcher: LaunchPlan) -> Iterator[str]:
    if launcher.scratch_size != "0":
        yield "if scratch is None:"
        yield "    scratch = cuda.device_array(scratch_size(slots, n), T, stream=stream)"
        yield "scratch = scratch.ravel()"
    if launcher.partials_start:
        yield f"words, partials = scratch.view(np.uint32), scratch[{launcher.partials_start} :]"
    condition = ""
    for launch in launcher.launches:
        kernel, shared = launch.kernel, launch.shared_bytes or "0"
        arguments = ", ".join([*launch.arrays, *(f"np.uint32({size})" for size in launch.sizes)])
        if "slots" in shared:
            yield f"arguments = {arguments}"
            yield f"kernel = allowing_shared({kernel}.specialize(*arguments), {shared})"
            kernel, arguments = "kernel", "*arguments"
        if launch.only_if not in ("", condition):
            yield f"if {launch.only_if}:"
        condition = launch.only_if
        call = f"{kernel}[blocks, block_size, stream, {shared}]({arguments})"
        yield f"    {call}" if condition else call
