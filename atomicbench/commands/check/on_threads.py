"""`check` on the real threads of a CPU or a GPU."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from atomicbench.checks import scenario_table, trials
from atomicbench.checks.scenario import Scenario, Showing
from atomicbench.checks.slots import LoopRun
from atomicbench.checks.tape import returns_old
from atomicbench.checks.verify import HISTORIES, Announce, Verified, verify
from atomicbench.commands.check import scenario_kernels
from atomicbench.commands.check.runner import CheckJob, Runner, Unit, require_block_size_within
from atomicbench.devices import select
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure, Unsupported, Wrong
from atomicbench.jobs import coverage, resolving
from atomicbench.jobs.building import build_all, requests_for
from atomicbench.jobs.context import context_with_backends
from atomicbench.jobs.kernel_facts import listings_of
from atomicbench.machine_code.facts import may_take_a_lock, surely_has_block_scope_on_global
from atomicbench.machine_code.flow import Listing
from atomicbench.options import cases
from atomicbench.options.sweep import Sweep
from atomicbench.results.doubts import BLOCK_SCOPE
from atomicbench.results.records import Context
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, TIMED, Request
from atomicbench.worker.job import Faults, Key, Observer
from atomicbench.worker.watch import COMPILE_S, announcer, repeat_fault
from atomicbench.workload.work import Launch, Work


@dataclass(frozen=True, kw_only=True)
class ThreadsJob(CheckJob):
    device: Device

    def describe(self) -> Context:
        context = context_with_backends(self, self.device.describe(), [self.device.arch])
        self.device.warm_up()
        context.notes.extend(select.trial_runner_for(self.device).notes)
        return context

    def requests(self, groups: Sequence[int]) -> dict[Key, Request]:
        self.device.rest()  # or its spinning threads would slow the compilers
        return requests_for(self, groups, (TIMED, RECORDED), self.device.arch)

    def runs_apart(self, request: Request) -> bool:
        return scenario_kernels.has_its_own_globals(request)

    def runners(self, units: Sequence[Unit], faults: Faults, observer: Observer) -> list[Runner]:
        built = [scenario_kernels.built_part(unit, faults) for unit in units]
        wanted = {next(iter(part)): scenario_kernels.request_for(part) for part in built if part}
        build_all({key: request for key, request in wanted.items() if request}, faults, observer)
        return [
            _ThreadsRunner(self, unit, part, faults, observer)
            for unit, part in zip(units, built, strict=True)
        ]


def resolve(sweep: Sweep) -> ThreadsJob:
    notes: list[str] = []
    device = select.open_device(sweep.device)
    sweep = resolving.on_device(sweep, device.kind, notes)
    if most := device.describe().max_block_size:
        require_block_size_within(most, sweep.block_size)
    sweep, backends = resolving.choose_backends(sweep, device.kind, notes)
    sweep, strays = coverage.widened(sweep, backends, [device.arch], is_check=True)
    return ThreadsJob(
        settings=replace(sweep, threads=(1,)),
        # The checks bring their own slots and always use the result.
        groups=cases.kernel_groups(sweep, device.kind, without=("pattern", "result")),
        labels=[backend.label for backend in backends],
        notes=notes,
        backends=backends,
        strays=strays,
        device=device,
    )


class _ThreadsRunner:
    """`built` is the part of the unit that has kernels."""

    def __init__(
        self, job: ThreadsJob, unit: Unit, built: Unit, faults: Faults, observer: Observer
    ) -> None:
        self._device, self._settings = job.device, job.settings
        self._unit, self._built, self._faults, self._observer = unit, built, faults, observer

    def check_calls(self, key: Key) -> Verified:
        device, request, seed = self._device, self._unit[key], self._settings.seed
        if key in self._faults:
            repeat_fault(self._faults[key], device, request, seed, self._announcer(key))
        verified = verify(device, request, seed, self._announcer(key))
        self._observer.step(None, COMPILE_S)
        self._require_device_scope(key)
        self._require_within_array(key)
        return verified

    def scenarios(self, key: Key) -> Iterable[Scenario]:
        return scenario_table.scenarios_alone(self._unit[key].shape, on_real_threads=True)

    def run_scenarios(self, key: Key, scenarios: Iterable[Scenario]) -> Iterable[Showing]:
        self._observer.step(None, COMPILE_S)
        library, announce = self._library, self._announcer(key)
        return trials.run_trials(
            library, scenarios, self._device.clock, lambda: announce(HISTORIES)
        )

    def run_loop(self, key: Key, work: Work) -> LoopRun:
        device = self._device
        request = scenario_kernels.loop_request(self._unit[key], work.block_size)
        kernel = device.load(builds.program(request).kernels[TIMED])
        if device.room_for(kernel, work) == 0:
            raise Unsupported(
                f"it needs too many registers for a block of {work.block_size}; lower --block-size"
            )
        limits = device.launch_limits(work)
        two_turns = 2 * limits.fill  # of every thread
        launch = Launch(0, two_turns + work.pattern.array_size + 1)
        self._announcer(key)(HISTORIES)
        device.run(kernel, work, [launch])
        return LoopRun(((launch, device.split(work, launch.size)),), device.slots(), limits.rivals)

    def _announcer(self, key: Key) -> Announce:
        return announcer(self._observer, key, self._settings.timeout)

    @cached_property
    def _listings(self) -> dict[Key, Listing]:
        return listings_of(self._built)

    @cached_property
    def _library(self) -> trials.Library:
        kernels = scenario_kernels.load_kernels(self._device, self._built)
        shapes = {key: request.shape for key, request in self._built.items()}
        return trials.Library(
            runner=select.trial_runner_for(self._device),
            shape=next(iter(shapes.values())),
            kernels=dict(zip((shape.op for shape in shapes.values()), kernels, strict=True)),
            trusted=frozenset(shapes[key].op for key in shapes if returns_old(self._built[key])),
            lock_free=frozenset(
                shapes[key].op
                for key, listing in self._listings.items()
                if not may_take_a_lock(listing, shapes[key])
            ),
        )

    def _require_device_scope(self, key: Key) -> None:
        """It is read from the code, since hardware may be atomic beyond what it promises."""
        shape = self._unit[key].shape
        if self._device.kind == "cpu" or scenario_table.is_one_block(shape):
            return
        if key in self._listings and surely_has_block_scope_on_global(
            self._listings[key], shape.op
        ):
            reason = "it has block scope, on slots in global memory"
            cure = "use device scope, or give --scope block if one block owns each slot"
            raise Wrong(f"{BLOCK_SCOPE}: {reason}; {cure}")

    def _require_within_array(self, key: Key) -> None:
        try:
            library = self._library
        except Failure:  # `run_scenarios` raises it again
            return
        self._announcer(key)("a call at the end of an array")
        if overreach := trials.find_overreach(library, self._unit[key].shape.op):
            raise Wrong(overreach)
