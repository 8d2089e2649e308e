"""Making a backend's calls from a tape. Single operations and histories reach a device this way."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import Values, bits
from atomicbench.devices.interface import Device
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, Request
from atomicbench.workload.work import Shape

# The words of one call on a tape. Before the call is made, RETURNED says whether it is ours.
SLOT, VALUE, EXPECTED, RETURNED = range(4)


class Calls(NamedTuple):
    """What a tape did: the slots before and after, and each call by contest, thread and turn."""

    initial: Values
    final: Values
    expected: Values
    value: Values
    returned: Values


class Recorder(Protocol):
    """A device, or the model of a GPU."""

    def record(
        self, kernel: Any, slots: NDArray[Any], tape: NDArray[Any], shape: Shape, loads: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """As `Device.record`."""


@dataclass(frozen=True)
class Player:
    """One backend's function on one type, loaded on a device."""

    device: Recorder
    kernel: Any  # the recording one
    shape: Shape
    returns_old: bool  # whether it reliably returns the old value; if not, only slots are judged

    def play(
        self,
        initial: Values,
        slot: NDArray[Any],
        value: Values,
        expected: Values | None,
        ours: NDArray[np.bool_] | bool = False,
    ) -> Calls:
        """Make a call for each item of `value`, whose axes are contest, thread and turn.

        With no `expected`, each call expects what it has just read from its slot. A call that is
        `ours` is a store of our own where the backend has a load, and a load where it has a store.
        """
        if value.itemsize < self.shape.element.size:
            return self._play_pairs(initial, slot, value, expected)
        tape = np.zeros((*value.shape, 4), np.uint64)
        tape[..., SLOT] = slot
        tape[..., VALUE] = bits(value)
        tape[..., RETURNED] = ours
        if expected is not None:
            tape[..., EXPECTED] = bits(expected)
        final, tape = self.device.record(
            self.kernel, bits(initial), tape, self.shape, loads=expected is None
        )
        return Calls(
            initial=initial,
            final=final.view(value.dtype),
            expected=tape[..., EXPECTED].astype(final.dtype).view(value.dtype),
            value=value,
            returned=tape[..., RETURNED].astype(final.dtype).view(value.dtype),
        )

    def _play_pairs(
        self, initial: Values, slot: NDArray[Any], value: Values, expected: Values | None
    ) -> Calls:
        """Play halves on a type that is a pair of them, which is atomic only half by half.

        One call carries two neighbouring contests. If there is only one, it carries two turns.
        """
        axis = 0 if len(value) > 1 else 2

        def viewed_as(dtype: Any, values: Values) -> Values:
            """Join or split neighbours along `axis`."""
            viewed: Values = np.moveaxis(values, axis, -1).copy().view(dtype)
            return np.moveaxis(viewed, -1, axis)

        lower_halves = np.broadcast_to(slot, value.shape).take(range(0, value.shape[axis], 2), axis)
        pairs = self.play(
            initial=initial.view(np.uint32),
            slot=lower_halves // 2,
            value=viewed_as(np.uint32, value),
            expected=None if expected is None else viewed_as(np.uint32, expected),
        )
        return Calls(
            initial=initial,
            final=pairs.final.view(value.dtype),
            expected=viewed_as(value.dtype, pairs.expected),
            value=value,
            returned=viewed_as(value.dtype, pairs.returned),
        )


def player_for(device: Device, request: Request) -> Player:
    """Load the request's recording kernel. Raises `Failure` if it was not built."""
    kernel = device.load(builds.program(request).kernels[RECORDED])
    return Player(device, kernel, request.shape, returns_old(request))


def returns_old(request: Request) -> bool:
    """Whether the function returns something, and that is not known to be unreliable."""
    return builds.program(request).returns and why_unreliable(request) is None


def why_unreliable(request: Request) -> str | None:
    """The reason to distrust the function's returned values, from its compiler or its file."""
    shape = request.shape
    if known := builds.program(request).unreliable:
        return known
    reason = request.backend.declares("unreliable", shape.op.name, shape.element.name)
    if reason == "":
        return "its file says that the returned value is unreliable"
    return reason
