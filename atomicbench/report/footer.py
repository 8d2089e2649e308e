"""What a report says of the machine, the tools and the command."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from atomicbench import units
from atomicbench.report import words
from atomicbench.report.text import code, plain
from atomicbench.results.run import DEFAULT_PARAMS, Result, Run, device_of, named
from atomicbench.results.statistics import CONTENDED_THRESHOLD

_ALWAYS_SHOWN = ("block_size", "array_size", "threads")
_DEVICE_DETAILS = {
    "arch": "{}",
    "sms": "{} SMs",
    "cores": "{} usable cores",
    "driver": "driver {}",
    "cuda": "CUDA {}",
}


def device_title(run: Run) -> str:
    """It always says CPU or GPU, so that one cannot pass for the other."""
    device = device_of(run)
    name = device.get("name") or device.get("arch") or "unnamed"
    return f"{words.device_word(run)}: {plain(name)}"


def _device(run: Run) -> str:
    device = device_of(run)
    if not device.get("name"):  # the title has the architecture instead
        device.pop("arch", None)
    details = [form.format(device[key]) for key, form in _DEVICE_DETAILS.items() if device.get(key)]
    details += [run.context["system"]] if run.context.get("system") else []
    return ", ".join([device_title(run), *map(plain, details)])


def _constants(run: Run, shown: Sequence[str]) -> str:
    """The columns that never vary."""
    params = run.cases[0].params if run.cases else {}
    varying = {*shown, *words.varying(map(words.axes_of, run.cases))}
    axes = [
        axis
        for axis, value in named(params).items()
        if axis not in varying and (axis in _ALWAYS_SHOWN or value != DEFAULT_PARAMS.get(axis))
    ]
    text = plain(words.case_name(params, axes))
    blocks = {result.extra.get("blocks") for result in run.results() if result.value}
    if len(blocks) == 1 and None not in blocks:
        text += f", a grid of {blocks.pop()} blocks"
    return text


def _build(label: str, build: Mapping[str, Any]) -> str:
    options = [
        f"{prefix}{value}"
        for key, prefix in (("include", "-I"), ("define", "-D"), ("flags", ""))
        for value in build.get(key) or []
    ]
    parts = [
        plain(build["file"]) if build.get("file") not in (None, label) else "",
        plain(build.get("compiler", "")),
        code(shlex.join(options)) if options else "",
    ]
    return f"{plain(label)}: {', '.join(filter(None, parts))}"


def _small_win(result: Result) -> bool:
    return words.has_winner(result) and words.gap(result.ratio or 1) < 1 + CONTENDED_THRESHOLD


def _cautions(run: Run) -> Iterator[str]:
    device, cases = device_of(run), run.cases
    yield from map(plain, run.context.get("notes", []))
    if run.kind == "inspect":
        return
    if device.get("pinned") is False:
        yield "Threads cannot be pinned on this system, so figures vary more."
    if device.get("assumed_caches") and any(named(c.params) != c.params for c in cases):
        sizes = ", ".join(f"{level} {units.size(size)}" for level, size in device["caches"].items())
        yield f"The system reports no cache sizes, so these were assumed: {plain(sizes)}."
    if device.get("monitored") is False:
        yield "NVML could not be read, so throttling or sharing of the GPU would go unseen."
    if any(case.params.get("memory") == "shared" for case in cases):
        yield "In shared memory each block works on its own copy. No merge of the copies is timed."
    if run.kind == "sweep" and device.get("kind") == "cpu":
        if all(case.params.get("threads", 1) == 1 for case in cases):
            yield "One thread has no contention. Add it with `--threads 1,2,all`."
            if any(_small_win(result) for result in run.results()):
                yield (
                    "On a shared machine, a small CPU difference can come and go between runs. "
                    "Repeat the run before you act on one."
                )
        else:
            yield (
                "Contended CPU timings are chaotic. Those rows name a winner only past "
                f"{CONTENDED_THRESHOLD:.0%}, and hold for this build and run."
            )


def lines(run: Run, shown: Sequence[str] = ()) -> list[str]:
    """`shown` are axes that the table has a column for."""
    context = run.context
    versions = ", ".join(
        f"{name} {version}" for name, version in context.get("versions", {}).items()
    )
    constants = _constants(run, shown)
    return [
        *_cautions(run),
        constants and f"Every case: {constants}",
        _device(run),
        *(_build(label, build) for label, build in context.get("backends", {}).items()),
        versions and f"Versions: {plain(versions)}",
        f"Repeat with: {code(context['command'])}" if context.get("command") else "",
    ]
