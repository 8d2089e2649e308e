"""What a real device offers for running scenarios. A trial is one run of a scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from atomicbench.workload.work import Shape

End = Literal["first", "last"]  # a slot of an array


@dataclass(frozen=True)
class Script:
    """A scenario as arrays, and how often to run it."""

    slots: NDArray[Any]  # the bit patterns that every trial starts from, in whole cache lines
    # By thread and turn, four words: the slot, the value, the expected value and the action.
    # toolchains/scenario_kernel.py lists the actions.
    calls: NDArray[np.uint64]
    places: Sequence[tuple[int, int]]  # each thread's block, and its number in that block
    trials: int


class Played(NamedTuple):
    """What happened in each trial of a script."""

    slots: NDArray[Any]  # by trial and slot
    returned: NDArray[np.uint64]  # by trial, thread and turn
    overlapped: NDArray[np.bool_]  # whether two threads were making their calls at one time


class TrialRunner(Protocol):
    """Runs scripts on real threads. `kernels` has the loaded kernel for each operation's number."""

    trials: int  # of each scenario in one round
    wanted: int  # trials whose threads overlapped, for a scenario to count as checked
    wanted_for_rare: int  # the same, where a fault shows seldom: a wrong order or a torn access
    has_blocks: bool
    notes: Sequence[str]  # on the whole run: what this machine is too small for

    def can_play(self, script: Script) -> bool:
        """Whether all its threads can run at once, and all its actions exist here."""

    def play(self, kernels: Sequence[Any], shape: Shape, scripts: Sequence[Script]) -> list[Played]:
        """Run every trial on a fresh copy of its slots, with the threads starting together.

        What it returns is valid until the runner is next used.
        """

    def reaches_outside(self, kernels: Sequence[Any], script: Script) -> End | None:
        """The end of an array at which one thread's calls touch memory beyond it, if there is one.

        It is None on a device that cannot tell.
        """
