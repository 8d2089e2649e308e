"""A device and a toolchain that follow a script. Nothing is compiled, and no time is a measurement.

The script is JSON in $SCRIPT:

    kind          cpu or cuda, whose pace and defaults it takes
    ns            nanoseconds an operation, by `BACKEND TYPE OP`, `BACKEND ORDER` or `BACKEND`;
                  otherwise 1. A list is gone through, a sample at a time
    spells        by the same keys: factors on that, of which each second of the clock has the next
    by_padding    by the same keys: a factor on that for each number of idle instructions
    clocks_mhz    the GPU's, of which each second has the next
    quadratic     by the same keys: true if the cost grows with the threads, until the GPU is full
    log           a file that gets the time of all launches
    launch_ns     the cost of a launch
    faults        by the same keys: wrong, unsupported, error or crash
    loops         by the same keys: the x86 assembly inside the loop
    one_core      true if threads cannot run at once
    distant_cores true if no contest makes a call retry twice
    disturbances  what the device says that it saw
"""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atomicbench.checks import semantics, slots
from atomicbench.devices import select
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.devices.interface import (
    MAX_LAUNCH_OPS,
    ContestSize,
    Counts,
    LaunchLimits,
    Pace,
    Timing,
)
from atomicbench.errors import Failure, Unsupported
from atomicbench.results.records import BuildFacts, DeviceFacts
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED, HostKernel, Program, Request, Sources
from atomicbench.workload.work import CopySplit

SCRIPT = {}
H200_THREADS = 1056 * 256


def scripted(key, request, usual=None):
    label, shape, table = request.backend.label, request.shape, SCRIPT.get(key, {})
    keys = f"{label} {shape.element.name} {shape.op.name}", f"{label} {shape.order}", label
    return next((table[key] for key in keys if key in table), usual)


class Toolchain:
    def in_background(self, backend):
        return False

    def compiler_facts(self, backend):
        return BuildFacts(compiler="scripted")

    def sources(self, backend, arch, text):
        return Sources(frozenset())

    def build(self, request):
        if failure := {"unsupported": Unsupported, "error": Failure}.get(
            scripted("faults", request)
        ):
            raise failure("as scripted")
        loop = scripted("loops", request, f"lock cmpxchgl %ecx, (%rdi) # {request.backend.label}")
        assembly = f"{TIMED}:\n1:\n{loop}\ndecq %rsi\njne 1b\nret"
        kernel = HostKernel(assembly, TIMED, lambda names: [request] * len(names))
        return Program(dict.fromkeys(request.entries, kernel))


class Padded(NamedTuple):
    request: Request
    nops: int


@dataclass(eq=False)
class Device:
    kind: str
    arch = "scripted"
    code_copies = 1
    waited_for_retries_s = 0.0
    caches_without_atomics = ()
    now_s = timed_s = 0.0

    def __post_init__(self):
        self._samples = Counter()
        usual = CpuDevice.pace, CpuDevice.default_n, CpuDevice.default_budget_s
        on_gpu = Pace(0.005, 0.1, 2), 10**9, 3.0
        self.pace, self.default_n, self.default_budget_s = usual if self.kind == "cpu" else on_gpu
        self.paddings = CpuDevice.paddings if self.kind == "cpu" else 1

    def clock(self):
        return self.now_s

    def describe(self):
        name = "scripted device, whose times are no measurements"
        return DeviceFacts(kind=self.kind, name=name, caches=self.caches())

    def caches(self):
        return {"L1": 1 << 15, "L2": 1 << 20}

    def free_bytes(self):
        return 1 << 30

    def load(self, kernel):
        return kernel.load([TIMED])[0]

    def load_timed(self, kernel):
        return [Padded(self.load(kernel), nops) for nops in range(self.paddings)]

    def room_for(self, kernel, work):
        pass

    def launch_limits(self, work):
        fill = 1 if self.kind == "cpu" else H200_THREADS
        return LaunchLimits(fill, MAX_LAUNCH_OPS, 1, "did not fill the device: {cause}")

    def split(self, work, size):
        return CopySplit(1, max(1, size))

    def run(self, kernel, work, launches):
        request, nops = kernel if isinstance(kernel, Padded) else (kernel, 0)
        if scripted("faults", request) == "crash":
            os.abort()
        self._operations = sum(launch.size for launch in launches)
        self._last = request, work, tuple((at, self.split(work, at.size)) for at in launches)
        costs, turn = np.ravel(scripted("ns", request, 1)), self._samples[request]
        self._samples[request] += 1
        ns = self._operations * float(costs[turn % len(costs)])
        ns *= scripted("by_padding", request, [1] * self.paddings)[nops]
        ns *= self._in_turn(scripted("spells", request, [1]))
        if scripted("quadratic", request):
            ns *= min(1, launches[0].size / H200_THREADS)
        seconds = (ns + len(launches) * SCRIPT.get("launch_ns", 0)) / 1e9
        self.now_s += seconds
        self.timed_s += seconds
        sm_mhz = self._in_turn(SCRIPT.get("clocks_mhz", [None]))
        return Timing(seconds, clocks_mhz=sm_mhz and (sm_mhz, 3000))

    def _in_turn(self, values):
        return values[int(self.now_s) % len(values)]

    def pause(self, seconds):
        self.now_s += seconds

    def move(self):
        pass

    def slots(self):
        request, work, dealt = self._last
        return slots._serial_result(slots._Sample(work, dealt)) + (
            scripted("faults", request) == "wrong"
        )

    def counts(self):
        return Counts(self._operations, self._operations)

    def contest_size(self):
        return None if SCRIPT.get("one_core") else ContestSize(threads=2, turns=4, wanted=1)

    def forces_retries(self):
        self.now_s += 0.5
        return not SCRIPT.get("distant_cores")

    def record(self, request, left, tape, shape, loads):
        """Threads take turns. Single operations, which share no slot, are done all at once."""
        left, dtype = left.copy(), request.shape.element.name
        turns = tape.transpose(2, 1, 0, 3).reshape(-1, len(tape), 4)
        for rows in turns if tape.shape[1] > 1 else turns.swapaxes(0, 1):
            ours, rows[:, 3] = rows[:, 3] != 0, left[rows[:, 0]]
            rows[:, 2] = rows[:, 3 if loads else 2]
            value, expected, old = (rows[:, at].astype(left.dtype).view(dtype) for at in (1, 2, 3))
            left[rows[:, 0]] = semantics.bits(
                np.where(
                    ours,
                    value if shape.op.only_reads else old,
                    semantics.leaves(shape, old, expected, value),
                )
            )
        return left, turns.reshape(*tape.shape[2::-1], 4).transpose(2, 1, 0, 3)

    def watch(self):
        return lambda: SCRIPT.get("disturbances", [])

    def warm_up(self):
        pass

    def blocks(self, work, size):
        pass

    def rest(self):
        if "log" in SCRIPT:
            Path(SCRIPT["log"]).write_text(str(self.timed_s))


class NoTrials:
    """Scenarios need real threads."""

    trials = wanted = wanted_for_rare = 1
    has_blocks = False
    notes = ()

    def can_play(self, script):
        return False

    def reaches_outside(self, kernels, script):
        return None


def read_script():
    SCRIPT.clear()
    SCRIPT.update(json.loads(os.environ["SCRIPT"]))


def install():
    read_script()
    os.register_at_fork(after_in_child=read_script)  # a warm start has another script
    select.open_device = lambda name: Device(SCRIPT["kind"])
    select.trial_runner_for = lambda device: NoTrials()
    builds.toolchain_for = lambda backend: Toolchain()
