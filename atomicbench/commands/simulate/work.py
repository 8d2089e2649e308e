"""A simulation from start to end: read the arguments, compile the kernel, run it, record it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from math import prod
from typing import Any

import numpy as np

from atomicbench.commands.simulate import expectations, values
from atomicbench.commands.simulate.expectations import Expect
from atomicbench.commands.simulate.languages.any_kernel import Asked, Prepared, prepare
from atomicbench.commands.simulate.options import Simulate, Size, command_line, spelt_size
from atomicbench.commands.simulate.placement import Placement
from atomicbench.commands.simulate.recording import RemarkMaker, shown_name
from atomicbench.commands.simulate.records import ArgumentFacts, SimulatedFacts, keys_of
from atomicbench.commands.simulate.wording import RemarkWriter
from atomicbench.errors import UsageError
from atomicbench.jobs.context import new_context
from atomicbench.machine_code.hints.compiled import TRITON
from atomicbench.model.launch.description import KernelLaunch, NamedArray
from atomicbench.model.launch.outcome import Simulation
from atomicbench.model.launch.simulation import run_schedules
from atomicbench.results import records
from atomicbench.results.run import Case, Result, Run

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much


def simulate_file(file: str, settings: Simulate, progress: Progress) -> Run:
    """As the command line asks for it."""
    given = [_read(f"--arg {text}", values.parse, text) for text in settings.arg]
    expect = expectations.from_flags(settings.expect) or None
    run = _simulate(file, settings, given, expect, progress, is_from_python=False)
    run.context["command"] = command_line(file, settings)
    return run


def simulate(kernel: object, settings: Simulate, args: Sequence[Any], expect: Expect | None) -> Run:
    """As a program asks for it. Its arrays are left as the plainest schedule left them."""
    if not isinstance(args, list | tuple):
        raise UsageError("args is no list; pass one with a value for each parameter")
    if isinstance(expect, dict) and not expect:
        expect = None
    given = [_read(f"argument {at}", values.from_python, value) for at, value in enumerate(args)]
    return _simulate(kernel, settings, given, expect, lambda *_: None, is_from_python=True)


def _read(name: str, reader: Callable[[Any], Any], value: Any) -> Any:
    try:
        return reader(value)
    except UsageError as error:
        raise UsageError(f"{name[:80]}: {error}") from None


def _simulate(
    kernel: object,
    settings: Simulate,
    given: Sequence[Any],
    expect: Expect | None,
    progress: Progress,
    is_from_python: bool,
) -> Run:
    placement = Placement(given)
    pointed = [placement.with_pointers(value) for value in given]
    prepared = prepare(kernel, Asked(settings, pointed, is_from_python))
    test = None
    if expect is not None and not placement.is_too_large:
        test = expectations.result_test(expect, given, prepared.parameter_names, placement)

    assert settings.grid and settings.block_size, "a kernel is not prepared without them"
    executable = prepared.executable
    launch = KernelLaunch(
        settings.grid,
        settings.block_size,
        executable.arguments,
        [NamedArray("", allocation) for allocation in placement.allocations],
        settings.shared_bytes + executable.shared_bytes,
        settings.launches,
        has_replicas=prepared.language == TRITON,
    )
    simulation = run_schedules(
        executable.ptx,
        executable.symbol,
        launch,
        schedules=settings.schedules,
        seed=settings.seed,
        test=test,
        progress=partial(_show, progress),
    )

    left = placement.views_of(simulation.arrays) if simulation.schedules else []
    facts = SimulatedFacts(
        prepared.name,
        shown_name(executable.own_file),
        launch.blocks,
        launch.block_threads,
        len(simulation.schedules),
        simulation.steps,
        is_determinate=simulation.is_determinate,
        has_expectation=test is not None,
        arguments=_argument_facts(given, prepared, placement, left),
    )
    cases = _cases(simulation, RemarkMaker(prepared, placement, launch), prepared, facts, launch)
    for placed, array in zip(placement.arrays, left, strict=False):
        if placed.values.flags.writeable:
            np.copyto(placed.values, array)
    return _run(kernel, settings, prepared, facts, cases)


def _show(progress: Progress, done: float, schedules: int) -> None:
    if done < schedules:
        progress(
            f"running a schedule, with {done % 1:.0%} of its blocks done", int(done), schedules
        )


def _argument_facts(
    given: Sequence[Any], prepared: Prepared, placement: Placement, left: Sequence[values.Array]
) -> list[ArgumentFacts]:
    changed: dict[int, list[str]] = {}
    for placed, array in zip(placement.arrays, left, strict=False):
        if array.tobytes() != placed.values.tobytes():
            changed.setdefault(placed.argument, []).append(values.first_elements(array))
    return [
        ArgumentFacts(name, values.spelt(value), "; ".join(changed.get(at, ())) or None)
        for at, (name, value) in enumerate(zip(prepared.parameter_names, given, strict=False))
    ]


def _cases(
    simulation: Simulation,
    maker: RemarkMaker,
    prepared: Prepared,
    facts: SimulatedFacts,
    launch: KernelLaunch,
) -> list[Case]:
    """One for each launch. A fault is told only once, so no launch after it is called `ok`."""
    writer = RemarkWriter(prepared.language, facts.file, is_markdown=False)
    params = {"kernel": prepared.name, "blocks": _param(launch.grid)}
    params["block_size"] = _param(launch.block)
    limits = [maker.limit(simulation.limit)] if simulation.limit else []
    cases = []
    for number in range(launch.launches):
        faults = maker.faults(simulation, number)
        cautions = [] if number else maker.cautions(simulation)
        result = Result(prepared.language, "wrong" if faults else "unknown" if limits else "ok")
        told = [writer.remark(fault, number + 1) for fault in faults]
        told += [*map(writer.limit, limits), *map(writer.remark, cautions)]
        if not faults and any(fault.launch < number for fault in simulation.faults):
            result.status = "unknown"
            told.append(["It follows a launch that is wrong."])
        result.notes = [" ".join(sentences) for sentences in told]
        for key, remarks in (("faults", faults), ("cautions", cautions), ("limits", limits)):
            result.extra[key] = [*map(keys_of, remarks)]
        cases.append(Case(params | {"launch": number + 1}, [result]))
    return cases


def _param(size: Size) -> int | str:
    return size[0] if prod(size) == size[0] else spelt_size(size)


def _run(
    kernel: object, settings: Simulate, prepared: Prepared, facts: SimulatedFacts, cases: list[Case]
) -> Run:
    executable = prepared.executable
    notes = [*executable.notes]
    if executable.compiler:
        notes.append(f"It was compiled with {executable.compiler}.")
    device = records.DeviceFacts(kind="model", arch=executable.arch)
    context = records.keys_of(new_context(device, {}, notes))
    options = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(settings).items()}
    options["file"] = kernel if isinstance(kernel, str) else None
    return Run("simulate", options, context, cases, True, {"simulated": keys_of(facts)})
