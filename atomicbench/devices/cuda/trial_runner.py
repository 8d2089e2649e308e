"""Running scenarios on a GPU. devices/trials.py says what each method is for.

A script is one launch, whose kernel takes:

    slots      a copy of the array for each trial
    patterns   the same memory as unsigned integers, for Numba, which cannot cast a pointer
    calls      `Script.calls`
    roles      for each thread of the grid, which of the script's threads it is, if any
    returned   by trial, thread and turn
    counters   three for each trial: the blocks that have arrived; a ticket that each thread takes
               before and after its calls; and the threads whose two tickets had another between

and then the numbers of trials, threads, turns and slots, and how long a block waits, in polls.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from atomicbench.devices.cuda.device import CudaDevice, launcher
from atomicbench.devices.trials import Played, Script
from atomicbench.toolchains.scenario_kernel import OUR_EXCHANGE
from atomicbench.workload.elements import WORD_BYTES
from atomicbench.workload.work import Shape

MAX_POLLS = 1000  # on a GPU each takes some hundred nanoseconds


class CudaTrialRunner:
    has_blocks = True
    notes: Sequence[str] = ()

    def __init__(self, device: CudaDevice) -> None:
        self._stream = device.stream
        self.wanted = self.wanted_for_rare = device.contest_size().wanted
        self.trials = 2 * self.wanted  # so that one round is usually enough

    def can_play(self, script: Script) -> bool:
        """A GPU has no exchange of less than a word."""
        return script.slots.itemsize >= WORD_BYTES or OUR_EXCHANGE not in script.calls[..., 3]

    def play(self, kernels: Sequence[Any], shape: Shape, scripts: Sequence[Script]) -> list[Played]:
        return [self._play(kernels[0], shape, script) for script in scripts]

    def _play(self, kernel: Any, shape: Shape, script: Script) -> Played:
        threads, turns, _ = script.calls.shape
        blocks = 1 + max(block for block, _ in script.places)
        block_size = 1 + max(number for _, number in script.places)
        roles = np.full((blocks, block_size), threads, np.uint32)
        for role, place in enumerate(script.places):
            roles[place] = role

        upload, download = self._stream.upload, self._stream.download
        slots = upload(np.tile(script.slots, (script.trials, 1)))
        returned = upload(np.zeros((script.trials, threads, turns), np.uint64))
        counters = upload(np.zeros((script.trials, 3), np.uint32))
        arrays = slots, slots, upload(script.calls), upload(roles), returned, counters
        sizes = np.array([script.trials, threads, turns, len(script.slots), MAX_POLLS], np.uint32)
        shared_bytes = script.slots.nbytes if shape.shared else 0
        launcher(kernel, blocks, block_size, shared_bytes, arrays, list(sizes))()
        return Played(download(slots), download(returned), download(counters)[:, 2] > 0)

    def reaches_outside(self, kernels: Sequence[Any], script: Script) -> None:
        return None
