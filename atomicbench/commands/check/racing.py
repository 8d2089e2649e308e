"""The scenarios of `check` on a real device: which to race, and which results they fail."""

from collections.abc import Iterable, Mapping
from itertools import chain

from atomicbench.checks import scenario_table, trials
from atomicbench.checks.scenario import Scenario
from atomicbench.checks.tape import returns_old
from atomicbench.checks.trials import Finding, Library
from atomicbench.checks.verify import HISTORIES
from atomicbench.commands.check import scenario_units
from atomicbench.commands.check.scenario_units import Unit
from atomicbench.devices import select
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure, Unsupported, Wrong
from atomicbench.jobs.building import build_all
from atomicbench.jobs.kernel_facts import listings_of
from atomicbench.machine_code.facts import facts_of, surely_has_block_scope_on_global
from atomicbench.machine_code.flow import Listing
from atomicbench.results.doubts import BLOCK_SCOPE, UNCHECKED, doubt_of
from atomicbench.results.run import Result
from atomicbench.toolchains.interface import Request
from atomicbench.worker.job import Faults, Key, Observer
from atomicbench.worker.watch import COMPILE_S, announcer, fail
from atomicbench.workload.work import Shape

LOCK_FREE = ("native", "rmw", "cas-loop")  # mechanisms


def check_scenarios(
    device: Device,
    results: Mapping[Key, Result],
    requests: Mapping[Key, Request],
    faults: Faults,
    observer: Observer,
    timeout_s: float,
) -> None:
    """Race the results that are still `ok`, and fail or annotate them.

    `requests` may have later groups too, whose kernels are then built beside these.
    """
    observer.step(None, COMPILE_S)
    device.rest()  # or its spinning threads would slow the compilers
    listings = listings_of({key: requests[key] for key in _passing(results, results)})
    for key, listing in listings.items():
        _require_device_scope(results[key], requests[key].shape, listing)
    runner = select.trial_runner_for(device)

    units = scenario_units.units_of({key: r for key, r in requests.items() if key not in faults})
    to_build = {next(iter(unit)): scenario_units.request_for(unit) for unit in units}
    build_all({key: request for key, request in to_build.items() if request}, faults, observer)
    for unit in units:
        if not (passing := _passing(unit, results)):
            continue
        try:
            kernels = scenario_units.load_kernels(device, unit)
        except Failure as failure:
            for key in passing:
                _note_not_raced(results[key], failure)
            continue
        ops = {key: request.shape.op for key, request in unit.items()}
        library = Library(
            runner=runner,
            shape=unit[passing[0]].shape,
            kernels=dict(zip(ops.values(), kernels, strict=True)),
            trusted=frozenset(ops[key] for key in passing if returns_old(unit[key])),
            lock_free=frozenset(
                ops[key]
                for key in passing
                if key in listings and _is_lock_free(listings[key], unit[key].shape)
            ),
        )
        _race_unit(device, library, unit, results, observer, timeout_s)
    observer.step(None, COMPILE_S)


def _is_lock_free(listing: Listing, shape: Shape) -> bool:
    return facts_of(listing, shape.op, restarts=shape.restarts_ramp).mechanism in LOCK_FREE


def _race_unit(
    device: Device,
    library: Library,
    unit: Unit,
    results: Mapping[Key, Result],
    observer: Observer,
    timeout_s: float,
) -> None:
    """Race each operation alone, and then each pair of those that passed."""
    key_of = {request.shape.op: key for key, request in unit.items()}

    def race(blamed_for_a_hang: Key, scenarios: Iterable[Scenario]) -> list[Finding]:
        announce = announcer(observer, blamed_for_a_hang, timeout_s)
        return trials.race(library, scenarios, device.clock, lambda: announce(HISTORIES))

    def fails_against_our_exchange(key: Key) -> bool:
        findings = race(key, [scenario_table.against_our_exchange(unit[key].shape)])
        return any(finding.is_wrong for finding in findings)

    for key in _passing(unit, results):
        shape = unit[key].shape
        announcer(observer, key, timeout_s)("a call at the end of an array")
        if overreach := trials.find_overreach(library, shape.op):
            fail(results[key], Wrong(overreach))
            continue
        table = chain(
            scenario_table.basic_scenarios(shape), scenario_table.further_scenarios(shape)
        )
        for finding in race(key, table):
            _record(results[key], finding)

    right_alone = _passing(unit, results)
    for at, key in enumerate(right_alone):
        pairs = (
            scenario_table.scenarios_of_pair(unit[key].shape, unit[other].shape)
            for other in right_alone[at + 1 :]
        )
        for finding in race(key, chain.from_iterable(pairs)):
            blamed = [key_of[op] for op in finding.scenario.backends_ops]
            if finding.is_wrong:  # both are, unless one takes no lock and fails with any partner
                blamed = [own for own in blamed if fails_against_our_exchange(own)] or blamed
            for own in blamed:
                _record(results[own], finding)
    if note := scenario_table.untried([unit[key].shape for key in right_alone]):
        for key in _passing(unit, results):
            results[key].notes.append(note)


def _record(result: Result, finding: Finding) -> None:
    """A result that has failed keeps its first reason."""
    if result.status != "ok":
        return
    objection = finding.objection
    if objection and objection.is_wrong:
        fail(result, Wrong(objection.text))
        return
    if objection and objection.text not in result.notes:
        result.notes.append(objection.text)
    if not finding.is_settled and doubt_of(result) != UNCHECKED:
        result.notes.append(
            f"{UNCHECKED}: with {finding.scenario.title}, its threads seldom overlapped; run again "
            "on an idle machine"
        )


def _note_not_raced(result: Result, failure: Failure) -> None:
    if isinstance(failure, Unsupported):
        result.notes.append(f"no scenario was raced: {failure}")
    else:
        result.notes.append(f"{UNCHECKED}: its operations do not build together: {failure}")


def _require_device_scope(result: Result, shape: Shape, listing: Listing) -> None:
    """It is read from the code, since hardware may be atomic beyond the scope that it promises."""
    if not scenario_table.is_one_block(shape) and surely_has_block_scope_on_global(
        listing, shape.op
    ):
        reason = "it has block scope, on slots in global memory"
        cure = "use device scope, or give --scope block if one block owns each slot"
        fail(result, Wrong(f"{BLOCK_SCOPE}: {reason}; {cure}"))


def _passing(keys: Iterable[Key], results: Mapping[Key, Result]) -> list[Key]:
    return [key for key in keys if key in results and results[key].status == "ok"]
