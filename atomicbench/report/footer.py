"""What a report says of the machine, the tools and the command."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from atomicbench import units
from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import code, plain
from atomicbench.results.records import BuildFacts, IndexFacts
from atomicbench.results.run import (
    DEFAULT_PARAMS,
    Run,
    clocks_of,
    context_of,
    device_of,
    launch_of,
    named,
)
from atomicbench.results.set_up import library_versions

_ALWAYS_SHOWN = ("block_size", "array_size", "threads")


def device_title(run: Run) -> str:
    """The device's name after `CPU:` or `GPU:`, so that one cannot pass for the other."""
    device = device_of(run)
    name = device.name or device.arch or "unnamed"
    return f"{phrases.device_word(run)}: {plain(name)}"


def _device(run: Run) -> str:
    device, details = device_of(run), []
    if device.name and device.arch:  # with no name, the title has the architecture
        details.append(device.arch)
    if device.sms:
        details.append(f"{device.sms} SMs")
    if device.cores:
        details.append(f"{device.cores} usable cores")
    if device.driver:
        details.append(f"driver {device.driver}")
    if device.cuda:
        details.append(f"CUDA {device.cuda}")
    for name, (low, high) in clocks_of(run).items():
        mhz = f"{low:,}" if low == high else f"{low:,}–{high:,}"
        details.append(f"{name} clock {mhz} MHz")
    if system := context_of(run).system:
        details.append(system)
    return ", ".join([device_title(run), *map(plain, details)])


def _constants(run: Run, axes_in_table: Sequence[str]) -> str:
    """The params that all cases share, less those that have their usual value."""
    params = run.cases[0].params if run.cases else {}
    varying = {*axes_in_table, *axis_labels.varying(map(axis_labels.axes_of, run.cases))}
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


def _build(label: str, build: BuildFacts, libcudacxx: str | None) -> str:
    """How one backend was built: its file, commit, compiler and options."""
    parts = []
    if build.file and label.partition(" at ")[0] != build.file:
        parts.append(plain(build.file))
    if build.commit:
        commit = f"commit {code(build.commit[:12])}"
        parts.append(f"{commit} with changes" if build.dirty else commit)
    if build.compiler:
        parts.append(plain(build.compiler))
    if libcudacxx:
        parts.append(f"libcu++ {plain(libcudacxx)}")
    options = [f"-I{folder}" for folder in build.include or ()]
    options += [f"-D{macro}" for macro in build.define or ()]
    options += map(str, build.flags or ())
    if options:
        parts.append(code(shlex.join(options)))
    return ", ".join(parts)


def index_file(name: str, facts: IndexFacts, quote: phrases.Quote = plain) -> str:
    """How many indices a file gave, and how it was read."""
    how = "".join(f"; {quote(note)}" for note in facts.notes or ())
    return f"{quote(name)}: {facts.indices or 0:,} indices were read{how}"


def timing_cautions(run: Run) -> Iterator[str]:
    """What about the machine could have bent the run's timings."""
    device = device_of(run)
    if device.pinned is False:
        yield "Threads cannot be pinned on this system, so figures vary more."
    names_a_level = any(named(case.params) != case.params for case in run.cases)
    if device.assumed_caches and device.caches and names_a_level:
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
    if any(case.params.get("memory") == "shared" for case in run.cases):
        yield "In shared memory each block works on its own copy. No merge of the copies is timed."


def lines(
    run: Run, cautions: Iterable[str] = (), axes_in_table: Sequence[str] = ()
) -> Iterator[str]:
    """The lines under "Set-up"."""
    context = context_of(run)
    yield from map(plain, context.notes)
    yield from cautions
    if constants := _constants(run, axes_in_table):
        yield f"Every case: {constants}"
    for name, facts in (context.index_files or {}).items():
        yield index_file(name, facts)
    yield _device(run)
    libraries = library_versions(run)
    versions = plain(", ".join(f"{name} {version}" for name, version in context.versions.items()))
    builds = {
        plain(label): _build(label, build, libraries.get(label))
        for label, build in context.backends.items()
    }
    # Numba's compiler is a version that the next line gives.
    yield from phrases.by_backends(
        {k: build for k, build in builds.items() if build not in versions}
    )
    if versions:
        yield f"Versions: {versions}"
    if context.command:
        yield f"Repeat with: {code(context.command)}"
