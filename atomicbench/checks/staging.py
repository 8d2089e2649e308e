"""Puts a scenario on the model of a GPU, and reads its outcomes back."""

import re
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from atomicbench.checks.scenario import Call, Caller, Outcome, Scenario, value_text
from atomicbench.devices.model import tasks
from atomicbench.devices.model.device import ModelKernel, blocks_in_grid
from atomicbench.model.addresses import Layout
from atomicbench.model.grid import Allocations
from atomicbench.model.kernel import Place
from atomicbench.model.machine import Machine, World
from atomicbench.model.thread import Task
from atomicbench.workload.operations import Operation


@dataclass(frozen=True)
class LoadedOperation:
    """A backend's function for one operation, loaded on the model."""

    kernel: ModelKernel
    returns_old: bool


class Stage:
    """A scenario's machine. It also gives places and values the names that the user knows."""

    def __init__(
        self,
        scenario: Scenario,
        functions: Mapping[Operation, LoadedOperation],
        layout: Layout,
        is_shared: bool,
        block_size: int,
    ) -> None:
        self.scenario, self._functions, self._layout = scenario, functions, layout
        self._built = next(iter(functions.values())).kernel.built
        self._block_size = self._built.block_size or block_size
        self._bits = np.dtype(scenario.element.bits.name)
        initial = np.array(scenario.initial, self._bits).tobytes()
        self._slots = tasks.Slots(initial, scenario.element.size, is_shared)
        self._tasks = [
            [self._task(thread, call) for call in thread.calls] for thread in scenario.threads
        ]
        self.machine = tasks.machine_for(self._tasks, self._slots, layout.contents)

    def with_threads(self, threads: tuple[Caller, ...]) -> "Stage":
        scenario = replace(self.scenario, threads=threads)
        is_shared = self._slots.is_shared
        return Stage(scenario, self._functions, self._layout, is_shared, self._block_size)

    def machine_with_pointer(self, address: int, target: int, data: bytes) -> Machine:
        """Another machine, in which the variable at this address points to new memory."""
        contents = Allocations(self._layout.contents | {target: data})
        contents(address, 8)[:] = target.to_bytes(8, "little")
        buffers = {start: bytes(buffer) for start, buffer in contents.buffers.items()}
        return tasks.machine_for(self._tasks, self._slots, buffers)

    def _place(self, thread: Caller) -> Place:
        size, slots = self._block_size, self._slots
        number, threads = thread.number, self.scenario.threads
        if any(other.number >= size for other in threads):  # then they become the first threads
            number = [other for other in threads if other.block == thread.block].index(thread)
        shared_bytes = len(slots.data) if slots.is_shared else self._built.own_shared_bytes
        return Place(thread.block, number, blocks_in_grid(size), size, shared_bytes)

    def _task(self, thread: Caller, call: Call) -> Task:
        slots, place = self._slots, self._place(thread)
        if call.our_order:
            return tasks.our_task(call.op.name, call.our_order, slots, place, call.slot, call.value)
        kernel = self._functions[call.op].kernel
        return tasks.backend_task(kernel, slots, place, call.slot, call.value, call.expected)

    def _returned(self, call: Call, record: bytes) -> int | None:
        is_known = call.op.returns and (call.our_order or self._functions[call.op].returns_old)
        return tasks.returned_by(record, self._slots) if is_known else None

    def outcome(self, world: World) -> Outcome:
        """Of a world in which every thread has ended."""
        returned = tuple(
            tuple(map(self._returned, thread.calls, state.records))
            for thread, state in zip(self.scenario.threads, world.states, strict=True)
        )
        final = self.machine.final_bytes(world, self._slots.address)
        return Outcome(
            returned, tuple(np.frombuffer(final, self._bits, self._slots.count).tolist())
        )

    def changed_past_the_end(self, world: World) -> bool:
        """Whether the bytes that fill up the last slot's word have changed."""
        end = self._slots.count * self._slots.slot_bytes
        if end == len(self._slots.data):
            return False
        return self.machine.final_bytes(world, self._slots.address)[end:] != self._slots.data[end:]

    def is_data(self, address: int) -> bool:
        return 0 <= address - self._slots.address < len(self._slots.data)

    def anothers_data(self, thread: int, address: int) -> str | None:
        slot = (address - self._slots.address) // self._slots.slot_bytes
        own = [call.slot for call in self.scenario.threads[thread].calls]
        return f"slot {slot}" if self.is_data(address) and slot not in own else None

    def place(self, address: int, size: int) -> str:
        if self.is_data(address):
            offset, each = address - self._slots.address, self._slots.slot_bytes
            first, last = offset // each, (offset + size - 1) // each
            if size < each:
                return f"part of slot {first}"
            return f"slot {first}" if first == last else f"slots {first} to {last}"
        starts = sorted(self._layout.names)
        start = starts[bisect(starts, address) - 1] if starts else 0
        length = len(self._layout.contents.get(start, b""))
        if not start <= address < start + length:
            return "memory outside the array"
        name = _unmangled(self._layout.names[start])
        return f"{name}[{(address - start) // size}]" if length > max(4, size) else name

    def value(self, address: int, size: int, bits: int) -> str:
        if self.is_data(address) and size == self._slots.slot_bytes:
            return value_text(self.scenario.element, bits)
        return f"{bits:#0{2 + 2 * size}x}" if self.is_data(address) or bits > 9999 else str(bits)


def _unmangled(symbol: str) -> str:
    """The last identifier in a C++ symbol, which is a variable's own name."""
    if not symbol.startswith("_Z"):
        return symbol
    for match in reversed([*re.finditer(r"(?=(\d+)([A-Za-z_]\w*))", symbol)]):
        length, rest = int(match[1]), match[2]
        if len(rest) >= length and re.fullmatch(r"E?(_\d+)?", rest[length:]):
            return rest[:length]
    return symbol
