"""What a report says of the machine, the tools and the command."""

import shlex
from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import code, plain
from atomicbench.results.records import BuildFacts, IndexFacts
from atomicbench.results.run import (
    DEFAULT_PARAMS,
    UNTIMED,
    Result,
    Run,
    clocks_of,
    context_of,
    device_of,
    launch_of,
    named,
    visits_of,
)
from atomicbench.results.set_up import library_versions
from atomicbench.results.verdicts import CONTENDED_FLOOR, winner_floor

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
    name = device.name or device.arch or "unnamed"
    return f"{phrases.device_word(run)}: {plain(name)}"


def _device(run: Run) -> str:
    device = device_of(run)
    facts = vars(device) | ({} if device.name else {"arch": None})  # then the title has it
    details = [form.format(facts[key]) for key, form in _DEVICE_DETAILS.items() if facts[key]]
    details += [
        f"{name} clock {low:,}{f'–{high:,}' * (high != low)} MHz"
        for name, (low, high) in clocks_of(run).items()
    ]
    details += filter(None, [context_of(run).system])
    return ", ".join([device_title(run), *map(plain, details)])


def _constants(run: Run, shown: Sequence[str]) -> str:
    """The columns that never vary."""
    params = run.cases[0].params if run.cases else {}
    varying = {*shown, *axis_labels.varying(map(axis_labels.axes_of, run.cases))}
    axes = [
        axis
        for axis, value in named(params).items()
        if axis not in varying and (axis in _ALWAYS_SHOWN or value != DEFAULT_PARAMS.get(axis))
    ]
    text = plain(axis_labels.case_name(params, axes))
    blocks = {launch_of(result).blocks for result in run.results() if result.value}
    if len(blocks) == 1 and None not in blocks:
        text += f", a grid of {blocks.pop()} blocks"
    return text


def _build(label: str, build: BuildFacts, library: str | None) -> str:
    options = [
        f"{prefix}{value}"
        for prefix, given in (("-I", build.include), ("-D", build.define), ("", build.flags))
        for value in given or []
    ]
    parts = [
        plain(build.file) if build.file and label.partition(" at ")[0] != build.file else "",
        f"commit {code(build.commit[:12])}{' with changes' * bool(build.dirty)}"
        if build.commit
        else "",
        plain(build.compiler or ""),
        f"libcu++ {plain(library)}" if library else "",
        code(shlex.join(options)) if options else "",
    ]
    return f"{plain(label)}: {', '.join(filter(None, parts))}"


def index_file(name: str, facts: IndexFacts, quote: phrases.Quote = plain) -> str:
    how = "".join(f"; {quote(note)}" for note in facts.notes or ())
    return f"{quote(name)}: {facts.indices or 0:,} indices were read{how}"


def _small_win(result: Result) -> bool:
    return phrases.has_winner(result) and phrases.gap(result.ratio or 1) < 1 + CONTENDED_FLOOR


def _cautions(run: Run) -> Iterator[str]:
    device, cases = device_of(run), run.cases
    yield from map(plain, context_of(run).notes)
    if run.kind in UNTIMED:
        return
    if device.pinned is False:
        yield "Threads cannot be pinned on this system, so figures vary more."
    if device.assumed_caches and device.caches and any(named(c.params) != c.params for c in cases):
        sizes = ", ".join(f"{level} {units.size(size)}" for level, size in device.caches.items())
        yield f"The system reports no cache sizes, so these were assumed: {plain(sizes)}."
    yield from map(plain, device.cautions or ())
    if device.monitored is False:
        yield "NVML could not be read, so throttling or sharing of the GPU would go unseen."
    for name, (low, high) in clocks_of(run).items():
        if high > 1.01 * low:
            yield (
                f"The GPU's {name} clock moved between {low:,} and {high:,} MHz, so trust a "
                "verdict more than a comparison of two rows."
            )
    if any(case.params.get("memory") == "shared" for case in cases):
        yield "In shared memory each block works on its own copy. No merge of the copies is timed."
    if run.kind == "sweep" and device.kind == "cpu":
        if all(case.params.get("threads", 1) == 1 for case in cases):
            yield "For contention, add `--threads 1,2,all`."
            if any(_small_win(result) and not visits_of(result) for result in run.results()):
                yield (
                    "On a shared machine, a small CPU difference can come and go between runs. "
                    "Repeat the run before you act on one."
                )
        elif not any(map(winner_floor, (c for c in cases if any(r.samples for r in c.results)))):
            yield (
                "Contended CPU timings depend on where the threads run, so those brackets are the "
                "whole range of the visits."
            )
        else:
            yield (
                "Contended CPU timings are chaotic. Those rows name a winner only past "
                f"{CONTENDED_FLOOR:.0%}, and hold for this build and run."
            )


def lines(run: Run, shown: Sequence[str] = ()) -> list[str]:
    """`shown` are axes that the table has a column for."""
    context = context_of(run)
    versions = ", ".join(f"{name} {version}" for name, version in context.versions.items())
    constants, libraries = _constants(run, shown), library_versions(run)
    return [
        *_cautions(run),
        constants and f"Every case: {constants}",
        *(index_file(name, facts) for name, facts in (context.index_files or {}).items()),
        _device(run),
        *(_build(label, build, libraries.get(label)) for label, build in context.backends.items()),
        versions and f"Versions: {plain(versions)}",
        f"Repeat with: {code(context.command)}" if context.command else "",
    ]
