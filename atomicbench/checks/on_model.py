"""Checks a backend's functions on the model of a GPU."""

from collections.abc import Sequence
from typing import cast

from atomicbench.checks import model_runs, scenario_table, singles, special_values
from atomicbench.checks.model_runs import WrongOnModel
from atomicbench.checks.scenario import Call, Scenario, Scheduling, Thread, value_text
from atomicbench.checks.slots import check_slots
from atomicbench.checks.staging import Function, Stage
from atomicbench.checks.tape import EXPECTED, SLOT, VALUE, Player, returns_old, why_unreliable
from atomicbench.checks.verify import Verified
from atomicbench.devices.cuda import loop_arguments
from atomicbench.devices.interface import Device
from atomicbench.devices.model.device import ModelDevice, TapeStopped
from atomicbench.errors import Unknown, Wrong
from atomicbench.model import counter_example, schedules
from atomicbench.model.events import BLOCK, DEVICE, Access, Fault
from atomicbench.model.machine import Execution
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, TIMED, Request
from atomicbench.workload.operations import Operation
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import Launch, Shape, Work

LOOP_BLOCKS, LOOP_BLOCK_SIZE, LOOP_SLOTS = 2, 32, 50


class ModelChecks:
    """For one backend's functions on one type, with one order, scope and kind of memory."""

    def __init__(self, seed: int) -> None:
        self._seed, self._device = seed, ModelDevice()
        self._functions: dict[Operation, Function] = {}

    def check(self, request: Request) -> Verified:
        """Check one function by single calls, scenarios and the timed loop, in that order.

        So it is called "not atomic" only if it is right on one thread. Raises `Wrong` or `Unknown`.
        """
        shape, kernels = request.shape, builds.program(request).kernels
        function = Function(self._device.load(kernels[RECORDED]), returns_old(request))
        self._functions[shape.op] = function
        behaviour, notes = self._single_calls(shape, function)

        scenarios = _scenarios(shape)
        alone = self._stage(scenarios[0], shape)
        execution = schedules.alone(alone.machine)
        if _takes_a_lock(execution, alone):
            # Our own native accesses would ignore the lock, so they cannot race against it.
            scenarios = [scenario for scenario in scenarios if not scenario.has_our_calls]
        elif shape.op.is_one_way:
            _require_atomic_access(execution, alone, shape)
        notes += [note for note in self._run_all(scenarios, shape) if note not in notes]
        self._timed_loop(request)

        if shape.op.returns and not function.returns_old:
            reason = why_unreliable(request) or "it returns nothing"
            notes.append(f"only the values that it leaves were judged, since {reason}")
        return Verified(notes, behaviour, function.returns_old)

    def check_pair(self, one: Shape, other: Shape) -> None:
        """Two operations against each other. Each must have passed `check`."""
        self._run_all([*scenario_table.scenarios_of_pair(one, other)], one)

    def culprits(self, one: Shape, other: Shape) -> list[Shape]:
        """Choose which of two operations to blame, when they fail against each other.

        Those that also fail against a native exchange are blamed. If neither does, both are.
        """
        found = []
        for shape in (one, other):
            try:
                self._run_all([scenario_table.against_our_exchange(shape)], shape)
            except Wrong:
                found.append(shape)
        return found or [one, other]

    def _stage(self, scenario: Scenario, shape: Shape) -> Stage:
        called = {
            call.op: self._functions[call.op] for call in scenario.calls if not call.our_order
        }
        return Stage(scenario, called, self._device.layout, shape.shared)

    def _single_calls(self, shape: Shape, function: Function) -> tuple[dict[str, str], list[str]]:
        """Returns what it does with special values, and any notes."""
        # Single calls need only `record` of a device.
        player = Player(cast(Device, self._device), function.kernel, shape, function.returns_old)
        try:
            calls, notes = singles.check_singles(player, self._seed)
        except singles.WrongCall as wrong:
            stage = self._stage(self._replayed(shape, wrong.turn), shape)
            steps = counter_example.steps(schedules.alone(stage.machine), stage)
            raise WrongOnModel(str(wrong), None, steps) from None
        except TapeStopped as stopped:
            # If it needs the calls before it too, a scenario of several calls may show it.
            self._run_all([self._replayed(shape, stopped.turn), *_scenarios(shape)], shape)
            cause = stopped.args[0]
            if isinstance(cause, Fault):
                raise Wrong(f"in a series of single calls, {cause}") from None
            raise cause from None
        behaviour = special_values.behaviour(shape, calls)
        behaviour.pop(special_values.PAYLOAD, None)  # the model does not know what a GPU does here
        return behaviour, list(notes)

    def _replayed(self, shape: Shape, turn: int) -> Scenario:
        """A scenario that repeats one of the single calls, so that its steps can be shown."""
        slots, rows = self._device.last_tape
        row, element = rows[turn].tolist(), shape.element
        call = Call(shape.op, row[SLOT], row[VALUE], row[EXPECTED])
        title = f"one call on a slot that holds {value_text(element, int(slots[call.slot]))}"
        return Scenario(title, element, tuple(slots.tolist()), (Thread(0, 0, (call,)),))

    def _run_all(self, scenarios: Sequence[Scenario], shape: Shape) -> list[str]:
        """Run the scenarios, and return their notes. Raises `Wrong` or `Unknown`.

        After an `Unknown`, those with chosen schedules still run, since one may prove it wrong.
        """
        notes: dict[str, None] = {}
        unknown = None
        for scenario in scenarios:
            if unknown and scenario.scheduling is Scheduling.EVERY:
                continue
            try:
                notes |= dict.fromkeys(model_runs.run(self._stage(scenario, shape), self._seed))
            except Unknown as limit:
                unknown = unknown or Unknown(f"{limit}, with {scenario.title}")
        if unknown:
            raise unknown
        return list(notes)

    def _timed_loop(self, request: Request) -> None:
        """Run the timed loop once and check its slots. Some faults show only inside a loop."""
        shape, loaded = request.shape, self._device.load(builds.program(request).kernels[TIMED])
        block_size = loaded.built.block_size or LOOP_BLOCK_SIZE
        blocks = 1 if shape.scope == "block" and not shape.shared else LOOP_BLOCKS
        work = Work(shape.element, shape.op, Cyclic(LOOP_SLOTS), block_size, shared=shape.shared)
        launch = Launch(0, 2 * blocks * block_size + LOOP_SLOTS + 1)
        split = loop_arguments.split(work, launch.size, blocks)
        try:
            slots = self._device.run_loop(loaded, work, launch, blocks)
            check_slots(work, ((launch, split),), slots, rivals=None)
        except (Wrong, Fault) as wrong:
            raise Wrong(f"its calls are right one at a time, but after a loop {wrong}") from None


def _scenarios(shape: Shape) -> list[Scenario]:
    return [*scenario_table.basic_scenarios(shape), *scenario_table.further_scenarios(shape)]


def _takes_a_lock(alone: Execution, stage: Stage) -> bool:
    """Whether one call writes other memory both before and after it touches its slot."""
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
