"""A very small GPU. Each stream queues its work, which runs when something waits for it."""

import bisect
import ctypes
import fcntl
import gc
import itertools
import json
import os
import threading
from collections import defaultdict
from dataclasses import dataclass, field

from atomicbench.model.grid import NeverEnds
from atomicbench.units import ceil_div

SMALL = {  # by the numbers of CUdevice_attribute
    1: 1024,  # threads in a block
    2: 1024,  # block size along x
    5: 2**31 - 1,  # grid size along x
    8: 48 << 10,  # shared memory in a block
    10: 32,  # warp size
    13: 10**6,  # the SMs' clock in kHz
    16: 2,  # SMs
    36: 10**6,  # the memory's clock in kHz
    37: 64,  # bits in the memory's bus
    38: 8 << 10,  # L2
    39: 64,  # threads in an SM
    41: 1,  # unified addressing
    75: 9,  # compute capability, major
    81: 4 << 10,  # shared memory in an SM
    97: 64 << 10,  # shared memory in a block that asks for more
    106: 16,  # blocks in an SM
}
# With $DOUBLE_CARD set to h100. Only a small N runs in good time on so many threads.
H100 = SMALL | {16: 132, 38: 50 << 20, 39: 2048, 81: 228 << 10, 97: 227 << 10, 106: 32, 111: 1024}
# The protocol repeats launches until a sample has taken 5 ms, so a slow clock makes a quick test.
LAUNCH_NS, INSTRUCTION_NS = 20_000, 200
MAX_DYNAMIC_SHARED, REGISTERS_PER_BLOCK = 8, 1 << 16
POISON, ALIGNMENT = b"\xcd", 256


def attribute(number):
    return (H100 if os.environ.get("DOUBLE_CARD") == "h100" else SMALL).get(number, 0)


@dataclass
class Stream:
    """Each has a clock of its own, which counts no time spent waiting for another."""

    queue: list = field(default_factory=list)
    now_ns: int = 0


class Gpu:
    def __init__(self):
        self.objects, self.registers, self._most_shared = {}, {}, {}
        self._handles = itertools.count(0x1000, 0x10)
        self._allocations, self._starts = {}, []
        self._streams, self._stream_of_event, self._stamps = defaultdict(Stream), {}, {}
        self._fault = self._lock = None

    def take(self):
        """Make a context. With $DOUBLE_EXCLUSIVE, a lock file, only one process may have one."""
        if self._lock is None and (path := os.environ.get("DOUBLE_EXCLUSIVE")):
            self._lock = os.open(path, os.O_CREAT)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._fault = RuntimeError("another process has the exclusive card")

    def log(self, call, **details):
        if path := os.environ.get("DOUBLE_LOG"):
            with open(path, "a") as file:
                file.write(json.dumps({"call": call, **details}) + "\n")

    def new(self, thing=None):
        handle = next(self._handles)
        self.objects[handle] = thing
        return handle

    def allocate(self, size):
        self.take()
        self.log("allocate", size=size)
        memory = ctypes.create_string_buffer(POISON * (size + ALIGNMENT))
        skipped = -ctypes.addressof(memory) % ALIGNMENT
        address = ctypes.addressof(memory) + skipped
        self._allocations[address] = memoryview(memory).cast("B")[skipped : skipped + size]
        bisect.insort(self._starts, address)
        return address

    def free(self, address):
        self.log("free", size=len(self._allocations[address]))
        self._run(self._streams)  # as cudaFree does
        del self._allocations[address]
        self._starts.remove(address)

    def memory(self, address, size):
        start = self._starts[bisect.bisect(self._starts, address) - 1]
        view = self._allocations[start][address - start : address - start + size]
        if address < start or len(view) != size:
            raise MemoryError(f"{size} bytes at {address:#x} are outside every allocation")
        return view

    def copy(self, target, source, size, to_device, stream):
        def work():
            self.memory(target if to_device else source, size)
            ctypes.memmove(target, source, size)

        self.log("copy", stream=stream)
        self._streams[stream].queue.append(work)

    def set(self, address, byte, size, stream):
        def work():
            self.memory(address, size)[:] = bytes([byte]) * size

        self._streams[stream].queue.append(work)

    def allow_shared(self, handle, setting, size):
        assert setting == MAX_DYNAMIC_SHARED and size <= attribute(97)
        self._most_shared[handle] = size

    def _block_registers(self, handle, threads):
        return ceil_div(threads, 32) * 32 * max(32, self.registers.get(handle, 0))

    def resident_per_sm(self, handle, threads, shared_bytes):
        """An SM has 32 registers for each thread, as a real one has. Any block fits once."""
        registers = self._block_registers(handle, threads)
        if registers > REGISTERS_PER_BLOCK:
            return 0
        by_registers = attribute(39) * 32 // registers
        by_memory = attribute(81) // max(1, shared_bytes + attribute(111))
        return max(1, min(by_registers, by_memory, attribute(106)))

    def launch(self, handle, blocks, threads, shared_bytes, stream, parameters):
        if not (blocks > 0 and 0 < threads <= attribute(1)):
            raise ValueError(f"cannot launch {blocks} blocks of {threads}")
        if self._block_registers(handle, threads) > REGISTERS_PER_BLOCK:
            raise ValueError(f"a block of {threads} needs too many registers")
        grid = self.objects[handle]
        kernel = grid.kernel
        if shared_bytes > self._most_shared.get(handle, attribute(8)):
            raise ValueError(f"{kernel.name} has not asked for {shared_bytes} B of shared memory")
        pointers = (ctypes.c_size_t * len(kernel.parameter_bytes)).from_address(parameters or 0)
        arguments = [
            int.from_bytes(ctypes.string_at(pointer, size), "little")
            for pointer, size in zip(pointers, kernel.parameter_bytes, strict=True)
        ]

        def work():
            try:
                executed = grid.run(blocks, threads, shared_bytes, arguments, self.memory)
            except NeverEnds:
                threading.Event().wait()  # a card cannot tell, and hangs
            self._streams[stream].now_ns += LAUNCH_NS + INSTRUCTION_NS * executed

        shape = {"blocks": blocks, "threads": threads, "arguments": arguments}
        self.log("launch", stream=stream, kernel=kernel.name, handle=handle, **shape)
        self._streams[stream].queue.append(work)

    def record(self, event, stream):
        self.log("record", stream=stream)
        self._stamps.pop(event, None)
        self._stream_of_event[event] = stream
        own = self._streams[stream]
        own.queue.append(lambda: self._stamps.update({event: own.now_ns}))

    def queue_wait(self, stream, event):
        """The stream goes no further until the event's own has reached it."""
        other = self._streams[self._stream_of_event[event]].queue

        def work():
            while other and not self.has_happened(event):
                other.pop(0)()

        self._streams[stream].queue.append(work)

    def recover(self):
        """Forget a fault and all queued work, as only a new process could on a GPU."""
        self._streams.clear()  # first, since dropping the fault frees arrays, which runs the queues
        self._fault = None

    def has_happened(self, event):
        return event in self._stamps

    def elapsed_ms(self, start, end):
        return (self._stamps[end] - self._stamps[start]) / 1e6

    def wait(self, stream=None):
        """For one stream, or else for the whole device."""
        self.log("wait")
        self._run(self._streams if stream is None else [stream])
        if self._fault:
            raise self._fault

    def wait_for_event(self, event):
        self.wait(self._stream_of_event[event])

    def _run(self, streams):
        # Collecting an array frees it, which would start the next kernel in the middle of this one.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            for stream in list(streams):
                queue = self._streams[stream].queue
                while queue and not self._fault:
                    queue.pop(0)()
        except Exception as error:
            self._fault = error
        finally:
            if was_collecting:
                gc.enable()
