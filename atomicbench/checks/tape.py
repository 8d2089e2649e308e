"""Running calls from a tape, which is how every check reaches a device."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import Values, bits
from atomicbench.devices.interface import Device
from atomicbench.workload.work import Shape


class Calls(NamedTuple):
    """The slots before and after, and the calls, by race, thread and turn."""

    initial: Values
    final: Values
    expected: Values
    value: Values
    returned: Values


@dataclass(frozen=True)
class Player:
    device: Device
    kernel: Any  # the recording one, loaded
    shape: Shape
    returns_old: bool  # if not, only the slots are judged

    def play(
        self,
        initial: Values,
        slot: NDArray[Any],
        value: Values,
        expected: Values | None,
        ours: NDArray[np.bool_] | bool = False,
    ) -> Calls:
        """With no `expected`, each call loads its own from the slot.

        A call that is `ours` is a store of our own where the backend loads, or the other way round.
        """
        if value.itemsize < self.shape.element.size:
            return self._play_pairs(initial, slot, value, expected)
        tape = np.zeros((*value.shape, 4), np.uint64)
        tape[..., 0], tape[..., 1], tape[..., 3] = slot, bits(value), ours
        if expected is not None:
            tape[..., 2] = bits(expected)
        final, tape = self.device.record(
            self.kernel, bits(initial), tape, self.shape, loads=expected is None
        )
        expected, returned = (tape[..., at].astype(final.dtype).view(value.dtype) for at in (2, 3))
        return Calls(initial, final.view(value.dtype), expected, value, returned)

    def _play_pairs(
        self, initial: Values, slot: NDArray[Any], value: Values, expected: Values | None
    ) -> Calls:
        """A pair is atomic half by half, so each call carries two races or two single calls."""
        axis = 0 if len(value) > 1 else 2

        def packed(lanes: Values) -> Values:
            return np.moveaxis(np.moveaxis(lanes, axis, -1).copy().view(np.uint32), -1, axis)

        def apart(pairs: Values) -> Values:
            return np.moveaxis(np.moveaxis(pairs, axis, -1).copy().view(value.dtype), -1, axis)

        first = np.broadcast_to(slot, value.shape).take(range(0, value.shape[axis], 2), axis)
        given = None if expected is None else packed(expected)
        calls = self.play(initial.view(np.uint32), first // 2, packed(value), given)
        return Calls(initial, calls.final.view(value.dtype), *map(apart, calls[2:]))
