"""Runs a backend's functions on the model of a GPU."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from atomicbench.checks import model_runs, scenario_table, singles, special_values
from atomicbench.checks.model_runs import UnsetPointer, WrongOnModel
from atomicbench.checks.scenario import Call, Caller, Scenario, Showing, value_text
from atomicbench.checks.slots import LoopRun
from atomicbench.checks.staging import LoadedOperation, Stage
from atomicbench.checks.tape import EXPECTED, SLOT, VALUE, Player, returns_old, why_unreliable
from atomicbench.checks.verify import Verified
from atomicbench.devices.model.device import ModelDevice, TapeStopped, blocks_in_grid
from atomicbench.errors import Unknown, Wrong
from atomicbench.model import counter_example, schedules
from atomicbench.model.events import BLOCK, DEVICE, Access, Fault
from atomicbench.model.machine import Execution
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, TIMED, Request
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import CopySplit, Launch, Shape, Work

MAX_RIVALS_FOR_A_LOCK = 256  # in the timed loop, whose steps grow with the square of that number


@dataclass
class Passed:
    """What has run without a fault, by its code. Architectures and versions often have the same."""

    scenarios: dict[Hashable, list[str]] = field(default_factory=dict)  # with their notes
    loops: dict[Hashable, LoopRun] = field(default_factory=dict)


class ModelChecks:
    """For one backend's functions on one type, with one order, scope and kind of memory."""

    def __init__(self, seed: int, block_size: int, passed: Passed) -> None:
        self._passed = passed
        self._seed, self._block_size, self._device = seed, block_size, ModelDevice()
        self._loaded: dict[Operation, LoadedOperation] = {}
        self._take_locks: set[Operation] = set()

    def check_calls(self, request: Request) -> Verified:
        """Load a function, and try it on one thread. Raises `Wrong` or `Unknown`."""
        shape, kernels = request.shape, builds.program(request).kernels
        loaded = LoadedOperation(self._device.load(kernels[RECORDED]), returns_old(request))
        self._loaded[shape.op] = loaded
        behaviour, notes = self._single_calls(shape, loaded)

        alone = self._stage(next(scenario_table.scenarios_alone(shape)), shape)
        execution = schedules.in_turn(alone.machine)
        if _takes_a_lock(execution, alone):
            self._take_locks.add(shape.op)
        elif shape.op.is_one_way:
            _require_atomic_access(execution, alone, shape)

        if shape.op.returns and not loaded.returns_old:
            reason = why_unreliable(request) or "it returns nothing"
            notes.append(f"only the values that it leaves were judged, since {reason}")
        return Verified(notes, behaviour, loaded.returns_old)

    def scenarios(self, shape: Shape) -> Iterator[Scenario]:
        for scenario in scenario_table.scenarios_alone(shape):
            # Our own native accesses would ignore a lock, so they prove nothing against one.
            if not (scenario.has_our_calls and shape.op in self._take_locks):
                yield scenario
        block_size = self._loaded[shape.op].kernel.built.block_size or self._block_size
        yield from scenario_table.across_a_grid(shape, blocks_in_grid(block_size), block_size)

    def run_scenarios(self, scenarios: Iterable[Scenario], shape: Shape) -> Iterator[Showing]:
        """After one has reached a limit, those like it are left out. Others may yet be wrong."""
        too_large = []
        for scenario in scenarios:
            kind = scenario.backends_ops, scenario.scheduling
            if kind in too_large:
                continue
            if len(scenario.threads) > self._block_size and not scenario.has_one_thread_a_block:
                continue
            try:
                yield Showing(scenario, notes=self._run(scenario, shape))
            except (Wrong, UnsetPointer) as failure:
                yield Showing(scenario, failure)
            except Unknown as limit:
                too_large.append(kind)
                yield Showing(scenario, Unknown(f"{limit}, with {scenario.title}"))

    def run_loop(self, request: Request, work: Work) -> LoopRun:
        """Every thread of the last block of a full grid takes two turns or three."""
        loaded = self._device.load(builds.program(request).kernels[TIMED])
        size = 2 * work.block_size + work.block_size // 2 + 1
        interleaves = work.op not in self._take_locks or work.block_size <= MAX_RIVALS_FOR_A_LOCK
        if (key := (loaded.digest, request.shape, work.block_size)) in self._passed.loops:
            return self._passed.loops[key]
        try:
            slots = self._device.run_loop_in_last_block(loaded, work, size, interleaves)
        except Fault as fault:
            raise Wrong(f"in blocks of {work.block_size} threads, {fault}") from None
        launches = ((Launch(0, size), CopySplit(1, size)),)
        self._passed.loops[key] = LoopRun(launches, slots.copy(), rivals=None)
        return self._passed.loops[key]

    def _run(self, scenario: Scenario, shape: Shape) -> list[str]:
        called = (self._loaded[op] for op in scenario.backends_ops)
        key = scenario, shape.shared, *((one.kernel.digest, one.returns_old) for one in called)
        if key not in self._passed.scenarios:
            self._passed.scenarios[key] = model_runs.run(self._stage(scenario, shape), self._seed)
        return self._passed.scenarios[key]

    def _stage(self, scenario: Scenario, shape: Shape) -> Stage:
        called = {op: self._loaded[op] for op in scenario.backends_ops}
        return Stage(scenario, called, self._device.layout, shape.shared, self._block_size)

    def _single_calls(
        self, shape: Shape, loaded: LoadedOperation
    ) -> tuple[dict[str, str], list[str]]:
        """Returns what it does with special values, and any notes."""
        player = Player(self._device, loaded.kernel, shape, loaded.returns_old)
        try:
            calls, notes = singles.check_singles(player, self._seed)
        except singles.WrongCall as wrong:
            stage = self._stage(self._replayed(shape, wrong.turn), shape)
            steps = counter_example.steps(schedules.in_turn(stage.machine), stage)
            raise WrongOnModel(str(wrong), None, steps) from None
        except TapeStopped as stopped:
            raise self._explained(stopped, shape) from None
        behaviour = special_values.behaviour(shape, calls)
        behaviour.pop(special_values.PAYLOAD, None)  # the model does not know what a GPU does here
        return behaviour, list(notes)

    def _explained(self, stopped: TapeStopped, shape: Shape) -> Exception:
        """The failure of a scenario, if one shows why the single calls stopped.

        If the last call does not fail alone, a scenario of several calls may.
        """
        scenarios = [self._replayed(shape, stopped.turn), *scenario_table.scenarios_alone(shape)]
        unknown = None
        for showing in self.run_scenarios(scenarios, shape):
            if isinstance(showing.failure, Wrong | UnsetPointer):
                return showing.failure
            unknown = unknown or showing.failure
        if isinstance(stopped.cause, Fault):
            return unknown or Wrong(f"in a series of single calls, {stopped.cause}")
        return unknown or stopped.cause

    def _replayed(self, shape: Shape, turn: int) -> Scenario:
        """A scenario that repeats one of the single calls, so that its steps can be shown."""
        slots, rows = self._device.last_tape
        row, element = rows[turn].tolist(), shape.element
        call = Call(shape.op, row[SLOT], row[VALUE], row[EXPECTED])
        title = f"one call on a slot that holds {value_text(element, int(slots[call.slot]))}"
        return Scenario(title, element, tuple(slots.tolist()), (Caller(0, 0, (call,)),))


def _takes_a_lock(alone: Execution, stage: Stage) -> bool:
    """Whether one call writes other memory both before and after it touches its slot.

    The reader of machine code cannot stand in for this. It must take a store in two parts, or a
    call that it did not read, for a possible lock, and those would then escape our own accesses.
    """
    accesses = [move for move in alone.moves if move.effect]
    on_slot = [at for at, move in enumerate(accesses) if stage.is_data(move.at.operands[0])]
    writes = [at for at, move in enumerate(accesses) if move.effect and move.effect.new is not None]
    return bool(on_slot and writes and writes[0] < on_slot[0] and writes[-1] > on_slot[-1])


def _require_atomic_access(alone: Execution, stage: Stage, shape: Shape) -> None:
    """A thread that waits on a load needs both it and the store to be atomic, within scope."""
    accesses = [
        move.at.event
        for move in alone.moves
        if isinstance(move.at.event, Access) and stage.is_data(move.at.operands[0])
    ]
    if not accesses or accesses[-1].scope == DEVICE:
        return
    if accesses[-1].scope == BLOCK and scenario_table.is_one_block(shape):
        return
    flaw = "has block scope" if accesses[-1].scope else "is a plain access"
    raise WrongOnModel(
        f"not atomic: a thread that waits for a store to the slot need never see it, because "
        f"{shape.op.function} {flaw} ({accesses[-1].opcode})",
        None,
        counter_example.steps(alone, stage),
    )
