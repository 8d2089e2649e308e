"""The launches of a GPU strategy, as they are timed and as they are emitted."""

from collections.abc import Sequence
from typing import NamedTuple

from atomicbench.advise import source
from atomicbench.advise.subject import CEILING


class Step(NamedTuple):
    """A launch. The same words are evaluated here, and are written into the emitted launcher."""

    kernel: str
    arrays: tuple[str, ...]
    sizes: tuple[str, ...]


_PITCH = "((slots + 31) & ~31)"
_ACCUMULATE = Step("accumulate", ("out", "keys", "values"), ("slots", "n"))
_IN_PLACE = Step("clear", ("out",), ("slots",)), _ACCUMULATE
_INTO_SCRATCH = Step("accumulate", ("scratch", "keys", "values"), (_PITCH, "n"))
_STEPS = {
    "replicated": (
        Step("clear", ("scratch",), (f"copies * {_PITCH}",)),
        _INTO_SCRATCH,
        Step("merge", ("out", "scratch"), ("slots", _PITCH)),
    ),
    CEILING: (_INTO_SCRATCH,),
}
# A launch in each language, without shared memory and with it.
_LINES = {
    "cuda": (
        "  {kernel}<<<blocks, block_size, 0, stream>>>({given});",
        "  const u32 shared = slots * sizeof(T);\n"
        "  cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);\n"
        "  {kernel}<<<blocks, block_size, shared, stream>>>({given});",
    ),
    "numba": (
        "    {kernel}[blocks, block_size, stream]({given})",
        "    given = {given}\n"
        "    kernel = allowing_shared({kernel}.specialize(*given), out.nbytes)\n"
        "    kernel[blocks, block_size, stream, out.nbytes](*given)",
    ),
}


def steps_of(strategy: str) -> Sequence[Step]:
    return _STEPS.get(strategy, _IN_PLACE)


def as_source(language: str, steps: Sequence[Step], shared: bool, grid: tuple[int, int]) -> str:
    lines = []
    for step in steps:
        sizes = (f"np.uint32({size})" if language == "numba" else size for size in step.sizes)
        form = _LINES[language][shared and step is _ACCUMULATE]
        lines.append(form.format(kernel=step.kernel, given=", ".join([*step.arrays, *sizes])))
    return source.filled(
        language,
        "launcher",
        blocks=grid[0],
        block_size=grid[1],
        scratch=steps[0].sizes[0] if "scratch" in steps[0].arrays else "no",
        launches="\n".join(lines),
    )
